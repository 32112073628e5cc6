"""The model under repair, in one form for every remedy: from canvases in [0, 1] to scores."""

from dataclasses import dataclass, replace
from typing import Self, cast

import keras
import numpy as np
from keras import ops

from tfinv.backend import Tensor
from tfinv.data.image_set import ImageSet
from tfinv.data.preprocessing import Preprocessing
from tfinv.errors import first_line
from tfinv.graph.capsule_parts import without_decoder
from tfinv.graph.copying import copy_at_precision
from tfinv.graph.taps import can_tap
from tfinv.loading.adapting import standard_model
from tfinv.loading.input_spec import InputSpec
from tfinv.loading.model import Model, as_model, batch_slices
from tfinv.repair.clock import now
from tfinv.runs.card import Card

_TIMED_IMAGES, _TIMINGS = 64, 3


@dataclass(frozen=True)
class Original:
    """The user's model itself is never changed: `model` is a copy of it, or only calls it.

    Attributes:
        why_opaque: Why its weights are out of reach, if they are. It can then be wrapped in
            layers, but neither trained nor saved.
        sample: One batch of canvases, to time models on.
    """

    name: str
    model: keras.Model
    card: Card
    why_opaque: str | None
    sample: Tensor

    @classmethod
    def of(cls, classifier: Model, data: ImageSet) -> Self:
        batch = next(batch_slices(min(len(data), _TIMED_IMAGES), classifier.preprocessing.canvas))
        sample = ops.convert_to_numpy(classifier.preprocessing(data.images[batch]))
        if classifier.model is None:
            model, why_opaque = _calling(classifier, sample), "it is no Keras model"
        else:
            try:
                standard = without_decoder(standard_model(classifier))
                if not can_tap(standard):  # a subclassed model, which declares no shapes
                    canvases = keras.Input(sample.shape[1:])
                    standard = keras.Model(canvases, standard(canvases))
                model, why_opaque = copy_at_precision(standard, "float32"), None
            except Exception as error:  # a custom layer may raise anything
                why_opaque = f"Keras cannot copy it ({first_line(error)})"
                model = _calling(classifier, sample)
        return cls(classifier.name, model, classifier.card, why_opaque, sample)

    @property
    def preprocessing(self) -> Preprocessing:
        return cast(Preprocessing, self.card.preprocessing)

    @property
    def classes(self) -> int:
        return int(self.model.outputs[0].shape[1])

    def classifier(self, model: keras.Model, name: str) -> Model:
        """Returns this model, or a repair of it, ready to score."""
        if self.why_opaque:
            model.run_eagerly = True
        classifier = replace(as_model(model, name, self.card), input_spec=InputSpec())
        return replace(classifier, model=None) if self.why_opaque else classifier

    def seconds_a_pass(self, *models: keras.Model) -> list[float]:
        """Times the models in turns, so that a busy moment slows them alike."""
        classifiers = [self.classifier(model, self.name) for model in models]
        timings = np.empty((1 + _TIMINGS, len(models)))  # the first round traces them
        for turn, index in np.ndindex(timings.shape):
            started = now()
            classifiers[index].score(self.sample)
            timings[turn, index] = (now() - started) / len(self.sample)
        return list(map(float, timings.min(axis=0)))


class _Calls(keras.layers.Layer):
    """Lets any classifier stand in a Keras model that runs eagerly."""

    def __init__(self, classifier: Model, classes: int) -> None:
        super().__init__()
        self._score, self._classes = classifier.score, classes

    def call(self, canvases: Tensor) -> Tensor:
        return ops.convert_to_tensor(self._score(canvases))

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, int]:
        return input_shape[0], self._classes


def _calling(classifier: Model, sample: Tensor) -> keras.Model:
    canvases = keras.Input(sample.shape[1:])
    classes = classifier.score(sample).shape[1]
    return keras.Model(canvases, _Calls(classifier, classes)(canvases))
