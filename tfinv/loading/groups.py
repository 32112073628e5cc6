"""Names many models, and sorts them into the seeds of each configuration."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from tfinv.errors import InputError, warn
from tfinv.loading.finding import LazyModel, ModelLike, find
from tfinv.loading.input_spec import InputSpec
from tfinv.spelling import escaped, spell

Models: TypeAlias = ModelLike | Sequence[ModelLike] | Mapping[str, ModelLike | Sequence[ModelLike]]
Groups: TypeAlias = Mapping[str, Sequence[LazyModel]]
"""By name, the seeds of each configuration."""


def find_groups(models: Models, given: InputSpec) -> Groups:
    """Names and groups the models. A mapping does so itself; a list is grouped by its cards."""
    if isinstance(models, Mapping) and any(map(_is_array, models.values())):
        raise InputError("These are weights, as in a state dict. Pass the model that they fit.")
    if isinstance(models, Mapping):
        groups = {
            str(name): [replace(find(model, given), name=str(name)) for model in _as_list(seeds)]
            for name, seeds in models.items()
        }
    else:
        groups = _named(_by_configuration([find(model, given) for model in _as_list(models)]))
    if not groups or not all(groups.values()):
        raise InputError("There is no model to measure. Give at least one for each name.")
    if unused := set.intersection(*(model.unused_options for model in members(groups))):
        listed = ", ".join(spell(name) for name in sorted(unused))
        warn(f"Every model records its own input and classes, so these are not used: {listed}.")
    return groups


def members(groups: Groups) -> list[LazyModel]:
    return [model for seeds in groups.values() for model in seeds]


def _is_array(value: object) -> bool:
    return hasattr(value, "shape") and not callable(value)


def _as_list(models: ModelLike | Sequence[ModelLike]) -> Sequence[ModelLike]:
    return models if isinstance(models, Sequence) and not isinstance(models, str) else [models]


def _by_configuration(models: Sequence[LazyModel]) -> list[list[LazyModel]]:
    """Joins models that differ only in seed. A run and its export share a seed, so stay apart."""
    groups: list[list[LazyModel]] = []
    for model in models:
        twins = (
            group
            for group in groups
            if model.card.configuration is not None
            and model.card.configuration == group[0].card.configuration
            and all(model.card.seed != other.card.seed for other in group)
        )
        if (group := next(twins, None)) is None:
            groups.append([model])
        else:
            group.append(model)
    return groups


def _named(groups: Sequence[list[LazyModel]]) -> dict[str, list[LazyModel]]:
    names = [_group_name(group) for group in groups]
    counts = Counter(names)
    paths = [group[0].path for group in groups]
    names = [
        _told_apart(name, path) if path and counts[name] > 1 else name
        for name, path in zip(names, paths, strict=True)
    ]
    counts, files = Counter(names), Counter(path.name for path in paths if path)
    named: dict[str, list[LazyModel]] = {}
    for name, path, group in zip(names, paths, groups, strict=True):
        if path and counts[name] > 1 and files[path.name] == 1 and path.stem == group[0].name:
            name = path.name  # mine.keras beside mine.tflite
        unique = name = escaped(name)  # it names the arrays of the results too
        number = 1
        while unique in named:
            number += 1
            unique = f"{name} ({number})"
        named[unique] = group
    return named


def _group_name(group: Sequence[LazyModel]) -> str:
    """Returns "cnn" for the runs cnn-0 and cnn-1, or cnn_seed1 and cnn_seed2."""
    if len(group) == 1:
        return group[0].name
    stems = {re.sub(r"((^|[-_. ])(seed|run|s))?[-_. =]*\d+$", "", model.name) for model in group}
    return (len(stems) == 1 and stems.pop()) or group[0].card.preset or group[0].name


def _told_apart(name: str, path: Path) -> str:
    """Puts the enclosing folder before a name that two models share."""
    parts = path.resolve().with_suffix("").parts
    return f"{parts[-parts[::-1].index(name) - 2]}/{name}" if name in parts[2:] else name
