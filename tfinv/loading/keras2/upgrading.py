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
        case {"class_name": str(kind), "config": dict(config)} if release:
            new_kind, config = _upgraded_layer(kind, config, release)
            return node | {"class_name": new_kind, "config": config}
    return node


def _upgraded_layer(kind: str, config: Entry, release: Release) -> tuple[str, Entry]:
    match kind:
        case "Lambda" if config.get("function_type") == "lambda":
            return _without_code(config)
        case "RandomCrop" if release < (3, 6):  # outside training, it resized and now does nothing
            size = {key: config[key] for key in ("name", "height", "width")}
            return "Resizing", size | {"crop_to_aspect_ratio": True}
        case "RandomRotation":
            return kind, {key: value for key, value in config.items() if key != "value_range"}
        case "RandomShear":
            return kind, config | {key: _unsigned(config[key]) for key in ("x_factor", "y_factor")}
    if (3, 0) <= release < (3, 11) and isinstance(config.get("layers"), list):
        return kind, config | {"layers": list(map(_with_bare_ends, config["layers"]))}
    return kind, config


def _with_bare_ends(entry: Entry) -> Entry:
    """A model's one input or output was written as a list of one, which now means just that."""
    config = dict(entry["config"])
    for key in ("input_layers", "output_layers"):
        match config.get(key):
            case [[str(), int(), int()] as tensor]:
                config[key] = tensor
    return entry | {"config": config}


def _unsigned(factor: Any) -> Any:
    """The layer wrote a factor as the range from its negative, which it does not accept."""
    match factor:
        case [low, high] | {"config": [low, high]} | {"items": [low, high]} if low == -high:
            return high
    return factor


def _without_code(config: Entry) -> tuple[str, Entry]:
    """Replaces Keras 2's Lambda layer if its function is one of keras.applications."""
    code = _code_of(config["function"])
    arguments = config.get("arguments") or {}
    if _INCEPTION_RESNET_FILE.search(code) and set(arguments) == {"scale"}:
        return "CustomScaleLayer", {"name": config["name"], **arguments}
    source = _APPLICATION_FILE.search(code)
    family = source[1].decode() if source else ""
    if b"preprocess_input" not in code or not hasattr(keras.applications, family):
        return "Lambda", config
    function = {
        "module": f"keras.applications.{family}",
        "class_name": "function",
        "config": "preprocess_input",
    }
    kept = {key: config[key] for key in ("name", "batch_input_shape") if key in config}
    return "Lambda", kept | {"function": function, "arguments": arguments}


def _code_of(function: Any) -> bytes:
    match function:
        case [str(text), *_] | {"items": [str(text), *_]} | {"config": [str(text), *_]}:
            try:
                return base64.b64decode(text)
            except ValueError:  # the first releases wrote the bytes as they are
                return text.encode(errors="replace")
    return b""
