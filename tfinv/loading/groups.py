"""Loads one MODEL or many, and sorts many into the seeds of each configuration."""

import os
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeAlias

from numpy.typing import ArrayLike

from tfinv.data.image_form import ImageForm
from tfinv.errors import InputError, warn
from tfinv.files import PathLike
from tfinv.loading.class_labels import with_labels
from tfinv.loading.formats import StoredModel, locate
from tfinv.loading.input_spec import InputSpec
from tfinv.loading.torch_modules import is_torch_module
from tfinv.loading.user_code import custom_objects
from tfinv.runs.card import Card
from tfinv.runs.run import MODEL_FILE, is_run
from tfinv.spelling import spell

if TYPE_CHECKING:
    from tfinv.loading.model import Model


class Loaded(Protocol):
    """What `tfinv.load` returns."""

    def predict(self, images: ArrayLike) -> ArrayLike: ...


ModelLike: TypeAlias = PathLike | Loaded | Callable[..., object]
"""A stored model's path, a loaded classifier, a Keras or PyTorch model, or a function."""
Models: TypeAlias = ModelLike | Sequence[ModelLike] | Mapping[str, ModelLike | Sequence[ModelLike]]
Groups: TypeAlias = Mapping[str, Sequence["LazyModel"]]
"""By name, the seeds of each configuration."""


@dataclass(frozen=True)
class LazyModel:
    """A model whose name and card are known, and that may not be loaded yet."""

    name: str
    card: Card
    origin: StoredModel | ModelLike
    input_spec: InputSpec

    @property
    def image_form(self) -> ImageForm:
        """As much of `Model.file_form` as is known without loading it, less the channels."""
        if known := self.card.preprocessing:
            return replace(known.form, channels=None)
        loaded_with = getattr(self.origin, "input_spec", None)
        own = loaded_with if isinstance(loaded_with, InputSpec) else InputSpec()
        return own.filled_from(self.input_spec).image_form

    @property
    def run_folder(self) -> Path | None:
        path = self.origin.path if isinstance(self.origin, StoredModel) else Path()
        return path.parent if path.name == MODEL_FILE and is_run(path.parent) else None

    @property
    def unused_options(self) -> set[str]:
        if self.card.preprocessing is None:
            return set()
        usable = self.origin.source.adjustable if isinstance(self.origin, StoredModel) else ()
        return self.input_spec.descriptions - set(usable)

    def load(self) -> "Model":
        objects, model = custom_objects(self.input_spec.imports), self.origin

        from tfinv.loading.model import as_model

        loaded = model.source.load(model, objects) if isinstance(model, StoredModel) else model
        classifier = as_model(loaded, self.name, self.card)
        return classifier if self.card.preprocessing else classifier.fed_as(self.input_spec)


def find(model: ModelLike, given: InputSpec) -> LazyModel:
    """Locates a model. The options apply if it has no record of its own."""
    origin = locate(model) if isinstance(model, str | os.PathLike) else model
    card = getattr(origin, "card", None)
    card = card if isinstance(card, Card) else Card()
    unnamed = type(origin).__name__ if is_torch_module(origin) else "model"
    name = getattr(origin, "name", None) or getattr(origin, "__name__", unnamed)
    if isinstance(origin, StoredModel):
        card = origin.source.overruled(card, given)
    card = card if card.class_names else with_labels(card, given.labels)
    return LazyModel(str(name), card, origin, given)


def find_groups(models: Models, given: InputSpec) -> Groups:
    """Names and groups the models. A mapping does so itself; a list is grouped by its cards."""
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
    named: dict[str, list[LazyModel]] = {}
    for name, group in zip(names, groups, strict=True):
        if counts[name] > 1 and isinstance(group[0].origin, StoredModel):
            name = _told_apart(name, group[0].origin)
        unique, number = name, 1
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


def _told_apart(name: str, stored: StoredModel) -> str:
    """Puts the enclosing folder before a name that two models share."""
    parts = stored.path.resolve().with_suffix("").parts
    return f"{parts[-parts[::-1].index(name) - 2]}/{name}" if name in parts[2:] else name
