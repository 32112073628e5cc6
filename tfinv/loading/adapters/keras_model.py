"""Keras models: in memory, or in a file."""

import functools
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from tfinv.backend import Function, is_tensorflow, never_alone, with_signature
from tfinv.data.images.image_form import ImageForm
from tfinv.errors import first_line
from tfinv.loading.adapters.adapter import Adapter, Batch, canvas_and_layout, first_bytes, range_of
from tfinv.loading.input_spec import InputSpec
from tfinv.loading.keras_file import CustomObjects, archive_members, read_card
from tfinv.runs.card import Card
from tfinv.storage import read_whole
from tfinv.tasks.task import Head

if TYPE_CHECKING:
    import keras

    from tfinv.loading.drop_in.interface import DropIn, Saved
    from tfinv.loading.model import Model

_HDF5_SUFFIXES = (".h5", ".hdf5")


class KerasAdapter(Adapter):
    """The one kind of model that every remedy applies to."""

    words = "a .keras file, an .h5 file"
    suffixes: ClassVar[tuple[str, ...]] = (".keras", *_HDF5_SUFFIXES)
    gives_keras_model = True
    why_untrainable: str | None = None
    why_unsavable: str | None = None
    keras_model: "keras.Model"

    def __init__(self, model: "keras.Model") -> None:
        from tfinv.graph.hub_tasks import is_hub_task, without_preprocessor
        from tfinv.loading.adapters.keras_detector import KerasDetector
        from tfinv.loading.keras_ends import as_its_input, declared_shape, input_type, output_names

        super().__init__(model)
        self.keras_model = without_preprocessor(model)
        self.own_object = self.keras_model
        self.input_shape, self.layout = canvas_and_layout(declared_shape(self.keras_model))
        self.output_names = output_names(self.keras_model)
        self._as_input = functools.partial(as_its_input, self.keras_model)
        self._forward = never_alone(lambda x: self.keras_model.predict_on_batch(self._as_input(x)))
        self._takes_levels = "int" in input_type(self.keras_model)  # Keras would round down
        self._detector = KerasDetector(model) if is_hub_task(model, "ObjectDetector") else None
        if self._detector:
            self._forward = self._detector
            self.output_names = ()
            if size := self._detector.image_size:
                self.input_shape = (*size, self.input_shape[2])
        elif is_tensorflow() and not (self.keras_model.run_eagerly or self._takes_levels):
            self.graph_format = "tensorflow"

    def predict(self, batch: Batch) -> object:
        return self._forward(np.round(batch) if self._takes_levels else batch)

    def graph(self, shape: tuple[int | None, ...]) -> Function:
        return with_signature(lambda x: self.keras_model(self._as_input(x), training=False), shape)

    @classmethod
    def recognises_object(cls, model: object) -> bool:
        keras = sys.modules.get("keras")
        return keras is not None and isinstance(model, keras.Model)

    @classmethod
    def recognises_file(cls, path: Path) -> bool:
        return _is_archive(path) or _starts_as_hdf5(path)

    @classmethod
    def read_card(cls, path: Path, given: InputSpec) -> Card:
        return read_whole(lambda file: Card() if _is_hdf5(file, path) else read_card(file), path)

    @classmethod
    def open(cls, path: Path, card: Card, custom_objects: CustomObjects) -> Self:
        from tfinv.loading.keras_opening import load_model

        def load(file: Path) -> "keras.Model":
            return load_model(file, custom_objects, _is_hdf5(file, path))

        return cls(read_whole(load, path))

    def read_input_range(self, shape: tuple[int, ...]) -> tuple[float, float] | None:
        from tfinv.loading.keras_ends import run_stem

        if self._detector:
            return range_of(self._detector.preprocessed, shape)
        return range_of(functools.partial(run_stem, self.keras_model), shape)

    def own_resizing(self) -> ImageForm | None:
        from tfinv.loading.keras_ends import first_resizing

        if (layer := first_resizing(self.keras_model)) is None:
            return None
        size = (layer.height, layer.width)
        return ImageForm(size, resize="crop" if layer.crop_to_aspect_ratio else "stretch")

    @functools.cached_property
    def head(self) -> Head:
        from tfinv.graph.hub_tasks import is_segmenter
        from tfinv.loading.keras_ends import head_of

        if self._detector:
            return Head(task="boxes")
        head = head_of(self.keras_model)
        return replace(head, task="masks") if is_segmenter(self.source) else head

    def copy(self, model: "Model") -> Adapter:
        """A CapsNet's copy has no decoder."""
        from tfinv.loading.keras_networks import functional_copy

        try:
            return KerasAdapter(functional_copy(self.keras_model, model))
        except Exception as error:  # a custom layer may raise anything
            same = KerasAdapter(self.keras_model)
            same.why_untrainable = f"Keras cannot copy it ({first_line(error)})"
            same.why_unsavable = same.why_untrainable
            return same

    def trainable_copy(self, model: "Model", precision: str) -> "keras.Model":
        from tfinv.graph.copying import copy_at_precision

        return copy_at_precision(model.as_keras(), precision)

    def get_weights(self) -> list[NDArray[Any]]:
        return list(self.keras_model.get_weights())

    def with_weights(self, weights: Sequence[NDArray[Any]]) -> Adapter:
        from tfinv.graph.copying import copy_at_precision, refresh_statistics

        network = copy_at_precision(self.keras_model, "float32")
        network.set_weights(weights)
        refresh_statistics(network)
        return KerasAdapter(network)

    def at_any_size(self) -> Adapter:
        from tfinv.graph.copying import copy_at_any_size

        if self.input_shape[:2] == (None, None) or self.layout != "channels_last":
            return self
        return KerasAdapter(copy_at_any_size(self.keras_model))

    def join(self, drop_in: "DropIn") -> Adapter:
        from tfinv.loading.drop_in.keras_model import joined

        return KerasAdapter(joined(drop_in))

    def save(self, drop_in: "DropIn", folder: Path) -> "Saved":
        from tfinv.loading.drop_in.keras_model import save

        return save(drop_in, folder)


def _is_archive(path: Path) -> bool:
    return any(name.startswith("model.weights.") for name in archive_members(path) or ())


def _starts_as_hdf5(path: Path) -> bool:
    return first_bytes(path).startswith(b"\x89HDF")


def _is_hdf5(content: Path, path: Path) -> bool:
    """`content` is where the bytes of `path` are now. A damaged file goes by its name."""
    return not _is_archive(content) and (_starts_as_hdf5(content) or path.suffix in _HDF5_SUFFIXES)
