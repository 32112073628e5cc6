"""Faults in a listing that would give a believable but wrong accuracy."""

from collections import defaultdict
from collections.abc import Sequence

from tfinv.data.contents import some
from tfinv.data.entries import Entry, gist
from tfinv.errors import InputError
from tfinv.spelling import spell


def unseen_classes(train: Sequence[Entry], held: Sequence[Entry], where: str) -> list[str]:
    """Returns the classes of `held` that `train` lacks, unless they look like a mistake."""
    trained, own = (
        {entry.label for entry in entries if entry.label is not None} for entries in (train, held)
    )
    unseen = sorted(own - trained) if trained else []
    spellings = {gist(name): name for name in trained - own}
    if twins := [
        f"{name!r} for {spellings[gist(name)]!r}" for name in unseen if gist(name) in spellings
    ]:
        raise InputError(
            f"{where} spells classes unlike the training images: {some(twins, 3)}. Spell each "
            "class one way."
        )
    if unseen and len(trained) > 1 and not own & trained:
        raise InputError(
            f"{where} has the classes {some(unseen)}, and the training images have none of them, "
            f"but {some(sorted(trained))}. Give the splits the same classes, or use one as "
            f"{spell('data')}."
        )
    return unseen


def paths_with_two_labels(entries: Sequence[Entry]) -> list[str]:
    labels: dict[str, dict[str, None]] = defaultdict(dict)
    for entry in entries:
        if entry.label is not None:
            labels[entry.name][entry.label] = None
    return [f"{name} ({' and '.join(own)})" for name, own in labels.items() if len(own) > 1]
