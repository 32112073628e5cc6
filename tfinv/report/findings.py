"""Findings in plain words. Each restates measured rows, and names the remedy that fits."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tfinv.results.row import Row, distinct, overall, select
from tfinv.results.selector import Selector
from tfinv.transforms.kinds import KINDS, WORDS

_FRAGILE_PTOP1 = 0.05
_FRAGILE_ONE_PIXEL_PTOP1 = 0.01
_NOTABLE_LOSS_OF_SIMILARITY = 0.01
# Above what rounding leaves, in half precision too, and far below any real break.
_NOTABLE_TURN_ERROR = 0.01


@dataclass(frozen=True)
class Finding:
    """`model` is the subject of `text`. Backquotes in `remedy` mark commands."""

    model: str
    text: str
    remedy: str = ""


def findings(rows: Sequence[Row]) -> list[Finding]:
    found = []
    for model in distinct(rows, "model"):
        own = select(rows, model=model)
        found += [*_weakness(overall(own)), *_joint(own), *_aliasing(own), *_gti(overall(own))]
        found += _turning(own)
    remedies = [finding.remedy for finding in found]
    return _ranking(rows) + [
        finding if remedies.index(finding.remedy) == index else replace(finding, remedy="")
        for index, finding in enumerate(found)  # each remedy is given once
    ]


def breaking_layer(rows: Sequence[Row]) -> tuple[Row, Row | None] | None:
    """Returns one model's layer where similarity falls most, and the layer before it.

    A layer that strides is preferred: elsewhere a fall only shows the cost of an earlier stride.
    """
    profile = select(rows, metric="signal_similarity")
    steps = list(zip(profile, [None, *profile], strict=False))

    def loss(step: tuple[Row, Row | None]) -> float:
        return (step[1].value if step[1] else 1) - step[0].value

    notable = [step for step in steps if loss(step) >= _NOTABLE_LOSS_OF_SIMILARITY]
    strided = [step for step in notable if _strides(*step)]
    return max(strided or notable, key=loss, default=None)


def first_unturned_layer(rows: Sequence[Row]) -> Row | None:
    """Returns one model's first layer whose output does not turn with the image."""
    profile = select(rows, metric="turn_error")
    return next((row for row in profile if row.value >= _NOTABLE_TURN_ERROR), None)


def _strides(row: Row, before: Row | None) -> bool:
    return (row.stride or 1) > ((before and before.stride) or 1)


def _weakness(rows: Sequence[Row]) -> list[Finding]:
    """Looks at every step of every curve. What may change the class is reported apart."""
    steps = [row for row in select(rows, metric="ptop1") if row.transform in KINDS]
    apart = [row for row in steps if KINDS[row.transform].may_change_class]
    found = [
        Finding(
            row.model, f"{_changes(row)}. That is a fault only if such images keep their class."
        )
        for row in apart
    ]
    if not (steps := [row for row in steps if row not in apart]):
        return found
    worst = max(reversed(steps), key=lambda row: row.value)  # of equals, the largest range
    text = _changes(worst)
    if worst.value < _FRAGILE_PTOP1:
        is_sure = max(row.ci_high for row in steps) < _FRAGILE_PTOP1
        verdict = "is stable" if is_sure else "may be stable, though more images would tell"
        return [Finding(worst.model, f"{verdict}: at its weakest it {text}."), *found]
    is_one_of_many = len(distinct(steps, "transform")) > 1
    others = "any other transform that keeps the class" if apart else "any other transform"
    text += f", more than under {others}." if is_one_of_many else "."
    for row in Selector("worst_accuracy", worst.transform).pick(rows):
        text += f" Only {_share(row)} of {row.n:,} images stay right over a whole grid of these."
    (end,) = Selector("ptop1", worst.transform).pick(rows)
    option = WORDS[end.transform].flag.format(end.range)
    alternative = (
        "For one object on an empty background, a `Recenter` layer removes shifts exactly."
        if worst.transform == "translate"
        else "A `SpatialTransformer` in front can then learn to undo them."
    )
    remedy = f"Train on such images, with `{option}`. {alternative}"
    return [Finding(worst.model, text, remedy), *found]


