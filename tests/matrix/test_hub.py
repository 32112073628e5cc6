"""Folders that timm and transformers save give those libraries' answers for the same image files.

It needs the extras `hub`, `timm` and `transformers`.
"""

from importlib.metadata import version

import numpy as np
import pytest
from producing import opens, produced

import tfinv
from tfinv.data.given_images import read_all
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
    spread = np.ptp(theirs["logits"], axis=0).max()
    assert spread > 1e-3
    # The libraries round to whole levels as they resize, and that is all the difference.
    assert np.abs(model.predict(images[:]) - theirs["logits"]).max() < 0.1 * spread
    return model, images[:], theirs, spread


@pytest.mark.parametrize(("library", "name"), entries(FAMILIES, "folder, run by its own library"))
def test_in_its_own_library(library, name, monkeypatch, capfd):
    produced("hub_models.py", library)
    capfd.readouterr()
    monkeypatch.setattr("tfinv.loading.adapters.hub.why_no_keras_hub", lambda: "it is hidden")
    model, images, theirs, spread = check(library, name)
    assert model.keras_model is None
    assert capfd.readouterr() == ("", "")

    black, white = model.preprocessing.black_and_white[..., None, None]
    fed = model.feed(model.preprocessing(images))
    assert np.abs((fed - theirs["pixels"]) / (white - black)).max() < 1.5 / 255
    answer = model.adapter.predict(theirs["pixels"])
    logits = getattr(answer, "logits", answer).numpy()
    assert np.abs(logits - theirs["logits"]).max() < 1e-3 * spread


@pytest.mark.parametrize(("library", "name"), entries(IN_KERAS, "folder, converted into Keras"))
def test_in_keras(library, name, capfd):
    model, *_ = check(library, name)
    assert model.keras_model is not None
    assert capfd.readouterr().out == ""
