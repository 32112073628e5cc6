"""What tfinv offers to a user's own `model.fit`."""

import re
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from support import select

import tfinv
from tfinv import InputError
from tfinv.data.dataset import Dataset
from tfinv.data.image_set import Selection

MANUAL = (Path(__file__).parents[2] / "docs" / "training.md").read_text("utf-8")


def test_the_manuals_example_logs_what_evaluate_reports():
    digits = Dataset.parse("digits").read("train", Selection(limit=300))
    images = digits.images / np.float32(255)
    names = {"x_train": images, "y_train": digits.labels}
    names |= {"x_val": images[::3], "y_val": digits.labels[::3]}
    names["model"] = tfinv.models.build("mlp", (28, 28, 1), 10, units=(32,))
    section = MANUAL.partition("## Your own training loop")[2]
    exec(re.search(r"```python\n(.*?)```", section, re.DOTALL)[1], names)

    measured = tfinv.evaluate(
        *(names[key] for key in ("model", "x_val", "y_val")),
        **names["moves"],
        skip="all",
        verbose=False,
    )
    for transform in ("translate", "rotate"):
        at_the_end = select(measured.rows, transform=transform, metric="ptop1")[-1]["value"]
        assert 0 < names["history"].history[f"{transform}_ptop1"][-1] == pytest.approx(at_the_end)


def test_augmenting_is_fresh_on_each_pass_repeats_by_seed_and_keeps_the_rest():
    image = np.array([[[10], [20]], [[30], [40]]], "uint8")
    plain = tf.data.Dataset.from_tensor_slices((np.tile(image, (50, 1, 1, 1)), np.arange(50)))

    def passes(seed):
        moved = tfinv.augment(plain.batch(20), turns=True, seed=seed)
        assert len(moved) == 3
        assert np.concatenate([labels for _, labels in moved]).tolist() == list(range(50))
        return [np.concatenate([images for images, _ in moved]) for _ in range(2)]

    first, second = passes(0)
    turned = [np.rot90(image, turns) for turns in range(4)]
    assert np.array_equal(np.unique(first, axis=0), np.unique(turned, axis=0))
    assert not np.array_equal(first, second)
    assert not np.array_equal(first[:20], first[20:40])
    assert np.array_equal(passes(0), [first, second])
    assert not np.array_equal(passes(1)[0], first)


@pytest.mark.parametrize("shape", [(8, 8, 3), (2, 3, 8, 8)])
def test_augmenting_refuses_single_images_and_channels_first(shape):
    with pytest.raises(InputError, match="Resize and batch"):
        tfinv.augment(tf.data.Dataset.from_tensors(np.zeros(shape)), flip=True)
