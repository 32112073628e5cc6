"""The three layouts in which YOLO's exports give their boxes."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Found: TypeAlias = tuple[NDArray[Any], NDArray[Any], NDArray[Any]]
"""One image's boxes as x1, y1, x2, y2 in pixels, with their scores and labels."""

YOLO_KINDS = ("yolo_anchors", "yolov5_anchors", "yolo_end_to_end")

_STRIDES = ((8, 16, 32), (4, 8, 16, 32), (8, 16, 32, 64), (16, 32))
_ANCHORS_A_CELL_IN_V5 = 3
_SUPPRESSED_ABOVE = {"yolo_anchors": 0.7, "yolov5_anchors": 0.45}  # the IoU, as their `predict` has
_ROUNDING = 1e-3  # onnxruntime's sigmoid can leave 0 to 1
_LARGEST_SHARE = 2  # no box of a whole image lies within so many pixels of its corner


def yolo_kind(
    output: NDArray[Any], canvas: tuple[int, int], classes: int, is_stated: bool
) -> str | None:
    """Tells the layout from the number of anchors that the canvas has, and from the values.

    `classes` is how many are named, or 0. Keypoints, angles and masks add values that are no
    scores, and so fit no layout. `is_stated` if its file says that it is such a detector.
    """
    if output.ndim != 3 or output.dtype.kind != "f":
        return None
    _, rows, columns = output.shape
    cells = [sum(math.prod(-(-side // s) for side in canvas) for s in each) for each in _STRIDES]

    def are_scores(values: NDArray[Any]) -> bool:
        return bool(values.size and values.min() >= -_ROUNDING and values.max() <= 1 + _ROUNDING)

    if columns in cells and classes in (0, rows - 4) and are_scores(output[:, 4:]):
        return "yolo_anchors"
    if columns == 6 and are_scores(output[..., 4]) and not (output[..., 5] % 1).any():
        corners = output[output[..., 4] > 0][:, :4]
        are_pixels = not len(corners) or corners.max() > _LARGEST_SHARE
        are_corners = (corners[:, 2:] >= corners[:, :2]).all()
        return "yolo_end_to_end" if are_pixels and (is_stated or are_corners) else None
    is_v5 = rows / _ANCHORS_A_CELL_IN_V5 in cells and classes in (0, columns - 5)
    return "yolov5_anchors" if is_v5 and columns > 5 and are_scores(output[..., 4:]) else None


def yolo_boxes(
    output: NDArray[Any], kind: str, canvas: tuple[int, int], weakest: float, most: int
) -> Found:
    """Reads one image's. Each anchor stands for its best class."""
    if kind == "yolo_end_to_end":
        start, end, scores, labels = np.split(output[output[:, 4] >= weakest], [2, 4, 5], axis=1)
        return np.hstack([start, np.maximum(start, end)]), scores[:, 0].clip(0, 1), labels[:, 0]
    rows = output.T if kind == "yolo_anchors" else output
    by_class = rows[:, 4:] if kind == "yolo_anchors" else rows[:, 4:5] * rows[:, 5:]
    boxes, scores, labels = corners_of(rows[:, :4]), by_class.max(axis=1), by_class.argmax(axis=1)
    if rows[:, :2].max() <= _LARGEST_SHARE:  # an export for LiteRT gives shares of the canvas
        boxes = boxes * np.tile(canvas[::-1], 2)
    order = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores >= weakest)]
    kept = order[_unsuppressed(boxes[order], labels[order], _SUPPRESSED_ABOVE[kind], most)]
    return boxes[kept], scores[kept].clip(0, 1), labels[kept]


def corners_of(centred: NDArray[Any]) -> NDArray[Any]:
    """From each box's centre, width and height to x1, y1, x2, y2."""
    centre, size = centred[..., :2], np.maximum(centred[..., 2:], 0)
    return np.concatenate([centre - size / 2, centre + size / 2], axis=-1)


def _unsuppressed(boxes: NDArray[Any], labels: NDArray[Any], limit: float, most: int) -> list[int]:
    """Non-maximum suppression within each class. The boxes come best first."""
    areas = np.prod(boxes[:, 2:] - boxes[:, :2], axis=1)
    left = np.arange(len(boxes))
    kept: list[int] = []
    while len(left) and len(kept) < most:
        best, left = left[0], left[1:]
        kept.append(int(best))
        start = np.maximum(boxes[left, :2], boxes[best, :2])
        shared = np.prod((np.minimum(boxes[left, 2:], boxes[best, 2:]) - start).clip(0), axis=1)
        is_apart = shared <= limit * (areas[left] + areas[best] - shared)
        left = left[is_apart | (labels[left] != labels[best])]
    return kept
