"""At most five findings in plain words. Each restates measured rows, with their intervals."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tfinv.report.profiles import (
    breaking_layer,
    first_layer_without_equivariance,
    may_undo_rotation,
    notable_falls,
)
from tfinv.report.task_findings import task_findings, with_interval
from tfinv.results.results import Results
from tfinv.results.row import Row, by_task, distinct, overall, select
from tfinv.results.selector import Selector
from tfinv.results.verdicts import fewest_images, fragile_from, is_main
from tfinv.results.wording import Wording, accuracy_before, done, listed, percent, severity, share
from tfinv.tasks.task import FEWEST_IMAGES
from tfinv.transforms.table import TRANSFORMS, WORDS

_MOST_FINDINGS = 5
_NOTABLE_WITHIN_A_PIXEL = 0.2  # of the line, which for a classifier is 1% of the images


@dataclass(frozen=True)
class Finding:
    """A sentence or two. Of several of one kind, those of the most `weight` are shown."""

    text: str
    weight: float


def findings(results: Results) -> list[str]:
    """Returns the weightiest finding of each kind, the most important kind first.

    If there is room, two more comparisons follow. No other kind repeats for each model, and
    nothing is found of a model that has no verdict.
    """
    wording = Wording.of(results)
    doubted = {model for model, verdict in results.verdicts.items() if verdict.doubt}
    rows = [row for row in results.figures if row.model not in doubted]
    comparisons = _by_weight(each for alike in by_task(rows) for each in _comparisons(alike))
    if results.record.study and results.record.study.missing:  # another seed may undo a lead
        comparisons = []
    of_each_model = (_worst_case, _smallest_shifts, _layers, _shown_apart, _rotation_equivariance)
    found = comparisons[:1] + [Finding(text, 0) for text in task_findings(results)]
    for kind in of_each_model:
        own = (select(rows, model=model) for model in distinct(rows, "model"))
        found += _by_weight(finding for each in own for finding in kind(each, wording))[:1]
    return [finding.text for finding in found + comparisons[1:3]][:_MOST_FINDINGS]


def _by_weight(found: Iterator[Finding]) -> list[Finding]:
    return sorted(found, key=lambda finding: -finding.weight)


def _comparisons(rows: Sequence[Row]) -> Iterator[Finding]:
    """Names the models that tie for the fewest changes, and those that they really beat."""
    task = rows[0].task
    main = task.main_metric
    changes = [row for row in Selector(main).pick(rows) if row.n >= fewest_images(row)]
    for transform in distinct(changes, "transform"):
        best, *others = sorted(select(changes, transform=transform), key=lambda row: row.value)
        tests = select(rows, metric=f"{main}_difference", transform=transform, differs=True)
        pairs = [{test.model, test.against} for test in tests]
        beaten = [row for row in others if {best.model, row.model} in pairs]
        tied = [row for row in (best, *others) if row not in beaten]
        if not task.classifies:  # one of another canvas has had other shifts
            others = [row for row in others if row.range == best.range]
            tied = [row for row in tied if row.range == best.range]
        opening = f"When images are {done(best)}, "
        opening += f"by the share of {task.counted}, " * (not task.classifies)
        if beaten:
            least = "changes its prediction least" if task.classifies else "changes least"
            verb = least if len(tied) == 1 else "tie for the fewest changes"
            lead = "The lead" if len(tied) == 1 else f"{best.model}'s lead"
            text = f"{_with_shares(tied)} {verb}. {lead} over {_with_shares(beaten)} is real."
            yield Finding(opening + text, beaten[-1].value - best.value)
        elif others:
            yield Finding(opening + f"{_with_shares(tied)} tie: any gap may be chance.", 0)


def _with_shares(rows: Sequence[Row]) -> str:
    def floor(row: Row) -> str:
        return f" with a floor of {percent(row.floor, row)}" if row.floor else ""

    return listed((f"{row.model} at {share(row)}{floor(row)}" for row in rows), most=3)


def _worst_case(rows: Sequence[Row], wording: Wording) -> Iterator[Finding]:
    for row in select(overall(rows), metric="worst_accuracy", apart=None):
        before = accuracy_before(row, rows)
        if before is not None and row.n >= FEWEST_IMAGES and row.ci_high < before:
            alike = ", each class counting alike" * bool(row.weighting)
            tried = f"including {row.grid}" if row.grid else f"when they are {done(row)}"
            is_asked_for = row.transform == "joint"
            yield Finding(
                f"Of {row.n:,} images{alike}, {row.model} gets {before:.1%} right untransformed, "
                f"but only {share(row)} stay right under every transform tried, {tried}.",
                before - row.value + is_asked_for,
            )


def _smallest_shifts(rows: Sequence[Row], wording: Wording) -> Iterator[Finding]:
    main = rows[0].task.main_metric
    for row in Selector(main, "subpixel").pick(rows) + Selector(main, "translate", 1).pick(rows):
        floor = row.floor or 0
        notable = floor + _NOTABLE_WITHIN_A_PIXEL * (fragile_from(row) - floor)
        if row.n >= fewest_images(row) and row.value and row.ci_low >= notable:
            text = f"Even the smallest shift matters: {row.model} {wording.changes(row)}."
            yield Finding(text, severity(row))


def _layers(rows: Sequence[Row], wording: Wording) -> Iterator[Finding]:
    intended = [fall for fall in notable_falls(rows) if fall.is_on_purpose]
    if (fall := breaking_layer(rows) or next(iter(intended), None)) is None:
        return
    row = fall.row
    if fall.is_on_purpose:
        cause = "That layer moves the image on purpose, so this is no fault."
    elif fall.subsamples:
        cause = (
            "That is the largest fall at a layer that subsamples, which can alias. The total "
            f"stride there is {row.stride:g} px."
        )
    else:
        cause = "That layer does not subsample, so look at its padding, or at an earlier stride."
    last = select(rows, metric="signal_similarity")[-1]
    end = f" At the last feature map, {last.layer}, the similarity is {last.value:.2f}."
    yield Finding(
        f"Inside {row.model}, the similarity of the feature maps under a shift falls from "
        f"{fall.start:.2f} at {fall.before.layer if fall.before else 'the input'} to "
        f"{with_interval(row)} at the layer {row.layer} ({row.kind}). {cause}"
        + end
        * (last is not row),
        0 if fall.is_on_purpose else fall.size,
    )


def _shown_apart(rows: Sequence[Row], wording: Wording) -> Iterator[Finding]:
    """The opening's remarks have the changes of production."""
    apart = list(filter(is_main, select(overall(rows), apart=True)))
    apart = [row for row in apart if TRANSFORMS[row.transform].may_change_class]
    if apart := [row for row in apart if row.n >= fewest_images(row) and row.value]:
        task = apart[0].task
        same = "keep their class" if task.classifies else "occur, and mean the same"
        flags = " or ".join(WORDS[row.transform].flag for row in apart)
        yield Finding(
            f"{apart[0].model} {wording.all_changes(*apart)}. That is a fault only if such images "
            f"{same}; then add {flags}.",
            max(map(severity, apart)),
        )


