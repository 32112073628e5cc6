"""The graph of an export: its signatures, and each weight once."""

from collections.abc import Callable

import tensorflow as tf

from tfinv.backend import Tensor
from tfinv.exporting.decoding import decode_batch
from tfinv.graph.capsule_parts import without_decoder
from tfinv.graph.plain_convolutions import with_plain_convolutions
from tfinv.loading.export_layout import BYTES_SIGNATURE, CANVAS_SIGNATURE, DEFAULT_SIGNATURE
from tfinv.loading.model import Model
from tfinv.tasks.class_scores import exported_outputs


class ExportGraph:
    """A model with its preprocessing, traced at inference, and less any decoder."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.preprocessing = model.preprocessing
        self.network = with_plain_convolutions(without_decoder(model.as_keras()))
        self.images_spec = _float_batch("images", self.preprocessing.image_shape)

    def saved_module(self) -> tuple[tf.Module, dict[str, Tensor]]:
        """Returns the object to save, and its signatures."""
        preprocessing = self.preprocessing
        canvases_spec = _float_batch("canvases", preprocessing.canvas_shape)
        # The other signatures call this one, so that the network is traced and stored once.
        answer = _traced(self._answer, canvases_spec)
        signatures = {
            DEFAULT_SIGNATURE: _traced(
                lambda images: answer(preprocessing(images)), self.images_spec
            ),
            CANVAS_SIGNATURE: answer,
        }
        if preprocessing.channels in (1, 3):
            signatures[BYTES_SIGNATURE] = _traced(
                lambda encoded: answer(preprocessing(decode_batch(encoded, preprocessing))),
                tf.TensorSpec((None,), tf.string, name="image_bytes"),
            )
        module = tf.Module()
        # TensorFlow's own variables: tracking Keras' wrappers too would store each weight twice.
        module.weights = list(answer.variables)
        return module, signatures

    def numeric_function(self) -> Tensor:
        """Returns the default signature less its text output, which other runtimes lack."""
        return tf.function(
            lambda images: self._numbers(self.preprocessing(images)),
            [self.images_spec],
            autograph=False,
        )

    def _answer(self, canvases: Tensor) -> dict[str, Tensor]:
        numbers = self._numbers(canvases)
        names = tf.constant(self.model.class_names)
        return {**numbers, "class_name": tf.gather(names, numbers["class_id"])}

    def _numbers(self, canvases: Tensor) -> dict[str, Tensor]:
        scores = tf.cast(self.network(canvases, training=False), tf.float32)
        return exported_outputs(scores, self.model.classification.output)


def _float_batch(name: str, shape: tuple[int, ...]) -> tf.TensorSpec:
    return tf.TensorSpec((None, *shape), tf.float32, name=name)


def _traced(function: Callable[[Tensor], Tensor], spec: tf.TensorSpec) -> Tensor:
    return tf.function(function, autograph=False).get_concrete_function(spec)
