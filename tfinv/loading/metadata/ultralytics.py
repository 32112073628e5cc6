"""The dict that Ultralytics puts into each of its exports."""

import ast
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from tfinv.data.images.image_form import ImageForm
from tfinv.data.images.preprocessing import ImageSize
from tfinv.errors import InputError
from tfinv.loading.class_labels import lines_of_map, stored_labels
from tfinv.loading.metadata.metadata import LARGEST_METADATA_BYTES, Metadata
from tfinv.options import type_adapter


def read_ultralytics(entries: Mapping[str, Any], path: Path) -> Metadata:
    """ONNX holds each value as Python prints it. YOLOv5 gives only names, and is fed otherwise."""
    if (task := entries.get("task")) not in (None, "classify") and "imgsz" in entries:
        raise InputError(
            f"{path} is an Ultralytics model for the task {task}, and no image classifier. Export "
            "one for classification, such as yolo11n-cls."
        )
    names = _value(entries["names"])
    lines = lines_of_map(names) if isinstance(names, dict) else list(map(str, names))
    metadata = Metadata(stored_labels(lines))
    if task != "classify":
        return metadata
    size = (
        type_adapter(ImageSize).validate_python(_value(entries["imgsz"]))
        if "imgsz" in entries
        else None
    )
    # As its `classify_transforms`.
    form = ImageForm(size, resize="stretch" if size and size[0] != size[1] else "crop")
    return replace(metadata, normalisation={"input_range": (0.0, 1.0)}, form=form)


def _value(entry: Any) -> Any:
    if not isinstance(entry, str):
        return entry
    if len(entry) > LARGEST_METADATA_BYTES:
        raise ValueError(f"it is over the limit of {LARGEST_METADATA_BYTES >> 20} MiB")
    return ast.literal_eval(entry)
