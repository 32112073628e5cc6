"""The dict that Ultralytics puts into each of its exports."""

import ast
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from tfinv.data.images.image_form import ImageForm
from tfinv.data.images.preprocessing import ImageSize
from tfinv.errors import InputError
from tfinv.loading.class_labels import Labels, label_lines, lines_of_map, stored_labels
from tfinv.loading.metadata.metadata import LARGEST_METADATA_BYTES, Metadata
from tfinv.options import type_adapter
from tfinv.tasks.task import Head

_NOT_MEASURED = {
    "segment": "a mask for each object",
    "pose": "keypoints",
    "obb": "rotated boxes",
}


def read_ultralytics(entries: Mapping[str, Any], path: Path) -> Metadata:
    """ONNX holds each value as Python prints it. YOLOv5's classifier has only names."""
    task = entries.get("task")
    if task not in (None, "classify", "detect") and "imgsz" in entries:
        raise InputError(
            f"{path} is an Ultralytics model for the task {task}, and tfinv does not read "
            f"{_NOT_MEASURED.get(task, 'its outputs')}. Export one that detects or classifies, "
            "such as yolo11n or yolo11n-cls."
        )
    names = _value(entries["names"])
    lines = lines_of_map(names) if isinstance(names, dict) else list(map(str, names))
    metadata = Metadata(stored_labels(lines))
    if task not in ("classify", "detect"):
        return metadata
    metadata = replace(metadata, normalisation={"input_range": (0.0, 1.0)})
    size = (
        type_adapter(ImageSize).validate_python(_value(entries["imgsz"]))
        if "imgsz" in entries
        else None
    )
    if task == "classify":  # as its `classify_transforms`
        form = ImageForm(size, resize="stretch" if size and size[0] != size[1] else "crop")
        return replace(metadata, form=form)
    if re.search("rt-?detr", entries.get("head") or entries.get("description", ""), re.IGNORECASE):
        raise InputError(
            f"{path} is Ultralytics' RT-DETR, whose boxes are not laid out as a YOLO's. Wrap it in "
            "a function that returns, for each image, a dict of `boxes`, `scores` and `labels`."
        )
    if len(names) == 1:  # which says all of a detector, though not of a binary classifier
        metadata = replace(
            metadata,
            labels=Labels.parse(
                label_lines(list(names.values()) if isinstance(names, dict) else names)
            ),
        )
    return replace(
        metadata,
        form=ImageForm(size, resize="letterbox", resampling="aliased"),
        head=Head(task="boxes"),
    )


def _value(entry: Any) -> Any:
    if not isinstance(entry, str):
        return entry
    if len(entry) > LARGEST_METADATA_BYTES:
        raise ValueError(f"it is over the limit of {LARGEST_METADATA_BYTES >> 20} MiB")
    return ast.literal_eval(entry)
