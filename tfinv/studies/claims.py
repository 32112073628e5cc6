"""A paper's figures and claims, as a study file states them."""

import itertools
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self, TypeAlias

from tfinv.errors import InputError, unknown
from tfinv.results.row import Row, select
from tfinv.results.selector import Planned, Selector
from tfinv.studies.schema import ClaimTable, PublishedTable, at

_NUMBER = r"\d*\.?\d+"

Steps: TypeAlias = Mapping[str, float | None]
"""A range for each transform. That of a shift in % is not known before the data is."""


@dataclass(frozen=True)
class Scope:
    """What a claim may name of one experiment.

    Attributes:
        images: All that decides the test images and their draws. Models are compared image by
            image, so two experiments in one comparison must agree on it.
    """

    experiment: str
    models: Collection[str]
    planned: Sequence[Planned]
    images: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class Published:
    """A table of a paper. `steps` are those that its figure names."""

    source: str
    figure: Selector
    values: Mapping[str, float]
    spreads: Mapping[str, float]
    steps: Steps

    @classmethod
    def read(cls, table: PublishedTable, place: str, own: Scope, scopes: Sequence[Scope]) -> Self:
        with at(f"{place}.values"):
            for name in table.values.keys() - set(own.models):
                raise unknown("model", name, own.models)
        with at(f"{place}.spreads"):
            for name in table.spreads.keys() - table.values.keys():
                raise unknown("model", name, table.values)
        with at(f"{place}.figure"):
            if (figure := _figure(table.figure, own.planned)).transform is None:
                raise InputError(f"{figure} is on several curves. Name one, as in rotate.{figure}.")
        return cls(table.source, figure, table.values, table.spreads, _steps_named(figure, own))


@dataclass(frozen=True)
class Term:
    """A model's figure plus a margin, or a bare number."""

    text: str
    experiment: str = ""
    model: str | None = None
    offset: float = 0


@dataclass(frozen=True)
class Inequality:
    """It says that `low` is below `high` or, if it `is_exact`, that `low` is 0.

    Attributes:
        is_level: Whether it says how large a figure or a gap is, which depends on the training.
    """

    low: Term
    high: Term
    is_level: bool = False
    is_exact: bool = False

    def __str__(self) -> str:
        return f"{self.low.text} {'==' if self.is_exact else '<'} {self.high.text}"


@dataclass(frozen=True)
class ClaimCase:
    """A comparison on one curve. A number has no row, nor has a model that was not measured."""

    comparison: Inequality
    low: Row | None
    high: Row | None

    @property
    def rows(self) -> list[Row]:
        return [row for row in (self.low, self.high) if row]

    @property
    def is_measured(self) -> bool:
        terms = (self.comparison.low, self.comparison.high)
        return len(self.rows) == sum(term.model is not None for term in terms)


@dataclass(frozen=True)
class Claim:
    """What a paper says of some figures. `steps` are those that its figure names."""

    experiment: str
    text: str
    source: str
    note: str
    figure: Selector
    comparisons: Sequence[Inequality]
    steps: Steps

    @classmethod
    def read(cls, table: ClaimTable, place: str, own: Scope, scopes: Sequence[Scope]) -> Self:
        with at(f"{place}.holds_if"):
            comparisons = [c for text in table.holds_if or [""] for c in _chain(text, own, scopes)]
        with at(f"{place}.figure"):
            figure = _figure(table.figure, own.planned)
            for comparison in comparisons:
                if comparison.is_exact and figure.metric != "ptop1":
                    raise InputError(f"Only ptop1 can be counted, as {comparison} asks.")
                _require_paired(comparison, figure, own, scopes)
        steps = _steps_named(figure, own)
        return cls(own.experiment, table.text, table.source, table.note, figure, comparisons, steps)

    @property
    def terms(self) -> list[Term]:
        """One for each model that it names."""
        every = (term for each in self.comparisons for term in (each.low, each.high))
        return list({(term.experiment, term.model): term for term in every if term.model}.values())

    def figures(self, rows: Sequence[Row]) -> list[Selector]:
        """Returns its figure on each curve, at the step that its own experiment measured."""
        own = self.figure.pick(select(rows, experiment=self.experiment or None))
        steps = dict.fromkeys((row.transform, row.range, row.resizer) for row in own)
        return [Selector(self.figure.metric, *step) for step in steps] or [self.figure]

    def cases(self, rows: Sequence[Row]) -> list[ClaimCase]:
        return [
            ClaimCase(each, row_of(each.low, figure, rows), row_of(each.high, figure, rows))
            for figure, each in itertools.product(self.figures(rows), self.comparisons)
        ]


