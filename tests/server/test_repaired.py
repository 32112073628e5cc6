"""The range of a repair, from `fix` to the server's listing."""

import keras
import numpy as np

import tfinv
from tfinv.data.images.preprocessing import Preprocessing
from tfinv.runs.card import Card
from tfinv.server.repaired import repaired_spans


def test_an_exported_repair_is_listed_with_its_range(server, tmp_path, random, blank_figures):
    layers = [keras.Input((6, 6, 1)), keras.layers.Flatten(), keras.layers.Dense(2)]
    network, top = keras.Sequential(layers), np.repeat([1, 0], 18)
    network.set_weights([np.stack([-top, top], 1), np.array([9, -9])])
    images, labels = random.uniform(0.4, 0.6, (600, 6, 6, 1)), np.arange(600) % 2
    images[:, :3] += 0.6 * labels[:, None, None, None] - 0.3  # only the top half shows the class
    np.savez(tmp_path / "data.npz", images=images.astype("float32"), labels=labels)
    out = tmp_path / "repair"
    tfinv.fix(
        network, data=tmp_path / "data.npz", out=out, turns=True, remedy=["views"], engine="plain"
    )
    tfinv.export(out, tmp_path / "export")
    (tmp_path / "export").rename(server.root / "turned")
    try:
        server.wait_for("turned", {"1": "AVAILABLE"})
        listed = {each["name"]: each["repaired"] for each in server.ask("/v1/models")[1]["models"]}
    finally:
        (server.root / "turned").rename(tmp_path / "export")
    assert listed["turned"] == {"turns": [0, 3]}
    assert listed["grey"] is None


def test_spans_are_on_the_canvas_and_only_of_what_the_page_can_apply():
    options = {"translate": "10%", "scale": [0.8, 1.25], "flip": True, "shear": 9, "later": [1, 2]}
    card = Card(preprocessing=Preprocessing((20, 50), 1, pad=5), repaired_for=options)
    spans = {"dx": (-6, 6), "dy": (-3, 3), "scale": (0.8, 1.25), "mirror": (0, 1)}
    assert repaired_spans(card) == spans
