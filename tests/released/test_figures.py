"""Figures that depend on no random draw are those that commit ed06a97 gave."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from released import probes
from released.comparing import assert_holds, by_name, stored
from released.probes import V2

EXPECTED = stored(V2 / "expected.json")
with np.load(V2 / "expected.npz") as archive:
    ARRAYS = dict(archive)


@pytest.mark.filterwarnings("ignore:.*near chance")  # GTI's network knows no digits
def test_hand_built_models_have_the_same_rows_and_arrays():
    for name, results in probes.measure_hand_built(seed=5).items():
        assert_holds(by_name(results.rows), by_name(EXPECTED["rows"][name]), name)
        for key in filter(lambda key: key.startswith(f"{name}/"), ARRAYS):
            actual, released = results.arrays[key.partition("/")[2]], ARRAYS[key]
            if released.dtype.kind == "f":
                assert_allclose(actual, released, atol=2e-4, err_msg=key)
            else:
                assert_array_equal(actual, released, err_msg=key)


def test_a_sweep_gives_the_same_scores():
    assert_allclose(probes.sweep(), ARRAYS["sweep"], atol=1e-4)


@pytest.mark.parametrize("sampling", probes.WARPS)
def test_each_point_of_a_grid_gives_the_same_pixels(sampling):
    fed = 255 * probes.warps_of_one_image(sampling, seed=5)
    distances = np.abs(ARRAYS[f"warps/{sampling}"][:, None] - fed).max(axis=(2, 3, 4))
    assert distances.min(axis=1).max() < 0.51  # they are stored as bytes


def test_evaluate_measures_the_same_when_nothing_is_named():
    metrics = {step.split()[-1] for step in EXPECTED["default_steps"]}
    steps = [step for step in probes.default_steps() if step.split()[-1] in metrics]
    assert steps == EXPECTED["default_steps"]
