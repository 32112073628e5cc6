"""What the manual promises of all functions and commands alike."""

import inspect

import pytest
from typer.testing import CliRunner

import tfinv
import tfinv.cli

FOR_TRAINING = {
    "input_range": (0, 255),
    "mean": 0.5,
    "std": 2,
    "bgr": True,
    "output": 0,
    "scores": "logits",
    "imports": ["json"],
}
MODEL_OPTIONS = {**FOR_TRAINING, "class_names": ["a", "b"], "image_size": (8, 8), "pad": 1}


def test_errors_and_warnings_are_caught_as_pythons_own():
    assert issubclass(tfinv.InputError, ValueError)
    assert issubclass(tfinv.TfinvWarning, UserWarning)


@pytest.mark.parametrize("name", ["evaluate", "gti", "inspect", "export", "train"])
def test_a_function_takes_the_model_options(name, tmp_path):
    function, options, rest = getattr(tfinv, name), MODEL_OPTIONS, {}
    if name == "train":
        options, rest = FOR_TRAINING, {"data": "digits", "out": tmp_path / "run"}
    # They may come through `**`, so only a call tells: it must get as far as the missing file.
    with pytest.raises(tfinv.InputError, match=r"absent\.keras"):
        function(tmp_path / "absent.keras", **options, **rest)
    named = inspect.signature(function).parameters
    assert all(named[option].default is None for option in options.keys() & named.keys())


def test_help_has_a_short_flag():
    assert CliRunner().invoke(tfinv.cli.app, ["train", "-h"]).exit_code == 0
