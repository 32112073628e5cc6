"""The configuration of transformers that Optimum leaves beside an ONNX file, or one folder up."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from tfinv.data.images.image_form import ImageForm, Resampling
from tfinv.data.images.preprocessing import Preprocessing
from tfinv.loading.class_labels import lines_of_map, stored_labels
from tfinv.loading.hub.client import CONFIG_FILE, HubRepository
from tfinv.loading.metadata.metadata import Metadata
from tfinv.options import type_adapter

_PROCESSOR_FILE = "preprocessor_config.json"
_FILTERS: dict[int, Resampling] = {0: "nearest", 2: "bilinear", 3: "bicubic"}  # Pillow's numbers
# What a setting means is in a processor's code, so only these are understood.
_BY_BOTH_SIDES = ("ViT", "DeiT", "Beit", "Siglip")
_BY_THE_SHORTER_SIDE = ("ConvNext", "Bit", "CLIP", "MobileNetV1", "MobileNetV2", "MobileViT")
_CONVNEXT_STRETCHES_FROM = 384


def read_configuration(path: Path) -> Metadata | None:
    """The path's links are not followed, since in the hub's cache they lead away from the rest."""
    folder = path.absolute().parent
    found = (each for each in (folder, folder.parent) if (each / CONFIG_FILE).is_file())
    repository = HubRepository(next(found, folder))
    config = repository.read_json(CONFIG_FILE) or {}
    if "ForImageClassification" not in str(config.get("architectures")):
        return None
    names = config.get("id2label") or {}
    is_named = not all(re.fullmatch("LABEL_[0-9]+", str(name)) for name in names.values())
    labels = stored_labels(lines_of_map(names)) if is_named else None
    source = f"the configuration in {repository.path.name or repository.path}"
    settings = repository.read_json(_PROCESSOR_FILE) or {}
    kind = settings.get("image_processor_type") or settings.get("feature_extractor_type") or ""
    kind = re.sub("(ImageProcessor|FeatureExtractor).*", "", kind)
    if kind not in (*_BY_BOTH_SIDES, *_BY_THE_SHORTER_SIDE) or not settings.get("do_resize", True):
        return Metadata(labels, source=source)
    return Metadata(labels, _normalisation(kind, settings), _form(kind, settings), source)


def _normalisation(kind: str, settings: dict[str, Any]) -> dict[str, Any]:
    factor = settings.get("rescale_factor", 1 / 255) if settings.get("do_rescale", True) else 1
    fields: dict[str, Any] = {"input_range": (0.0, round(255.0 * factor, 6))}
    if kind == "MobileViT":
        return fields | {"bgr": settings.get("do_flip_channel_order", True)}
    for name in ("mean", "std") if settings.get("do_normalize", True) else ():
        fields[name] = tuple(np.ravel(settings[f"image_{name}"]).astype(float).tolist())
    return fields


def _form(kind: str, settings: dict[str, Any]) -> ImageForm:
    def sides(size: Any) -> tuple[int, int]:
        side = size.get("shortest_edge") if isinstance(size, dict) else size
        return (side, side) if side else (size["height"], size["width"])

    stated = settings["size"]
    size = resized = sides(stated)
    crops = "shortest_edge" in stated if isinstance(stated, dict) else kind in _BY_THE_SHORTER_SIDE
    if kind == "ConvNext":
        crops = size[0] < _CONVNEXT_STRETCHES_FROM
        share = (settings.get("crop_pct") or 224 / 256) if crops else 1
        resized = int(size[0] / share), int(size[1] / share)
    elif settings.get("do_center_crop"):
        size = sides(settings["crop_size"])
    # A little less, so that rounding down costs the resized image no pixel.
    fraction = 1.0 if size == resized else math.nextafter(size[0] / resized[0], 0)
    fields = {
        "image_size": size,
        "channels": 3,
        "resize": "crop" if crops else "stretch",
        "crop_fraction": fraction,
        "resampling": _FILTERS[settings["resample"]],
    }
    preprocessing: Preprocessing = type_adapter(Preprocessing).validate_python(fields)
    return preprocessing.form
