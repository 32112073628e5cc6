"""Agreement with the PyTorch implementations that papers use."""

import numpy as np
import pytest
from keras import ops
from support import BACKEND, array, assert_close, gradient

from tfinv.layers import BlurPool1D, BlurPool2D, affine_grid, bilinear_sample

if BACKEND != "torch":
    pytest.skip("`make test-torch` runs these", allow_module_level=True)

import antialiased_cnns
import torch
from torch.nn import functional


@pytest.mark.parametrize(
    ("mode", "their_mode"), [("reflect", "reflect"), ("replicate", "replicate"), ("zeros", "zero")]
)
@pytest.mark.parametrize("stride", [1, 2, 3])
@pytest.mark.parametrize("kernel_size", range(1, 8))
def test_blurpool_equals_antialiased_cnns(kernel_size, stride, mode, their_mode, random):
    images = torch.tensor(random.normal(size=(2, 3, 9, 12)).astype("float32"))
    theirs = antialiased_cnns.BlurPool(3, their_mode, kernel_size, stride)(images)
    assert_close(BlurPool2D(kernel_size, stride, mode, "channels_first")(images), theirs)
    theirs = antialiased_cnns.BlurPool1D(3, their_mode, kernel_size, stride)(images[:, :, 0])
    assert_close(BlurPool1D(kernel_size, stride, mode, "channels_first")(images[:, :, 0]), theirs)


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize(
    ("mode", "their_mode"), [("zeros", "zeros"), ("replicate", "border"), ("reflect", "reflection")]
)
@pytest.mark.parametrize("is_native", [False, True])
def test_the_sampler_equals_grid_sample_in_values_and_gradients(
    is_native, mode, their_mode, align_corners, random, monkeypatch
):
    if not is_native:  # as on the other back ends
        monkeypatch.setattr("tfinv.layers.sampling._TORCH_MODES", {})
    images, theta, weights = (
        torch.tensor(random.normal(size=shape).astype("float32"))
        for shape in ((3, 2, 5, 7), (3, 2, 3), (3, 2, 6, 4))
    )

    def ours(images, theta):
        grid = affine_grid(theta, (6, 4), align_corners)
        return bilinear_sample(images, grid, mode, align_corners, "channels_first")

    def theirs(images, theta):
        grid = functional.affine_grid(theta, (3, 2, 6, 4), align_corners)
        return functional.grid_sample(images, grid, "bilinear", their_mode, align_corners)

    def results(sample):
        return (
            array(sample(images, theta)),
            gradient(lambda x: ops.sum(sample(x, theta) * weights), images),
            gradient(lambda x: ops.sum(sample(images, x) * weights), theta),
        )

    for actual, expected in zip(results(ours), results(theirs), strict=True):
        assert np.abs(expected).max() > 0.1
        assert_close(actual, expected)
