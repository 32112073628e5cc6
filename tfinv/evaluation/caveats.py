"""What makes an evaluation's figures mean less than they seem to."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from tfinv.data.feeding.edges import fitting_edge
from tfinv.errors import warn
from tfinv.evaluation.protocol import Protocol
from tfinv.evaluation.scoring.evaluator import Evaluator
from tfinv.matching.comparison import Comparison, warn_of_unlike_canvases
from tfinv.preflight.checking import doubt_about
from tfinv.preflight.sample import Sample
from tfinv.results.record import ClassCoverage, Doubt
from tfinv.spelling import spell
from tfinv.tasks.embeddings import Embeddings

_STRAY_PREDICTIONS = 0.1  # as a part of a class's even share


def doubts(evaluator: Evaluator) -> dict[str, Doubt]:
    """Checks every model. One seed in doubt puts its group's mean in doubt."""
    if evaluator.data.is_all_copies:
        finding = "Every test image is a copy of a training or a validation image."
        copies = Doubt("copies", finding, "Give test images that are no copies.")
        return {group.name: copies for group in evaluator.comparison.groups}
    found: dict[str, Doubt] = {}
    distinct = len(np.unique(evaluator.data.pixel_ids()))
    for group in evaluator.comparison.groups:
        for index in range(group.index.start, group.index.stop):
            model, canvases = evaluator.scorer.models[index], evaluator.scorer.canvases
            labels = evaluator.comparison.labels_of(index)
            sample = Sample(model, partial(canvases, index), evaluator.clean[index], labels)
            if group.name not in found and (doubt := doubt_about(sample, distinct)):
                found[group.name] = doubt
    return found


def classes_shown(evaluator: Evaluator) -> dict[str, ClassCoverage]:
    """Returns the classes that the images show: by their labels, or by each group's predictions."""
    found, data = {}, evaluator.data
    for group in evaluator.comparison.groups:
        outputs = evaluator.clean[group.index.start].shape[1]
        if data.labels is None:
            shares = np.bincount(evaluator.predictions[group.index.start]) / len(data)
            shown = np.flatnonzero(shares * outputs >= _STRAY_PREDICTIONS)
        else:
            shown = np.flatnonzero(data.class_counts or np.bincount(data.labels))
        found[group.name] = ClassCoverage(outputs, shown.tolist())
    return found


def warn_of_the_setup(comparison: Comparison, checked: Evaluator, protocol: Protocol) -> list[str]:
    """Warns, and returns the same for the report. `checked` has some of the images."""
    notes = list(_other_class_count(checked)) if comparison.data.labels is not None else []
    height, width = comparison.canvas
    if protocol.has("turns") and height != width:
        notes.append(f"The canvas is {height}x{width}, so a quarter turn also cuts off its ends.")
    warned = warn_of_unlike_canvases(comparison.groups) + list(map(warn, notes))
    return [*warned, *_black_frame(comparison, protocol), *_unconfirmed_feeding(checked)]


def warn_of_no_shared_image(evaluator: Evaluator, protocol: Protocol) -> list[str]:
    if not protocol.asked or evaluator.is_shared.any():
        return []
    return [warn(_no_shared_image(evaluator))]


def _black_frame(comparison: Comparison, protocol: Protocol) -> Iterator[str]:
    """The user asked for zeros, so it is no cause for a warning, but a reader must know of it."""
    exposes_edges = any(
        each.leaves_gaps and not each.may_change_class and each.name != "upscale"
        for each in protocol.asked
    )
    pad = min(each.preprocessing.pad for each in comparison.models)
    if (
        protocol.edge == "zeros"
        and exposes_edges
        and not isinstance(comparison.task, Embeddings)  # a mirrored frame may change them more
        and fitting_edge(comparison.images[0], pad)[0] != "zeros"
    ):
        what = "predictions" if comparison.task.classifies else comparison.task.name
        yield (
            "A shifted, rotated or shrunk image here gets a black frame that the images "
            f"themselves lack, and that frame may be what changes the {what}. "
            f"{spell('edge', 'reflect')} avoids it."
        )


def _unconfirmed_feeding(evaluator: Evaluator) -> Iterator[str]:
    for group in evaluator.comparison.groups if evaluator.comparison.labels_of(0) is None else ():
        if group.seeds[0].feeding == "assumed":
            yield (
                f"{group.name} is taken to want pixels in 0 to 1. Without labels, only a gross "
                f"mistake in that shows, so give {spell('input_range')}, {spell('mean')} and "
                f"{spell('std')} if you know them."
            )


def _other_class_count(evaluator: Evaluator) -> Iterator[str]:
    """Named classes are matched to outputs by position, which holds only if there are as many."""
    data = evaluator.data
    for group in evaluator.comparison.groups:
        outputs, classes = evaluator.clean[group.index.start].shape[1], len(data.class_names)
        if outputs != classes and not all(map(str.isdecimal, data.class_names)):
            yield (
                f"{group.name} has {outputs:,} outputs and {data.name} has {classes:,} classes, "
                f"which are taken as its first outputs. Name them all with {spell('class_names')}."
            )


def _no_shared_image(evaluator: Evaluator) -> str:
    right = evaluator.untransformed["accuracy"].sum(axis=1).astype(int)
    worst = evaluator.comparison.models[int(right.argmin())].name
    return (
        "No image is classified correctly by every model, so the figures over such images, PTop1 "
        f"among them, are left out: {worst} gets {right.min():,} of {len(evaluator.data):,} right. "
        "Train it longer or leave it out, check that the labels match, or use more images."
    )
