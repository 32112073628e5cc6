"""What an ONNX file says of itself: in its properties, its ZipMap, or a configuration beside it."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfinv.loading.class_labels import Labels
from tfinv.loading.metadata.metadata import Metadata
from tfinv.loading.metadata.optimum import read_configuration
from tfinv.loading.metadata.ultralytics import read_ultralytics

if TYPE_CHECKING:
    import onnx

_RANGES = {  # of ONNX's own Image.NominalPixelRange
    "nominalrange_0_255": (0.0, 255.0),
    "normalized_0_1": (0.0, 1.0),
    "normalized_1_1": (-1.0, 1.0),
    "nominalrange_16_235": (16.0, 235.0),
}


def read_onnx_metadata(model: "onnx.ModelProto", path: Path) -> Metadata:
    # By that name, the config.json of another program is not taken for this model's.
    is_from_transformers = any(each.name == "pixel_values" for each in model.graph.input)
    if is_from_transformers and (configured := read_configuration(path)):
        return configured
    entries = {entry.key: entry.value for entry in model.metadata_props}
    if "stride" in entries and len(model.graph.output[0].type.tensor_type.shape.dim) == 3:
        entries.setdefault("task", "detect")  # YOLOv5 does not say so
    metadata = read_ultralytics(entries, path) if "names" in entries else Metadata()
    return replace(
        metadata,
        labels=metadata.labels or _keys_of_the_map(model.graph),
        normalisation=metadata.normalisation or _normalisation(entries),
    )


def _normalisation(entries: dict[str, str]) -> dict[str, Any]:
    lowered = {key.lower(): value.lower() for key, value in entries.items()}
    fields: dict[str, Any] = {}
    if ends := _RANGES.get(lowered.get("image.nominalpixelrange", "")):
        fields["input_range"] = ends
    if lowered.get("image.bitmappixelformat") == "bgr8":
        fields["bgr"] = True
    return fields


def _keys_of_the_map(graph: "onnx.GraphProto") -> Labels | None:
    """A ZipMap gives each image's scores by class. The adapter sorts them by that key too."""
    for node in graph.node:
        for attribute in node.attribute if node.op_type == "ZipMap" else ():
            if keys := [key.decode() for key in attribute.strings] or list(attribute.ints):
                return Labels(tuple(map(str, sorted(keys))))
    return None
