"""What makes an evaluation's figures mean less than they seem to."""

from collections.abc import Iterator

import numpy as np

from tfinv.classifiers.comparison import warn_of_unlike_canvases
from tfinv.data.edges import fitting_edge
from tfinv.errors import warn
from tfinv.measure.audit_plan import AuditPlan
from tfinv.measure.conventions import advice_on_feeding
from tfinv.measure.evaluator import Evaluator
from tfinv.measure.plan import Plan
from tfinv.transforms.kinds import kinds_in

_LEAST_GAIN_OVER_CHANCE = 0.1


def warn_of_all(evaluator: Evaluator, plan: Plan) -> list[str]:
    """Warns, and returns the same for the report."""
    notes = [
        *_other_class_count(evaluator),
        *_near_chance(evaluator, tries_conventions=isinstance(plan, AuditPlan)),
    ]
    if kinds_in(plan) and not evaluator.is_shared.any():
        notes.append(_no_shared_image(evaluator))
    height, width = evaluator.comparison.canvas
    if plan.turns and height != width:
        notes.append(f"The canvas is {height}x{width}, so a quarter turn also cuts off its ends.")
    if plan.precision != "float32":
        notes.append(f"This is measured in {plan.precision}, whose rounding also changes answers.")
    warned = warn_of_unlike_canvases(evaluator.comparison.groups) + list(map(warn, notes))
    return warned + list(_black_frame(evaluator, plan))


def _black_frame(evaluator: Evaluator, plan: Plan) -> Iterator[str]:
    """The user asked for zeros, so it is no cause for a warning, but a reader must know of it."""
    exposes_edges = any(
        not kind.may_change_class and kind.name != "upscale" for kind in kinds_in(plan)
    )
    pad = min(each.preprocessing.pad for each in evaluator.comparison.classifiers)
    if (
        plan.edge == "zeros"
        and exposes_edges
        and fitting_edge(evaluator.comparison.images[0], pad)[0] != "zeros"
    ):
        yield (
            "A shifted, turned or shrunk image here gets a black frame that the images themselves "
            'lack, and that frame may be what changes the answers. `edge="reflect"` avoids it.'
        )


def _other_class_count(evaluator: Evaluator) -> Iterator[str]:
    """Named classes are matched to outputs by position, which holds only if there are as many."""
    data = evaluator.data
    for group in evaluator.comparison.groups:
        outputs, classes = evaluator.clean[group.index.start].shape[1], len(data.class_names)
        if outputs != classes and not all(map(str.isdecimal, data.class_names)):
            yield (
                f"{group.name} has {outputs:,} outputs and {data.name} has {classes:,} classes, "
                "which are taken as its first outputs. Name them all with `class_names`."
            )


def _near_chance(evaluator: Evaluator, tries_conventions: bool) -> Iterator[str]:
    """Chance is what guessing scores: always the commonest class, or for one class any output."""
    if (labels := evaluator.data.labels) is None:
        return
    commonest = np.bincount(labels).max() / len(labels)
    for group in evaluator.comparison.groups:
        chance = commonest if commonest < 1 else 1 / evaluator.clean[group.index.start].shape[1]
        accuracy = (evaluator.clean_top[group.index] == labels).mean()
        if accuracy - chance < _LEAST_GAIN_OVER_CHANCE * (1 - chance):
            if group.seeds[0].card.source:
                causes = "Train it longer, and check that this is its kind of data."
            elif tries_conventions:
                causes = advice_on_feeding(evaluator.scorer, group.index.start, chance)
            else:
                causes = (
                    "Check its input range (`input_range=(0, 255)`, say), its normalisation "
                    "(`mean`, `std`, `bgr`) and the order of its classes (`class_names`). "
                    "`tfinv audit` tries the usual ones."
                )
            yield (
                f"The accuracy of {group.name}, {accuracy:.1%}, is at or near chance "
                f"({chance:.1%}), so its figures say little. {causes}"
            )


def _no_shared_image(evaluator: Evaluator) -> str:
    right = (evaluator.clean_top == evaluator.data.known_labels).sum(axis=1)
    worst = evaluator.comparison.classifiers[int(right.argmin())].name
    return (
        "No image is classified correctly by every model, so the figures over such images, PTop1 "
        f"among them, are left out: {worst} gets {right.min():,} of {len(evaluator.data):,} right. "
        "Train it longer or leave it out, check that the labels match, or use more images."
    )
