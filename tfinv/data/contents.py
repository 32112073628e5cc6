"""What a source holds, in the words that a command says before it starts work."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

_MOST_NAMED = 6


@dataclass(frozen=True)
class Contents:
    """The whole of a source, whichever part of it is read.

    Attributes:
        counts: The images in each split, under the source's own name for it. Data that has no
            splits has the one name `""`.
        class_names: Empty if there are no labels.
        test_split: The split that serves as the test set, if one does.
    """

    counts: Mapping[str, int]
    class_names: tuple[str, ...]
    test_split: str | None = None

    def describe(self, name: str) -> str:
        classes = "no labels"
        if count := len(self.class_names):
            classes = f"{count:,} class{'es' * (count > 1)} ({some(self.class_names)})"
        splits = ", ".join(f"{count:,} in {split}" for split, count in self.counts.items() if split)
        total = sum(self.counts.values())
        return f"{name} has {classes} and {total:,} images: {splits or 'no splits'}."

    def describe_test_set(self, count: int, whole: bool) -> str:
        """Says where `count` test images come from."""
        if self.test_split:
            return f"{count:,} images of {self.test_split}"
        if not whole:
            return f"{count:,} images of the tenth that is held out"
        return f"{'all ' * (count == sum(self.counts.values()))}{count:,} images"


def some(names: Sequence[str], most: int = _MOST_NAMED) -> str:
    """Lists the first few names."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
