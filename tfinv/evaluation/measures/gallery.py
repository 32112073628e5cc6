"""The images whose prediction changes under the smallest of the transforms that were drawn."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfinv.evaluation.measures.draws import Draw
from tfinv.evaluation.scoring.evaluator import Evaluator
from tfinv.results.images import image_title
from tfinv.transforms.steps import Step
from tfinv.transforms.table import describe_amounts, pixels_moved, take
from tfinv.transforms.transform import Amounts, GeometricTransform

_IMAGES_A_MODEL = 6


@dataclass(frozen=True)
class _Change:
    """A changed prediction. The lower `rank`, the more it surprises."""

    rank: tuple[float, float]
    position: int
    amounts: Amounts
    after: int


class Gallery:
    """Keeps the smallest few changes of each group's first seed, as the draws go by.

    All moves are ranked together, by how far they take the image's corners. A change of light
    cannot be set against a move, so each other transform is ranked by itself, and they take turns.

    Args:
        names: Those of the evaluator's images.
    """

    def __init__(self, evaluator: Evaluator, names: NDArray[Any]) -> None:
        self.names = names
        self.evaluator = evaluator
        self.comparison = evaluator.comparison
        self._changes: dict[int, dict[str, list[_Change]]] = {
            group.index.start: {} for group in self.comparison.groups
        }

    def consider(self, draw: Draw, positions: NDArray[np.int64]) -> None:
        """`positions` say where the draw's images stand among the evaluator's."""
        is_move = all(isinstance(part, GeometricTransform) for part in draw.step.parts)
        for index, by_kind in self._changes.items():
            model = self.comparison.models[index]
            changed = np.flatnonzero(draw.values["ptop1"][index] * draw.evaluator.is_shared)
            amounts = take(draw.amounts_of(index), changed)
            sizes = _sizes(amounts, draw.step, model.preprocessing.image_size)
            clean = draw.evaluator.clean[index][changed]
            doubt = -model.classification.probabilities(clean).max(axis=1)
            by_kind.setdefault("moves" if is_move else draw.step.transform, []).extend(
                _Change(
                    (sizes[n], doubt[n]),
                    positions[changed[n]],
                    take(amounts, np.array([n])),
                    int(draw.values["prediction"][index, changed[n]]),
                )
                for n in np.lexsort((doubt, sizes))[:_IMAGES_A_MODEL]
            )

    def _smallest(self, index: int) -> list[_Change]:
        """Returns one change an image."""
        ranked = (sorted(each, key=attrgetter("rank")) for each in self._changes[index].values())
        best: dict[int, _Change] = {}
        for change in filter(None, chain.from_iterable(zip_longest(*ranked))):
            best.setdefault(change.position, change)
        return list(best.values())[:_IMAGES_A_MODEL]

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Returns each change's images, before and after, and its name, transform and classes."""
        arrays = {}
        for group in self.comparison.groups:
            index = group.index.start
            if changes := self._smallest(index):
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
            words.append(title + (describe_amounts(amounts, 0) or "as it is"))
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
        name = image_title(self.names[change.position].item())
        classes = (self.evaluator.predictions[index, change.position], change.after)
        return [
            name,
            describe_amounts(change.amounts, 0),
            *map(self.comparison.class_name, classes),
        ]


def _sizes(amounts: Amounts, step: Step, image_size: tuple[int, int]) -> NDArray[Any]:
    """Returns how large each image's transform is: in pixels if it moves any, or as its amount."""
    (part, *others) = step.parts
    if others or isinstance(part, GeometricTransform) or not part.ranged_numbers:
        corners = 2 * image_size[0], 2 * image_size[1]  # `pixels_moved` looks halfway to them
        return pixels_moved(amounts, corners, norm=2)
    return np.abs(part.as_numbers(amounts[part.name]) - part.identity)


def as_bytes(images: NDArray[Any]) -> NDArray[np.uint8]:
    return np.asarray(np.round(255 * np.clip(images, 0, 1)), np.uint8)
