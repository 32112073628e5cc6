"""What a hub's model records of itself, read from a folder. tests/hub/ loads the weights too."""

import json

import numpy as np
import pytest

from tfinv import InputError
from tfinv.data.images.preprocessing import Preprocessing
from tfinv.loading.finding import find
from tfinv.loading.hub.client import HubRepository
from tfinv.loading.hub.config import read_hub_config
from tfinv.loading.input_spec import InputSpec

TIMM = {
    "architecture": "resnet18",
    "num_classes": 2,
    "label_names": ["ant", "bee"],
    "pretrained_cfg": {
        "input_size": [3, 32, 48],
        "crop_pct": 0.9,
        "interpolation": "bicubic",
        "mean": [0.5, 0.4, 0.3],
        "std": [0.25, 0.2, 0.1],
    },
}
VIT = {
    "model_type": "vit",
    "architectures": ["ViTForImageClassification"],
    "image_size": 32,
    "id2label": {"1": "bee", "0": "ant"},
}


def folder_with(folder, config, processor=None):
    (folder / "config.json").write_text(json.dumps(config))
    if processor is not None:
        (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return folder


def scale_and_offset(config):
    black, white = config.preprocessing.black_and_white
    return [white - black, black]


def test_timm(tmp_path):
    config = read_hub_config(HubRepository(folder_with(tmp_path, TIMM)))
    assert config.preprocessing.unnormalised == Preprocessing(
        (32, 48), 3, 0, "crop", 0.9, "bicubic"
    )
    np.testing.assert_allclose(scale_and_offset(config), [[4, 5, 10], [-2, -2, -3]])
    assert config.labels.names == ("ant", "bee")


@pytest.mark.parametrize(
    ("processor", "resizing", "scale", "offset"),
    [
        ({"size": 32}, ("stretch", 1, "bilinear"), 2, -1),
        ({"size": {"shortest_edge": 40}, "resample": 3}, ("crop", 0.8, "bicubic"), 2, -1),
        ({"do_normalize": False, "do_rescale": False}, ("stretch", 1, "bilinear"), 255, 0),
    ],
)
def test_transformers(processor, resizing, scale, offset, tmp_path):
    config = read_hub_config(HubRepository(folder_with(tmp_path, VIT, processor)))
    assert config.preprocessing.unnormalised == Preprocessing((32, 32), 3, 0, *resizing)
    np.testing.assert_allclose(scale_and_offset(config), [[scale] * 3, [offset] * 3])
    assert config.labels.names == ("ant", "bee")


def test_arguments_that_change_no_score_are_accepted(tmp_path):
    written = {"in_chans": 3, "num_classes": 2, "global_pool": "avg", "drop_path_rate": 0.1}
    find(folder_with(tmp_path, TIMM | {"global_pool": "avg", "model_args": written}), InputSpec())


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"problem_type": "regression"}, "regression"), ({"id2label": {"0": "age"}}, "single label")],
)
def test_a_regressor_is_no_classifier(change, cause, tmp_path):
    with pytest.raises(InputError, match=f"is no image classifier.*{cause}"):
        find(folder_with(tmp_path, VIT | change, {}), InputSpec())


def test_the_user_may_change_the_size_and_the_classes_but_not_the_normalisation(tmp_path):
    given = InputSpec(image_size=(16, 16), resize="stretch", class_names=["a", "b"], mean=(9,))
    model = find(folder_with(tmp_path, TIMM), given)
    assert model.card.preprocessing == Preprocessing((16, 16), 3, resampling="bicubic")
    assert (model.card.class_names, model.unused_options) == (("a", "b"), {"mean"})


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (
            VIT | {"model_type": "resnet", "architectures": ["ResNetForImageClassification"]},
            "no converter for this ResNetForImageClassification.*ONNX.*PyTorch module",
        ),
        (VIT | {"architectures": ["ViTModel"]}, "is no image classifier"),
        (TIMM | {"num_classes": 0}, "is no image classifier"),
        (TIMM | {"architecture": "hgnetv2_b4"}, "hgnetv2_b4 that is known to agree.*ONNX"),
        (TIMM | {"global_pool": "max"}, "global_pool='max'.*ONNX"),
        (TIMM | {"model_args": {"global_pool": ""}}, "global_pool=''"),
        (TIMM | {"model_args": {"output_stride": 8}}, "output_stride=8"),
        (TIMM | {"pretrained_cfg": {"input_size": [1, 32, 32]}}, "in_chans=1"),
        (TIMM | {"problem_type": "regression"}, "is no image classifier.*regression"),
        (VIT | {"hidden_act": "relu"}, "hidden_act='relu'"),
        (VIT | {"qkv_bias": False}, "qkv_bias=False"),
        (VIT | {"num_channels": 1}, "num_channels=1"),
        (VIT, "it has no preprocessor_config.json"),
        ({"architecture": "resnet18"}, "it lacks 'pretrained_cfg'"),
        ({"module": "keras", "class_name": "Sequential"}, "is an unpacked .keras file"),
    ],
)
def test_a_model_that_cannot_be_converted_gets_the_reason(config, message, tmp_path):
    with pytest.raises(InputError, match=message):
        find(folder_with(tmp_path, config), InputSpec())
