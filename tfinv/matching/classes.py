"""Matches the classes of the data to the outputs of the models."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from tfinv.data.dataset import Dataset
from tfinv.data.image_set import ImageSet
from tfinv.errors import InputError
from tfinv.loading.finding import LazyModel
from tfinv.loading.model import Model
from tfinv.runs.card import Card
from tfinv.spelling import spell


def relabelled(
    data: ImageSet, names: tuple[str, ...], cards: Sequence[Card], dataset: Dataset
) -> ImageSet:
    """Matches classes by name or alias, and leaves out those that the models do not know."""
    if data.labels is None or (dataset.is_in_memory and _are_given_positions(data, names)):
        return data.renamed(names)
    if not (dataset.is_in_memory or class_numbers(names)):
        data = counted_from_one(data, {len(names)})
    spelled = as_the_model_says(data, names, cards)
    numbers = class_numbers(data.class_names)
    if numbers and not set(spelled) & set(names) and not class_numbers(names):
        return _with_named_outputs(data, numbers, names)
    if _is_numbered(names) and len(names) == len(spelled) and _is_other_numbering(data, names):
        return data
    if _match_by_position(names, spelled):
        if numbers and _is_numbered(names) and len(names) != len(numbers):
            raise _no_positions(data, len(names))
        return data.renamed(names)
    data = replace(data, class_names=spelled)
    is_nested = set(names) <= set(data.class_names) or set(data.class_names) <= set(names)
    if is_nested and len(matched := data.with_classes(names)):
        return matched
    strangers = [name for name in data.class_names if name not in names]
    is_open = not any(card.preprocessing for card in cards)
    other = f", or name its outputs as the data does with {spell('class_names')}" * is_open
    raise InputError(
        f"The model knows the classes {_some(names)}, but {data.name} has "
        f"{_some(strangers or data.class_names)}. Use data with the model's classes{other}."
    )


def with_background(data: ImageSet, names: tuple[str, ...], is_numbered: bool) -> ImageSet:
    """Moves the labels up, for models that turn out to have an output before ImageNet's classes."""
    if data.labels is None:
        return data.renamed(names)
    if is_numbered:
        raise InputError(
            f"{data.name} numbers its classes, and the model has a background class before "
            "ImageNet's, which those numbers may count or not. Name the classes by their WordNet "
            f"ids or, if the numbers are its outputs, leave out {spell('class_names')}."
        )
    return data.with_classes(names)


def at_output_positions(data: ImageSet, outputs: Collection[int]) -> ImageSet:
    """Matches numbered classes to models that do not name their outputs.

    Classes that fill the outputs keep their order, since Keras and torchvision sort folders as
    text. If there are fewer, each number is a position.
    """
    numbers = class_numbers(data.class_names)
    if not numbers or len(numbers) >= max(outputs):
        return data
    if max(numbers) >= min(outputs):
        raise _no_positions(data, min(outputs))
    if len(numbers) == min(outputs):
        raise InputError(
            f"The numbered classes of {data.name} fill the outputs of one model and not of "
            "another, so they mean different things. Evaluate the models one at a time."
        )
    return _by_number(data, numbers)


def counted_from_one(data: ImageSet, outputs: Collection[int]) -> ImageSet:
    """Takes the labels 1 to N for the outputs of models that have N, as it does such folders."""
    if data.labels is None or not _is_numbered(data.class_names):
        return data
    has_zero = data.class_counts[0] if data.class_counts else (data.labels == 0).any()
    if has_zero or set(outputs) != {len(data.class_names) - 1}:
        return data
    return data.with_classes(data.class_names[1:])


def class_numbers(names: Sequence[str]) -> list[int] | None:
    """Returns the number of each class, if all are called by a number of their own."""
    numbers = [int(name) for name in names if re.fullmatch("[0-9]{1,9}", name)]
    return numbers if len(set(numbers)) == len(names) > 0 else None


def known_to_the_model(data: ImageSet, names: Sequence[str]) -> list[str]:
    """Returns the data's classes that have one of these names, leading zeros aside."""
    known = set(map(_without_zeros, names))
    return [name for name in data.class_names if _without_zeros(name) in known]


def _by_number(data: ImageSet, numbers: Sequence[int]) -> ImageSet:
    own = dict(zip(numbers, data.class_names, strict=True))
    return data.with_classes([own.get(number, str(number)) for number in range(max(numbers) + 1)])


def _with_named_outputs(data: ImageSet, numbers: list[int], names: Sequence[str]) -> ImageSet:
    """Takes numbers as positions, or in their order if they fill the outputs, as 1 to N do."""
    if max(numbers) < len(names) or _is_numbered(data.class_names):
        return _by_number(data, numbers).renamed(names)
    if len(numbers) == len(names) and numbers == sorted(numbers):
        return data.renamed(names)
    raise _no_positions(data, len(names))


def _no_positions(data: ImageSet, outputs: int) -> InputError:
    return InputError(
        f"{data.name} numbers its classes ({_some(data.class_names)}) up to "
        f"{max(data.class_names, key=int)}, but the model's outputs are 0 to {outputs - 1}. Name "
        f"the classes after the outputs, or list each output's number in {spell('class_names')}."
    )


def _are_given_positions(data: ImageSet, names: Sequence[str]) -> bool:
    """Numbers that a Python caller gives are output positions, unless they are outputs' names."""
    if not _is_numbered(data.class_names):
        return False
    if class_numbers(names) and not _is_numbered(names) and len(data.class_names) > len(names):
        return False
    return not set(data.class_names) <= set(names)


def _is_other_numbering(data: ImageSet, names: Sequence[str]) -> bool:
    """Tells whether the data has its own names for outputs that only have numbers."""
    numbers = class_numbers(data.class_names)
    return not set(data.class_names) & set(names) and not (numbers and max(numbers) < len(names))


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
    return _without_zeros(name).casefold().replace("_", " ")


def _without_zeros(name: str) -> str:
    return re.sub("^0+(?=[0-9]+$)", "", name)


def shared_classes(models: Sequence[LazyModel] | Sequence[Model]) -> tuple[str, ...] | None:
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
