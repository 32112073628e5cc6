"""What the name of a class of transformers says of its output."""

import re
from collections.abc import Mapping
from typing import Any

from tfinv.tasks.task import Head

CLASSIFIER = Head(is_linear=True, loss="categorical_crossentropy")
FEATURES = Head(task="embeddings")
SEGMENTER = Head(is_linear=True, task="masks")

# As each one's `post_process_object_detection` has it. Other detectors need text, or give maps.
_DETECTORS = {
    **dict.fromkeys(("Detr", "TableTransformer", "Yolos"), "softmax"),
    **dict.fromkeys(("ConditionalDetr", "DabDetr", "DeformableDetr", "LwDetr"), "sigmoid"),
    **dict.fromkeys(("RTDetr", "RTDetrV2", "DFine", "Deimv2", "RfDetr"), "sigmoid"),
}
_OF_IMAGES = {"num_channels", "patch_size", "image_size", "vision_config", "pretrained_cfg"}


def head_of_architecture(name: str, config: Mapping[str, Any]) -> Head | None:
    """Returns None for a model that tfinv has no task for."""
    family, _, purpose = name.partition("For")
    if "ForImageClassification" in name:
        return CLASSIFIER
    if name.endswith("ForSemanticSegmentation"):
        return SEGMENTER
    if purpose == "ObjectDetection" and family in _DETECTORS:
        return Head(_DETECTORS[family], task="boxes")
    is_bare = re.fullmatch(r"\w+Model(WithProjection)?", name)
    return FEATURES if is_bare and _OF_IMAGES & config.keys() else None


def head_of_config(config: Mapping[str, Any]) -> Head | None:
    return head_of_architecture((config.get("architectures") or [""])[0], config)
