"""Modules and programs from `torch.export`."""

import numpy as np
import pytest
from support import assert_close

import tfinv

torch = pytest.importorskip("torch")

IMAGES = np.random.default_rng(0).random((11, 4, 4, 3), "float32")


@pytest.mark.parametrize("limits", [None, {}, {"min": 3, "max": 5}], ids=["fixed", "free", "3-5"])
def test_any_batch_runs_and_the_size_is_known(limits):
    module = torch.nn.Sequential(torch.nn.Conv2d(3, 2, 4), torch.nn.Flatten()).eval()
    shapes = None if limits is None else ({0: torch.export.Dim("batch", **limits)},)
    program = torch.export.export(module, (torch.zeros(4, 3, 4, 4),), dynamic_shapes=shapes)
    expected = module(torch.tensor(IMAGES).permute(0, 3, 1, 2)).detach().numpy()
    for model in map(tfinv.load, (program, program.module())):
        assert model.input_shape == (4, 4, 3)
        assert_close(model.predict(IMAGES), expected)
        assert_close(model.predict(IMAGES[:1]), expected[:1])
