"""The data and the model that a run starts from, checked against each other."""

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tfinv.data.image_set import ImageSet, Split, describe_shape
from tfinv.data.preprocessing import Preprocessing, require_fit
from tfinv.errors import InputError, warn
from tfinv.models import build
from tfinv.models.card import OutputKind
from tfinv.models.keras_file import load_model, read_card
from tfinv.progress import Progress
from tfinv.training.settings import Settings

if TYPE_CHECKING:
    import keras


def load_starting_file(settings: Settings) -> "keras.Model | None":
    if settings.model_file is None:
        return None
    read_card(settings.model_file)  # names a missing or cut-off file before TensorFlow loads

    import keras

    keras.utils.set_random_seed(settings.seed)
    return load_model(settings.model_file)


def read_data(
    settings: Settings, loaded: "keras.Model | None", progress: Progress
) -> tuple[ImageSet, ImageSet | None, ImageSet]:
    """Returns the training split, the data's own validation split if it is used, and the test
    split. All are read now, so that a fault in one shows before training and not after."""
    source = settings.source
    form: dict[str, Any] = {"image_size": settings.image_size}
    if loaded is not None and source.has_files:
        from tfinv.models.interface import form_for_files, input_shape_of

        form = form_for_files(
            input_shape_of(loaded, loaded.name), settings.image_size, settings.pad
        )

    def read(split: Split) -> ImageSet:
        return source.read(split, progress, limit=settings.limit, classes=settings.classes, **form)

    data = read("train")
    if len(np.unique(data.known_labels)) < 2:
        raise InputError(
            f"The training images of {data.name} are all of one class. Use two or more classes, "
            "or raise --limit."
        )
    if source.has_files:
        form = {"image_size": data.image_shape[:2], "channels": data.image_shape[2]}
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
    settings: Settings, loaded: "keras.Model | None", data: ImageSet, preprocessing: Preprocessing
) -> tuple["keras.Model", OutputKind]:
    import keras

    from tfinv.models.interface import checked_scores, input_shape_of, output_kind

    keras.utils.set_random_seed(settings.seed)
    num_classes = len(data.class_names)
    name = Path(settings.preset).name
    if loaded is None:
        model = build(settings.preset, preprocessing.canvas_shape, num_classes, **settings.options)
    else:
        model = loaded
        require_fit(name, input_shape_of(model, name), data.images, data.name, preprocessing)
        if read_card(Path(settings.preset)).class_names not in (None, data.class_names):
            warn(f"{name} was trained on other classes than {data.name} has; it will relearn them.")

    sample = preprocessing(data.images[:2])
    outputs = keras.tree.map_structure(keras.ops.convert_to_numpy, model(sample))
    scores = checked_scores(outputs, len(sample), name)
    if scores.shape[1] != num_classes:
        raise InputError(
            f"{name} has {scores.shape[1]} outputs, but {data.name} has {num_classes} classes. "
            "Replace its last layer, or pick classes with --classes."
        )
    return model, output_kind(scores, model)
