"""Unrolls the lists in a study's tables into one set of arguments a configuration."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tfinv.errors import InputError
from tfinv.spelling import format_value
from tfinv.studies.schema import ModelTable

MOST_RUNS = 10_000
# One value of these is itself a list, so only a list of lists sweeps them.
_LIST_VALUED = (
    "filters",
    "units",
    "decoder_units",
    "scale",
    "image_size",
    "classes",
    "pixel_range",
    "transforms",
)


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


def variants_of(
    model: ModelTable, train: dict[str, Any], transforms: Sequence[dict[str, Any]]
) -> list[Variant]:
    preset, options, changes = model.preset, model.set, transforms or [{}]
    variants = []
    for change in changes:
        training = train | model.train | change
        # A preset's option and a transform may share a name, as `blur` does.
        labels = {f"train.{key}" if key in options else key: key for key in training}
        choices = {key: _choices(key, value) for key, value in options.items()}
        choices |= {label: _choices(key, training[key]) for label, key in labels.items()}
        if math.prod(map(len, choices.values())) > MOST_RUNS:
            raise InputError(f"It sweeps over the limit of {MOST_RUNS:,} runs. Shorten a list.")
        swept = [
            key
            for key in choices
            if len(choices[key]) > 1 or (labels.get(key) in change and changes[1:])
        ]
        for point in itertools.product(*choices.values()):
            values = dict(zip(choices, point, strict=True))
            name = _name(model.name or preset, values, swept)
            own = {key: values[key] for key in options}
            trained = {key: values[label] for label, key in labels.items()}
            variants.append(Variant(name, preset, own, trained, swept))
    return variants


def _choices(key: str, value: object) -> list[Any]:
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
