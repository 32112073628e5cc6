"""PyTorch's two ONNX exporters, `torch.export`, and transformers as Optimum exports it."""

from importlib.metadata import version

import numpy as np
import pytest
from producing import opens, produced

import tfinv
from tfinv.data.given_images import read_all
from tfinv.progress import Progress

torch = pytest.importorskip("torch")

PYTORCH = f"PyTorch {version('torch').partition('+')[0]}"
BATCHES = ("fixed batch 1", "fixed batch 4", "free batch")
FORMS = (*BATCHES, "free batch, traced with 1", "every axis free", "float16")
# Each export takes seconds, so the deeper networks get only the forms that differ most.
FEWER = ("fixed batch 4", "free batch, traced with 1")
FAMILIES = {"ResNet": FORMS, "ViT": FORMS, "MobileNetV3": FEWER, "ShuffleNetV2": FEWER}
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
        for form in FAMILIES[family]
    ],
)
def test_an_onnx_file_gives_the_modules_scores(family, name):
    folder = produced("pytorch_exports.py", family, *FAMILIES[family])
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
        if batch in FAMILIES[family]
    ],
)
def test_an_exported_program_gives_the_modules_scores(family, batch, tmp_path):
    folder = produced("pytorch_exports.py", family, *FAMILIES[family])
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
    folder = produced("pytorch_exports.py", family, *FAMILIES[family])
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
def test_optimums_folder_is_fed_as_its_processor_does_with_no_option(family):
    """Pixels and logits apart: a processor rounds to whole levels, which a random net magnifies."""
    folder = produced("transformers_onnx.py", family)
    answers = dict(np.load(folder / "answers.npz"))
    model = tfinv.load(folder / "onnx" / "model.onnx")
    photos = sorted((folder / "photos").iterdir())
    ((_, images),) = read_all(photos, model.file_form(), False, Progress())
    model = model.fitted_to(images, "the photos")
    black, white = model.preprocessing.black_and_white[:, :, None, None]
    fed = model.feed(model.preprocessing(images[:]))
    assert np.abs((fed - answers["fed"]) / (white - black)).max() < 2 / 255
    canvases = ((answers["fed"] - black) / (white - black)).transpose(0, 2, 3, 1)
    assert_agree(model.score(canvases.astype("float32")), answers["scores"], 1e-3)
    assert model.class_names == ("cat", "dog", "bird")
