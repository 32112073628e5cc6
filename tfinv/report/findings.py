"""Findings in plain words. Each restates measured rows, and names the remedy that fits."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tfinv.report.table import Row, at_curve_ends, distinct, overall, select

_FRAGILE_PTOP1 = 0.05
_FRAGILE_ONE_PIXEL_PTOP1 = 0.01
_NOTABLE_LOSS_OF_SIMILARITY = 0.01
_DONE_TO_IMAGES = {
    "translate": "shifted by up to {:g} px",
    "rotate": "turned by up to {:g}°",
    "upscale": "enlarged up to {:g}x",
    "downscale": "shrunk down to {:g}x",
    "mixed": "transformed in all these ways at once",
}
_TRAINING_OPTIONS = {
    "translate": "--translate {:g}",
    "rotate": "--rotate {:g}",
    "upscale": "--scale 1 {:g}",
    "downscale": "--scale {:g} 1",
}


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
        found += [*_weakness(overall(own)), *_aliasing(own), *_gti(overall(own))]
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
        return float((step[1]["value"] if step[1] else 1) - step[0]["value"])

    notable = [step for step in steps if loss(step) >= _NOTABLE_LOSS_OF_SIMILARITY]
    strided = [
        (row, before)
        for row, before in notable
        if row["stride"] > (before["stride"] if before else 1)
    ]
    return max(strided or notable, key=loss, default=None)


def _weakness(rows: Sequence[Row]) -> list[Finding]:
    ends = at_curve_ends(rows)
    changes = [row for row in select(ends, metric="ptop1") if row["transform"] != "mixed"]
    if not changes:
        return []
    worst = max(changes, key=lambda row: row["value"])
    text = f"changes its answer on {_share(worst)} of images {_done(worst)}"
    if worst["value"] < _FRAGILE_PTOP1:
        is_sure = worst["ci_high"] < _FRAGILE_PTOP1
        verdict = "is stable" if is_sure else "may be stable, though more images would tell"
        return [Finding(worst["model"], f"{verdict}: at its weakest it {text}.")]
    text += ", more than under any other transform." if len(changes) > 1 else "."
    for row in select(ends, metric="worst_accuracy", transform=worst["transform"]):
        text += f" Only {_share(row)} stay right over a whole grid of these."
    option = _TRAINING_OPTIONS[worst["transform"]].format(worst["range"])
    alternative = (
        "For one object on an empty background, a `Recenter` layer removes shifts exactly."
        if worst["transform"] == "translate"
        else "A `SpatialTransformer` in front can then learn to undo them."
    )
    return [Finding(worst["model"], text, f"Train on such images, with `{option}`. {alternative}")]


def _aliasing(rows: Sequence[Row]) -> list[Finding]:
    sentences, is_convertible = [], False
    for row in select(overall(rows), metric="ptop1", transform="translate", range=1):
        if row["ci_low"] >= _FRAGILE_ONE_PIXEL_PTOP1:
            sentences.append(
                f"changes its answer on {_share(row)} of images shifted by one pixel at most."
            )
    if found := breaking_layer(rows):
        row, before = found
        is_strided = row["stride"] > (before["stride"] if before else 1)
        subject = "It loses" if sentences else "loses"
        sentences.append(
            f"{subject} equivariance {'to the stride of' if is_strided else 'at'} the layer "
            f"{row['layer']} ({row['kind']}, total stride {row['stride']:g}), where signal "
            f"similarity falls from {before['value'] if before else 1:.2f} to {row['value']:.2f}."
        )
        is_convertible = is_strided and not re.search("Blur|Polyphase|Capsules", row["kind"])
    remedy = (
        "Blur before each stride with `tfinv antialias`, then fine-tune." if is_convertible else ""
    )
    return [Finding(rows[0]["model"], " ".join(sentences), remedy)] if sentences else []


def _gti(rows: Sequence[Row]) -> list[Finding]:
    return [
        Finding(
            row["model"],
            f"reads {_share(row)} of the {row['n']:,} GTI images correctly.",
            "Where the maps show errors at the edges, train with `--translate 30%`, or use a "
            "`Recenter` layer. A class that is wrong everywhere is not a matter of position."
            if row["value"] < 1 - _FRAGILE_PTOP1
            else "",
        )
        for row in select(rows, transform="gti")
    ]


def _ranking(rows: Sequence[Row]) -> list[Finding]:
    """Says, for each transform, whether the most stable model really beats the next."""
    found = []
    changes = select(at_curve_ends(overall(rows)), metric="ptop1")
    for transform in distinct(changes, "transform"):
        ranked = sorted(select(changes, transform=transform), key=lambda row: row["value"])
        for best, second in itertools.islice(itertools.pairwise(ranked), 1):
            pair = {best["model"], second["model"]}
            tests = select(rows, metric="ptop1_difference", transform=transform)
            is_real = any(row["differs"] for row in tests if {row["model"], row["against"]} == pair)
            verdict = "a real difference" if is_real else "a difference that may be chance"
            text = (
                f"changes its answer least on images {_done(best)}: {best['value']:.1%} of them, "
                f"against {second['value']:.1%} for {second['model']}, {verdict}."
            )
            found.append(Finding(best["model"], text))
    return found


def _done(row: Row) -> str:
    return _DONE_TO_IMAGES[row["transform"]].format(row["range"])


def _share(row: Row) -> str:
    return f"{row['value']:.1%} ({100 * row['ci_low']:.1f} to {row['ci_high']:.1%})"
