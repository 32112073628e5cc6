"""Unrolls the lists in a study's tables into one set of arguments a configuration."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tfinv.errors import InputError
from tfinv.models.options import format_value
from tfinv.models.presets import find_preset
from tfinv.studies.tables import Table
from tfinv.training.recipe import Recipe

MOST_RUNS = 10_000
TRANSFORM_KEYS = ("translate", "rotate", "scale")
TRAIN_KEYS = (
    *("recipe", "limit", "classes", "image_size", "pad", "skip_bad_files"),
    *(key for key in Recipe.__dataclass_fields__ if key != "name"),
)
# One value of these is itself a list, so only a list of lists sweeps them.
_LIST_VALUED = ("filters", "units", "decoder_units", "scale", "image_size", "classes")


@dataclass(frozen=True)
class Variant:
    """One point of a grid.

    Attributes:
        swept: The keys of `options` and `train` that tell it from others.
    """

    name: str
    preset: str
    options: Mapping[str, Any]
    train: Mapping[str, Any]
    swept: list[str] = field(default_factory=list)


def variants_of(model: Table, train: Mapping[str, Any], transforms: list[Table]) -> list[Variant]:
    model.only(("preset", "name", "set", "train"))
    preset = model.need("preset", str)
    with model.at("preset"):
        known = find_preset(preset).options
    options = model.table("set").only(known).content
    train = {**train, **model.table("train").only(TRAIN_KEYS).content}
    changes = [table.only(TRANSFORM_KEYS).content for table in transforms] or [{}]
    variants = []
    for change in changes:
        with model.at():
            choices = {
                key: _choices(key, value) for key, value in (options | train | change).items()
            }
            if math.prod(map(len, choices.values())) > MOST_RUNS:
                raise InputError(f"It sweeps over the limit of {MOST_RUNS:,} runs. Shorten a list.")
        swept = [key for key in choices if len(choices[key]) > 1 or (key in change and changes[1:])]
        for point in itertools.product(*choices.values()):
            values = dict(zip(choices, point, strict=True))
            name = _name(model.get("name", str, preset), values, swept)
            own = {key: values.pop(key) for key in options}
            variants.append(Variant(name, preset, own, values, swept))
    return variants


def _choices(key: str, value: Any) -> list[Any]:
    if not isinstance(value, list):
        return [value]
    if key in _LIST_VALUED and not any(isinstance(item, list) for item in value):
        return [value]
    if not value:
        raise InputError(f"The list of {key} is empty. Give at least one value.")
    return value


def _name(template: str, values: Mapping[str, Any], swept: list[str]) -> str:
    """Fills in each `{key}`, and adds `key=value` for what else is swept."""
    added = [f"{key}={format_value(values[key])}" for key in swept if f"{{{key}}}" not in template]
    for key, value in values.items():
        template = template.replace(f"{{{key}}}", format_value(value))
    return " ".join([template, *added])
