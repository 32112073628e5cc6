"""The options of `--set`: what each means, and how its text is read and checked."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from tfinv.errors import InputError, number, unknown, whole_number

_WIDEST_LAYER = 65_536
_MOST_LAYERS = 64


@dataclass(frozen=True)
class Option:
    """One option. `read` takes its name and a Python value or text, and returns a valid value."""

    meaning: str
    read: Callable[[str, Any], Any]


def _parsed(value: Any, kind: type) -> Any:
    """Converts text. What does not convert is left for the range check to refuse."""
    try:
        return kind(value) if isinstance(value, str) else value
    except ValueError:
        return value


def _integer(least: int, most: int) -> Callable[[str, Any], int]:
    return lambda name, value: whole_number(name, _parsed(value, int), least, most)


def _number(least: float, most: float) -> Callable[[str, Any], float]:
    return lambda name, value: number(name, _parsed(value, float), least, most)


def _widths(fewest: int) -> Callable[[str, Any], tuple[int, ...]]:
    def read(name: str, value: Any) -> tuple[int, ...]:
        if isinstance(value, str):
            value = [] if value.lower() == "none" else re.findall(r"[^\s,()\[\]]+", value)
        items = value if isinstance(value, list | tuple) else [value]
        if not fewest <= len(items) <= _MOST_LAYERS:
            raise InputError(f"{name} takes {fewest} to {_MOST_LAYERS} sizes, such as 32,64.")
        return tuple(_integer(1, _WIDEST_LAYER)(f"Each of {name}", item) for item in items)

    return read


def _choice(*choices: Any) -> Callable[[str, Any], Any]:
    by_text = {str(choice): choice for choice in choices}

    def read(name: str, value: Any) -> Any:
        if str(value) not in by_text:
            raise unknown(name, value, by_text)
        return by_text[str(value)]

    return read


def _switch(name: str, value: Any) -> bool:
    text = str(value).lower()
    if text not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise InputError(f"{name} must be true or false, not {value!r}.")
    return text in ("true", "yes", "on", "1")


OPTIONS: Mapping[str, Option] = {
    "filters": Option("filters of each convolution", _widths(1)),
    "units": Option("sizes of the hidden dense layers, or none", _widths(0)),
    "dropout": Option("dropout rate, 0 for none", _number(0, 0.95)),
    "batch_norm": Option("batch normalisation before each ReLU", _switch),
    "subsampling": Option("total stride: the first pools stride 2", _choice(1, 2, 4, 8, 16, 32)),
    "pool_size": Option("window of each max pool", _integer(1, 16)),
    "blur": Option("size of the binomial blur in each pool, 0 for none", _integer(0, 15)),
    "head": Option(
        "dense, or convolutional: 1x1 convolutions of `units`, then a global average",
        _choice("dense", "convolutional"),
    ),
    "kernel_size": Option("window of each convolution", _integer(1, 31)),
    "transform": Option(
        "what the transformer may do: affine, similarity, attention or translation",
        _choice("affine", "similarity", "attention", "translation"),
    ),
    "position": Option("convolutions and pools that come before the transformer", _integer(0, 8)),
    "localizer_units": Option("size of the localiser's dense layer", _integer(1, _WIDEST_LAYER)),
    "identity_penalty": Option("weight of a loss that keeps theta near identity", _number(0, 1000)),
    "capsule_types": Option("primary capsules at each position", _integer(1, 1024)),
    "primary_dim": Option("length of a primary capsule", _integer(1, 256)),
    "class_dim": Option("length of a class capsule", _integer(1, 256)),
    "routings": Option("rounds of dynamic routing", _integer(1, 20)),
    "decoder_units": Option("sizes of the decoder's hidden layers, or none", _widths(0)),
}


def format_value(value: Any) -> str:
    """Writes a value as `--set` reads it."""
    if isinstance(value, list | tuple):
        return ",".join(map(str, value)) or "none"
    return f"{value:g}" if isinstance(value, float) else str(value).lower()
