"""The data and the model that a run starts from, checked against each other."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tfinv.classifiers.input_spec import InputSpec
from tfinv.classifiers.keras_file import load_model, read_card
from tfinv.classifiers.user_code import custom_objects
from tfinv.data.image_form import ImageForm
from tfinv.data.image_set import ImageSet, Split, describe_shape
from tfinv.data.preprocessing import Preprocessing
from tfinv.errors import InputError, warn
from tfinv.models import PRESETS, build
from tfinv.progress import Progress
from tfinv.runs.card import OutputKind
from tfinv.runs.settings import Settings

if TYPE_CHECKING:
    import keras

    from tfinv.classifiers.classifier import Classifier


def load_starting_file(settings: Settings) -> "Classifier | None":
    if (path := settings.model_file) is None:
        return None
    read_card(path)  # names a missing or cut-off file before TensorFlow loads
    input_spec = InputSpec.of(
        {
            **settings.model_options,
            "image_size": settings.image_size,
            "resize": settings.resize,
            "pad": settings.pad,
        }
    )
    objects = custom_objects(input_spec.imports)

    import keras

    from tfinv.classifiers.classifier import as_classifier

    keras.utils.set_random_seed(settings.seed)
    return as_classifier(load_model(path, objects), path.name).fed_as(input_spec)


def image_form(settings: Settings, loaded: "Classifier | None") -> ImageForm:
    """Returns how a run's images are read. Only files take on the size of the model's input."""
    if loaded is None:
        return settings.image_form
    form = loaded.file_form()
    form = replace(form, pixel_range=settings.pixel_range or form.pixel_range)
    return form if settings.source.has_files else replace(form, image_size=settings.image_size)


def read_data(
    settings: Settings, loaded: "Classifier | None", progress: Progress
) -> tuple[ImageSet, ImageSet | None, ImageSet]:
    """Returns the training split, the data's own validation split if it is used, and the test
    split. All are read now, so that a fault in one shows before training and not after."""
    source, form = settings.source, image_form(settings, loaded)

    def read(split: Split) -> ImageSet:
        chosen = {"limit": settings.limit, "classes": settings.classes, "form": form}
        return source.read(split, progress, announce=split == "train", **chosen)

    data = read("train")
    if len(np.unique(data.known_labels)) < 2:
        raise InputError(
            f"The training images of {data.name} are all of one class. Use two or more classes, "
            "or raise `limit`."
        )
    if source.has_files or (source.kind == "tfds" and form.keeps_own_size):
        form = replace(form, image_size=data.image_shape[:2], channels=data.image_shape[2])
        form = replace(form, pixel_range=data.pixel_range)
    test = read("test")
    compared = slice(2 if settings.image_size else 0, None)
    if data.image_shape[compared] != test.image_shape[compared]:
        raise InputError(
            f"{data.name} has training images of {describe_shape(data.image_shape)} and test "
            f"images of {describe_shape(test.image_shape)}. Give both one shape."
        )
    return data, read("validation") if settings.recipe.validation == "own" else None, test


def fingerprint_of(settings: Settings, data: ImageSet) -> str:
    if settings.model_file is None:
        return data.fingerprint()
    with settings.model_file.open("rb") as file:
        return f"{data.fingerprint()}-{hashlib.file_digest(file, 'sha256').hexdigest()[:16]}"


def starting_model(
    settings: Settings, loaded: "Classifier | None", data: ImageSet, preprocessing: Preprocessing
) -> tuple["keras.Model", OutputKind]:
    import keras

    from tfinv.classifiers.adapting import standard_model

    keras.utils.set_random_seed(settings.seed)
    num_classes = len(data.class_names)
    if loaded is None:
        model = build(settings.preset, preprocessing.canvas_shape, num_classes, **settings.options)
        return model, "lengths" if PRESETS[settings.preset].architecture == "capsnet" else "logits"

    name, fitted = loaded.name, loaded.fitted_to(data.images, data.name)
    if read_card(Path(settings.preset)).class_names not in (None, data.class_names):
        warn(f"{name} was trained on other classes than {data.name} has; it will relearn them.")
    if (outputs := fitted.score_all(data.images[:1]).shape[1]) != num_classes:
        raise InputError(
            f"{name} has {outputs} outputs, but {data.name} has {num_classes} classes. "
            "Replace its last layer, or pick classes with `classes`."
        )
    return standard_model(fitted), fitted.output or "logits"
