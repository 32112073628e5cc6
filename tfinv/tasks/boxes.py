"""Boxes: an output is a list of detections, which should move with the image."""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfinv.statistics import mean_share_interval, student_interval
from tfinv.tasks.box_forms import BOX_KINDS, box_kind, no_boxes, read_boxes
from tfinv.tasks.box_matching import BoxPairs, Detections, hull, lies_within
from tfinv.tasks.task import (
    BeforeAndAfter,
    Metric,
    Outputs,
    OutputSample,
    Task,
    Values,
    counted,
    of_part,
)
from tfinv.transforms.frames import inverse

SIZES = ("small", "medium", "large")
_SIDES_BETWEEN_SIZES = (32, 96)  # COCO's, here on the canvas


class _Matching(NamedTuple):
    """How one image's confident boxes pair up.

    Attributes:
        partners: For each box before, the one after that it matches, or -1.
        ours: The boxes before that count.
        is_new: The boxes after that have appeared.
    """

    before: Detections
    after: Detections
    pairs: BoxPairs
    partners: NDArray[np.int64]
    ours: NDArray[np.bool_]
    is_new: NDArray[np.bool_]


def _share(title: str, meaning: str, **more: Any) -> Metric:
    return Metric(title, meaning, interval=mean_share_interval, better="lower", unchanged=0, **more)


