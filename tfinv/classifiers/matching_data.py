"""The test images for a set of models: from the right source, and labelled as the models count."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import PureWindowsPath
from typing import TYPE_CHECKING, Any

from tfinv.classifiers.groups import Groups, LazyModel, members
from tfinv.classifiers.matching_classes import relabelled, shared_classes
from tfinv.data.image_set import ImageSet
from tfinv.data.sources import Data, Source
from tfinv.errors import InputError, warn
from tfinv.options import Count, checked
from tfinv.progress import Progress

if TYPE_CHECKING:
    from tfinv.classifiers.comparison import Comparison


def choose_source(groups: Groups, data: Data | None, skip_bad_files: bool) -> Source:
    """Returns the source that `data` names or, for None, the one the models were trained on."""
    if data is not None:
        return Source.parse(data, skip_bad_files)
    models = members(groups)
    sources = {(s.kind, s.location): s for model in models if (s := model.card.source)}
    if not sources:
        raise InputError(f"{models[0].name} does not record its data. Pass `data`.")
    if len(sources) > 1:
        listed = " and ".join(location for _, location in sources)
        raise InputError(f"The models were trained on {listed}. Pass `data` to pick one test set.")
    (source,) = sources.values()
    return replace(source, skip_bad_files=source.skip_bad_files or skip_bad_files)


def match(
    groups: Groups,
    source: Source,
    limit: int | None,
    progress: Progress,
    margin: Callable[[tuple[int, int]], int] = lambda canvas: 0,
) -> "Comparison":
    """Loads the models and reads their test images. Files are read with `margin` to spare."""
    everyone = members(groups)
    reader = _Reader(everyone, source, limit, progress)
    if not source.has_files:  # now, so that a fault in the data shows before TensorFlow loads
        size = everyone[0].image_size
        is_shared = all(model.image_size == size for model in everyone)
        data = reader.read({"image_size": size if is_shared or source.kind == "tfds" else None})

    from tfinv.classifiers.comparison import Comparison, make_groups

    classifiers, images = [], []
    for model in everyone:
        classifier = model.load()
        if source.has_files:
            data = reader.read(classifier.file_form())
        elif source.kind == "tfds":  # it resizes as it reads
            data = reader.read({"image_size": model.image_size})
        classifiers.append(classifier.fitted_to(data.images, data.name))
        images.append(data.images)
    sizes = {name: len(seeds) for name, seeds in groups.items()}
    comparison = Comparison(make_groups(classifiers, sizes), images, data)
    if source.has_files and (spare := 2 * margin(comparison.canvas)):
        for index, (_, height, width, channels) in enumerate(each.shape for each in images):
            form = {"image_size": (height + spare, width + spare), "channels": channels}
            images[index] = reader.read(form).images
    return comparison


class _Reader:
    """Reads the test split once for each form that is asked for."""

    def __init__(
        self, models: Sequence[LazyModel], source: Source, limit: int | None, progress: Progress
    ) -> None:
        self.source, self.progress = source, progress
        self.class_names = shared_classes(models)
        self.choices: dict[str, Any] = {
            "limit": checked("limit", limit, Count | None),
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
                warn(f"The model takes any size, and gets {height}x{width}. `image_size` sets it.")
            self.sets[repr(form)] = relabelled(data, names, self.source)
        return self.sets[repr(form)]


def _was_trained_on(model: LazyModel, source: Source) -> bool:
    """Takes data of the same kind and name for the same data, since folders move and are copied."""
    own = model.card.source
    if own is None or own.kind != source.kind or source.kind == "memory":
        return False
    return PureWindowsPath(own.location).name == PureWindowsPath(source.location).name
