"""A page's lists: the images that changed, those whose label is in doubt, and each class."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from tfinv.results import listing
from tfinv.results.images import ModelImages, Outcomes, image_title
from tfinv.results.per_image import Array
from tfinv.results.record import ClassChanges, DifferingImage, Disagreement
from tfinv.results.results import Results
from tfinv.results.verdicts import is_judged
from tfinv.results.weak_classes import class_changes
from tfinv.tasks.task import Task
from tfinv.transforms.table import words_of

_MOST_CLASSES = 30
_LONGEST_OUTPUT = 120
_FEWEST_IMAGES_OF_A_CLASS = 5


class Change(NamedTuple):
    """One transform that changed an image's output, to `after`."""

    transform: str
    words: str
    after: str


class ListedImage(NamedTuple):
    """`thumbnail` is a data URI, or empty without pictures. Only a class has a `confidence`."""

    name: str
    thumbnail: str
    label: str
    prediction: str
    confidence: float
    changes: Sequence[Change]


@dataclass(frozen=True)
class ImageLists:
    """Those of one model, in a report of so many `models`."""

    images: ModelImages
    thumbnails: Array | None
    models: int
    weak: Sequence[ClassChanges]

    @classmethod
    def all_of(cls, results: Results) -> dict[str, Self]:
        models = results.model_images
        weak = {model: each.classes for model, each in results.record.weak_classes.items()}
        return {
            each.model: cls(
                each,
                results.arrays.get(f"thumbnails/{each.model}"),
                len(models),
                weak.get(each.model, ()),
            )
            for each in models
        }

    @property
    def task(self) -> Task:
        """There must be some transform."""
        return self.images.outcomes[0].row.task

    @cached_property
    def changed(self) -> list[ListedImage]:
        return list(map(self._listed, listing.changed_positions(self.images, self.models)))

    @cached_property
    def doubted(self) -> list[ListedImage]:
        return list(map(self._listed, listing.doubted_positions(self.images, self.models)))

    def differing(self, found: Disagreement) -> list[tuple[ListedImage, DifferingImage]]:
        shown = found.differing[: listing.MOST_OF_A_SHORT_LIST]
        return [(self._listed(each.position), each) for each in shown]

    @property
    def changed_caption(self) -> str:
        images = self.images
        judged, every = (
            int((images.is_changed_by(each) & images.is_counted).sum())
            for each in (images.judged, images.outcomes)
        )
        which = "" if images.labels is None else f" that {images.model} gets right"
        seeds = ", for some seed," * (len(images.outcomes[0].changed) > 1)
        task = self.task
        verb = "change" if task.classifies else task.counted.removeprefix("images that ")
        verb = {"tags": "change their tags"}.get(task.name, verb)
        text = (
            f"Of the {images.is_counted.sum():,} images{which}, {judged:,}{seeds} "
            f"{'have ' * task.moves_with_image}{verb} under the draw from the whole range of some "
            "judged transform."
        )
        if every > judged:
            others = [each.row.transform for each in images.outcomes if not is_judged(each.row)]
            under = "all of them at once" if others == ["mixed"] else "one that is not judged"
            text += f" Another {every - judged:,} change only under {under}."
        if task.moves_with_image:
            text += " That includes what interpolation alone changes."
        if task.has_pixels:
            text += " Each has the areas of its classes, and then the shares of pixels that change."
        if every > len(self.changed):
            text += f" The first {len(self.changed):,} are listed, and images.csv has all."
        return text

    @property
    def doubted_count(self) -> int:
        return int(self.images.is_label_in_doubt.sum())

    @property
    def transforms(self) -> Mapping[str, str]:
        """The title of each transform that changed a listed image, by its name."""
        used = {change.transform for image in self.changed for change in image.changes}
        return {
            each.row.transform: words_of(each.row.transform).condition.format(each.row.range)
            + " (not judged)" * (each not in self.images.judged)
            for each in self.images.outcomes
            if each.row.transform in used
        }

    @property
    def class_names(self) -> list[str]:
        return sorted({image.label or image.prediction for image in self.changed})

    @cached_property
    def classes(self) -> list[ClassChanges]:
        """The weak ones, and then those that change most, of the classes with a few images."""
        counts = class_changes(self.images) if self.images.classifies and self.images.judged else []
        shown = [c for c in counts if c.images >= _FEWEST_IMAGES_OF_A_CLASS or c in self.weak]
        shown.sort(key=lambda each: (each not in self.weak, -each.changed / each.images))
        return shown[:_MOST_CLASSES]

    @property
    def class_count(self) -> int:
        return len(np.unique(self.images.classes[self.images.is_counted]))

    def _after(self, outcomes: Outcomes, seed: int, place: int) -> str:
        details, task = outcomes.details, outcomes.row.task
        if task.classifies:
            return str(self.images.named(details["prediction"][seed, place]))
        if task.has_pixels:
            return f"{100 * details['share'][seed, place]:.3g}%"
        text = str(details["prediction_text"][seed, place])
        if task.needs_originals:
            return (
                f"finds {text if self.images.names.dtype.kind == 'U' else image_title(int(text))}"
            )
        return textwrap.shorten(text, _LONGEST_OUTPUT, placeholder=" …") or "none"

    def _listed(self, position: int) -> ListedImage:
        images = self.images
        changes = []
        for each in images.outcomes:
            for place in np.flatnonzero(each.positions == position):
                for seed in np.flatnonzero(each.changed[:, place])[:1]:
                    after = self._after(each, int(seed), int(place))
                    words = each.details["change"][seed, place]
                    changes.append(Change(each.row.transform, str(words), str(after)))
        encoded = b"" if self.thumbnails is None else self.thumbnails[position]
        name = image_title(images.names[position].item())
        thumbnail = f"data:image/jpeg;base64,{encoded.decode()}" if encoded else ""
        if not images.classifies:
            before = str(images.details["prediction_text"][0, position])
            if self.task.moves_with_image:  # or a class that is a number would run into its figure
                before = re.sub(r" (\S+?)(;|$)", r" (\1)\2", before)
            before = textwrap.shorten(before, _LONGEST_OUTPUT, placeholder=" …")
            before = before or "none" * (not self.task.needs_originals)
            return ListedImage(name, thumbnail, "", before, 0, changes)
        return ListedImage(
            name,
            thumbnail,
            "" if images.labels is None else str(images.named(images.labels[position])),
            str(images.named(images.predictions[0, position])),
            float(images.details["confidence"][0, position]),
            changes,
        )
