"""What a report says first: how fragile the models are, to what, and what to run next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from tfinv.report.weakness import FRAGILE_PTOP1, breaking_layer, is_fragile, weakest_steps
from tfinv.report.wording import FEWEST_IMAGES, Wording, listed
from tfinv.results.row import Row, at_curve_ends, distinct, overall, select
from tfinv.results.selector import as_error
from tfinv.transforms.kinds import WORDS


class Share(NamedTuple):
    text: str = ""
    is_fragile: bool = False


@dataclass(frozen=True)
class Glance:
    """The small table. Whichever there are more of, models or changes, run down it."""

    headings: Sequence[str]
    lines: Mapping[str, Sequence[Share]]
    caption: str


@dataclass(frozen=True)
class Opening:
    """`subject` is the model that the picture and the advice are about."""

    verdict: str
    subject: str | None
    glance: Glance | None
    advice: str
    command: str

    @classmethod
    def of(cls, rows: Sequence[Row], about: Mapping[str, Any]) -> Self:
        wording = Wording(rows, "audit" in about)
        subject, verdict = _fragility(wording) or _gti(rows) or _inspection(rows) or _accuracy(rows)
        advice = about.get("advice", {}).get(subject, {})
        return cls(
            verdict, subject, _glance(wording), advice.get("words", ""), advice.get("command", "")
        )


def verdict_on_claims(about: Mapping[str, Any]) -> str:
    """Returns what a study's report opens with, if it has claims."""
    verdicts = [claim["verdict"] for claim in about.get("claims", ())]
    counts = (f"{verdicts.count(verdict)} “{verdict}”" for verdict in dict.fromkeys(verdicts))
    budget = f" at the {about['budget']} budget" if about.get("cuts") else ""
    if len(verdicts) == 1:
        return f"The verdict on its one claim{budget} is “{verdicts[0]}”."
    several = f"The verdicts on its {len(verdicts)} claims{budget}: {listed(counts, 9)}."
    return several if verdicts else ""


def _fragility(wording: Wording) -> tuple[str | None, str] | None:
    changes = select(overall(wording.rows), metric="ptop1")
    weakest = {
        model: weakest_steps(select(changes, model=model)) for model in distinct(changes, "model")
    }
    if not any(weakest.values()):
        return _no_verdict(changes, wording)
    name = max(filter(weakest.get, weakest), key=lambda model: weakest[model][0].value)
    worst, *others = weakest[name]
    fragile = [model for model, steps in weakest.items() if steps and is_fragile(steps[0])]
    everyone = "Both models" if len(weakest) == 2 else f"All {len(weakest)} models"
    if not fragile:
        is_sure = all(row.ci_high < FRAGILE_PTOP1 for steps in weakest.values() for row in steps)
        who = f"{name} is" if len(weakest) == 1 else f"{everyone} are"
        doubt = "stable" if is_sure else "probably stable, though more images would tell"
        it = "it" if len(weakest) == 1 else name
        return name, f"{who} {doubt}: at the weakest point, {it} {wording.changes(worst)}."
    stands_out = others and all(worst.ci_low > row.ci_high for row in others)
    ending = ", more than under any other change." if stands_out else "."
    if len(weakest) == 1:
        return name, f"{name} is fragile: it {wording.changes(worst)}{ending}"
    some = f"{len(fragile)} of the {len(weakest)} models"
    who, verb = everyone if len(fragile) == len(weakest) else some, "are" if fragile[1:] else "is"
    return name, f"{who} {verb} fragile: {name} {wording.changes(worst)}{ending}"


def _no_verdict(changes: Sequence[Row], wording: Wording) -> tuple[str | None, str] | None:
    if not changes:
        return None
    if (row := max(changes, key=lambda row: (row.n, row.value))).n >= FEWEST_IMAGES:
        return row.model, f"{row.model} {wording.changes(row)}."
    return None, (
        f"There are too few images for a verdict: the figures rest on only {row.n:,}"
        f"{wording.who_is_right}, and {FEWEST_IMAGES} are needed."
    )


def _gti(rows: Sequence[Row]) -> tuple[str, str] | None:
    if not (errors := [as_error(row) for row in select(overall(rows), transform="gti")]):
        return None
    worst, best = (pick(errors, key=lambda row: row.value) for pick in (max, min))
    other = f", and {best.model} {best.value:.1%}" if best is not worst else ""
    return worst.model, (
        f"Shown one image of each class at every position, {worst.model} misreads "
        f"{worst.value:.1%} of the {worst.n:,} pictures{other}."
    )


def _inspection(rows: Sequence[Row]) -> tuple[str, str] | None:
    models = distinct(select(rows, metric="signal_similarity"), "model")
    breaks = {model: breaking_layer(select(rows, model=model)) for model in models}
    places = [f"{model}'s layer {found[0].layer}" for model, found in breaks.items() if found]
    if not places:
        return (
            (models[0], "The feature maps of every layer follow a shifted image.")
            if models
            else None
        )
    subject = next(filter(breaks.get, breaks))
    return subject, f"The feature maps lose track of a shifted image most at {listed(places)}."


def _accuracy(rows: Sequence[Row]) -> tuple[None, str]:
    plain = select(overall(rows), transform="none", metric="accuracy")
    shares = listed(f"{row.model} gets {row.value:.1%}" for row in plain)
    return None, f"Of {plain[0].n:,} untransformed images, {shares} right." if plain else ""


def _glance(wording: Wording) -> Glance | None:
    rows = at_curve_ends(overall(wording.rows))
    shown = [*select(rows, transform="none"), *select(rows, metric="ptop1")]
    shown += map(as_error, select(rows, transform="gti"))
    if not shown:
        return None
    cells = {
        (_title(row), row.model): Share(f"{row.value:.1%}", is_fragile(row) and not row.apart)
        for row in shown
    }
    titles, models = (list(dict.fromkeys(side)) for side in zip(*cells, strict=True))
    if len(models) > len(titles):
        lines = {model: [cells.get((t, model), Share()) for t in titles] for model in models}
        return Glance(titles, lines, _caption(shown, wording))
    lines = {title: [cells.get((title, m), Share()) for m in models] for title in titles}
    return Glance(models, lines, _caption(shown, wording))


def _title(row: Row) -> str:
    if row.metric != "ptop1":
        return "Accuracy" if row.transform == "none" else "Misread at any position"
    return WORDS[row.transform].condition.format(row.range) + "*" * bool(row.apart)


def _caption(shown: Sequence[Row], wording: Wording) -> str:
    sentences = [
        f"Accuracy is over all {row.n:,} images." for row in select(shown, transform="none")[:1]
    ]
    if select(shown, metric="ptop1"):
        which = wording.who_is_right.replace(" it ", " the model ")
        sentences.append(
            f"Each change shows how often the answer changes, among all images{which}. From "
            f"{FRAGILE_PTOP1:.0%} on, that counts as fragile."
        )
    if select(shown, apart=True):
        sentences.append("* These can change the true class, so they are not judged.")
    return " ".join(sentences)
