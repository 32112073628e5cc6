"""Folders in the layouts of timm and transformers compute what their own libraries would."""

import json

import keras
import numpy as np
import pytest
from keras import layers
from keras_hub.src.utils.transformers.safetensor_utils import SafetensorLoader
from support import assert_close

import tfinv
from tfinv.graph.copying import sublayers

FED = {"input_size": [3, 32, 32], "crop_pct": 1, "mean": [0] * 3, "std": [1] * 3}
FED |= {"classifier": "classifier"}
VIT = {"model_type": "vit", "architectures": ["ViTForImageClassification"], "qkv_bias": True}
VIT |= {"image_size": 32, "patch_size": 8, "hidden_size": 8, "intermediate_size": 8}
VIT |= {"num_hidden_layers": 1, "num_attention_heads": 2, "id2label": {"0": "a", "1": "b"}}
VIT |= {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
PIXELS = np.random.default_rng(0).random((10, 32, 32, 3), "float32")


@pytest.fixture
def folder_of(tmp_path, monkeypatch):
    """Returns a function that writes a folder. Its model keeps Keras' seeded initial weights."""
    monkeypatch.setattr(SafetensorLoader, "port_weight", lambda *args, **kwargs: None)

    def write(config):
        (folder := tmp_path / "model").mkdir(exist_ok=True)
        (folder / "config.json").write_text(json.dumps(config))
        (folder / "preprocessor_config.json").write_text("{}")
        (folder / "model.safetensors").touch()
        keras.utils.set_random_seed(0)
        return folder

    return write


@pytest.mark.parametrize("architecture", ["densenet121", "efficientnet_es"])
def test_strides_are_padded_on_both_sides_also_in_a_saved_copy(architecture, folder_of, tmp_path):
    config = {"architecture": architecture, "num_classes": 2, "pretrained_cfg": FED}
    model = tfinv.load(folder_of(config)).model
    model.save(tmp_path / "copy.keras")
    copy = keras.saving.load_model(tmp_path / "copy.keras")
    strided = [layer for layer in sublayers(copy) if getattr(layer, "strides", None) == (2, 2)]
    assert len(strided) >= 5
    assert {layer.padding for layer in strided} == {"valid"}
    assert copy.output.shape == (None, 2)


def test_a_multi_label_model_ends_in_sigmoids(folder_of, tmp_path):
    logits = tfinv.load(folder_of(VIT)).model(PIXELS)
    folder = folder_of(VIT | {"problem_type": "multi_label_classification"})
    tagger = tfinv.load(folder).model
    assert isinstance(tagger.layers[-1], layers.Activation)
    assert_close(tagger(PIXELS), keras.ops.sigmoid(logits))
    data = PIXELS, list("xyzxyzxyzx")
    run = tfinv.train(folder, data, out=tmp_path / "run", epochs=1, verbose=False)
    assert tfinv.load(run).predict(PIXELS).shape == (10, 3)
