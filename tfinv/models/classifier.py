"""Any model as tfinv uses it: scores for a batch, and a card that says how to feed it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import keras
import numpy as np
from numpy.typing import ArrayLike, NDArray

from tfinv.data.arrays import standard_images
from tfinv.data.image_set import describe_shape
from tfinv.data.preprocessing import Preprocessing, require_fit
from tfinv.errors import InputError, first_line, warn
from tfinv.models.card import Card, OutputKind
from tfinv.models.interface import checked_scores, input_shape_of, output_kind

_PIXELS_A_BATCH = 2**19
_LARGEST_BATCH = 256


@dataclass(frozen=True)
class Classifier:
    """A model that is ready to score images. `tfinv.load` returns one.

    Attributes:
        name: What to call it in tables and messages.
        card: Its preprocessing, class names and origin, as far as they are known.
        model: The Keras model, unless it came from a SavedModel or a function.
        input_shape: `(height, width, channels)` of its canvas; None where any size will do.
    """

    name: str
    _forward: Callable[[Any], Any] = field(repr=False)
    card: Card = field(default_factory=Card)
    model: keras.Model | None = None
    input_shape: tuple[int | None, int | None, int | None] = (None, None, None)

    @property
    def class_names(self) -> tuple[str, ...] | None:
        return self.card.class_names

    @property
    def preprocessing(self) -> Preprocessing:
        if self.card.preprocessing is None:
            raise InputError(f"{self.name} does not record its preprocessing.")
        return self.card.preprocessing

    @property
    def output(self) -> OutputKind | None:
        return self.card.output

    def predict(self, images: ArrayLike) -> NDArray[np.float32]:
        """Returns `(count, classes)` scores for images as the data holds them, not yet padded."""
        pixels = standard_images(images, "the given images")
        fitted = self.fitted_to(pixels, "the given images")
        return np.concatenate(
            [
                fitted.score(fitted.preprocessing(pixels[batch]))
                for batch in batch_slices(len(pixels), fitted.preprocessing.canvas)
            ]
        )

    def score(self, canvases: Any) -> NDArray[np.float32]:
        """Returns the scores of one batch of float canvases."""
        return checked_scores(self._forward(canvases), len(canvases), self.name)

    def fitted_to(
        self,
        images: NDArray[Any],
        data_name: str,
        image_size: tuple[int, int] | None = None,
        pad: int | None = None,
    ) -> Self:
        """Returns a copy whose card has a preprocessing for these images and a kind of output.

        `image_size` and `pad` serve a model that records none.
        """
        _, height, width, channels = images.shape
        recorded = self.card.preprocessing
        preprocessing = recorded or Preprocessing(image_size or (height, width), channels, pad or 0)
        expected = preprocessing.canvas_shape if recorded else self.input_shape
        require_fit(self.name, expected, images, data_name, preprocessing)
        if recorded and recorded.image_size != (height, width):
            warn(
                f"{self.name} was trained on {describe_shape(recorded.image_size)} images, so the "
                f"{height}x{width} images of {data_name} are resized to that."
            )
        output = self.output or output_kind(self._try_out(preprocessing(images[:16])), self.model)
        return replace(self, card=replace(self.card, preprocessing=preprocessing, output=output))

    def _try_out(self, canvases: Any) -> NDArray[np.float32]:
        try:
            scores = self._forward(canvases)
        except Exception as error:  # the user's model may raise anything
            raise InputError(
                f"{self.name} fails on {describe_shape(canvases.shape[1:])} images "
                f"({first_line(error)}). Check the data, --image-size and --pad."
            ) from error
        return checked_scores(scores, len(canvases), self.name)


def as_classifier(model: Any, name: str | None = None, card: Card | None = None) -> Classifier:
    """Wraps a Keras model, or a function from a NumPy batch of canvases to scores."""
    if isinstance(model, Classifier):
        return replace(model, name=name or model.name)
    if isinstance(model, keras.Model):
        name = name or model.name
        shape = input_shape_of(model, name)
        return Classifier(name, model.predict_on_batch, card or Card(), model, shape)
    if not callable(model):
        raise InputError(
            f"Expected a Keras model, a function or a path, not {type(model).__name__}."
        )

    def forward(canvases: Any) -> Any:
        # A copy, since the canvases are shared and the function may change them in place.
        scores = model(np.array(keras.ops.convert_to_numpy(canvases)))
        return keras.ops.convert_to_numpy(scores) if keras.ops.is_tensor(scores) else scores

    return Classifier(name or getattr(model, "__name__", "model"), forward, card or Card())


def batch_slices(count: int, canvas: tuple[int, int]) -> Iterator[slice]:
    """Cuts `count` images into batches of about the same memory whatever their size."""
    size = min(max(_PIXELS_A_BATCH // (canvas[0] * canvas[1]), 1), _LARGEST_BATCH)
    return (slice(start, min(start + size, count)) for start in range(0, count, size))
