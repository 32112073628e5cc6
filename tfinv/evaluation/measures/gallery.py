"""The images whose output changes under the smallest of the transforms that were drawn."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfinv.evaluation.measures.draws import Draw
from tfinv.evaluation.measures.image_details import image_names
from tfinv.evaluation.scoring.evaluator import Evaluator
from tfinv.evaluation.scoring.scorer import Scorer
from tfinv.loading.model import batch_slices
from tfinv.matching.comparison import Comparison
from tfinv.results.images import image_title
from tfinv.tasks.task import BeforeAndAfter
from tfinv.transforms.steps import Step
from tfinv.transforms.table import describe_amounts, matrices_of, pixels_moved, take
from tfinv.transforms.transform import Amounts, GeometricTransform

_IMAGES_A_MODEL = 6
_FIGURES = ("changed", "floor", "similarity", "unrelated_similarity")


@dataclass(frozen=True)
class _Change:
    """One image under one transform, with its `values`. The lower `rank`, the more it surprises."""

    rank: tuple[float, float]
    position: int
    amounts: Amounts
    values: Mapping[str, float]


class Gallery:
    """Keeps the smallest few changes of each group's first seed, as the draws go by.

    All moves are ranked together, by how far they take the image's corners. A change of light
    cannot be set against a move, so each other transform is ranked by itself, and they take turns.

    Nearly every move changes some pixel of a mask, so masks are ranked by how many. A model of
    another task than classes that never changes gets one example of that.

    Args:
        names: Those of the evaluator's images.
        sample: The whole sample, among which an embedding finds its neighbour.
    """

    def __init__(self, evaluator: Evaluator, names: NDArray[Any], sample: Comparison) -> None:
        self.sample = sample
        self.names = names
        self.evaluator = evaluator
        self.comparison = evaluator.comparison
        self._changes: dict[int, dict[str, list[_Change]]] = {
            group.index.start: {} for group in self.comparison.groups
        }
        self._steady: dict[int, list[_Change]] = {index: [] for index in self._changes}

    def consider(self, draw: Draw, positions: NDArray[np.int64]) -> None:
        """`positions` say where the draw's images stand among the evaluator's."""
        is_move = all(isinstance(part, GeometricTransform) for part in draw.step.parts)
        for index, by_kind in self._changes.items():
            task = self.evaluator.tasks[index]
            values = {name: each[index] for name, each in draw.values.items()}
            floor = values.get("floor", 0)
            excess = values[task.main_metric] - floor
            size = self.comparison.models[index].preprocessing.image_size
            sizes = _sizes(draw.amounts_of(index), draw.step, size)
            if task.has_pixels:
                ranks = (-excess, sizes)
            else:  # a box that interpolation may have changed is the weakest of examples
                ranks = (np.where(floor, np.inf, sizes), _tie_breaks(draw, index))
            is_changed = (excess > 0) & draw.evaluator.is_shared
            by_kind.setdefault("moves" if is_move else draw.step.transform, []).extend(
                _first(draw, index, positions, is_changed, ranks)
            )
            if not task.classifies:
                ranks = (-_content(values), -sizes)
                self._steady[index] += _first(draw, index, positions, ~is_changed, ranks)

    def _smallest(self, index: int) -> list[_Change]:
        """Returns one change an image."""
        ranked = (sorted(each, key=attrgetter("rank")) for each in self._changes[index].values())
        best: dict[int, _Change] = {}
        for change in filter(None, chain.from_iterable(zip_longest(*ranked))):
            best.setdefault(change.position, change)
        return list(best.values())[:_IMAGES_A_MODEL]

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Returns each change's images, before and after, its words, and what is laid over it."""
        arrays: dict[str, NDArray[Any]] = {}
        for group in self.comparison.groups:
            index = group.index.start
            steady = sorted(self._steady[index], key=attrgetter("rank"))[:1]
            if changes := self._smallest(index) or steady:
                own = {
                    "images": np.stack([self._pair(change, index) for change in changes]),
                    "text": np.array([self._text(change, index) for change in changes]),
                }
                if not self.evaluator.tasks[index].classifies:
                    own |= self._of_another_task(changes, index)
                arrays |= {f"gallery_{kind}/{group.name}": each for kind, each in own.items()}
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
        """Returns the image's name, its transform, and the output before and after."""
        task, position = self.evaluator.tasks[index], change.position
        name = image_title(self.names[position].item())
        if task.classifies:
            classes = (self.evaluator.predictions[index, position], change.values["prediction"])
            outputs = [self.comparison.class_name(int(each)) for each in classes]
        else:
            kept = self.evaluator.clean[index][position : position + 1]
            values = {key: np.array([value]) for key, value in change.values.items()}
            originals = image_names(self.sample.data, np.arange(len(self.sample.data))).tolist()
            titles = list(map(image_title, originals))
            outputs = [*task.describe(kept), *task.describe_after(kept, values, titles)]
        return [name, describe_amounts(change.amounts, 0), *outputs]

    def _of_another_task(self, changes: Sequence[_Change], index: int) -> dict[str, NDArray[Any]]:
        task = self.evaluator.tasks[index]
        figures = [[each.values.get(name, np.nan) for name in _FIGURES] for each in changes]
        arrays: dict[str, NDArray[Any]] = {"figures": np.array(figures, np.float32)}
        if task.needs_originals:
            scorer = Scorer(self.sample, self.evaluator.scorer.ranges)
            found = (np.array([int(each.values["neighbour"])]) for each in changes)
            arrays["neighbours"] = np.vstack([as_bytes(scorer.canvases(index, n)) for n in found])
        if task.moves_with_image:
            laid = [task.overlays(each) for each in self._scored_again(changes, index)]
            arrays |= {kind: np.concatenate([each[kind] for each in laid]) for kind in laid[0]}
            arrays["class_names"] = np.array(task.frame.class_names, str)
        return arrays

    def _scored_again(self, changes: Sequence[_Change], index: int) -> Iterator[BeforeAndAfter]:
        """The rounds keep only figures, since masks would fill the memory."""
        scorer = self.evaluator.scorer
        for batch in batch_slices(len(changes), scorer.models[index].preprocessing.canvas):
            own = [(np.array([each.position]), each.amounts) for each in changes[batch]]
            after = scorer.models[index].score(np.vstack([scorer.canvases(index, *x) for x in own]))
            for (image, amounts), outputs in zip(own, after, strict=True):
                before = self.evaluator.clean[index][image]
                yield BeforeAndAfter(before, outputs[None], None, matrices_of(amounts))


