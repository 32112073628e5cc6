"""The test images for a set of models: from the right source, and labelled as the models count."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tfinv.data.dataset import Data, Dataset
from tfinv.data.image_form import ImageForm
from tfinv.data.image_set import ImageSet, Split
from tfinv.errors import InputError, warn
from tfinv.loading.groups import Groups, LazyModel, members
from tfinv.matching.classes import (
    at_output_positions,
    class_numbers,
    known_to_the_model,
    relabelled,
    shared_classes,
)
from tfinv.matching.held_out import held_out_marks, warn_of_training_images, was_trained_on
from tfinv.options import Count, checked
from tfinv.progress import Progress
from tfinv.spelling import spell

if TYPE_CHECKING:
    from tfinv.loading.model import Model
    from tfinv.matching.comparison import Comparison


def choose_source(groups: Groups, data: Data | None, skip_bad_files: bool) -> Dataset:
    """Returns the source that `data` names or, for None, the one the models were trained on."""
    if data is not None:
        return Dataset.parse(data, skip_bad_files)
    models = members(groups)
    sources = {(s.kind, s.location): s for model in models if (s := model.card.source)}
    if not sources:
        raise InputError(f"{models[0].name} does not record its data. Pass {spell('data')}.")
    if len(sources) > 1:
        listed = " and ".join(location for _, location in sources)
        raise InputError(
            f"The models were trained on {listed}. Pass {spell('data')} to pick one test set."
        )
    (source,) = sources.values()
    return replace(source, skip_bad_files=source.skip_bad_files or skip_bad_files)


def match(
    groups: Groups,
    source: Dataset,
    limit: int | None,
    progress: Progress,
    margin: Callable[[tuple[int, int]], int] = lambda canvas: 0,
    *,
    ignore_labels: bool = False,
    by_class: bool = False,
    split: Split = "test",
    whole: bool | None = None,
    keep_copies: bool = False,
) -> "Comparison":
    """Loads the models and reads their test images.

    Args:
        groups: The models.
        source: Their data.
        limit: At most this many images, which are the same every time.
        progress: Where to say what the data holds, and which part is used.
        margin: From a canvas to the pixels that files are read with to spare, on each side.
        ignore_labels: Read no labels, so that the data's classes need not be the models'.
        by_class: Spread the `limit` evenly over the data's classes.
        split: Which part of the data to read.
        whole: Whether to read all of data that has no splits. By default it is, unless a model
            was trained on most of it.
        keep_copies: Draw the sample as earlier releases did, for one of their baselines: with the
            test images that are also in another split.
    """
    everyone = members(groups)
    source.require_files_for(everyone[0].input_spec.pixel_range)
    if source.kind != "memory":
        source = replace(source, early_rules=keep_copies)
    distinct = {(model.card.source, model.card.marks): model for model in everyone}.values()
    own = [model for model in distinct if was_trained_on(model.card, source)]
    if any(model.card.source and model.card.source.first_rules for model in own):
        source = replace(source, first_rules=True)  # so that its test images stay the same
    whole = not own if whole is None else whole
    choices = {"limit": checked("limit", limit, Count | None), "whole": whole}
    choices |= {"ignore_labels": ignore_labels, "by_class": by_class, "keep_copies": keep_copies}
    choices["trained"] = [] if whole else [held_out_marks(model, source) for model in own]
    reader = _Reader(everyone, source, split, choices, progress)
    if not source.has_files:  # now, so that a fault in the data shows before TensorFlow loads
        form = everyone[0].image_form
        if source.kind != "tfds" and not _resize_alike(everyone):
            form = ImageForm()
        data = reader.read(form)

    from tfinv.matching.comparison import Comparison, make_groups

    classifiers, images, forms = [], [], []
    for model in everyone:
        classifier = model.load()
        forms.append(file_form(model, classifier))
        if source.has_files:
            data = reader.read(forms[-1])
        elif source.kind == "tfds":  # it resizes as it reads
            data = reader.read(model.image_form)
        classifiers.append(classifier.fitted_to(data.images, data.name, len(data.class_names)))
        images.append(data.images)
    if reader.class_names is None and _may_be_positions(data):
        pairs = zip(classifiers, images, strict=True)
        data = at_output_positions(data, {each.score_all(own[:2]).shape[1] for each, own in pairs})
    sizes = {name: len(seeds) for name, seeds in groups.items()}
    comparison = Comparison(make_groups(classifiers, sizes), images, data)
    if source.has_files and (spare := 2 * margin(comparison.canvas)):
        for index, (_, height, width, channels) in enumerate(each.shape for each in images):
            size = (height + spare, width + spare)
            larger = replace(forms[index], image_size=size, channels=channels)
            images[index] = reader.read(larger).images
    return comparison


def file_form(model: LazyModel, classifier: "Model") -> ImageForm:
    """Returns how to decode files for it. `pixel_range` describes the data, so it always counts."""
    form, own = classifier.file_form(), model.card.source
    pixel_range = model.input_spec.pixel_range or form.pixel_range
    return replace(form, pixel_range=pixel_range, infers_range=not (own and own.first_rules))


class _Reader:
    """Reads a split once for each form that is asked for. `choices` are those of `Selection`."""

    def __init__(
        self,
        models: Sequence[LazyModel],
        source: Dataset,
        split: Split,
        choices: dict[str, Any],
        progress: Progress,
    ) -> None:
        self.models, self.source, self.progress = models, source, progress
        self.split, self.choices = split, choices
        self.class_names = (_names_if_alike if choices["ignore_labels"] else shared_classes)(models)
        self.choices["known_classes"] = self.class_names or ()
        self.sets: dict[ImageForm, ImageSet] = {}

    def read(self, form: ImageForm) -> ImageSet:
        if form in self.sets:
            return self.sets[form]
        is_first, names = not self.sets, self.class_names
        data = self.source.read(self.split, self.progress, is_first, form=form, **self.choices)
        self.choices["is_repeat"] = True
        known = known_to_the_model(data, names or ())
        is_partial = names and len(names) == len(known) < len(data.class_names)
        if self.choices["limit"] and is_partial and self.source.kind != "memory":
            self.choices["classes"] = known  # the limit must count images of these classes
            data = self.source.read(self.split, self.progress, form=form, **self.choices)
        data = self.sets[form] = relabelled(data, names, self.source, self.models)
        if is_first and self.split == "test":
            used = data.contents.describe_test_set(len(data), self.choices["whole"])
            self.progress.say(f"Measuring {used}{', without labels' * (data.labels is None)}.")
            warn_of_training_images(self.models, self.source, data, self.choices)
        if self.source.has_files and form.image_size is None:
            height, width, _ = data.image_shape
            warn(
                f"The model takes any size, and gets {height}x{width}. {spell('image_size')} sets "
                "it."
            )
        return data


def _may_be_positions(data: ImageSet) -> bool:
    """Tells whether its classes are numbers that differ from its labels."""
    numbers = class_numbers(data.class_names)
    return data.labels is not None and numbers not in (None, list(range(len(data.class_names))))


def _resize_alike(models: Sequence[LazyModel]) -> bool:
    return len({replace(model.image_form, keeps_own_size=True) for model in models}) == 1


def _names_if_alike(models: Sequence[LazyModel]) -> tuple[str, ...] | None:
    """Returns the names of the models' outputs, unless they disagree."""
    names = {model.card.class_names for model in models} - {None}
    return names.pop() if len(names) == 1 else None
