"""Tells a split by its name: `train`, `training_set`, `seg_train`, `TestData`, `val2017`."""

import re
from typing import NamedTuple

from tfinv.data.splits import Split

_SPLITS: dict[str, Split] = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), "validation"),
    **dict.fromkeys(("eval", "evaluation"), "validation"),
    **dict.fromkeys(("test", "testing", "holdout"), "test"),
}
_FILLER = "(?:data)?sets?|data|images?|imgs?|split"
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_A-Za-z]+")
_SPLIT_WORD = re.compile(f"({'|'.join(_SPLITS)})(?:{_FILLER})?")


class SplitName(NamedTuple):
    """`qualifier` is what else the name says: `seg` in `seg_train`."""

    split: Split
    qualifier: str


def parse_split(name: str) -> SplitName | None:
    splits, others = set(), []
    for word in map(str.lower, _WORD.findall(name)):
        if match := _SPLIT_WORD.fullmatch(word):
            splits.add(_SPLITS[match[1]])
        elif not re.fullmatch(_FILLER, word):
            others.append(word)
    return SplitName(splits.pop(), " ".join(others)) if len(splits) == 1 else None


def plain_split(name: str) -> Split | None:
    """Returns the split of a name that says nothing else."""
    parsed = parse_split(name)
    return parsed.split if parsed and not parsed.qualifier else None
