"""Rewrites what earlier releases of Keras wrote, so that today's reads it as they meant it."""

import base64
import re
from typing import Any, TypeAlias

import keras

Entry: TypeAlias = dict[str, Any]
"""A layer's `class_name` and `config`, as JSON has them."""

Release: TypeAlias = tuple[int, ...]

# Compiled code holds the name of its source file, which can be read without loading the code.
_APPLICATION_FILE = re.compile(rb"keras[/\\](?:src[/\\])?applications[/\\](\w+)\.py")
_INCEPTION_RESNET_FILE = re.compile(rb"keras\S{1,5}applications[/\\]inception_resnet_v2\.py")


def release_of(version: str) -> Release:
    return tuple(int(part) for part in version.split(".")[:2] if part.isdecimal())


def upgraded(node: Entry, release: Release) -> Entry:
    """Takes each object of a file's JSON, the innermost first."""
    match node:
        case {"config": {"layers": list(inner)} as config} if (3, 0) <= release < (3, 11):
            return node | {"config": config | {"layers": list(map(_with_bare_ends, inner))}}
        case {"class_name": str(kind), "config": dict(config)} if release and is_built_in(node):
            kind, config = _upgraded_layer(kind, config, release)
            return node | {"class_name": kind, "config": config}
    return node


def is_built_in(entry: Entry) -> bool:
    return not entry.get("registered_name")


def _upgraded_layer(kind: str, config: Entry, release: Release) -> tuple[str, Entry]:
    match kind, config:
        case "Lambda", {"function_type": "lambda", "function": function}:
            return _without_code(config, _code_of(function))
        case "RandomCrop", {"height": height, "width": width, "seed": _} if release < (3, 6):
            # Outside training it resized, where today's does nothing.
            size = {"height": height, "width": width, "crop_to_aspect_ratio": True}
            return "Resizing", _place_of(config) | size
        case "RandomRotation", {"value_range": _, "fill_mode": _}:
            return kind, {key: value for key, value in config.items() if key != "value_range"}
        case "RandomShear", {"x_factor": across, "y_factor": down}:
            return kind, config | {"x_factor": _unsigned(across), "y_factor": _unsigned(down)}
    return kind, config


def _place_of(config: Entry) -> Entry:
    """Returns what a layer hands on to the one that takes its place."""
    return {key: config[key] for key in ("name", "batch_input_shape") if key in config}


def _with_bare_ends(entry: Any) -> Any:
    """A model's one input or output was written as a list of one, which now means just that."""
    for key in ("input_layers", "output_layers"):
        match entry:
            case {"config": dict(config)} if _is_list_of_one(config.get(key)):
                entry = entry | {"config": config | {key: config[key][0]}}
    return entry


def _is_list_of_one(tensors: Any) -> bool:
    return isinstance(tensors, list) and len(tensors) == 1


def _unsigned(factor: Any) -> Any:
    """The layer wrote a factor as the range from its negative, which it does not accept."""
    match factor:
        case [low, high] | {"config": [low, high]} | {"items": [low, high]} if low == -high != 0:
            return high
    return factor


def _without_code(config: Entry, code: bytes) -> tuple[str, Entry]:
    """Replaces Keras 2's Lambda layer if its function is one of keras.applications."""
    arguments = config.get("arguments") or {}
    if _INCEPTION_RESNET_FILE.search(code) and set(arguments) == {"scale"}:
        return "CustomScaleLayer", _place_of(config) | arguments
    source = _APPLICATION_FILE.search(code)
    family = source[1].decode() if source else ""
    if b"preprocess_input" not in code or not hasattr(keras.applications, family):
        return "Lambda", config
    if family == "resnet":  # Keras finds the function only under its first public name
        family = "resnet50"
    function = {
        "module": f"keras.applications.{family}",
        "class_name": "function",
        "config": "preprocess_input",
    }
    return "Lambda", _place_of(config) | {"function": function, "arguments": arguments}


def _code_of(function: Any) -> bytes:
    match function:
        case [str(text), *_] | {"items": [str(text), *_]} | {"config": [str(text), *_]}:
            try:
                return base64.b64decode(text)
            except ValueError:  # the first releases wrote the bytes as they are
                return text.encode(errors="replace")
    return b""
