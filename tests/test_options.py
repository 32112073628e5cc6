"""An option is declared once, and each kind of caller reads it in their own words."""

import inspect
import os
import shlex
import shutil
import subprocess
import typing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import typer
from support import command

import tfinv
from tfinv import InputError
from tfinv.api.options import AUDIT, EVALUATE, FIX, LOAD
from tfinv.cli import app
from tfinv.evaluation.audit_protocol import AuditProtocol
from tfinv.evaluation.protocol import Protocol
from tfinv.loading.input_spec import InputSpec
from tfinv.options import checked
from tfinv.repair.advice import Adviser
from tfinv.runs.recipe import Recipe
from tfinv.spelling import quoted, spell, spelling

pytestmark = pytest.mark.usefixtures("blank_figures")

PUBLIC = [tfinv.evaluate, tfinv.gti, tfinv.inspect, tfinv.load, tfinv.export, tfinv.train]


def test_python_and_the_commands_take_every_declared_option():
    commands = typer.main.get_group(app).commands
    for verb, declared in (("evaluate", Protocol), ("train", Recipe), ("export", InputSpec)):
        names, function = declared.model_fields.keys() - {"name"}, getattr(tfinv, verb)
        assert names <= inspect.signature(function).parameters.keys()
        assert names <= {parameter.name for parameter in commands[verb].params}
        assert all(f"{name}: " in function.__doc__ for name in names)


@pytest.mark.parametrize("function", [*PUBLIC, tfinv.study], ids=lambda each: each.__name__)
def test_a_public_signature_is_whole_and_typed(function):
    for parameter in inspect.signature(function).parameters.values():
        assert parameter.kind is not parameter.VAR_KEYWORD
        assert parameter.annotation not in (typing.Any, parameter.empty)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"translat": 1}, "Unknown argument 'translat'. Did you mean 'translate'?"),
        ({"out": "report"}, "There is no argument `out`. Call `.save(folder)`"),
        ({"translate": -1}, "`translate` must be a whole number from 0 to 4,096, not -1."),
        ({"rotate": True}, "`rotate` must be a number from 0 to 180, not True."),
        ({"scale": 2}, "`scale` must be two numbers, such as 0.5 and 2, not 2."),
        ({"flip": "no"}, "`flip` must be true or false, not 'no'."),
        ({"edge": "zero"}, "Unknown `edge` 'zero'. Did you mean 'zeros'?"),
        ({"skip": "worts"}, "Unknown `skip` 'worts'. Did you mean 'worst'?"),
        ({"joint": (5, 1)}, "`joint` must be a whole number from 2 to 361, not 1."),
        ({"joint": (5, 31), "rotate": 0}, "`joint` needs a `translate` and a `rotate`"),
        ({"image_size": (8, 0)}, "`image_size` must be a whole number from 1 to 4,096, not 0."),
        ({"std": [1, 0, 1]}, "`std` must be one number a channel, each above 0"),
        ({"limit": 0}, "`limit` must be a whole number of at least 1, not 0."),
    ],
)
def test_a_python_caller_reads_argument_names(arguments, message):
    with pytest.raises(InputError) as caught:
        tfinv.evaluate(np.sum, np.zeros((1, 4, 4)), **arguments)
    assert str(caught.value).startswith(message)


def test_a_state_dict_is_called_weights():
    with pytest.raises(InputError, match="These are weights"):
        tfinv.audit({"conv.weight": np.zeros((2, 2))}, np.zeros((1, 4, 4)))


def test_numpys_own_numbers_are_taken():
    plan = Protocol.of(
        translate=np.int64(2), scale=np.array([0.5, 2]), mixed=np.True_, skip={"map"}
    )
    assert (plan.translate, plan.scale, plan.mixed, plan.skip) == (2, (0.5, 2), True, ("map",))


