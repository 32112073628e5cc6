"""Which resizers change a model's predictions, and how to prepare a file in their place."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from tfinv.report.preparation import preparation
from tfinv.results.record import Resizing
from tfinv.results.results import Results
from tfinv.results.row import Row, select
from tfinv.results.verdicts import is_main
from tfinv.results.wording import Wording, listed, percent
from tfinv.tasks.task import Task
from tfinv.transforms.files import RESIZERS, Resizer

_FITS = {
    "stretch": "a stretch",
    "crop": "a crop of the centre",
    "border": "a fit with a border",
    "letterbox": "a letterbox",
}
_FILTERS = {
    "bilinear": "an anti-aliased bilinear filter",
    "bicubic": "an anti-aliased bicubic filter",
    "aliased": "a bilinear filter without anti-aliasing",
    "nearest": "the nearest pixels",
}
_HOW_TO_SAY = (
    "For a bare model file, name the way with --resized-by, such as --resized-by "
    "image_dataset_from_directory."
)


class ResizerLine(NamedTuple):
    """One resizer's figures. `is_own` says that it prepares an image as the measurement did."""

    resizer: Resizer
    changes: Row
    accuracy: Row | None
    is_own: bool


@dataclass(frozen=True)
class ResizerTable:
    """One model under each resizer, the most harmful first."""

    model: str
    resizing: Resizing
    lines: Sequence[ResizerLine]
    wording: Wording

    @classmethod
    def all_of(cls, results: Results) -> list[Self]:
        """A model with no verdict has none."""
        tables = []
        for model, resizing in results.record.resizing.items():
            rows = select(results.figures, model=model, transform="resizer")
            lines = [
                ResizerLine(
                    each,
                    changes,
                    next(iter(select(rows, resizer=each.name, metric="accuracy")), None),
                    resizing.form.changed(**each.decoding) == resizing.form,
                )
                for each in RESIZERS
                for changes in filter(is_main, select(rows, resizer=each.name))
            ]
            lines = [line for line in lines if line.resizer.call or not line.is_own]
            lines.sort(key=lambda line: (line.is_own, -line.changes.value))
            if lines and not ((verdict := results.verdicts.get(model)) and verdict.doubt):
                tables.append(cls(model, resizing, lines, Wording.of(results)))
        return tables

    @property
    def task(self) -> Task:
        return self.lines[0].changes.task

    @property
    def is_judged(self) -> bool:
        return not self.lines[0].changes.apart

    @property
    def finding(self) -> str:
        """Names those that change predictions."""
        task = self.task
        images = f"{self.lines[0].changes.n:,} images{self.wording.who_is_right * task.classifies}"
        changing = [
            f"{percent(line.changes.value, line.changes)} when {line.resizer.words}"
            for line in self.lines
            if line.changes.value
        ]
        shares = listed(changing, len(RESIZERS))
        if not task.classifies:
            shares = shares or "0 under every other resizer"
            changes = f"For {self.model}, over {images}, the share of {task.counted} is {shares}."
        elif changing:
            changes = f"Of {images}, {self.model} changes {shares}."
        else:
            changes = f"No other resizer changes a prediction of {self.model}, on {images}."
        if not changing:
            return changes
        return " ".join([changes, *self._accuracies])

    @property
    def _accuracies(self) -> list[str]:
        """Another answer is not always a worse one."""
        own = next((line.accuracy for line in self.lines if line.is_own), None)
        others = [line.accuracy.value for line in self.lines if line.accuracy and not line.is_own]
        if not (own and others):
            return []
        span = " to ".join(dict.fromkeys(f"{value:.1%}" for value in (min(others), max(others))))
        return [
            f"On {own.n:,} images its accuracy is {own.value:.1%}, and in other ways {span}.",
            "The row for any resizer counts an image as right only if it is right in every way.",
        ]

    @property
    def reference(self) -> str:
        """Says what the resizers were compared with, and whether that is known to be right."""
        form = self.resizing.form
        size = f"{form.size[0]}x{form.size[1]}"
        way = f"{_FITS[form.resize]} to {size} by {_FILTERS[form.resampling]}"
        if not self.resizing.is_assumed:
            unless = " unless training cropped the centre. If it did, add --resize crop"
            unless *= self.resizing.is_stretch_assumed and form.resize == "stretch"
            return f"Each is compared with {way}, which is the model's own way{unless}."
        return (
            f"Each is compared with {way}. That is only assumed, as the model does not say how its "
            f"training images were resized. If Keras, TensorFlow or OpenCV resized them, the lines "
            f"below are wrong for it, and production may be right as it is. {_HOW_TO_SAY}"
        )

    @property
    def remedies(self) -> dict[str, str]:
        """The lines to use, under the call of each library that changes predictions.

        Where only the other fit does, they are Pillow's.
        """
        changing = [line.resizer for line in self.lines if line.changes.value]
        form = self.resizing.form
        found = {f"In place of {e.call}": preparation(e.name, form) for e in changing if e.call}
        found = found or ({"With Pillow": preparation("pillow", form)} if changing else {})
        condition = ", only if training used the assumed filter" * self.resizing.is_assumed
        return {title + condition: code for title, code in found.items()}


def left_out(results: Results) -> list[str]:
    """Returns a sentence for each reason why an audit has no resizers."""
    reasons = dict.fromkeys(each.left_out for each in results.record.resizing.values())
    return [
        "Resizers were not measured. They need originals that are larger than the model's input, "
        f"but {reason}."
        for reason in filter(None, reasons)
    ]
