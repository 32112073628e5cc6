"""Invariance for a trained model, by showing it every view of an image."""

import math
from typing import Any, Self

import keras
import numpy as np
from keras import ops
from numpy.typing import ArrayLike

from tfinv.layers._common import (
    Shape,
    Tensor,
    bad_argument,
    from_channels_last,
    is_integer,
    one_of,
    positive_integer,
    resolve_data_format,
    serializable,
    spatial_axes,
    to_channels_last,
)
from tfinv.layers.groups import Group
from tfinv.layers.view_scorer import FEWEST_IMAGES, fit_scorer
from tfinv.layers.views import all_views, is_resampled

# Scores this close are a tie: a model may round differently at different places in a batch.
_TIE_TOLERANCE = 1e-5
_LEAST_PROBABILITY = 1e-30


@serializable
class Canonicalize(keras.layers.Layer):
    """Makes a trained classifier invariant to turns, flips or both, and leaves its weights alone.

    The model sees every view of an image: each turn, and each mirror image if asked. A turned
    image has the same views in another order, and the answer does not depend on that order. It
    costs one pass of the model for each view.

    At first the best view is the one that the model is surest of. `adapt` learns from unlabelled
    images to pick the upright one, which keeps more of the model's accuracy. Views that tie for
    the best are averaged.

    Args:
        model: A Keras model from a batch of images to `(batch, classes)` scores.
        rotations: Equal steps of a full turn: 4 for quarter turns, 2 for half turns, 1 for none.
            With 8, 12 or 16, the model sees only the disc that fits in the image, with zeros
            around it, and the angles between the quarter turns are approximate.
        mirrors: Whether to add the mirror image of each rotation.
        combine: `"best"` answers from the best view. `"mean"` averages the views' probabilities,
            which suits images that have no natural upright. `"weighted"` lies between them: each
            view counts by the chance that it is the best.
        from_logits: Whether the model returns logits, rather than probabilities. The layer
            returns the same kind.
        data_format: `"channels_last"` or `"channels_first"`. Defaults to Keras' setting.

    Input shape:
        `(batch, height, width, channels)`, or channels first. It must be square for 4 or more
        rotations.

    Output shape:
        `(batch, classes)`.

    Example:

    >>> model = keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(3)])
    >>> layer = Canonicalize(model, rotations=4, mirrors=True)
    >>> image = np.random.default_rng(0).random((1, 5, 5, 1), "float32")
    >>> turned = np.rot90(image, axes=(1, 2)).copy()
    >>> bool(keras.ops.all(keras.ops.isclose(layer(turned), layer(image), atol=1e-6)))
    True
    """

    def __init__(
        self,
        model: keras.Model,
        rotations: int = 4,
        mirrors: bool = False,
        combine: str = "best",
        from_logits: bool = True,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not isinstance(model, keras.Model):
            raise bad_argument("model", "a Keras model", model)
        if not is_integer(rotations, least=1) or rotations not in (1, 2, 4, 8, 12, 16):
            raise bad_argument("rotations", "1, 2, 4, 8, 12 or 16", rotations)
        if rotations == 1 and not mirrors:
            raise bad_argument("rotations", "2 or more unless `mirrors` is set", rotations)
        self.model = model
        self.rotations = int(rotations)
        self.mirrors = bool(mirrors)
        self.combine = one_of("combine", combine, ("best", "weighted", "mean"))
        self.from_logits = bool(from_logits)
        self.data_format = resolve_data_format(data_format)
        self.input_spec = keras.InputSpec(ndim=4)

    @property
    def group(self) -> Group:
        return Group(self.rotations, self.mirrors)

    def build(self, input_shape: Shape) -> None:
        self._check_size(input_shape)
        scores = self.model(keras.KerasTensor((None, *input_shape[1:]), self.compute_dtype))
        is_table = keras.backend.is_keras_tensor(scores) and len(scores.shape) == 2
        if not is_table or (scores.shape[1] or 0) < 2:
            raise ValueError(
                "`model` must return one tensor of shape (batch, classes), with a score for each "
                f"of two or more classes. Wrap it in a model that does. Received: {scores}"
            )
        if self.from_logits and _ends_in_softmax(self.model):
            raise ValueError("The model ends in a softmax. Pass from_logits=False.")
        self.num_classes = scores.shape[1]
        if self.combine != "mean":
            self.scorer = self.add_weight(
                name="scorer",
                shape=(self.num_classes + 1,),
                initializer=_confidence_only,
                dtype="float32",
                autocast=False,
                trainable=False,
            )

    def adapt(self, images: ArrayLike, batch_size: int = 32) -> None:
        """Learns to pick the upright view. It needs no labels, and no gradient of the model.

        Args:
            images: Upright images, as the model takes them. A few hundred are usually enough.
            batch_size: How many views the model sees at once, or one image's if those are more.
        """
        if self.combine == "mean":
            raise ValueError('There is nothing to adapt with combine="mean". Use combine="best".')
        images = np.asarray(images)
        if images.ndim != 4 or len(images) < FEWEST_IMAGES:
            raise ValueError(
                f"`images` must be an array of at least {FEWEST_IMAGES} images, with four axes. "
                f"Received: images.shape={images.shape}"
            )
        if not self.built:
            self.build((None, *images.shape[1:]))
        self._check_size(images.shape)

        step = max(1, positive_integer("batch_size", batch_size) // self.group.order)
        # Resampling blurs. Were the upright view always the sharp one, the scorer would learn
        # that, so the images take turns to start at each angle within the first quarter.
        start_count = max(1, self.rotations // 4)
        starts = np.arange(len(images)) % start_count
        outputs = np.concatenate(
            [
                self._outputs_from(images[first : first + step], starts[first : first + step])
                for first in range(0, len(images), step)
            ]
        )
        self._check_outputs(outputs)
        features = ops.convert_to_numpy(self._features(ops.convert_to_tensor(outputs)))
        upright = -starts % self.rotations
        self.scorer.assign(fit_scorer(features.astype("float64"), upright).astype("float32"))

    def _outputs_from(self, images: Tensor, starts: Tensor) -> Tensor:
        """Turns each image by its number of steps, and returns the outputs for all its views."""
        images = ops.cast(ops.convert_to_tensor(images.astype("float32")), self.compute_dtype)
        views = self._views(images)
        if is_resampled(self.group):
            turned = ops.take(views, np.arange(len(starts)) * self.group.order + starts, axis=0)
            views = self._views(turned)
        outputs = np.asarray(self.model.predict_on_batch(views), "float32")
        return outputs.reshape(len(starts), self.group.order, -1)

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        self._check_size(inputs.shape)
        outputs = self.model(self._views(ops.cast(inputs, self.compute_dtype)), training=training)
        outputs = ops.reshape(
            ops.cast(outputs, "float32"), (-1, self.group.order, self.num_classes)
        )
        answer = self._best(outputs) if self.combine == "best" else self._average(outputs)
        return ops.cast(answer, self.compute_dtype)

    def _views(self, images: Tensor) -> Tensor:
        """Returns one batch that holds the views of the first image, then those of the next."""
        images = to_channels_last(images, self.data_format)
        views = ops.reshape(all_views(images, self.group), (-1, *ops.shape(images)[1:]))
        return from_channels_last(views, self.data_format)

    def _features(self, outputs: Tensor) -> Tensor:
        """Returns what the scorer weighs: each class's log probability, then the largest."""
        if self.from_logits:
            logs = ops.log_softmax(outputs)
        else:
            logs = ops.log(ops.maximum(outputs, _LEAST_PROBABILITY))
        return ops.concatenate([logs, ops.max(logs, axis=-1, keepdims=True)], axis=-1)

    def _view_scores(self, outputs: Tensor) -> Tensor:
        features = self._features(ops.stop_gradient(outputs))
        return ops.sum(features * self.scorer, axis=-1, keepdims=True)

    def _best(self, outputs: Tensor) -> Tensor:
        scores = self._view_scores(outputs)
        best = ops.max(scores, axis=1, keepdims=True)
        is_best = ops.cast(scores >= best - _TIE_TOLERANCE * (1 + ops.abs(best)), "float32")
        return _sum_over_views(outputs * is_best) / ops.sum(is_best, axis=1)

    def _average(self, outputs: Tensor) -> Tensor:
        """Averages the views' probabilities, alike or by the softmax of their scores."""
        log_shares = -math.log(self.group.order)
        if self.combine == "weighted":
            scores = self._view_scores(outputs)
            log_shares = scores - _log_sum_over_views(scores)[:, None]
        if not self.from_logits:
            return _sum_over_views(outputs * ops.exp(log_shares))
        return _log_sum_over_views(ops.log_softmax(outputs) + log_shares)

    def _check_size(self, input_shape: Shape) -> None:
        height, width = (input_shape[axis] for axis in spatial_axes(self.data_format))
        if self.rotations >= 4 and None not in (height, width) and height != width:
            raise ValueError(
                f"With rotations={self.rotations} the images must be square. Pad or crop them, or "
                f"use rotations=2 for half turns. Received: input shape {tuple(input_shape)}"
            )
        if is_resampled(self.group) and None in (height, width):
            raise ValueError(
                f"With rotations={self.rotations} the images' size must be known. Give the input "
                f"a fixed size, or use rotations=4. Received: input shape {tuple(input_shape)}"
            )

    def _check_outputs(self, outputs: Tensor) -> None:
        if not np.isfinite(outputs).all():
            raise ValueError("The model returns NaN or infinity for `images`. Check their values.")
        is_negative = outputs.min() < 0
        if is_negative and not self.from_logits:
            raise ValueError("The model returns negative scores. Pass from_logits=True.")
        if self.from_logits and not is_negative and np.allclose(outputs.sum(-1), 1, atol=1e-2):
            raise ValueError("The model returns probabilities. Pass from_logits=False.")

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        self._check_size(input_shape)
        return (input_shape[0], self.num_classes)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "model": keras.saving.serialize_keras_object(self.model),
            "rotations": self.rotations,
            "mirrors": self.mirrors,
            "combine": self.combine,
            "from_logits": self.from_logits,
            "data_format": self.data_format,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**{**config, "model": keras.saving.deserialize_keras_object(config["model"])})


def _log_sum_over_views(logs: Tensor) -> Tensor:
    peak = ops.stop_gradient(ops.max(logs, axis=1))  # keeps small probabilities from underflow
    return peak + ops.log(_sum_over_views(ops.exp(logs - peak[:, None])))


def _ends_in_softmax(layer: object) -> bool:
    """Reads the graph. Of a subclassed model, only the outputs that `adapt` sees can tell."""
    if isinstance(layer, keras.Sequential):
        return _ends_in_softmax(layer.layers[-1])
    if isinstance(layer, keras.Function):
        return _ends_in_softmax(layer.operations[-1])
    if isinstance(layer, keras.layers.Dense | keras.layers.Activation):
        return layer.activation is keras.activations.softmax
    return isinstance(layer, keras.layers.Softmax)


def _confidence_only(shape: Shape, dtype: str | None = None) -> Tensor:
    """Initialises the scorer to weigh only its last feature, the largest log probability."""
    return ops.one_hot(shape[0] - 1, shape[0], dtype=dtype)


def _sum_over_views(values: Tensor) -> Tensor:
    """Sorts first, so that the sum rounds the same way whichever view came first."""
    return ops.sum(ops.sort(values, axis=1), axis=1)
