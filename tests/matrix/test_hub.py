"""Folders that timm and transformers save give those libraries' answers for the same image files.

It needs the extras `hub`, `timm` and `transformers`.
"""

from importlib.metadata import version

import numpy as np
import pytest
from producing import opens, produced

import tfinv
from tfinv.data.given_images import read_all
from tfinv.loading.hub.client import HubRepository
from tfinv.loading.hub.config import read_hub_config
from tfinv.progress import Progress

CLASSES = ("ant", "bee", "cat", "dog", "eel")
TIMM = {
    "resnet": "ResNet",
    "resnet_d": "ResNet with a deep stem",
    "convnext": "ConvNeXt",
    "efficientnet": "EfficientNet",
    "tf_efficientnet": "EfficientNet from TensorFlow",
    "mobilenetv3": "MobileNetV3",
    "regnet": "RegNet",
    "densenet": "DenseNet",
    "vit": "ViT",
    "deit": "DeiT",
    "swin": "Swin",
    "maxvit": "MaxViT",
    "beit": "BEiT",
    "eva": "EVA-02",
    "hgnetv2": "HGNetV2",
    "inception": "Inception v3",
    "squash": "`crop_mode` squash",
    "border": "`crop_mode` border",
    "enlarged": "`crop_pct` above 1",
    "oblong": "an input that is not square",
}
TRANSFORMERS = {
    "resnet": "ResNet",
    "vit": "ViT",
    "deit": "DeiT",
    "deit_teacher": "DeiT with a teacher",
    "swin": "Swin",
    "swinv2": "Swin V2, in shards",
    "convnext": "ConvNeXt",
    "convnextv2": "ConvNeXt V2",
    "beit": "BEiT",
    "mobilenet_v2": "MobileNetV2",
    "mobilevit": "MobileViT",
    "efficientnet": "EfficientNet",
    "regnet": "RegNet",
    "dinov2": "DINOv2",
    "segformer": "SegFormer",
    "siglip": "SigLIP",
    "poolformer": "PoolFormer",
    "levit": "LeViT",
    "timm_wrapper": "a wrapped timm model",
}
FAMILIES = {"timm": TIMM, "transformers": TRANSFORMERS}
IN_KERAS = {"timm": ("resnet", "efficientnet", "densenet"), "transformers": ("vit",)}


def entries(names_of, form):
    return [
        opens(f"{library} {version(library)}", form, FAMILIES[library][name], library, name)
        for library, names in names_of.items()
        for name in names
    ]


def check(library, name):
    """Returns the model, after comparing its pixels and its logits with the library's."""
    folder = produced("hub_models.py", library)
    theirs = np.load(folder / f"{name}.npz")
    model = tfinv.load(folder / name)
    assert model.class_names == CLASSES
    files = sorted((folder / "photos").iterdir())
    ((_, images),) = read_all(files, model.file_form(), False, Progress(False))

    is_in_keras = model.keras_model is not None  # and so normalises inside
    own = (read_hub_config(HubRepository(folder / name)) if is_in_keras else model).preprocessing
    black, white = own.black_and_white
    their_images = (np.moveaxis(theirs["pixels"], 1, 3) - black) / (white - black)
    their_images = np.float32(their_images[..., :: -1 if own.bgr else 1].clip(0, 1))
    # The libraries round to whole levels after resizing each axis.
    assert np.abs(images[:] - their_images).max() < 1.5 / 255

    def error(images):
        return np.abs(model.predict(images) - theirs["logits"]).max()

    spread = np.ptp(theirs["logits"], axis=0).max()
    assert error(their_images) < 1e-3 * spread
    # Some random networks magnify that rounding, so it sets the tolerance from the files.
    rounding = np.random.default_rng(0).uniform(-0.5, 0.5, their_images.shape) / 255
    assert error(images[:]) < max(0.1 * spread, 3 * error((their_images + rounding).clip(0, 1)))
    return model


@pytest.mark.parametrize(("library", "name"), entries(FAMILIES, "folder, run by its own library"))
def test_in_its_own_library(library, name, monkeypatch, capfd):
    produced("hub_models.py", library)
    capfd.readouterr()
    monkeypatch.setattr("tfinv.loading.adapters.hub.why_no_keras_hub", lambda: "it is hidden")
    assert check(library, name).keras_model is None
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(("library", "name"), entries(IN_KERAS, "folder, converted into Keras"))
def test_in_keras(library, name, capfd):
    assert check(library, name).keras_model is not None
    assert capfd.readouterr().out == ""
