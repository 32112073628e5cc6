"""The test images for a set of models: from the right source, and labelled as the models count."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PureWindowsPath
from typing import TYPE_CHECKING, Any

from tfinv.data.image_set import Images, ImageSet
from tfinv.data.sources import Source
from tfinv.errors import InputError, warn, whole_number
from tfinv.loading.models import Found
from tfinv.progress import Progress

if TYPE_CHECKING:
    from tfinv.models.classifier import Classifier


@dataclass(frozen=True)
class Matched:
    """Loaded models and their data.

    Attributes:
        models: The classifiers by group, each fitted to its images.
        images: The images for each classifier in turn. Files are decoded at each model's size.
        data: The labels, class names and file names that all of them share.
    """

    models: dict[str, list["Classifier"]]
    images: list[Images]
    data: ImageSet


def choose_source(models: Sequence[Found], data: Any, skip_bad_files: bool) -> Source:
    """Returns the source that `data` names or, for None, the one the models were trained on."""
    if data is not None:
        return Source.parse(data, skip_bad_files)
    sources = {(s.kind, s.location): s for model in models if (s := model.card.source)}
    if not sources:
        raise InputError(f"{models[0].name} does not record its data. Pass --data.")
    if len(sources) > 1:
        listed = " and ".join(location for _, location in sources)
        raise InputError(f"The models were trained on {listed}. Pass --data to pick one test set.")
    (source,) = sources.values()
    return replace(source, skip_bad_files=source.skip_bad_files or skip_bad_files)


def match(
    found: Mapping[str, Sequence[Found]],
    source: Source,
    limit: int | None,
    progress: Progress,
    margin: int = 0,
) -> Matched:
    """Loads the models and reads their test images, from files with `margin` pixels to spare."""
    everyone = [model for seeds in found.values() for model in seeds]
    reader = _Reader(everyone, source, limit, progress)
    if not source.has_files:  # now, so that a fault in the data shows before TensorFlow loads
        size = everyone[0].image_size
        is_shared = all(model.image_size == size for model in everyone)
        data = reader.read({"image_size": size if is_shared or source.kind == "tfds" else None})
    models: dict[str, list[Classifier]] = {name: [] for name in found}
    images = []
    for name, seeds in found.items():
        for model in seeds:
            classifier = model.load()
            if source.has_files:
                data = reader.read(classifier.file_form())
            elif source.kind == "tfds":  # it resizes as it reads
                data = reader.read({"image_size": model.image_size})
            models[name].append(classifier.fitted_to(data.images, data.name))
            if source.has_files and margin:
                height, width, channels = data.image_shape
                size = (height + 2 * margin, width + 2 * margin)
                data = reader.read({"image_size": size, "channels": channels})
            images.append(data.images)
    return Matched(models, images, data)


class _Reader:
    """Reads the test split once for each form that is asked for."""

    def __init__(
        self, models: Sequence[Found], source: Source, limit: int | None, progress: Progress
    ) -> None:
        self.source, self.progress = source, progress
        self.class_names = _shared_classes(models)
        self.choices: dict[str, Any] = {
            "limit": None if limit is None else whole_number("--limit", limit, 1),
            # Data with no test split is measured whole, unless a model was trained on most of it.
            "whole": not any(_was_trained_on(model, source) for model in models),
        }
        self.sets: dict[str, ImageSet] = {}

    def read(self, form: Mapping[str, Any]) -> ImageSet:
        if repr(form) not in self.sets:
            data = self.source.read("test", self.progress, **self.choices, **form)
            names = self.class_names
            is_partial = names and set(names) < set(data.class_names)
            if self.choices["limit"] and is_partial and self.source.kind != "memory":
                self.choices["classes"] = names  # the limit must count images of these classes
                data = self.source.read("test", self.progress, **self.choices, **form)
            if self.source.has_files and form["image_size"] is None:
                height, width, _ = data.image_shape
                warn(f"The model takes any size, and gets {height}x{width}. --image-size sets it.")
            self.sets[repr(form)] = self._relabelled(data)
        return self.sets[repr(form)]

    def _relabelled(self, data: ImageSet) -> ImageSet:
        """Matches classes by name, and leaves out those that the models were not trained on."""
        names = self.class_names
        if names is None:
            return data
        # Numbers that a Python caller gives are the model's own output positions.
        is_positional = self.source.kind == "memory" and _is_numbered(data.class_names)
        is_positional &= not set(data.class_names) <= set(names)  # unless they are its names
        if data.labels is None or is_positional or _match_by_position(names, data.class_names):
            is_nameless = _is_numbered(names) and len(names) == len(data.class_names)
            return data if is_nameless else replace(data, class_names=names)
        is_nested = set(names) <= set(data.class_names) or set(data.class_names) <= set(names)
        if is_nested and len(relabelled := data.with_classes(names)):
            return relabelled
        strangers = [name for name in data.class_names if name not in names]
        raise InputError(
            f"The model knows the classes {_some(names)}, but {data.name} has "
            f"{_some(strangers or data.class_names)}. Use data with the model's classes."
        )


def _was_trained_on(model: Found, source: Source) -> bool:
    """Takes data of the same kind and name for the same data, since folders move and are copied."""
    own = model.card.source
    if own is None or own.kind != source.kind or source.kind == "memory":
        return False
    return PureWindowsPath(own.location).name == PureWindowsPath(source.location).name


def _shared_classes(models: Sequence[Found]) -> tuple[str, ...] | None:
    named = [(model.name, model.card.class_names) for model in models if model.card.class_names]
    if not named:
        return None
    first, names = named[0]
    for other, other_names in named[1:]:
        by_position = len(other_names) == len(names) and _match_by_position(names, other_names)
        if other_names != names and not by_position:
            raise InputError(
                f"{first} and {other} have different classes, so they cannot be compared. "
                "Evaluate them one at a time."
            )
    return names


def _is_numbered(names: Sequence[str]) -> bool:
    return list(names) == list(map(str, range(len(names))))


def _match_by_position(first: Sequence[str], second: Sequence[str]) -> bool:
    """Tells whether one side only numbers its classes, and the other has real names."""
    return (_is_numbered(first) or _is_numbered(second)) and not set(first) & set(second)


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:4]) + (", ..." if len(names) > 4 else "")
