"""The data and the model that a run starts from, checked against each other."""

import functools
import hashlib
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from tfinv.data.dataset import Dataset
from tfinv.data.image_set import ImageSet, Selection, describe_shape
from tfinv.data.images.image_form import ImageForm
from tfinv.data.images.preprocessing import Preprocessing
from tfinv.data.splits import Split
from tfinv.errors import InputError, warn
from tfinv.loading.finding import find
from tfinv.loading.input_spec import InputSpec
from tfinv.loading.model import Model
from tfinv.models import PRESETS, build
from tfinv.progress import Progress
from tfinv.runs.card import Card
from tfinv.runs.settings import Settings
from tfinv.spelling import spell
from tfinv.tasks.class_scores import OutputKind

if TYPE_CHECKING:
    import keras

# Training on one label an image makes a classifier of any model.
_AFTER_TRAINING: dict[OutputKind, OutputKind] = {
    "sigmoids": "probabilities",
    "fractions": "probabilities",
    "values": "logits",
}


@dataclass(frozen=True)
class RunData:
    """The splits that a run reads. `validation` is the data's own, if the run uses that."""

    train: ImageSet
    validation: ImageSet | None
    test: ImageSet

    @functools.cached_property
    def fingerprint(self) -> str:
        return self.train.fingerprint()

    @functools.cached_property
    def validation_fingerprint(self) -> str | None:
        return self.validation.fingerprint() if self.validation else None

    def in_memory(self) -> Self:
        """Returns a copy that can be sent to another machine."""
        validation = self.validation.in_memory() if self.validation else None
        return type(self)(self.train.in_memory(), validation, self.test.in_memory())


class StartingFile(NamedTuple):
    """A model to fine-tune, fed as the run asks, and the card that its file recorded."""

    model: Model
    recorded: Card


@dataclass(frozen=True)
class Start:
    """A run's model before its first step.

    Attributes:
        is_trained: Whether it is fine-tuned, and not built from a preset.
        new_head: Its last layer, if that was replaced and is yet to be fitted.
    """

    model: "keras.Model"
    output: OutputKind
    is_trained: bool = False
    new_head: "keras.layers.Dense | None" = None


def load_starting_file(settings: Settings) -> StartingFile | None:
    if settings.model_file is None:
        return None
    found = find(settings.model_file)  # names a missing or cut-off file before TensorFlow loads
    input_spec = InputSpec.of(
        {
            **settings.model_options,
            "image_size": settings.image_size,
            "resize": settings.resize,
            "pad": settings.pad,
        }
    )

    import keras

    keras.utils.set_random_seed(settings.seed)
    return StartingFile(found.load_for_training(input_spec), found.card)


def image_form(settings: Settings, loaded: StartingFile | None) -> ImageForm:
    """Returns how a run's images are read. Only files take on the size of the model's input."""
    if loaded is None:
        return settings.image_form
    form = loaded.model.file_form()
    form = replace(form, pixel_range=settings.pixel_range or form.pixel_range)
    if own := loaded.recorded.preprocessing:
        crop_fraction = own.crop_fraction if settings.resize == own.resize else 1.0
        form = replace(form, crop_fraction=crop_fraction, resampling=own.resampling)
        form = replace(form, rounding=own.rounding)
    return form if settings.source.has_files else replace(form, image_size=settings.image_size)


def read_data(settings: Settings, loaded: StartingFile | None, progress: Progress) -> RunData:
    """Reads every split now, so that a fault in one shows before training and not after."""
    source = settings.source
    form = image_form(settings, loaded)

    def read(split: Split) -> ImageSet:
        selection = Selection(
            limit=settings.limit, classes=settings.classes, form=form, announce=split == "train"
        )
        return source.read(split, selection, progress)

    data = read("train")
    if len(np.unique(data.known_labels)) < 2:
        raise InputError(
            f"The training images of {data.name} are all of one class. Use two or more classes, "
            f"or raise {spell('limit')}."
        )
    form = form_for_testing(source, form, data)
    test = read("test")
    compared = slice(2 if settings.image_size else 0, None)
    if data.image_shape[compared] != test.image_shape[compared]:
        raise InputError(
            f"{data.name} has training images of {describe_shape(data.image_shape)} and test "
            f"images of {describe_shape(test.image_shape)}. Give both one shape."
        )
    return RunData(data, read("validation") if settings.recipe.validation == "own" else None, test)


def form_for_testing(source: Dataset, form: ImageForm, training: ImageSet) -> ImageForm:
    """Returns the form in which other splits come out like the training images."""
    if source.has_files or (source.resizes and form.keeps_own_size):
        form = replace(form, image_size=training.image_shape[:2], channels=training.image_shape[2])
        return replace(form, pixel_range=training.pixel_range)
    return form


def fingerprint_of(settings: Settings, loaded: StartingFile | None, data: RunData) -> str:
    if loaded is None:
        return data.fingerprint
    if settings.model_file and settings.model_file.is_file():
        with settings.model_file.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
    else:  # a hub's model is several files
        model: keras.Model = loaded.model.keras_model
        digest = hashlib.sha256()
        for weight in model.weights:
            digest.update(weight.numpy().tobytes())
    return f"{data.fingerprint}-{digest.hexdigest()[:16]}"


def starting_model(
    settings: Settings, loaded: StartingFile | None, data: ImageSet, preprocessing: Preprocessing
) -> Start:
    import keras

    from tfinv.training.head import with_new_head

    keras.utils.set_random_seed(settings.seed)
    num_classes = len(data.class_names)
    if loaded is None:
        model = build(settings.preset, preprocessing.canvas_shape, num_classes, **settings.options)
        is_capsnet = PRESETS[settings.preset].architecture == "capsnet"
        return Start(model, "lengths" if is_capsnet else "logits")

    fitted = loaded.model.fitted_to(data.images, data.name)
    if fitted.task.moves_with_image:  # tags and embeddings are a sound start for a new head
        raise InputError(
            f"{fitted.name} gives {fitted.task.name}, and `train` trains only classifiers. Train "
            "it in Keras"
            + (", or fine-tune it with `fix`." if fitted.task.name == "masks" else ".")
        )
    model = fitted.as_keras()
    outputs = fitted.class_count
    knows_other_classes = loaded.recorded.class_names not in (None, data.class_names)
    if outputs != num_classes or (knows_other_classes and settings.recipe.is_transfer):
        model = with_new_head(model, preprocessing.canvas_shape, num_classes)
        if model is None:
            raise InputError(
                f"{fitted.name} has {outputs:,} outputs for other classes than the {num_classes:,} "
                f"of {data.name}, and ends in no dense layer or convolution that tfinv could "
                f"replace. Give it a new last layer, or pick classes with {spell('classes')}."
            )
        return Start(model, "logits", is_trained=True, new_head=model.layers[-1])
    if knows_other_classes:
        warn(
            f"{fitted.name} was trained on other classes than {data.name} has; it will relearn "
            f"them. {spell('recipe', 'transfer')} would give it a new head."
        )
    output = fitted.classification.output or "logits"
    return Start(model, _AFTER_TRAINING.get(output, output), is_trained=True)
