"""Thresholds such as `ptop1<0.05`, with which a CI job can gate a model."""

import operator
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from tfinv.errors import InputError
from tfinv.results.metrics import METRICS
from tfinv.results.record import Check
from tfinv.results.row import Row
from tfinv.results.selector import Planned, Selector
from tfinv.results.verdicts import Verdict, fewest_images

_FORM = re.compile(
    r"(?P<figure>[^<>]+)(?P<sign>[<>]=?)(?P<bound>-?\d*\.?\d+(?:e-?\d+)?)(?P<percent>%?)"
)
_LONGEST = 200
_SIGNS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@dataclass(frozen=True)
class Requirement:
    """A figure, a comparison and a bound. It holds every model to the bound."""

    text: str
    figure: Selector
    sign: str
    bound: float

    @classmethod
    def parse_all(cls, texts: str | Sequence[str]) -> list[Self]:
        return [cls.parse(text) for text in ([texts] if isinstance(texts, str) else texts)]

    @classmethod
    def parse(cls, text: str) -> Self:
        if len(text) > _LONGEST:
            raise InputError(f"A requirement has at most {_LONGEST} characters. Give each apart.")
        if not (match := _FORM.fullmatch("".join(text.lower().split()))):
            raise InputError(
                "A requirement is a condition such as 'ptop1<0.05' or 'rotate.accuracy@30>=90%', "
                f"in quotes, not {text!r}."
            )
        figure = Selector.parse(match["figure"])
        bound = float(match["bound"]) / (100 if match["percent"] else 1)
        if abs(bound) > 1 and figure.metric != "jitter":  # which is in pixels
            raise InputError(f"Figures are fractions, so {text!r} tests nothing. Write {bound:g}%.")
        return cls(text, figure, match["sign"], bound)

    def require_among(self, planned: Sequence[Planned], has_labels: bool = True) -> None:
        """Refuses, before any work, a figure that will not be measured."""
        if METRICS[self.figure.metric].needs_labels and not has_labels:
            raise InputError(f"{self.text!r} needs labels, and the images have none.")
        self.figure.require_among(planned)

    def checks(
        self, rows: Sequence[Row], verdicts: Mapping[str, Verdict], is_cut_short: bool = False
    ) -> Iterator[Check]:
        """Holds each figure to the bound. A model with no verdict fails, whatever its figures.

        So does a figure that a measurement which `is_cut_short` has left with few images.
        """
        doubts = {model: verdict.doubt for model, verdict in verdicts.items() if verdict.doubt}
        for model, doubt in doubts.items():
            detail = f"{model} has no verdict, so it cannot meet {self.text}. {doubt.finding}"
            yield Check("requirement", model, self.text, False, detail)
        picked = self.figure.pick([row for row in rows if row.model not in doubts])
        if not picked and not doubts:
            raise InputError(
                f"Nothing was measured that {self.text!r} applies to. Check the ranges and labels."
            )
        for row in picked:
            is_met = self.is_met_by(row)
            verb = "meets" if is_met else "misses"
            detail = f"{row.model} {verb} {self.text}: {row.value:.4g} ({row.condition})"
            if is_cut_short and row.n < fewest_images(row):
                is_met = False
                detail = (
                    f"The minutes ran out with {row.n} images for {self.text} ({row.condition}) of "
                    f"{row.model}, and {fewest_images(row)} are needed."
                )
            yield Check("requirement", row.model, f"{self.text} ({row.condition})", is_met, detail)

    def is_met_by(self, row: Row) -> bool:
        return bool(_SIGNS[self.sign](row.value, self.bound))
