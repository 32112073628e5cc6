"""Loads one MODEL or many, and sorts many into the seeds of each configuration."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from tfinv.errors import InputError, warn
from tfinv.loading.locate import Located, locate
from tfinv.models.card import Card
from tfinv.models.conventions import Conventions
from tfinv.models.keras_file import load_model
from tfinv.models.user_code import custom_objects

if TYPE_CHECKING:
    from tfinv.models.classifier import Classifier


@dataclass(frozen=True)
class Found:
    """A model whose name and card are known, and that may not be loaded yet."""

    name: str
    card: Card
    origin: Any
    conventions: Conventions | None = None

    @property
    def image_size(self) -> tuple[int, int] | None:
        sources = (
            self.card.preprocessing,
            getattr(self.origin, "conventions", None),
            self.conventions,
        )
        return next(filter(None, (getattr(known, "image_size", None) for known in sources)), None)

    def load(self) -> "Classifier":
        objects = custom_objects(self.conventions.imports if self.conventions else ())

        from tfinv.loading.runtimes import load_exported
        from tfinv.models.classifier import as_classifier

        origin = self.origin
        if isinstance(origin, Located) and origin.kind != "keras":
            classifier = load_exported(origin, self.name, self.card)
        else:
            model = load_model(origin.path, objects) if isinstance(origin, Located) else origin
            classifier = as_classifier(model, self.name, self.card)
        if self.conventions is None or self.card.preprocessing:
            return classifier
        return classifier.with_conventions(self.conventions)


def find(model: Any, options: Mapping[str, Any]) -> Found:
    """Locates a model. The options apply if it has no record of its own."""
    given = Conventions.parse(options)
    if isinstance(model, str | os.PathLike):
        model = locate(model)
    card = getattr(model, "card", None)
    card = card if isinstance(card, Card) else Card()
    name = getattr(model, "name", None) or getattr(model, "__name__", "model")
    card = replace(card, class_names=card.class_names or given.class_names)
    return Found(str(name), card, model, None if given == Conventions() else given)


def find_groups(models: Any, options: Mapping[str, Any]) -> dict[str, list[Found]]:
    """Names and groups the models. A mapping does so itself; a list is grouped by its cards."""
    if isinstance(models, Mapping):
        groups = {
            str(name): [replace(find(model, options), name=str(name)) for model in _as_list(seeds)]
            for name, seeds in models.items()
        }
    else:
        groups = _named(_by_configuration([find(model, options) for model in _as_list(models)]))
    if not groups or not all(groups.values()):
        raise InputError("There is no model to measure. Give at least one for each name.")
    everyone = [model for seeds in groups.values() for model in seeds]
    feeding = replace(everyone[0].conventions or Conventions(), imports=())
    if feeding != Conventions() and all(model.card.preprocessing for model in everyone):
        warn("Every model records its own input and classes, so the model options are not used.")
    return groups


def _as_list(models: Any) -> Sequence[Any]:
    return models if isinstance(models, list | tuple) else [models]


def _by_configuration(models: Sequence[Found]) -> list[list[Found]]:
    """Joins models that differ only in seed. A run and its export share a seed, so stay apart."""
    groups: list[list[Found]] = []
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


def _named(groups: Sequence[list[Found]]) -> dict[str, list[Found]]:
    names = [_group_name(group) for group in groups]
    counts = Counter(names)
    named: dict[str, list[Found]] = {}
    for name, group in zip(names, groups, strict=True):
        if counts[name] > 1 and isinstance(group[0].origin, Located):
            name = _told_apart(name, group[0].origin)
        unique, number = name, 1
        while unique in named:
            number += 1
            unique = f"{name} ({number})"
        named[unique] = group
    return named


def _group_name(group: Sequence[Found]) -> str:
    """Returns "cnn" for the runs cnn-0 and cnn-1, or cnn_seed1 and cnn_seed2."""
    if len(group) == 1:
        return group[0].name
    stems = {re.sub(r"((^|[-_. ])(seed|run|s))?[-_. =]*\d+$", "", model.name) for model in group}
    return (len(stems) == 1 and stems.pop()) or group[0].card.preset or group[0].name


def _told_apart(name: str, located: Located) -> str:
    """Puts the enclosing folder before a name that two models share."""
    parts = located.path.resolve().with_suffix("").parts
    return f"{parts[-parts[::-1].index(name) - 2]}/{name}" if name in parts[2:] else name
