"""The test images for a set of models: from the right data, and labelled as the models count."""

import warnings
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from tfinv.data.annotations.label_set import without_labels
from tfinv.data.dataset import Data, Dataset
from tfinv.data.grouping import GroupBy
from tfinv.data.image_set import ImageSet, Selection
from tfinv.data.images.image_form import ImageForm
from tfinv.data.images.spool import Images
from tfinv.data.splits import Split
from tfinv.errors import InputError, TfinvWarning, noting_warnings, warn
from tfinv.loading.finding import LazyModel
from tfinv.loading.groups import Groups, members
from tfinv.loading.model import Model
from tfinv.matching.classes import (
    at_output_positions,
    class_numbers,
    counted_from_one,
    known_to_the_model,
    relabelled,
    shared_classes,
    with_background,
)
from tfinv.matching.held_out import (
    grouped_as_in_training,
    held_out_hashes,
    warn_of_training_images,
    was_trained_on,
    with_table_as_in_training,
)
from tfinv.matching.targets import ClassMatch, as_tags, has_targets, named_by
from tfinv.options import Count, checked
from tfinv.progress import Progress
from tfinv.spelling import spell, spell_all
from tfinv.tasks.table import task_of

if TYPE_CHECKING:
    from tfinv.matching.comparison import Comparison

_IMAGES_TO_TELL_THE_TASK = 8


