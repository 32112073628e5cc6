"""A page's lists: the images that changed, those whose label is in doubt, and each class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from tfinv.results import listing
from tfinv.results.images import ModelImages, image_title
from tfinv.results.per_image import Array
from tfinv.results.record import ClassChanges, DifferingImage, Disagreement
from tfinv.results.results import Results
from tfinv.results.verdicts import is_judged
from tfinv.results.weak_classes import class_changes
from tfinv.transforms.table import words_of

_MOST_CLASSES = 30
_FEWEST_IMAGES_OF_A_CLASS = 5


class Change(NamedTuple):
    """One transform that changed an image's prediction, to `after`."""

    transform: str
    words: str
    after: str


class ListedImage(NamedTuple):
    """`thumbnail` is a data URI, or empty in a report without pictures."""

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
            if each.classifies
        }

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
        seeds = ", for some seed," * (len(images.predictions) > 1)
        text = (
            f"Of the {images.is_counted.sum():,} images{which}, {judged:,}{seeds} change under the "
            "draw from the whole range of some judged transform."
        )
        if every > judged:
            others = [each.row.transform for each in images.outcomes if not is_judged(each.row)]
            under = "all of them at once" if others == ["mixed"] else "one that is not judged"
            text += f" Another {every - judged:,} change only under {under}."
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
        counts = class_changes(self.images) if self.images.judged else []
        shown = [c for c in counts if c.images >= _FEWEST_IMAGES_OF_A_CLASS or c in self.weak]
        shown.sort(key=lambda each: (each not in self.weak, -each.changed / each.images))
        return shown[:_MOST_CLASSES]

    @property
    def class_count(self) -> int:
        return len(np.unique(self.images.classes[self.images.is_counted]))

    def _listed(self, position: int) -> ListedImage:
        images = self.images
        changes = []
        for each in images.outcomes:
            for place in np.flatnonzero(each.positions == position):
                for seed in np.flatnonzero(each.changed[:, place])[:1]:
                    after = images.named(each.details["prediction"][seed, place])
                    words = each.details["change"][seed, place]
                    changes.append(Change(each.row.transform, str(words), str(after)))
        encoded = b"" if self.thumbnails is None else self.thumbnails[position]
        return ListedImage(
            image_title(images.names[position].item()),
            f"data:image/jpeg;base64,{encoded.decode()}" if encoded else "",
            "" if images.labels is None else str(images.named(images.labels[position])),
            str(images.named(images.predictions[0, position])),
            float(images.details["confidence"][0, position]),
            changes,
        )
