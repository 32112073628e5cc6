"""Mouton's protocol: compare each model's output before and after one random transform."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfinv.data.image_set import ImageSet
from tfinv.errors import InputError
from tfinv.measure.comparison import Group, Row, members, require_known_labels
from tfinv.measure.statistics import cosine_interval, cosine_similarity, wilson_interval
from tfinv.measure.steps import Step
from tfinv.models.classifier import Classifier, batch_slices
from tfinv.progress import Advance, Progress
from tfinv.transforms import warp, warp_matrices


def run_protocol(
    groups: Sequence[Group], data: ImageSet, steps: Sequence[Step], seed: int, progress: Progress
) -> list[Row]:
    """Returns plain accuracy, then accuracy, PTop1 and MCS at each step, for each group.

    Accuracy is over all images. PTop1 and MCS are over those that every model gets right
    untransformed.
    """
    classifiers = list(members(groups))
    total = len(data) * len(classifiers) * (len(steps) + 1)
    with progress.task("Measuring", total) as advance:
        clean = _clean_scores(classifiers, data, advance)
        clean_top = np.stack([scores.argmax(axis=1) for scores in clean])
        is_right = clean_top == data.labels
        is_shared = is_right.all(axis=0)
        if steps and not is_shared.any():
            raise _no_shared_image(classifiers, is_right)

        rows = _rows(groups, Step("none", 0), {"accuracy": is_right})
        for step in steps:
            top, cosine = np.empty(clean_top.shape, int), np.empty(clean_top.shape)
            matrices = warp_matrices(**step.draw(len(data), seed))
            for index, batch, scores in _score_batches(classifiers, data, matrices):
                top[index, batch] = scores.argmax(axis=1)
                cosine[index, batch] = cosine_similarity(clean[index][batch], scores)
                advance(len(scores), f"{step.transform} {step.range:g}")
            metrics = {
                "accuracy": top == data.labels,
                "ptop1": (top != clean_top)[:, is_shared],
                "mcs": cosine[:, is_shared],
            }
            rows += _rows(groups, step, metrics)
    order = [group.name for group in groups]
    return sorted(rows, key=lambda row: order.index(row["model"]))


def _clean_scores(
    classifiers: Sequence[Classifier], data: ImageSet, advance: Advance
) -> list[NDArray[np.float32]]:
    parts: list[list[NDArray[np.float32]]] = [[] for _ in classifiers]
    for index, _, scores in _score_batches(classifiers, data, None):
        require_known_labels(scores, data, classifiers[index].name)
        parts[index].append(scores)
        advance(len(scores), "untransformed")
    return [np.concatenate(batches) for batches in parts]


def _score_batches(
    classifiers: Sequence[Classifier], data: ImageSet, matrices: NDArray[np.float32] | None
) -> Iterator[tuple[int, slice, NDArray[np.float32]]]:
    """Yields `(model index, batch, scores)`. Models with one preprocessing share each warp."""
    for preprocessing in dict.fromkeys(classifier.preprocessing for classifier in classifiers):
        for batch in batch_slices(len(data), preprocessing.canvas):
            canvases = preprocessing(data.images[batch])
            if matrices is not None:
                canvases = warp(canvases, matrices[batch])
            for index, classifier in enumerate(classifiers):
                if classifier.preprocessing == preprocessing:
                    yield index, batch, classifier.score(canvases)


def _rows(groups: Sequence[Group], step: Step, metrics: dict[str, NDArray[Any]]) -> list[Row]:
    """Turns `(models, images)` values into a row for each group and metric."""
    starts = np.cumsum([len(group.seeds) for group in groups])[:-1]
    return [
        group.row(
            step.transform,
            step.range,
            metric,
            seeds,
            cosine_interval if metric == "mcs" else wilson_interval,
        )
        for metric, values in metrics.items()
        for group, seeds in zip(groups, np.split(values, starts), strict=True)
    ]


def _no_shared_image(classifiers: Sequence[Classifier], is_right: NDArray[np.bool_]) -> InputError:
    worst = int(is_right.sum(axis=1).argmin())
    return InputError(
        f"No image is classified correctly by every model, so there is nothing to compare: "
        f"{classifiers[worst].name} gets {is_right[worst].sum():,} of {is_right.shape[1]:,} right. "
        "Train it longer or leave it out, check that the labels match, or use more images."
    )