def _first(
    draw: Draw,
    index: int,
    positions: NDArray[np.int64],
    among: NDArray[np.bool_],
    ranks: tuple[NDArray[Any], NDArray[Any]],
) -> Iterator[_Change]:
    """Yields the few of the lowest rank."""
    order = np.lexsort(ranks[::-1])
    for n in order[among[order]][:_IMAGES_A_MODEL]:
        values = {name: float(each[index, n]) for name, each in draw.values.items()}
        amounts = take(draw.amounts_of(index), np.array([n]))
        yield _Change((ranks[0][n], ranks[1][n]), positions[n], amounts, values)


def _tie_breaks(draw: Draw, index: int) -> NDArray[Any]:
    """The surest prediction surprises most. Of other outputs, the one that changes most does."""
    model = draw.evaluator.comparison.models[index]
    if not model.task.classifies:
        return np.asarray(-draw.values[model.task.main_metric][index])
    return np.asarray(-model.classification.probabilities(draw.evaluator.clean[index]).max(axis=1))


def _content(values: Mapping[str, NDArray[Any]]) -> NDArray[Any]:
    """Returns how much each image has to show: the area of its objects, or its boxes or tags."""
    counts = (each for name, each in values.items() if re.fullmatch(r"changed/\d+ count", name))
    return values.get("line", sum(counts, np.zeros(len(values["changed"]))))


def _sizes(amounts: Amounts, step: Step, image_size: tuple[int, int]) -> NDArray[Any]:
    """Returns how large each image's transform is: in pixels if it moves any, or as its amount."""
    (part, *others) = step.parts
    if others or isinstance(part, GeometricTransform) or not part.ranged_numbers:
        corners = 2 * image_size[0], 2 * image_size[1]  # `pixels_moved` looks halfway to them
        return pixels_moved(amounts, corners, norm=2)
    return np.abs(part.as_numbers(amounts[part.name]) - part.identity)


def as_bytes(images: NDArray[Any]) -> NDArray[np.uint8]:
    return np.asarray(np.round(255 * np.clip(images, 0, 1)), np.uint8)
