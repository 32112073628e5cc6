"""The images whose prediction changes under the smallest of the transforms that were drawn."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfinv.evaluation.measures.draws import Draw
from tfinv.evaluation.scoring.evaluator import Evaluator
from tfinv.transforms.steps import Step
from tfinv.transforms.table import TRANSFORMS, pixels_moved, take
from tfinv.transforms.transform import Amounts

_IMAGES_A_MODEL = 6


@dataclass(frozen=True)
class _Change:
    """A changed prediction. The lower `rank`, the more it surprises."""

    rank: tuple[float, float]
    position: int
    amounts: Amounts
    after: int


class Gallery:
    """Keeps the best few changes of each group's first seed, as the draws go by.

    `numbers` say where the evaluator's images stand in the whole sample.
    """

    def __init__(self, evaluator: Evaluator, numbers: NDArray[np.int64]) -> None:
        self.numbers = numbers
        self.evaluator = evaluator
        self.comparison = evaluator.comparison
        self.changes: dict[int, list[_Change]] = {g.index.start: [] for g in self.comparison.groups}

    def consider(self, draw: Draw) -> None:
        evaluator = self.evaluator
        for index, earlier in self.changes.items():
            model = self.comparison.models[index]
            changed = np.flatnonzero(draw.values["ptop1"][index] * evaluator.is_shared)
            moved = pixels_moved(take(draw.amounts, changed), model.preprocessing.image_size)
            # Moves within a pixel count alike. Among those, a confident prediction surprises most.
            pixels = np.maximum(moved.round(), 1)
            doubt = -model.classification.probabilities(evaluator.clean[index][changed]).max(axis=1)
            new = [
                _Change(
                    (pixels[n], doubt[n]),
                    changed[n],
                    take(draw.amounts, changed[n, None]),
                    int(draw.values["prediction"][index, changed[n]]),
                )
                for n in np.lexsort((doubt, pixels))[:_IMAGES_A_MODEL]
            ]
            best: dict[int, _Change] = {}
            for change in sorted(earlier + new, key=lambda change: change.rank):
                best.setdefault(change.position, change)
            self.changes[index] = list(best.values())[:_IMAGES_A_MODEL]

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Returns each change's images, before and after, and its name, transform and classes."""
        arrays = {}
        for group in self.comparison.groups:
            index = group.index.start
            if changes := self.changes[index]:
                arrays[f"gallery_images/{group.name}"] = np.stack(
                    [self._pair(change, index) for change in changes]
                )
                arrays[f"gallery_text/{group.name}"] = np.array(
                    [self._text(change, index) for change in changes]
                )
        return arrays

    def examples(self, ends: Sequence[Step]) -> dict[str, NDArray[Any]]:
        """Returns one image as it is, and then at the far end of each range."""
        pictures, words = [], []
        for end in (None, *ends):
            amounts = end.farthest() if end else {}
            pictures.append(as_bytes(self.evaluator.scorer.canvases(0, np.array([0]), amounts))[0])
            title = "all at once: " if end and end.transform == "mixed" else ""
            words.append(title + (_in_words(amounts) or "as it is"))
        name = self.comparison.groups[0].name
        return {
            f"example_images/{name}": np.stack(pictures),
            f"example_text/{name}": np.array(words),
        }

    def _pair(self, change: _Change, index: int) -> NDArray[np.uint8]:
        image, scorer = np.array([change.position]), self.evaluator.scorer
        return np.vstack(
            [as_bytes(scorer.canvases(index, image, x)) for x in (None, change.amounts)]
        )

    def _text(self, change: _Change, index: int) -> list[str]:
        files = self.comparison.data.files
        name = f"image {self.numbers[change.position]}" if files is None else files[change.position]
        classes = (self.evaluator.predictions[index, change.position], change.after)
        shown = name.encode(errors="replace").decode()
        return [shown, _in_words(change.amounts), *map(self.comparison.class_name, classes)]


def _in_words(amounts: Amounts) -> str:
    return ", ".join(
        filter(None, (TRANSFORMS[name].describe(each[0]) for name, each in amounts.items()))
    )


def as_bytes(images: NDArray[Any]) -> NDArray[np.uint8]:
    return np.asarray(np.round(255 * np.clip(images, 0, 1)), np.uint8)
