"""Stored results of both releases open whole, and can be saved again."""

import numpy as np
import pytest
from released.comparing import assert_holds, stored
from released.probes import V1, V2

import tfinv
from tfinv.paths import shareable

FOLDERS = [V1 / "results", V1 / "study", V2 / "study", V2 / "repair", *sorted(V2.glob("audits/*"))]


def columns(folder):
    return set((folder / "results.csv").read_text("utf-8").splitlines()[0].split(","))


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_results_load_and_are_saved_again(folder, tmp_path):
    released, loaded = stored(folder / "results.json"), tfinv.Results.load(folder)
    assert released["results"][0]["model"] in loaded.save(tmp_path).read_text("utf-8")
    assert columns(tmp_path) >= columns(folder)
    again = tfinv.Results.load(tmp_path)
    assert_holds(loaded.about, released["about"])
    assert_holds(again.about, shareable(released["about"]))  # saving takes out absolute paths
    for results in (loaded, again):
        assert_holds(results.rows, released["results"])
        assert results.misses("accuracy>1")
        assert not results.misses("accuracy>0.001")
        if (folder / "arrays.npz").exists():
            with np.load(folder / "arrays.npz") as arrays:
                for name, array in arrays.items():
                    np.testing.assert_array_equal(results.arrays[name], array)
