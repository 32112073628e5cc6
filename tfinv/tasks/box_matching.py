"""Pairs the boxes of an image with those of its transformed copy."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tfinv.transforms.frames import applied, inverse

LEAST_IOU = 0.5
_SLACK = 1e-3  # in pixels, for rounding
_IDENTITY = np.eye(2, 3)


@dataclass(frozen=True)
class Detections:
    """The boxes of one image, as `(x1, y1, x2, y2)` in the canvas's pixels."""

    boxes: NDArray[np.float64]
    scores: NDArray[np.float64]
    labels: NDArray[np.int64]

    @classmethod
    def of(cls, rows: NDArray[Any]) -> Self:
        """Takes one image's rows of four edges, a score and a label. A score of 0 is padding."""
        rows = rows[rows[:, 4] > 0].astype(np.float64)
        return cls(rows[:, :4], rows[:, 4], rows[:, 5].astype(np.int64))


@dataclass(frozen=True)
class BoxPairs:
    """How the boxes before a transform lie to those after it.

    A box says only that its object touches its four sides. So once it is rotated, each new edge
    can lie anywhere in a range, and only a distance beyond that range counts.

    Attributes:
        ious: `(before, after)`, and 0 for two of different classes.
        jitter: `(before, after)`, the mean distance of the four edges, in pixels.
        stays: The boxes before that stay wholly in the frame.
        is_known: The boxes after that show a part of the untransformed image, and all of it.
        footprints: The boxes after, mapped back.
    """

    ious: NDArray[np.float64]
    jitter: NDArray[np.float64]
    stays: NDArray[np.bool_]
    is_known: NDArray[np.bool_]
    footprints: NDArray[np.float64]

    @classmethod
    def of(
        cls,
        before: Detections,
        after: Detections,
        matrix: NDArray[Any] | None,
        canvas: tuple[int, int],
    ) -> Self:
        matrix = _IDENTITY if matrix is None else matrix
        limits = np.tile(canvas[::-1], 2)
        low, high = (ends.clip(0, limits) for ends in edge_ranges(after.boxes, matrix, canvas))
        nearest = before.boxes[:, None].clip(low, high)
        is_alike = before.labels[:, None] == after.labels
        ious = iou(before.boxes[:, None], nearest) * is_alike
        stays = lies_within(hull(before.boxes, inverse(matrix), canvas), canvas)
        footprints = hull(after.boxes, matrix, canvas)
        # What is left of an object that the frame has cut is no new box.
        covered = _area(_intersection(before.boxes[:, None], footprints)) * is_alike
        is_remnant = (covered[~stays] >= _area(footprints) / 2).any(axis=0)
        is_known = lies_within(footprints, canvas) & ~is_remnant
        jitter = np.abs(nearest - before.boxes[:, None]).mean(axis=2)
        return cls(ious, jitter, stays, is_known, footprints)

    def partners(self, ours: NDArray[np.bool_], theirs: NDArray[np.bool_]) -> NDArray[np.int64]:
        """Returns, for each of `ours` before, one of `theirs` after or -1. The best go first."""
        ious = self.ious * ours[:, None] * theirs
        found = np.full(len(ours), -1)
        while ious.size and ious.max() >= LEAST_IOU:
            before, after = np.unravel_index(ious.argmax(), ious.shape)
            found[before] = after
            ious[before] = ious[:, after] = 0
        return found


def edge_ranges(
    boxes: NDArray[Any], matrix: NDArray[Any], canvas: tuple[int, int]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Returns the least and the largest that each edge of an object's box can become."""
    corners = _corners(boxes, matrix, canvas)
    sides = np.stack([corners, np.roll(corners, 1, axis=1)])  # (end, box, side, axis)
    innermost = sides.max(axis=0).min(axis=1), sides.min(axis=0).max(axis=1)
    low = np.hstack([corners.min(axis=1), innermost[1]])
    return low, np.hstack([innermost[0], corners.max(axis=1)])


def hull(boxes: NDArray[Any], matrix: NDArray[Any], canvas: tuple[int, int]) -> NDArray[Any]:
    corners = _corners(boxes, matrix, canvas)
    return np.hstack([corners.min(axis=1), corners.max(axis=1)])


def lies_within(boxes: NDArray[Any], canvas: tuple[int, int]) -> NDArray[np.bool_]:
    ends = np.array(canvas[::-1]) + _SLACK
    return np.asarray((boxes[:, :2] > -_SLACK).all(axis=1) & (boxes[:, 2:] < ends).all(axis=1))


def iou(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.float64]:
    both = _area(_intersection(first, second))
    return np.asarray(both / np.maximum(_area(first) + _area(second) - both, 1e-12))


def _corners(boxes: NDArray[Any], matrix: NDArray[Any], canvas: tuple[int, int]) -> NDArray[Any]:
    """Returns `(box, corner, axis)`, going round."""
    return applied(matrix, boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]], canvas)


def _intersection(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
    starts, ends = np.maximum(first, second)[..., :2], np.minimum(first, second)[..., 2:]
    return np.concatenate([starts, ends], axis=-1)


def _area(boxes: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.prod((boxes[..., 2:] - boxes[..., :2]).clip(0), axis=-1))