def row_of(term: Term, figure: Selector, rows: Sequence[Row]) -> Row | None:
    own = select(rows, experiment=term.experiment or None, model=term.model)
    return next(iter(figure.pick(own)), None)


def _figure(text: str, planned: Sequence[Planned]) -> Selector:
    """Names the transform if only one matches, so that two ways to write a figure are equal."""
    figure = Selector.parse(text)
    transform, *others = {match.transform for match in figure.require_among(planned)}
    return figure if others else replace(figure, transform=transform)


def _steps_named(figure: Selector, own: Scope) -> Steps:
    """A figure that names no range is at the end of each curve."""
    return {match.transform: match.range for match in figure.require_among(own.planned)}


def _chain(text: str, own: Scope, scopes: Sequence[Scope]) -> Iterator[Inequality]:
    if exact := re.fullmatch(r"(.+?)\s*==\s*0", text.strip()):
        if (term := _term(exact[1], own, scopes)).model and not term.offset:
            yield Inequality(term, Term("0"), is_exact=True)
            return
    elif "<" in text:
        terms = [_term(part.strip(), own, scopes) for part in text.split("<")]
        gives_a_size = bool(terms[0].model and terms[0].offset)  # as in "a + 0.1 < b < a + 0.3"
        for low, high in itertools.pairwise(terms):
            yield Inequality(low, high, is_level=gives_a_size or None in (low.model, high.model))
        return
    raise InputError('Give comparisons, such as "stn < cnn < 0.5" or "cnn-gap == 0".')


def _term(text: str, own: Scope, scopes: Sequence[Scope]) -> Term:
    known = {f"{s.experiment}: {m}": (s.experiment, m) for s in scopes for m in s.models}
    known = {name: found for name, found in known.items() if found[0]}
    known |= {model: (own.experiment, model) for model in own.models}
    if text in known:
        return Term(text, *known[text])
    if re.fullmatch(_NUMBER, text):
        return Term(text, offset=float(text))
    match = re.fullmatch(rf"(.+?)\s*\+\s*({_NUMBER})", text)
    if not match or match[1] not in known:
        raise unknown("model", match[1] if match else text, known if ":" in text else own.models)
    return Term(text, *known[match[1]], float(match[2]))


def _require_paired(
    comparison: Inequality, figure: Selector, own: Scope, scopes: Sequence[Scope]
) -> None:
    """Refuses another experiment that does not measure the same figure on the same images."""
    named = {term.experiment for term in (comparison.low, comparison.high) if term.model}
    ends = _steps_named(figure, own)
    for other in (scope for scope in scopes if scope.experiment in named - {own.experiment}):
        with at(f"In {other.experiment!r}"):
            for transform, max_magnitude in ends.items():
                Selector(figure.metric, transform, max_magnitude).require_among(other.planned)
        for key, value in own.images.items() if len(named) > 1 else ():
            if other.images[key] != value and (key != "mixed" or "mixed" in ends):
                raise InputError(
                    f"{other.experiment!r} differs from {own.experiment!r} in {key}, so their "
                    "models cannot be compared image by image. Give both the same."
                )
