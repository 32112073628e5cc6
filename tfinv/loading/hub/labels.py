"""The class names in a config of timm or transformers."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tfinv.loading.class_labels import IMAGENET_CLASSES, Labels, imagenet_ids

_PLACEHOLDER = re.compile(r"LABEL_[0-9]+")
_WORDNET_ID = re.compile(r"n[0-9]{8}")
_IMAGENET_WORDS = {0: "tench", 217: "english springer", 701: "parachute", 999: "toilet tissue"}


def stated_labels(
    config: Mapping[str, Any], count: int, one_is_binary: bool = True
) -> Labels | None:
    """Returns None if the config names no class, or has only transformers' `LABEL_0` and so on."""
    tables = {**(config.get("pretrained_cfg") or {}), **config}
    stated = tables.get("label_names") or tables.get("labels") or tables.get("id2label")
    names = _in_order(stated, count) if isinstance(stated, dict) else list(map(str, stated or ()))
    if all(map(_PLACEHOLDER.fullmatch, names)):
        return None
    if one_is_binary and count == len(names) == 1:  # the one logit of a binary classifier
        names = [f"not {names[0]}", names[0]]
    if isinstance(words := tables.get("label_descriptions"), dict):
        return _described(names, [str(words.get(name, name)) for name in names])
    if _are_imagenet_words(names):  # its folders are named by their ids
        return _described(imagenet_ids(), names)
    return Labels.parse(names)


def _in_order(names: Mapping[str, Any], count: int) -> list[str]:
    """timm allows gaps in a map, and such a class goes by its number."""
    by_position = {int(position): str(name) for position, name in names.items()}
    if not by_position.keys() <= set(range(count)):
        raise ValueError(f"its labels are not numbered from 0 to {count - 1:,}")
    return [by_position.get(position, str(position)) for position in range(count)]


def _described(keys: Sequence[str], words: Sequence[str]) -> Labels:
    """Reports show the words, and data may go by either."""
    if all(map(_WORDNET_ID.fullmatch, keys)):
        return Labels.parse([f"{key} {text}" for key, text in zip(keys, words, strict=True)])
    labels = Labels.parse(words)
    others = labels.aliases or [()] * len(keys)
    return replace(labels, aliases=tuple((k, *rest) for k, rest in zip(keys, others, strict=True)))


def _are_imagenet_words(names: Sequence[str]) -> bool:
    return len(names) == IMAGENET_CLASSES and all(
        names[position].lower().replace("_", " ").startswith(word)
        for position, word in _IMAGENET_WORDS.items()
    )