def choose_source(
    groups: Groups, data: Data | None, skip_bad_files: bool, group_by: GroupBy | None = None
) -> Dataset:
    """Returns the data set that `data` names or, for None, the one the models were trained on."""
    models = members(groups)
    if data is not None:
        given = Dataset.parse(data, skip_bad_files, group_by)
        return grouped_as_in_training(models, with_table_as_in_training(models, given))
    sources = {(s.kind, s.location, s.table): s for model in models if (s := model.card.source)}
    if not sources:
        raise InputError(f"{models[0].name} does not record its data. Pass {spell('data')}.")
    if len(sources) > 1:
        listed = " and ".join(f"{at} {spell_all(table.given)}".strip() for _, at, table in sources)
        raise InputError(
            f"The models were trained on {listed}. Pass {spell('data')} to pick one test set."
        )
    (source,) = sources.values()
    # A new one, since the data may have changed since a loaded model's card last listed it.
    source = replace(source, skip_bad_files=source.skip_bad_files or skip_bad_files)
    return grouped_as_in_training(models, source.grouped_by(group_by))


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
    without_groups: Collection[str] = (),
    share_of_groups: float | None = None,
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
        keep_copies: Leave in the test images that are also in another split, to draw the sample
            of a baseline that has them.
        without_groups: Read no image of these groups.
        share_of_groups: Read only whole groups, with about this share of each class.
    """
    models = members(groups)
    source.require_files_for(models[0].input_spec.pixel_range)
    if keep_copies:  # such a baseline took a file of training and validation arrays for unsplit
        source = source.without_validation_arrays()
    distinct = {(model.card.source, model.card.sample_hashes): model for model in models}.values()
    own = [model for model in distinct if was_trained_on(model.card, source)]
    whole = not own if whole is None else whole
    task = _stated_task(models) or _tried_task(models[0], source)
    has_classes = not ignore_labels and _reads_classes(source, task)
    selection = Selection(
        limit=checked("limit", limit, Count | None),
        whole=whole,
        by_class=by_class,
        ignore_labels=ignore_labels,
        known_classes=(shared_classes if has_classes else _names_if_alike)(models) or (),
        keep_copies=keep_copies,
        trained=[] if whole else [held_out_hashes(model, source) for model in own],
        without_groups=without_groups,
        share_of_groups=share_of_groups,
        task=task,
    )
    test_set = _TestSet(models, source, split, selection, progress)
    if not source.has_files:  # now, so that a fault in the data shows before TensorFlow loads
        takes_a_form = source.resizes or _resize_alike(models)
        test_set.in_form(models[0].image_form if takes_a_form else ImageForm())

    from tfinv.matching.comparison import Comparison, make_groups

    fitted = []
    images = []
    forms = []
    for model in models:
        loaded = model.load()
        forms.append(file_form(model, loaded) if source.has_files else model.image_form)
        data = test_set.in_form(forms[-1])
        fitted.append(loaded.fitted_to(data.images, data.name, len(data.class_names)))
        images.append(data.images)
    task = _shared_task(fitted)
    if task == "classes" and data.annotations:
        raise without_labels(data.annotations.why_no_classes)
    if task not in ("classes", "tags") or data.annotations:
        data = data.without_classes()
        selection = replace(selection, known_classes=())
    known = len(selection.known_classes)
    if known and any(len(model.class_names or ()) > known for model in fitted):
        names = (shared_classes if has_classes else _names_if_alike)(fitted)
        data = with_background(data, names, test_set.is_numbered) if names else data
    if not selection.known_classes and _may_differ_from_positions(data, source):
        pairs = zip(fitted, images, strict=True)
        outputs = {each.score_all(own[:2]).shape[1] for each, own in pairs}
        if _are_positions(data):
            data = counted_from_one(data, outputs)
        else:
            data = at_output_positions(data, outputs)
    if task == "tags" and data.labels is not None:
        tags = as_tags(data, fitted[0], test_set.is_numbered)
        data = replace(data.without_classes(), annotations=tags)
    data = _with_usable_annotations(data, fitted, reviews=split == "test")
    fitted = [named_by(data, each) for each in fitted]
    sizes = {name: len(seeds) for name, seeds in groups.items()}
    comparison = Comparison(make_groups(fitted, sizes), images, data)
    pixels = margin(comparison.canvas) if source.has_files or data.annotations else 0
    if source.has_files and pixels:
        for index, form in enumerate(forms):
            images[index] = test_set.in_form(with_margin(form, images[index], pixels)).images
    return comparison.with_targets(pixels)


def _stated_task(models: Sequence[LazyModel]) -> str | None:
    """As far as can be told before they run."""
    tasks = (task_of(m.card.output).name if m.card.output else m.input_spec.task for m in models)
    return next(filter(None, tasks), None)


def _tried_task(model: LazyModel, source: Dataset) -> str | None:
    """Runs the model on a few images, if its task decides which images and labels are read."""
    if not source.reader.depends_on_task:
        return None
    loaded = model.load()
    passes = loaded.tally.passes
    form = file_form(model, loaded)
    few = Selection(_IMAGES_TO_TELL_THE_TASK, form=form, whole=True, ignore_labels=True)
    try:
        # Its warnings come again.
        with noting_warnings(), warnings.catch_warnings(action="ignore", category=TfinvWarning):
            data = source.read("test", replace(few, keep_copies=True))
            return loaded.fitted_to(data.images, data.name).task.name
    except InputError:
        if source.reader.label_fault:  # which would hide this one
            raise
        return None
    finally:
        loaded.tally.passes = passes


def _reads_classes(source: Dataset, task: str | None) -> bool:
    return task in (None, "classes") or (task == "tags" and not source.reader.depends_on_task)


def _with_usable_annotations(data: ImageSet, models: Sequence[Model], reviews: bool) -> ImageSet:
    if data.annotations is None:
        return data
    first = models[0]
    if not has_targets(first, data):
        warn(
            f"{data.name} has {data.annotations.task}, and {first.name} gives {first.task.name}, "
            "so it is measured without labels."
        )
        return replace(data, annotations=None)
    for model in {model.class_names: model for model in models if reviews}.values():
        for note in ClassMatch.of(model, data).review():
            warn(note)
    return data


def _shared_task(models: Sequence[Model]) -> str:
    """Refuses models that cannot be measured side by side."""
    first = models[0]
    for other in models[1:]:
        if other.task.name != first.task.name:
            raise InputError(
                f"{first.name} gives {first.task.name} and {other.name} gives {other.task.name}, "
                "so they cannot be compared. Measure them one at a time."
            )
        if first.task.name in ("tags", "masks") and other.class_count != first.class_count:
            raise InputError(
                f"{first.name} and {other.name} have different classes, so they cannot be "
                "compared. Measure them one at a time."
            )
    return first.task.name


def with_margin(form: ImageForm, images: Images, pixels: int) -> ImageForm:
    """Returns how to decode these images again, with so many pixels to spare on each side."""
    _, height, width, channels = images.shape
    return replace(form, image_size=(height + 2 * pixels, width + 2 * pixels), channels=channels)


def file_form(model: LazyModel, loaded: Model) -> ImageForm:
    """Returns how to decode files for it. `pixel_range` describes the data, so it always counts."""
    form = loaded.file_form()
    return replace(form, pixel_range=model.input_spec.pixel_range or form.pixel_range)


@dataclass
class _TestSet:
    """Chooses the images once, and decodes them once for each form that is asked for."""

    models: Sequence[LazyModel]
    dataset: Dataset
    split: Split
    selection: Selection
    progress: Progress
    is_numbered: bool = False
    _by_form: dict[ImageForm, ImageSet] = field(default_factory=dict)

    def in_form(self, form: ImageForm) -> ImageSet:
        if form in self._by_form:
            return self._by_form[form]
        first = next(iter(self._by_form.values()), None)
        data = self._read(form) if first is None else first.decoded_as(form, self.progress)
        self._by_form[form] = data
        if self.dataset.has_files and form.image_size is None:
            height, width, _ = data.image_shape
            warn(
                f"The model takes any size, and gets {height}x{width}. {spell('image_size')} sets "
                "it."
            )
        return data

    def _read(self, form: ImageForm) -> ImageSet:
        dataset = self.dataset
        selection = replace(self.selection, form=form)
        data = dataset.read(self.split, replace(selection, announce=True), self.progress)
        names = tuple(selection.known_classes)
        known = known_to_the_model(data, names)
        has_further_classes = 0 < len(names) == len(known) < len(data.class_names)
        if selection.limit and has_further_classes and not dataset.is_in_memory:
            # The limit must count images of the models' classes.
            selection = replace(selection, classes=known, is_repeat=True)
            data = dataset.read(self.split, selection, self.progress)
        self.is_numbered = class_numbers(data.class_names) is not None
        if names and data.annotations is None:
            data = relabelled(data, names, [model.card for model in self.models], dataset)
        if self.split == "test":
            used = data.describe_as_test_set(selection.whole)
            is_bare = data.labels is None and data.annotations is None
            self.progress.say(f"Measuring {used}{', without labels' * is_bare}.")
            warn_of_training_images(self.models, dataset, data, selection)
        return data


def _may_differ_from_positions(data: ImageSet, source: Dataset) -> bool:
    """Tells whether its classes are numbers that are not its labels, or that may count from 1."""
    if data.labels is None or not class_numbers(data.class_names):
        return False
    return not _are_positions(data) or (not source.is_in_memory and 0 not in data.labels)


def _are_positions(data: ImageSet) -> bool:
    return class_numbers(data.class_names) == list(range(len(data.class_names)))


def _resize_alike(models: Sequence[LazyModel]) -> bool:
    return len({replace(model.image_form, keeps_own_size=True) for model in models}) == 1


def _names_if_alike(models: Sequence[LazyModel] | Sequence[Model]) -> tuple[str, ...] | None:
    """Returns the names of the models' outputs, unless they disagree."""
    names = {model.card.class_names for model in models} - {None}
    return names.pop() if len(names) == 1 else None
