"""Loads a Keras file of any age, or says why it cannot and what to do about it."""

import functools
import tempfile
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

import keras

import tfinv.layers  # noqa: F401  (registers the layers)
from tfinv.errors import InputError, first_line
from tfinv.files import damaged
from tfinv.loading.keras2.layer_configs import function_name, holds_code
from tfinv.loading.keras2.reading import Description
from tfinv.loading.keras2.upgrading import is_built_in, release_of
from tfinv.loading.keras_file import CustomObjects
from tfinv.spelling import spell

_UNKNOWN_NAME = ("Could not locate", "Unknown layer", "Could not interpret", "Unknown activation")
_AS_A_GRAPH = "export it as a SavedModel or to ONNX with the Keras that wrote it"


def load_model(path: Path, custom_objects: CustomObjects, is_hdf5: bool) -> keras.Model:
    """None of the file's code runs."""
    description = Description.read(path, is_hdf5)
    _refuse_corner_crop(description)
    with_keras = functools.partial(_load_with_keras, description)
    attempts: list[Callable[[CustomObjects], keras.Model]]
    if description.needs_rebuilding:
        attempts = [description.rebuild, with_keras]  # only Keras builds a custom model class
    else:
        attempts = [with_keras, description.rebuild] if is_hdf5 else [with_keras]
    errors = []
    for attempt in attempts:
        try:
            model = attempt(custom_objects)
        except Exception as error:  # Keras, h5py and zipfile each have their own kinds
            errors.append(error)
        else:
            model.loss = description.loss  # it stays uncompiled, but this tells what it is for
            return model
    raise _explained(description, errors[0]) from errors[0]


def _refuse_corner_crop(file: Description) -> None:
    """Keras would load it, and give other scores."""
    kinds = (entry["class_name"] for entry in filter(is_built_in, file.entries()))
    if release_of(file.keras_version) in ((3, 6), (3, 7)) and "RandomCrop" in kinds:
        raise InputError(
            f"{file.path} has a RandomCrop of Keras {file.keras_version}, which cuts out a corner "
            f"outside training, as no later release does. To measure it, {_AS_A_GRAPH}."
        )


def _load_with_keras(file: Description, custom_objects: CustomObjects) -> keras.Model:
    suffix = ".h5" if file.is_hdf5 else ".keras"  # Keras goes by the file's name
    if file.path.suffix == suffix and file.upgrade is None:
        return keras.saving.load_model(file.path, custom_objects, compile=False, safe_mode=True)
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "model" + suffix)
        file.write_upgraded(copy)
        return keras.saving.load_model(copy, custom_objects, compile=False, safe_mode=True)


def _explained(file: Description, error: BaseException) -> InputError:
    cause = _root_cause(error)
    if isinstance(cause, OSError | EOFError | zipfile.BadZipFile | zlib.error):
        return damaged(file.path, cause)
    reason = first_line(cause)
    text = str(cause)
    with_code = list(filter(holds_code, file.entries()))
    if isinstance(cause, ImportError) or "cannot be imported" in text:
        remedy = "Install the package of its layers. For keras-hub, that is tfinv's `hub` extra"
    elif "preprocess_input" in text and "preprocess_input" in map(function_name, file.entries()):
        reason = "a Lambda layer calls preprocess_input, and the file does not say whose"
        remedy = f"Name its module, as with {spell('imports', 'keras.applications.resnet50')}"
    elif any(words in text for words in _UNKNOWN_NAME):
        remedy = f"Name the module that defines this with {spell('imports')}, or {_AS_A_GRAPH}"
    elif with_code:
        kind = with_code[0]["class_name"]
        name = with_code[0]["config"].get("name")
        reason = f"its {kind} layer {name} holds code, and tfinv runs none from a file"
        remedy = f"Load it yourself and pass the model in Python, or {_AS_A_GRAPH}"
    elif release_of(file.keras_version) > release_of(keras.__version__):
        remedy = f"Keras {file.keras_version} wrote it, and this is {keras.__version__}: upgrade"
    else:
        remedy = f"Keras {file.keras_version} wrote it. To measure it, {_AS_A_GRAPH}"
    return InputError(f"Keras cannot load {file.path} ({reason}). {remedy}.")


def _root_cause(error: BaseException) -> BaseException:
    """Keras wraps the telling error in one for the layer, and one for each enclosing model."""
    wrappings = ("could not be deserialized", "Error when deserializing")
    while any(words in str(error) for words in wrappings) and error.__context__:
        error = error.__context__
    return error