_FOR_ANY_STEERABLE_NETWORK = (
    "Give each RotationConv2D the same rotations, subsample with BlurPool2D(centered=True), and "
    "end with RotationPooling and a global pool."
)
_IN_A_STEERABLE_NETWORK = {
    "BatchNormalization": (
        "Leave its axis at -1, the filters: axis 3 of a RotationConv2D's maps is the orientations."
    ),
    **dict.fromkeys(
        ("Conv2D", "SeparableConv2D", "DepthwiseConv2D", "Conv3D"),
        "A plain convolution does not rotate its filters. Use RotationConv2D, and "
        "RotationConv2D(filters, 1) for a shortcut, with BlurPool2D(centered=True) for a stride.",
    ),
}


def _rotation_equivariance(rows: Sequence[Row], wording: Wording) -> Iterator[Finding]:
    if not (profile := select(rows, metric="turn_error")):
        return
    rotations = "quarter turns" if profile[0].range == 90 else "half turns"
    if (row := first_layer_without_equivariance(rows)) is None:
        yield Finding(
            f"{profile[0].model} keeps its equivariance to {rotations} in every layer.", 0
        )
        return
    if may_undo_rotation(row):
        yield Finding(
            f"In {row.model}, the layer {row.layer} ({row.kind}) moves the image on purpose, so "
            f"its rotation error is no fault. At the last layer, {profile[-1].layer}, the error "
            f"is {with_interval(profile[-1])}, where an invariant output has 0.",
            0,
        )
        return
    is_steerable = select(profile, kind="RotationConv2D")
    remedy = (
        _IN_A_STEERABLE_NETWORK.get(str(row.kind), _FOR_ANY_STEERABLE_NETWORK)
        if is_steerable
        else "Canonicalize can make its predictions invariant all the same."
    )
    yield Finding(
        f"{row.model} loses equivariance to {rotations} at the layer {row.layer} ({row.kind}), "
        f"where the rotation error reaches {with_interval(row)}. {remedy}",
        row.value + 2 * bool(is_steerable),  # there it is a mistake, and elsewhere expected
    )