def _joint(rows: Sequence[Row]) -> list[Finding]:
    return [
        Finding(row.model, f"stays right on {_share(row)} of images under all of {row.grid}.")
        for row in Selector("worst_accuracy", "joint").pick(rows)
    ]


def _aliasing(rows: Sequence[Row]) -> list[Finding]:
    sentences, is_convertible = [], False
    for row in Selector("ptop1", "translate", 1).pick(rows):
        if row.ci_low >= _FRAGILE_ONE_PIXEL_PTOP1:
            sentences.append(
                f"changes its answer on {_share(row)} of images shifted by one pixel at most."
            )
    if found := breaking_layer(rows):
        row, before = found
        is_strided = _strides(row, before)
        subject = "It loses" if sentences else "loses"
        sentences.append(
            f"{subject} equivariance {'to the stride of' if is_strided else 'at'} the layer "
            f"{row.layer} ({row.kind}, total stride {row.stride:g}), where signal "
            f"similarity falls from {before.value if before else 1:.2f} to {row.value:.2f}."
        )
        is_convertible = is_strided and not re.search("Blur|Polyphase|Capsules", str(row.kind))
    remedy = (
        "Blur before each stride with `tfinv antialias`, then fine-tune." if is_convertible else ""
    )
    return [Finding(rows[0].model, " ".join(sentences), remedy)] if sentences else []


def _turning(rows: Sequence[Row]) -> list[Finding]:
    if not (profile := select(rows, metric="turn_error")):
        return []
    turns = "quarter turns" if profile[0].range == 90 else "half turns"
    if (row := first_unturned_layer(rows)) is None:
        return [Finding(profile[0].model, f"keeps its equivariance to {turns} in every layer.")]
    text = (
        f"loses equivariance to {turns} at the layer {row.layer} ({row.kind}), where the turn "
        f"error reaches {row.value:.2f}."
    )
    earlier = profile[: profile.index(row)]
    remedy = (
        "Give each `RotationConv2D` the same rotations, subsample with "
        "`BlurPool2D(centered=True)`, and end with `RotationPooling` and a global pool."
        if select(earlier, kind="RotationConv2D")
        else "If turned images keep their class, wrap the model in `Canonicalize`, or train "
        "`cnn-steerable`."
    )
    return [Finding(row.model, text, remedy)]


def _gti(rows: Sequence[Row]) -> list[Finding]:
    return [
        Finding(
            row.model,
            f"reads {_share(row) if row.seeds > 1 else format(row.value, '.1%')} of the {row.n:,} "
            "GTI images correctly.",
            "Where the maps show errors at the edges, train with `--translate 30%`, or use a "
            "`Recenter` layer. A class that is wrong everywhere is not a matter of position."
            if row.value < 1 - _FRAGILE_PTOP1
            else "",
        )
        for row in select(rows, transform="gti")
    ]


def _ranking(rows: Sequence[Row]) -> list[Finding]:
    """Says, for each transform, whether the most stable model really beats the next."""
    found = []
    changes = Selector("ptop1").pick(rows)
    for transform in distinct(changes, "transform"):
        ranked = sorted(select(changes, transform=transform), key=lambda row: row.value)
        for best, second in itertools.islice(itertools.pairwise(ranked), 1):
            pair = {best.model, second.model}
            tests = select(rows, metric="ptop1_difference", transform=transform)
            is_real = any(row.differs for row in tests if {row.model, row.against} == pair)
            verdict = "a real difference" if is_real else "a difference that may be chance"
            text = (
                f"changes its answer least on images {_done(best)}: {best.value:.1%} of them, "
                f"against {second.value:.1%} for {second.model}, {verdict}."
            )
            found.append(Finding(best.model, text))
    return found


def _changes(row: Row) -> str:
    return f"changes its answer on {_share(row)} of images {_done(row)}"


def _done(row: Row) -> str:
    return WORDS[row.transform].done.format(row.range)


def _share(row: Row) -> str:
    return f"{row.value:.1%} ({100 * row.ci_low:.1f} to {row.ci_high:.1%})"
