"""Matches the classes of the data to the outputs of the models."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from tfinv.classifiers.groups import LazyModel
from tfinv.data.image_set import ImageSet
from tfinv.data.sources import Source
from tfinv.errors import InputError
from tfinv.runs.card import Card


def relabelled(
    data: ImageSet, names: tuple[str, ...] | None, source: Source, models: Sequence[LazyModel] = ()
) -> ImageSet:
    """Matches classes by name or alias, and leaves out those that the models do not know."""
    if names is None:
        return data
    # Numbers that a Python caller gives are the model's own output positions.
    is_positional = source.kind == "memory" and _is_numbered(data.class_names)
    is_positional &= not set(data.class_names) <= set(names)  # unless they are its names
    if data.labels is None or is_positional or _match_by_position(names, data.class_names):
        is_nameless = _is_numbered(names) and len(names) == len(data.class_names)
        return data if is_nameless else replace(data, class_names=names)
    data = replace(data, class_names=as_the_model_says(data, names, [m.card for m in models]))
    is_nested = set(names) <= set(data.class_names) or set(data.class_names) <= set(names)
    if is_nested and len(matched := data.with_classes(names)):
        return matched
    strangers = [name for name in data.class_names if name not in names]
    raise InputError(
        f"The model knows the classes {_some(names)}, but {data.name} has "
        f"{_some(strangers or data.class_names)}. Use data with the model's classes."
    )


def as_the_model_says(
    data: ImageSet, names: Sequence[str], cards: Sequence[Card]
) -> tuple[str, ...]:
    """Returns the data's class names, each in the model's spelling if the model knows it."""
    exact, loose = defaultdict(set), defaultdict(set)
    for name in names:
        loose[_loosely(name)].add(name)
    for card in cards:
        for name, aliases in zip(names, card.class_aliases or (), strict=False):
            for alias in aliases:
                exact[alias].add(name)
                loose[_loosely(alias)].add(name)
    spelled: dict[str, str] = {}
    for own in data.class_names:
        found = {own} if own in names else exact[own] or loose[_loosely(own)] or {own}
        if len(found) > 1:
            raise InputError(
                f"The class {own} of {data.name} could be the model's {' or '.join(sorted(found))}"
                ". Rename it to one of these."
            )
        if (name := found.pop()) in spelled:
            raise InputError(
                f"The classes {spelled[name]} and {own} of {data.name} are both the model's "
                f"{name}. Join them, or rename one."
            )
        spelled[name] = own
    return tuple(spelled)


def _loosely(name: str) -> str:
    return name.casefold().replace("_", " ")


def shared_classes(models: Sequence[LazyModel]) -> tuple[str, ...] | None:
    named = [(model.name, model.card.class_names) for model in models if model.card.class_names]
    if not named:
        return None
    first, names = named[0]
    for other, other_names in named[1:]:
        by_position = len(other_names) == len(names) and _match_by_position(names, other_names)
        if other_names != names and not by_position:
            raise InputError(
                f"{first} and {other} have different classes, so they cannot be compared. "
                "Evaluate them one at a time."
            )
    return names


def _is_numbered(names: Sequence[str]) -> bool:
    return list(names) == list(map(str, range(len(names))))


def _match_by_position(first: Sequence[str], second: Sequence[str]) -> bool:
    """Tells whether one side only numbers its classes, and the other has real names."""
    return (_is_numbered(first) or _is_numbered(second)) and not set(first) & set(second)


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:4]) + (", ..." if len(names) > 4 else "")
