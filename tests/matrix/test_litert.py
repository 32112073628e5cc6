"""LiteRT's converter in each precision, bare and with the metadata that MediaPipe writes."""

from importlib.metadata import version

import numpy as np
import pytest
from producing import opens, produced

import tfinv

MEDIAPIPE = "0.10.21"
PRECISIONS = ("float32", "float16", "dynamic range", "int8", "uint8")
NORMALISATIONS = {"one": "one mean", "each": "a mean for each channel"}


def files(producer, form, remark=""):
    return [
        opens(producer, form.format(precision), words, f"{precision} {key}.tflite", remark=remark)
        for precision in PRECISIONS
        for key, words in NORMALISATIONS.items()
    ]


def assert_gives_the_answers(model, answers, name):
    """A pixel may land on the next level, which moves an 8-bit score by one of its own."""
    found, expected = model.predict(answers["pixels"]), answers["scores"]
    spread = np.ptp(expected, axis=0).max()
    tolerance = 1 / 256 if "int8" in name else 1e-3 * spread
    assert np.abs(found - expected).max() <= tolerance < spread / 20


@pytest.mark.parametrize(
    "name",
    files(f"TensorFlow {version('tensorflow')}", "`.tflite`, {}", "Give the mean and the std"),
)
def test_a_bare_file_gives_the_interpreters_scores(name):
    path = produced("litert_models.py") / name
    answers = dict(np.load(path.with_suffix(".npz")))
    model = tfinv.load(path, input_range=(0, 255), mean=answers["mean"], std=answers["std"])
    assert_gives_the_answers(model, answers, name)


@pytest.mark.parametrize("name", files(f"MediaPipe {MEDIAPIPE}", "`.tflite` with metadata, {}"))
def test_a_file_with_metadata_needs_no_option(name):
    bare = produced("litert_models.py")
    folder = produced("litert_metadata.py", bare, requirements=(f"mediapipe=={MEDIAPIPE}",))
    model = tfinv.load(folder / name)
    assert_gives_the_answers(model, dict(np.load((bare / name).with_suffix(".npz"))), name)
    assert model.class_names == ("cat", "dog", "bird")
    assert model.card.class_aliases == (("Katze",), ("Hund",), ("Vogel",))
