"""The forms in which detectors return their boxes, and the one form that they are brought to."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfinv.errors import InputError
from tfinv.tasks.task import Frame, Outputs

MOST_BOXES = 300
_KEYS = ("boxes", "scores", "labels")


def box_kind(returned: Any) -> str | None:
    """Returns the form of all that a model returned, if that is one of boxes."""
    is_listed = isinstance(returned, list | tuple) and len(returned) > 0
    if is_listed and all(isinstance(each, Mapping) and "boxes" in each for each in returned):
        return "box_lists"
    return None


def read_boxes(returned: Any, count: int, frame: Frame, name: str) -> Outputs:
    """Returns `(count, MOST_BOXES, 6)`: four edges in pixels, a score and a label, best first."""
    if box_kind(returned) != "box_lists" or len(returned) != count:
        raise no_boxes(name)
    try:
        found = [[np.asarray(image[key], np.float32) for key in _KEYS] for image in returned]
        found = [
            [boxes.reshape(len(scores), 4), scores, labels.reshape(len(scores))]
            for boxes, scores, labels in found
        ]
    except (KeyError, TypeError, ValueError) as error:
        raise no_boxes(name) from error
    return packed(found, frame, name)


def packed(images: Sequence[Sequence[NDArray[Any]]], frame: Frame, name: str) -> Outputs:
    """Takes each image's boxes, scores and labels. Boxes are cut to the canvas."""
    rows = np.zeros((len(images), MOST_BOXES, 6), np.float32)
    for own, (boxes, scores, labels) in zip(rows, images, strict=True):
        if not (np.isfinite(boxes).all() and ((scores >= 0) & (scores <= 1)).all()):
            raise InputError(f"{name} must give finite boxes, with scores from 0 to 1.")
        if (boxes[:, 2:] < boxes[:, :2]).any():
            raise InputError(f"{name} must give each box as x1, y1, x2, y2, with x1 <= x2.")
        boxes = boxes.clip(0, np.tile(frame.canvas[::-1], 2))
        found = np.column_stack([boxes, scores, labels])[(boxes[:, 2:] > boxes[:, :2]).all(axis=1)]
        best = found[np.argsort(-found[:, 4], kind="stable")[:MOST_BOXES]]
        own[: len(best)] = best
    return rows


def no_boxes(name: str) -> InputError:
    return InputError(
        f"{name} returns no boxes in a form that tfinv knows. Wrap it in a function that returns, "
        "for each image, a dict of `boxes` (x1, y1, x2, y2 in pixels), `scores` and `labels`."
    )
