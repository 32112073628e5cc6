"""The configuration that Optimum leaves beside an ONNX file, or one folder up."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from tfinv.data.images.image_form import Size
from tfinv.data.images.preprocessing import NORMALISATION, Preprocessing
from tfinv.loading.hub.client import CONFIG_FILE, HubRepository
from tfinv.loading.hub.config import PROCESSOR_FILES, of_timm_config
from tfinv.loading.hub.feeding import cropped_square, normalising, resizings
from tfinv.loading.hub.heads import FEATURES, head_of_config
from tfinv.loading.hub.labels import stated_labels
from tfinv.loading.metadata.metadata import Metadata

# What a setting means is in a processor's code, so only these are understood.
_BY_BOTH_SIDES = ("ViT", "DeiT", "Beit", "Siglip", "Segformer")
_OF_DETECTORS = ("Detr", "ConditionalDetr", "DeformableDetr", "Yolos", "RTDetr")
_BY_THE_SHORTER_SIDE = ("ConvNext", "Bit", "CLIP", "MobileNetV1", "MobileNetV2", "MobileViT")
_CONVNEXT_STRETCHES_FROM = 384


def read_configuration(path: Path) -> Metadata | None:
    """The path's links are not followed, since in the hub's cache they lead away from the rest."""
    folder = path.absolute().parent
    found = (each for each in (folder, folder.parent) if (each / CONFIG_FILE).is_file())
    repository = HubRepository(next(found, folder))
    config = repository.read_json(CONFIG_FILE) or {}
    own: Preprocessing | None
    head = head_of_config(config)
    if "pretrained_cfg" in config:
        own = of_timm_config(config)
    elif head:
        own = _of_processor(repository.read_json(PROCESSOR_FILES[0]) or {})
    else:
        return None
    count = len(config.get("id2label") or ()) or config.get("num_classes", 0)
    head = head if head and head.task else None  # an export may have added a softmax
    has_names = head != FEATURES and count > (0 if head else 1)
    labels = stated_labels(config, count, one_is_binary=False) if has_names else None
    source = f"the configuration in {repository.path.name or repository.path}"
    if own is None:
        return Metadata(labels, source=source, head=head)
    normalisation = {name: getattr(own, name) for name in NORMALISATION}
    return Metadata(labels, normalisation, own.form, source, head)


def _of_processor(settings: dict[str, Any]) -> Preprocessing | None:
    kind = settings.get("image_processor_type") or settings.get("feature_extractor_type") or ""
    kind = re.sub("(ImageProcessor|FeatureExtractor).*", "", kind)
    is_known = kind in (*_BY_BOTH_SIDES, *_BY_THE_SHORTER_SIDE, *_OF_DETECTORS)
    if not is_known or not settings.get("do_resize", True):
        return None
    own = _resizing(kind, settings)
    factor = settings.get("rescale_factor", 1 / 255) if settings.get("do_rescale", True) else 1
    white = round(255 * factor, 6)
    if kind == "MobileViT":
        own = replace(own, bgr=settings.get("do_flip_channel_order", True))
    elif settings.get("do_normalize", True):
        return normalising(own, white, settings["image_mean"], settings["image_std"])
    return normalising(own, white, 0, 1)


def _resizing(kind: str, settings: dict[str, Any]) -> Preprocessing:
    def sides(size: Any) -> Size:
        side = size.get("shortest_edge") if isinstance(size, dict) else size
        return (side, side) if side else (size["height"], size["width"])

    stated = settings["size"]
    if kind in _OF_DETECTORS and not (isinstance(stated, dict) and "height" in stated):
        return cropped_square(settings, 3)
    size = rows, columns = sides(stated)
    crops = "shortest_edge" in stated if isinstance(stated, dict) else kind in _BY_THE_SHORTER_SIDE
    if kind == "ConvNext":
        if crops := rows < _CONVNEXT_STRETCHES_FROM:
            rows = int(rows / (settings.get("crop_pct") or 224 / 256))
    elif settings.get("do_center_crop"):
        size = sides(settings["crop_size"])
    resized = {"shortest_edge": rows} if crops else {"height": rows, "width": columns}
    return next(resizings({"size": resized, "resample": settings["resample"]}, size, 3))
