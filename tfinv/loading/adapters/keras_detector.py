"""keras-hub's object detectors, whose boxes exist only once `predict` has decoded them."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import keras
import numpy as np
from numpy.typing import NDArray

from tfinv.backend import Tensor, as_graph
from tfinv.loading.adapters.adapter import Batch
from tfinv.tasks.box_forms import WEAKEST_SCORE


class KerasDetector:
    """Does what the model's `predict` does, but keeps the weak boxes, and gives them as lists."""

    def __init__(self, model: Any) -> None:
        self._model = model
        # Run eagerly, its suppression keeps other boxes than in `predict`. It needs a known batch.
        self._graph_for = functools.cache(lambda _: as_graph(self._decoded))
        # D-FINE gives its boxes in this order, whatever its `bounding_box_format`.
        is_d_fine = any(kind.__name__ == "DFineObjectDetector" for kind in type(model).__mro__)
        self._format = "yxyx" if is_d_fine else model.bounding_box_format

    @property
    def image_size(self) -> tuple[int, int] | None:
        """What its preprocessor resizes to. The boxes are in those pixels."""
        converter = getattr(self._model.preprocessor, "image_converter", None)
        size = getattr(converter, "image_size", None)
        return (size[0], size[1]) if size else None

    def preprocessed(self, batch: Batch) -> Batch:
        return np.asarray(keras.ops.convert_to_numpy(self._model.preprocess_samples(batch)))

    def __call__(self, batch: Batch) -> list[dict[str, NDArray[Any]]]:
        images = keras.ops.convert_to_tensor(self.preprocessed(batch))
        with self._keeping_weak_boxes():
            found = self._graph_for(batch.shape)(images)
        corners = keras.utils.bounding_boxes.convert_format(
            found["boxes"], self._format, "xyxy", *images.shape[1:3]
        )
        parts: list[Tensor] = [corners, found["confidence"], found["labels"]]
        return [  # -1 fills up the rows
            {"boxes": boxes[scores > 0], "scores": scores[scores > 0], "labels": labels[scores > 0]}
            for boxes, scores, labels in zip(*map(keras.ops.convert_to_numpy, parts), strict=True)
        ]

    def _decoded(self, images: Tensor) -> Any:
        return self._model.decode_predictions(self._model(images, training=False), images)

    @contextmanager
    def _keeping_weak_boxes(self) -> Iterator[None]:
        decoder = self._model.prediction_decoder
        own = getattr(decoder, "confidence_threshold", 0)
        decoder.confidence_threshold = min(own, WEAKEST_SCORE)
        try:
            yield
        finally:
            decoder.confidence_threshold = own