@pytest.mark.parametrize(
    ("option", "in_python", "in_a_command"),
    [
        (("batch_size",), "`batch_size`", "--batch-size"),
        (("overwrite", True), "`overwrite=True`", "--overwrite"),
        (("image_size", (8, 9)), "`image_size=(8, 9)`", "--image-size 8 9"),
        (("mean", (0.5, 1)), "`mean=(0.5, 1)`", "--mean 0.5,1"),
        (("imports",), "`imports`", "--import"),
        (("options", {"blur": 3}), "`options={'blur': 3}`", "--set blur=3"),
        (("output", "my scores"), "`output='my scores'`", "--output 'my scores'"),
    ],
)
def test_a_message_names_an_option_as_its_reader_types_it(option, in_python, in_a_command):
    with spelling("flags"):
        assert spell(*option) == in_a_command
    assert spell(*option) == in_python


def test_a_name_that_looks_like_an_option_stays_as_it_is():
    assert "`pad=2`.keras does not" in command("audit", "`pad=2`.keras", exit_code=2).stderr


# A value for each option that advice can carry, in the most awkward form that Python takes.
ADVISED = {
    "input_range": (-1, 1),
    "mean": np.array([-0.123456789, 0.5, 1]),
    "std": "0.5 0.25 1",
    "bgr": True,
    "class_names": Path("my labels.txt"),
    "output": 0,
    "task": "masks",
    "threshold": 0.25,
    "scores": "logits",
    "image_size": [8, 9],
    "resize": "crop",
    "resized_by": "opencv",
    "pad": np.int64(2),
    "pixel_range": np.array([-1024, 16_777_215.0]),
    "imports": [Path("my layers.py"), "more"],
    "skip_bad_files": True,
    "ignore_labels": True,
    **dict.fromkeys(("subpixel", "flip", "turns", "resizers"), False),
    **dict.fromkeys(("rotate", "shear", "brightness", "contrast", "blur", "noise"), 0.123456789),
    "translate": "10%",
    "scale": (0.8, 1.25),
    "jpeg": 50,
    "transforms": ["my own.py:fog", "my own.py:rain"],
    "edge": "reflect",
    "interpolation": "nearest",
    "protocol": "mouton",
    "engine": "plain",
    "precision": "float32",
    "limit": 50,
    "mixed": np.True_,
    "joint": (5, 31),
    "per_class": True,
    "misclassified": True,
    "grid": 5,
    "skip": {"map", "worst"},
    "seed": 7,
    "group_by": r"-(slide \d+)'s",
    "require": ["ptop1<0.05", "accuracy>0.9"],
    "remedy": ("views", "average"),
}
VERBS = {"audit": AUDIT, "evaluate": EVALUATE, "fix": FIX, "export": LOAD}


@pytest.mark.parametrize("verb", VERBS)
def test_advice_parses_to_the_values_that_were_given(verb, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my own.py").write_text("def fog(images, rng): return images\nrain = fog\n")
    Path("my labels.txt").write_text("cat\ndog\n")
    fields = {each.name: each.field for each in VERBS[verb]}
    can_be_carried = fields.keys() & {*InputSpec.model_fields, *AuditProtocol.model_fields}
    assert can_be_carried <= ADVISED.keys()
    given = {name: ADVISED[name] for name in fields if name in ADVISED}
    model = SimpleNamespace(path=Path("my model.keras"), run_folder=None, name="mine")
    advice = Adviser(model, None, {}).to_run(verb, "", **given)
    _, _, path, *words = shlex.split(advice.command)
    parsed = typer.main.get_group(app).commands[verb].make_context(verb, [path, *words]).params
    assert path == "my model.keras"
    for name, value in given.items():
        kind = fields[name].rebuild_annotation()
        found, expected = (checked(name, each, kind) for each in (parsed[name], value))
        if name == "transforms":
            found, expected = ([each.name for each in side] for side in (found, expected))
        assert found == expected, name


@pytest.mark.skipif(not shutil.which("bash"), reason="needs Bash")
def test_a_shell_reads_a_name_that_is_not_utf8_from_advice():
    name = os.fsdecode(b"Ann's \\ caf\xe9.keras")
    printed = subprocess.check_output(["bash", "-c", f"printf %s {quoted(name)}".encode()])
    assert printed == os.fsencode(name)
