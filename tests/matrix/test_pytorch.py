"""PyTorch's two ONNX exporters, `torch.export`, and transformers as Optimum exports it."""

import json
from importlib.metadata import version

import numpy as np
import pytest
from producing import opens, produced
from scipy.special import softmax
from support import command

import tfinv

torch = pytest.importorskip("torch")

PYTORCH = f"PyTorch {version('torch').partition('+')[0]}"
FAMILIES = ("ResNet", "MobileNetV3", "ShuffleNetV2", "ViT")
BATCHES = ("fixed batch 1", "fixed batch 4", "free batch")
FORMS = (*BATCHES, "free batch, traced with 1", "every axis free", "float16")
EXPORTERS = {"dynamo": "`dynamo=True`", "TorchScript": "`dynamo=False`"}


def assert_agree(found, expected, tolerance):
    """The tolerance is a share of how far the images' scores lie apart."""
    assert found.shape == expected.shape
    assert np.abs(found - expected).max() < tolerance * np.ptp(expected, axis=0).max()


def assert_gives_the_answers(model, folder, tolerance=1e-3):
    answers = dict(np.load(folder / "answers.npz"))
    assert_agree(tfinv.load(model).predict(answers["images"]), answers["scores"], tolerance)


@pytest.mark.parametrize(
    ("family", "name"),
    [
        opens(PYTORCH, f"ONNX with {words}, {form}", family, family, f"{exporter} {form}.onnx")
        for family in FAMILIES
        for exporter, words in EXPORTERS.items()
        for form in FORMS
    ],
)
def test_an_onnx_file_gives_the_modules_scores(family, name):
    folder = produced("pytorch_exports.py", family)
    assert_gives_the_answers(folder / name, folder, 0.05 if "float16" in name else 1e-3)


def by_a_function(call, path, folder):
    """Follows the remedy that the refusal of this file gives."""
    with pytest.raises(tfinv.InputError, match=rf"FILE\.py:FUNCTION.*`{call}\(path\)`"):
        tfinv.load(path)
    program = f"import torch\n\ndef load():\n    return {call}({str(path)!r})\n"
    (file := folder / f"{folder.name}.py").write_text(program)  # each module needs its own name
    return f"{file}:load"


@pytest.mark.filterwarnings("ignore:The given buffer is not writable")  # in PyTorch's loader
@pytest.mark.parametrize(
    ("family", "batch"),
    [
        opens(PYTORCH, f"`torch.export`, {batch}", family, family, batch, remark=remark)
        for remark in ["Load the `.pt2` file yourself, as FILE.py:FUNCTION"]
        for family in FAMILIES
        for batch in BATCHES
    ],
)
def test_an_exported_program_gives_the_modules_scores(family, batch, tmp_path):
    folder = produced("pytorch_exports.py", family)
    model = by_a_function("torch.export.load", folder / f"{batch}.pt2", tmp_path)
    assert_gives_the_answers(model, folder)


@pytest.mark.filterwarnings("ignore:.*torch.jit.load.*:DeprecationWarning")
@pytest.mark.parametrize(
    "family",
    [
        opens(
            PYTORCH,
            "TorchScript",
            "ResNet",
            "ResNet",
            remark="Load it yourself, as FILE.py:FUNCTION",
        )
    ],
)
def test_torchscript_gives_the_modules_scores_and_a_state_dict_is_refused(family, tmp_path):
    folder = produced("pytorch_exports.py", family)
    assert_gives_the_answers(
        by_a_function("torch.jit.load", folder / "script.pt", tmp_path), folder
    )
    with pytest.raises(tfinv.InputError, match="for a state dict, it builds the module"):
        tfinv.load(folder / "state.pth")


@pytest.mark.parametrize(
    "family",
    [
        opens(f"transformers {version('transformers')}", "ONNX in Optimum's form", family, family)
        for family in ("ResNet", "ViT", "DeiT", "MobileNetV2")
    ],
)
def test_optimums_folder_gives_the_pipelines_answers_with_no_option(family):
    folder = produced("transformers_onnx.py", family)
    path = folder / "onnx" / "model.onnx"
    expected = softmax(np.load(folder / "answers.npz")["scores"], axis=1)
    rows = json.loads(command("predict", path, folder / "photos", "--json").stdout)["predictions"]
    # The processor rounds its resized pixels to whole levels.
    assert_agree(np.array([row["probabilities"] for row in rows]), expected, 0.05)
    assert tfinv.load(path).class_names == ("cat", "dog", "bird")
