"""What a report says first: how fragile the models are, to what, and what to run next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from tfinv.report.profiles import NOTABLE_FALL, breaking_layer, notable_falls
from tfinv.report.remarks import remarks
from tfinv.results.metrics import METRICS
from tfinv.results.record import Advice
from tfinv.results.results import Results
from tfinv.results.row import Row, at_curve_ends, distinct, overall, select
from tfinv.results.selector import as_error
from tfinv.results.verdicts import fragile_from, is_fragile, is_judged, is_main
from tfinv.results.wording import Wording, fragility, listed, on_groups
from tfinv.transforms.table import TRANSFORMS, words_of

_WHY_APART = {  # by whether a transform may change the class
    True: "a mirror image or a turn can change the true class",
    False: "production may never change the light or the file",
}


class Share(NamedTuple):
    text: str = ""
    is_fragile: bool = False


@dataclass(frozen=True)
class GlancePart:
    """A table of one kind of share. Whichever there are more of, models or changes, run down it."""

    title: str
    headings: Sequence[str]
    lines: Mapping[str, Sequence[Share]]


@dataclass(frozen=True)
class Glance:
    """The figures that a report opens with."""

    parts: Sequence[GlancePart]
    caption: str


@dataclass(frozen=True)
class Opening:
    """The verdict, a few figures and the advice. `subject` is the model that the picture shows."""

    verdict: str
    remarks: Sequence[str]
    subject: str | None
    glance: Glance | None
    advice: Advice

    @classmethod
    def of(cls, results: Results) -> Self:
        rows = results.figures
        wording = Wording.of(results)
        found = results.verdicts
        subject, verdict = (
            fragility(found, wording)
            or _unjudged(wording)
            or _gti(rows)
            or _inspection(rows)
            or _accuracy(rows)
        )
        doubted = [model for model in found if found[model].doubt]
        return cls(
            verdict,
            remarks(results),
            None if subject in doubted else subject,
            _glance(wording, doubted),
            results.record.advice.get(subject or "", Advice()),
        )


def _unjudged(wording: Wording) -> tuple[str, str] | None:
    """Only transforms that are shown apart were measured."""
    if not (changes := list(filter(is_main, overall(wording.rows)))):
        return None
    row = max(changes, key=lambda row: (row.n, row.value))
    return row.model, f"{row.model} {wording.changes(row)}."


def _gti(rows: Sequence[Row]) -> tuple[str, str] | None:
    if not (errors := [as_error(row) for row in select(overall(rows), transform="gti")]):
        return None
    worst, best = (pick(errors, key=lambda row: row.value) for pick in (max, min))
    other = f", and {best.model} misreads {best.value:.1%}" if best is not worst else ""
    other += f" of its own {best.n:,}" * (best.n != worst.n)  # its canvas has other positions
    return worst.model, (
        "The test of global translational invariance (GTI) shows one image of each class at every "
        f"position. Of those {worst.n:,} pictures, {worst.model} misreads {worst.value:.1%}{other}."
    )


def _inspection(rows: Sequence[Row]) -> tuple[str, str] | None:
    if not (models := distinct(select(rows, metric="signal_similarity"), "model")):
        return None
    breaks = {model: breaking_layer(select(rows, model=model)) for model in models}
    places = [
        f"from {fall.start:.2f} to {fall.row.value:.2f} at {model}'s layer {fall.row.layer}"
        for model, fall in breaks.items()
        if fall
    ]
    similarity = "Under a shift, the similarity of the feature maps, where 1 is perfect,"
    if not places:
        is_moved = any(notable_falls(select(rows, model=model)) for model in models)
        but = ", except where the image is moved on purpose" * is_moved
        return models[0], f"{similarity} falls by less than {NOTABLE_FALL} at each layer{but}."
    return next(filter(breaks.get, breaks)), f"{similarity} falls {listed(places)}."


def _accuracy(rows: Sequence[Row]) -> tuple[None, str]:
    plain = select(overall(rows), transform="none", metric="accuracy")
    shares = listed(f"{row.model} gets {row.value:.1%}" for row in plain)
    return None, f"Of {plain[0].n:,} untransformed images, {shares} right." if plain else ""


def _glance(wording: Wording, doubted: Sequence[str]) -> Glance | None:
    rows = at_curve_ends(overall(wording.rows))
    shown = [*select(rows, transform="none"), *filter(is_main, rows)]
    shown += map(as_error, select(rows, transform="gti"))
    if not shown:
        return None
    by_title: dict[str, list[Row]] = {}
    for row in sorted(shown, key=lambda row: bool(row.apart)):
        by_title.setdefault(_kind(row), []).append(row)
    models = distinct(shown, "model")
    is_by_model = len(models) > len(set(map(_title, shown)))
    parts = [_part(*each, models, is_by_model, doubted) for each in by_title.items()]
    caption = _caption(shown, wording)
    if doubted:
        caption += f" With no verdict on {listed(doubted)}, these figures are not to be acted on."
    return Glance(parts, caption)


def _part(
    title: str, rows: Sequence[Row], models: list[str], is_by_model: bool, doubted: Sequence[str]
) -> GlancePart:
    cells = {
        (_title(row), row.model): Share(
            f"{row.value:.1%}", is_judged(row) and is_fragile(row) and row.model not in doubted
        )
        for row in rows
    }
    titles = list(dict.fromkeys(map(_title, rows)))
    if is_by_model:
        lines = {model: [cells.get((t, model), Share()) for t in titles] for model in models}
        return GlancePart(title, titles, lines)
    return GlancePart(
        title, models, {t: [cells.get((t, m), Share()) for m in models] for t in titles}
    )


def _kind(row: Row) -> str:
    if not is_main(row):
        return "Right, untransformed" if row.transform == "none" else "Misread"
    return "Changes that are not judged" if row.apart else "Predictions that change"


def _title(row: Row) -> str:
    if not is_main(row):
        return METRICS[row.metric].title if row.transform == "none" else "Mean error over positions"
    return words_of(row.transform).condition.format(row.range)


def _caption(shown: Sequence[Row], wording: Wording) -> str:
    how = ", as the mean over their classes" * wording.is_audit
    plain = select(shown, transform="none")
    sentences = [f"Accuracy is over all {row.n:,} images{how}." for row in plain[:1]]
    if select(shown, metric="accuracy_by_image"):
        sentences.append("By image, each class counts as often as the data has it.")
    if changes := list(filter(is_main, shown)):
        which = wording.who_is_right.replace(" it ", " the model ")
        which += ", each class counting alike" * any(row.weighting for row in shown)
        sentences.append(
            f"Each change shows how often the prediction changes, among all images{which}. From "
            f"{fragile_from(changes[0]):.0%} on, that counts as fragile."
        )
    if select(shown, transform="mixed"):
        sentences.append("All at once is shown, but not judged.")
    if apart := select(shown, apart=True):
        reasons = (_WHY_APART[TRANSFORMS[row.transform].may_change_class] for row in apart)
        why = ", and ".join(dict.fromkeys(reasons))
        sentences.append(f"Some are judged only if you name them, since {why}.")
        counts = sorted({row.n for row in apart} - {row.n for row in changes if not row.apart})
        if counts:
            span = " to ".join(dict.fromkeys(f"{n:,}" for n in (counts[0], counts[-1])))
            sentences.append(f"Unnamed, they get fewer images, so their shares are of {span}.")
    return " ".join([*sentences, *on_groups(shown)])