@dataclass(frozen=True)
class Boxes(Task):
    """The task of a detector. `read_boxes` gives the form of its outputs, and of its labels."""

    name = "boxes"
    outputs = BOX_KINDS
    reads_all_outputs = True
    moves_with_image = True
    part_column = "subset"
    usual_images = 100
    fewest_images = 20
    counted = "boxes that vanish or appear"
    metrics: ClassVar[Mapping[str, Metric]] = {
        "recall": Metric(
            "Recall",
            "the share of the true boxes that a confident box matches",
            interval=mean_share_interval,
            needs_labels=True,
            counts_events=True,
            is_compared=True,
        ),
        "changed": _share(
            "Changed boxes",
            "the share of the confident boxes, before and after, that find no match",
            phrase="loses or gains {share} of its confident boxes in {images}",
            fragile_from=0.1,
            counts_events=True,
            is_compared=True,
        ),
        "vanished": _share(
            "Vanished", "the share of the confident boxes before that find none", counts_events=True
        ),
        "appeared": _share(
            "Appeared", "the share of the confident boxes after that find none", counts_events=True
        ),
        "confidence_swing": _share(
            "Swing of confidence", "how far the score of a confident box moves, to 0 if it is gone"
        ),
        "jitter": Metric(
            "Jitter",
            "how many pixels the edges of a matched box lie from where they should",
            interval=functools.partial(student_interval, least=0.0),
            better="lower",
            unchanged=0,
            is_share=False,
        ),
    }

    @classmethod
    def recognise(cls, sample: OutputSample) -> str | None:
        kind = box_kind(sample)
        if kind is None and sample.is_named:
            raise no_boxes(sample.model, sample.trials[0][1])
        return kind

    def read(self, returned: object, count: int, model: str) -> Outputs:
        return read_boxes(returned, str(self.output), count, self.frame, model)

    def decode(self, outputs: Outputs) -> Outputs:
        """Returns the same rows, with only the confident boxes."""
        return np.asarray(outputs * (outputs[..., 4:5] >= self.frame.threshold))

    def part_name(self, index: int) -> str:
        return SIZES[index]

    def compare(self, batch: BeforeAndAfter) -> Values:
        """Adds each metric for each size of object."""
        images = [self._events(batch, image) for image in range(len(batch.before))]
        values: Values = {}
        for metric in images[0]:
            events = [image[metric] for image in images]
            sums, counts = (
                np.array(
                    [
                        np.bincount(sizes, own if is_sum else None, len(SIZES))
                        for own, sizes in events
                    ]
                )
                for is_sum in (True, False)
            )
            values |= counted(metric, sums.sum(axis=1), counts.sum(axis=1))
            for size in range(len(SIZES)):
                values |= of_part(metric, size, sums[:, size], counts[:, size])
        return values

    def why_constant(self, kept: Outputs) -> str | None:
        if not self.decode(kept).any():
            return f"finds no box with a score of {self.frame.threshold:g} or more in any image"
        return "gives all the images the same boxes" if (kept == kept[0]).all() else None

    def overlays(self, batch: BeforeAndAfter) -> dict[str, NDArray[Any]]:
        """The confident boxes before and after, with a seventh number for what became of each.

        That is 1 if it has vanished or appeared, 0 if it has a match, and -1 if it does not count.
        """
        drawn = np.zeros((len(batch.before), 2, batch.before.shape[1], 7), np.float32)
        for image, sides in enumerate(drawn):
            before, after, _, partners, ours, is_new = self._matching(batch, image)
            is_partner = np.isin(np.arange(len(is_new)), partners[ours])
            fates = np.where(ours, partners < 0, -1), np.where(is_partner | is_new, is_new, -1)
            for rows, found, fate in zip(sides, (before, after), fates, strict=True):
                own = np.column_stack([found.boxes, found.scores, found.labels, fate])
                own = own[found.scores >= self.frame.threshold]
                rows[: len(own)] = own
        return {"boxes": drawn}

    def describe(self, kept: Outputs) -> list[str]:
        return self.describe_labels(self.decode(kept))

    def describe_labels(self, labels: NDArray[Any]) -> list[str]:
        tallies = (Counter(map(self.class_name, Detections.of(rows).labels)) for rows in labels)
        return ["; ".join(f"{name} {count}" for name, count in each.items()) for each in tallies]

    def describe_after(self, kept: Outputs, values: Values, originals: Sequence[str]) -> list[str]:
        lost, new = (values[name] * values[f"{name} count"] for name in ("vanished", "appeared"))
        return [f"{a:.0f} vanished; {b:.0f} appeared" for a, b in zip(lost, new, strict=True)]

    def _matching(self, batch: BeforeAndAfter, image: int) -> _Matching:
        canvas, threshold = self.frame.canvas, self.frame.threshold
        before, after = Detections.of(batch.before[image]), Detections.of(batch.after[image])
        matrix = None if batch.matrices is None else batch.matrices[image]
        pairs = BoxPairs.of(before, after, matrix, canvas)
        is_sure, is_sure_after = before.scores >= threshold, after.scores >= threshold
        stays, is_known = pairs.stays, pairs.is_known
        if batch.region is not None:
            forward = inverse(batch.region[image])
            stays = stays & lies_within(hull(before.boxes, forward, canvas), canvas)
            is_known = is_known & lies_within(hull(after.boxes, forward, canvas), canvas)

        partners = pairs.partners(is_sure, is_sure_after)
        is_new = is_sure_after & is_known & ~np.isin(np.arange(len(is_known)), partners)
        return _Matching(before, after, pairs, partners, is_sure & stays, is_new)

    def _events(
        self, batch: BeforeAndAfter, image: int
    ) -> dict[str, tuple[NDArray[Any], NDArray[np.int64]]]:
        """Returns, for each metric, a value and a size for each box that it counts."""
        before, after, pairs, partners, ours, is_new = self._matching(batch, image)
        is_sure_after = after.scores >= self.frame.threshold
        is_matched = ours & (partners >= 0)
        # A box that is no longer confident may still be there, and then has its own score.
        weaker = pairs.partners(ours & ~is_matched, ~is_sure_after)
        scores = np.append(after.scores, 0)[np.where(is_matched, partners, weaker)]
        sizes, new_sizes = _sizes(before.boxes), _sizes(pairs.footprints)[is_new]
        vanished = (~is_matched[ours], sizes[ours])
        after_sizes = np.r_[sizes[is_matched], new_sizes]
        appeared = (np.arange(len(after_sizes)) >= is_matched.sum(), after_sizes)
        events = {
            "changed": (np.r_[vanished[0], appeared[0]], np.r_[vanished[1], appeared[1]]),
            "vanished": vanished,
            "appeared": appeared,
            "confidence_swing": (np.abs(scores - before.scores)[ours], sizes[ours]),
            "jitter": (pairs.jitter[is_matched, partners[is_matched]], sizes[is_matched]),
        }
        if batch.labels is not None:
            truth = Detections.of(batch.labels[image])
            matrix = None if batch.matrices is None else batch.matrices[image]
            found = BoxPairs.of(truth, after, matrix, self.frame.canvas)
            is_found = found.partners(np.ones_like(found.stays), is_sure_after) >= 0
            events["recall"] = (is_found[found.stays], _sizes(truth.boxes)[found.stays])
        return events


def _sizes(boxes: NDArray[Any]) -> NDArray[np.int64]:
    sides = np.sqrt(np.prod(boxes[:, 2:] - boxes[:, :2], axis=1))
    return np.asarray(np.digitize(sides, _SIDES_BETWEEN_SIZES))
