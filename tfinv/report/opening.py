"""What a report says first: how fragile the models are, to what, and what to run next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from tfinv.report.profiles import NOTABLE_FALL, breaking_layer, notable_falls
from tfinv.report.remarks import remarks
from tfinv.report.summary import cell, on_the_line, over_images
from tfinv.results.metrics import metric_named
from tfinv.results.record import Advice
from tfinv.results.results import Results
from tfinv.results.row import Row, at_curve_ends, by_task, distinct, overall, select
from tfinv.results.selector import as_error
from tfinv.results.verdicts import is_fragile, is_judged, is_main
from tfinv.results.wording import Wording, fragility, listed, on_groups, percent
from tfinv.transforms.table import TRANSFORMS, words_of

_WHY_APART = {  # by whether a transform may change the class
    True: "a mirror image or a turn can change the true class",
    False: "production may never change the light or the file",
}
_WHY_NO_SYMMETRY = "a mirror image or a turn may never occur, or may mean something else"


class Share(NamedTuple):
    """`note` has what it must be read beside: its floor and its line, or the cosines."""

    text: str = ""
    is_fragile: bool = False
    note: str = ""


@dataclass(frozen=True)
class GlancePart:
    """A table of one kind of share. Whichever there are more of, models or changes, run down it."""

    title: str
    headings: Sequence[str]
    lines: Mapping[str, Sequence[Share]]

    @property
    def has_notes(self) -> bool:
        return any(share.note for shares in self.lines.values() for share in shares)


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
    plain = select(overall(rows), transform="none")
    right = [row for row in select(plain, metric="accuracy") if row.task.classifies]
    shares = listed(f"{row.model} gets {row.value:.1%}" for row in right)
    sentences = [f"Of {row.n:,} untransformed images, {shares} right." for row in right[:1]]
    sentences += [
        f"On {row.n:,} untransformed images, the {_title(row).lower()} of {row.model} is "
        f"{cell(row, digits=1).value}."
        for row in plain
        if not row.task.classifies
    ]
    return None, " ".join(sentences)


def _glance(wording: Wording, doubted: Sequence[str]) -> Glance | None:
    rows = at_curve_ends(overall(wording.rows))
    plain = [row for row in select(rows, transform="none") if metric_named(row.metric).needs_labels]
    shown = [*plain, *filter(is_main, rows)]
    shown += map(as_error, select(rows, transform="gti"))
    if not shown:
        return None
    parts = []
    for alike in by_task(shown):
        by_title: dict[str, dict[tuple[str, str], Share]] = {}
        for row in sorted(alike, key=lambda row: bool(row.apart)):
            is_marked = is_judged(row) and is_fragile(row) and row.model not in doubted
            share = Share(percent(row.value, row), is_marked, _note(row, rows))
            by_title.setdefault(_kind(row), {})[_title(row), row.model] = share
        models = distinct(alike, "model")
        is_by_model = len(models) > len(set(map(_title, alike)))
        parts += [_part(*each, models, is_by_model) for each in by_title.items()]
    caption = _caption(shown, wording)
    if doubted := [model for model in doubted if select(shown, model=model)]:
        caption += f" With no verdict on {listed(doubted)}, these figures are not to be acted on."
    return Glance(parts, caption)


def _note(row: Row, rows: Sequence[Row]) -> str:
    if not (is_main(row) and row.task.needs_originals):
        return cell(row, digits=1).limits
    same = {e.metric: e.value for e in select(rows, model=row.model, transform=row.transform)}
    return f"cosine {same['similarity']:.3f}, unrelated {same['unrelated_similarity']:.3f}"


def _part(
    title: str, cells: Mapping[tuple[str, str], Share], models: list[str], is_by_model: bool
) -> GlancePart:
    titles = list(dict.fromkeys(name for name, _ in cells))
    if is_by_model:
        lines = {model: [cells.get((t, model), Share()) for t in titles] for model in models}
        return GlancePart(title, titles, lines)
    return GlancePart(
        title, models, {t: [cells.get((t, m), Share()) for m in models] for t in titles}
    )


def _kind(row: Row) -> str:
    task = row.task
    if not is_main(row):
        plain = "Right, untransformed" if task.classifies else "Untransformed"
        return plain if row.transform == "none" else "Misread"
    if row.apart and task.classifies:
        return "Changes that are not judged"
    return task.counted.capitalize() + ", not judged" * bool(row.apart)


def _title(row: Row) -> str:
    if is_main(row):
        return words_of(row.transform).condition.format(row.range)
    if row.transform == "none":
        return metric_named(row.metric, row.output).title
    return "Mean error over positions"


def _of_classifiers(shown: Sequence[Row], wording: Wording) -> list[str]:
    how = ", as the mean over their classes" * wording.is_audit
    plain = select(shown, transform="none")
    sentences = [f"Accuracy is over all {row.n:,} images{how}." for row in plain[:1]]
    if select(shown, metric="accuracy_by_image"):
        sentences.append("By image, each class counts as often as the data has it.")
    if changes := list(filter(is_main, shown)):
        which = wording.who_is_right.replace(" it ", " the model ")
        which += ", each class counting alike" * any(row.weighting for row in shown)
        sentences.append(
            f"Each change shows how often the prediction changes, among all images{which}. "
            f"{on_the_line(changes[0])}"
        )
    return sentences


def _of_another_task(shown: Sequence[Row]) -> list[str]:
    task = shown[0].task
    sentences = [
        f"{_title(row)} is {task.metrics[row.metric].meaning}."
        for row in select(shown, transform="none")[:1]
    ]
    if changes := list(filter(is_main, shown)):
        images = over_images(select(changes, apart=None) or changes)
        meaning = task.metrics[task.main_metric].meaning
        sentences += [f"Each change shows {meaning}, {images}.", on_the_line(changes[0])]
    return sentences


def _caption(shown: Sequence[Row], wording: Wording) -> str:
    sentences = []
    for alike in (tasks := by_task(shown)):
        task = alike[0].task
        own = _of_classifiers(alike, wording) if task.classifies else _of_another_task(alike)
        if len(tasks) > 1:
            own[0] = f"For {task.name}: {own[0][0].lower()}{own[0][1:]}"
        sentences += own
    changes = list(filter(is_main, shown))
    if select(shown, transform="mixed"):
        sentences.append("All at once is shown, but not judged.")
    if apart := select(shown, apart=True):
        classifies = all(row.task.classifies for row in apart)
        why_apart = _WHY_APART if classifies else _WHY_APART | {True: _WHY_NO_SYMMETRY}
        reasons = (why_apart[TRANSFORMS[row.transform].may_change_class] for row in apart)
        why = ", and ".join(dict.fromkeys(reasons))
        sentences.append(f"Some are judged only if you name them, since {why}.")
        counts = sorted({row.n for row in apart} - {row.n for row in changes if not row.apart})
        if counts and classifies:
            span = " to ".join(dict.fromkeys(f"{n:,}" for n in (counts[0], counts[-1])))
            sentences.append(f"Unnamed, they get fewer images, so their shares are of {span}.")
        elif counts:
            sentences.append(f"Their shares are {over_images(apart)}.")
    return " ".join([*sentences, *on_groups(shown)])
