"""The forms in which detectors return their boxes, and the one form that they are brought to."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from tfinv.errors import InputError
from tfinv.spelling import spell
from tfinv.tasks.task import Frame, Outputs, OutputSample
from tfinv.tasks.yolo_boxes import YOLO_KINDS, Found, corners_of, yolo_boxes, yolo_kind

MOST_BOXES = 300
WEAKEST_SCORE = 0.01
"""Boxes far below the threshold are kept, since the swing of confidence needs them."""
BOX_KINDS = ("box_lists", "detr_softmax", "detr_sigmoid", *YOLO_KINDS)

_KEYS = ("boxes", "scores", "labels")
_STATED_ACTIVATIONS = {"logits": "softmax", "probabilities": "softmax", "sigmoids": "sigmoid"}


def box_kind(sample: OutputSample) -> str | None:
    """Returns the form of all that a model returned, if that is one of boxes."""
    (_, returned), _ = sample.trials
    if _is_listed(returned):
        return "box_lists"
    if queries := _queries(returned):
        return f"detr_{_activation(queries[0], sample)}"
    if not sample.is_named or (output := _only_array(returned)) is None:
        return None
    classes, is_stated = len(sample.frame.class_names), sample.head.task == "boxes"
    return yolo_kind(output, sample.frame.canvas, classes, is_stated)


def read_boxes(returned: Any, kind: str, count: int, frame: Frame, name: str) -> Outputs:
    """Returns `(count, MOST_BOXES, 6)`: four edges in pixels, a score and a label, best first."""
    weakest = min(WEAKEST_SCORE, frame.threshold)
    found: list[Found] = []
    if kind in YOLO_KINDS and (output := _only_array(returned)) is not None:
        _require_finite(name, output)
        found = [yolo_boxes(each, kind, frame.canvas, weakest, MOST_BOXES) for each in output]
    elif queries := _queries(returned):
        _require_finite(name, *queries)
        found = [_detr_boxes(*each, kind, frame, weakest) for each in zip(*queries, strict=True)]
    elif _is_listed(returned):
        try:
            found = list(map(_listed_boxes, returned))
        except (KeyError, TypeError, ValueError) as error:
            raise no_boxes(name, returned) from error
    if len(found) != count:
        raise no_boxes(name, returned)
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


def no_boxes(name: str, returned: Any) -> InputError:
    parts = returned.items() if isinstance(returned, Mapping) else [("shape", returned)]
    shapes = ", ".join(f"{key} {each.shape}" for key, each in parts if hasattr(each, "shape"))
    return InputError(
        f"{name} returns no boxes in a form that tfinv knows{f' ({shapes})' if shapes else ''}. "
        "If it is a YOLO, it must only detect, and any class names must be as many as its classes. "
        "Otherwise wrap it in a function that returns, for each image, a dict of `boxes` (x1, y1, "
        "x2, y2 in pixels), `scores` and `labels`."
    )


def _is_listed(returned: Any) -> bool:
    is_listed = isinstance(returned, list | tuple) and len(returned) > 0
    return is_listed and all(isinstance(each, Mapping) and "boxes" in each for each in returned)


def _listed_boxes(image: Mapping[str, Any]) -> Found:
    boxes, scores, labels = (np.asarray(image[key], np.float32) for key in _KEYS)
    return boxes.reshape(len(scores), 4), scores, labels.reshape(len(scores))


def _only_array(returned: Any) -> NDArray[Any] | None:
    if isinstance(returned, Mapping) and len(returned) == 1:
        (returned,) = returned.values()
    return np.asarray(returned, np.float32) if hasattr(returned, "shape") else None


def _queries(returned: Any) -> tuple[NDArray[Any], NDArray[Any]] | None:
    """Returns a DETR's logits, and its boxes: a centre and a size, as shares of the canvas."""
    if not isinstance(returned, Mapping) or "pred_boxes" not in returned:
        return None
    logits = np.asarray(returned.get("logits", returned.get("pred_logits", ())), np.float32)
    boxes = np.asarray(returned["pred_boxes"], np.float32)
    is_detr = logits.ndim == 3 and boxes.shape == (*logits.shape[:2], 4)
    return (logits, boxes) if is_detr and not np.median(boxes) > 1 else None


def _activation(logits: NDArray[Any], sample: OutputSample) -> str:
    """Most queries find nothing. A softmax says so by its last class, and sigmoids by being low."""
    if stated := _STATED_ACTIVATIONS.get(sample.stated or "") or sample.head.activation:
        return stated
    is_last, is_low = logits.argmax(axis=2) == logits.shape[2] - 1, logits.max(axis=2) < 0
    if logits.shape[2] == 1 or (is_low & ~is_last).mean() > 0.5:
        return "sigmoid"
    if (is_last & ~is_low).mean() > 0.5:
        return "softmax"
    raise InputError(
        f"{sample.model} does not show how its logits become scores. Pass "
        f"{spell('scores', 'logits')} for a softmax whose last class is no object, as DETR has, or "
        f"{spell('scores', 'sigmoids')} for a sigmoid of each class, as RT-DETR has."
    )


def _detr_boxes(
    logits: NDArray[Any], centred: NDArray[Any], kind: str, frame: Frame, weakest: float
) -> Found:
    """With a softmax, each query gives its best class. With sigmoids, the best pairs count."""
    boxes = corners_of(centred) * np.tile(frame.canvas[::-1], 2)
    if kind == "detr_softmax":
        scores = scipy.special.softmax(logits, axis=1)[:, :-1]
        queries, labels = np.arange(len(scores)), scores.argmax(axis=1)
    else:
        scores = scipy.special.expit(logits)
        best = np.argsort(-scores, axis=None, kind="stable")[: len(scores)]
        queries, labels = np.divmod(best, scores.shape[1])
    is_kept = scores[queries, labels] >= weakest
    return boxes[queries[is_kept]], scores[queries, labels][is_kept], labels[is_kept]


def _require_finite(name: str, *outputs: NDArray[Any]) -> None:
    """A NaN would otherwise pass for a box below every threshold."""
    if not all(np.isfinite(each).all() for each in outputs):
        raise InputError(f"{name} returns NaN or infinite boxes or scores. Check its training.")
