"""Invariance for a trained model, by showing it every view of an image."""

import functools
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops
from numpy.typing import ArrayLike

from tfinv.layers._around import (
    AroundClassifier,
    Run,
    can_skip_images,
    if_any,
    level_of,
    only_where,
)
from tfinv.layers._common import (
    Shape,
    Tensor,
    bad_argument,
    from_channels_last,
    is_integer,
    one_of,
    positive,
    positive_integer,
    serializable,
    spatial_axes,
    to_channels_last,
)
from tfinv.layers.groups import Group
from tfinv.layers.thumbnails import layout_feature_count, layout_features, shrunk
from tfinv.layers.view_scorer import FEWEST_IMAGES, fit_scorer
from tfinv.layers.views import all_views, is_resampled

# Scores this close are a tie: a model may round differently at different places in a batch.
_TIE_TOLERANCE = 1e-5
# A further view fades in up to this many thresholds, so that rounding cannot make scores jump.
_FADE = 1.25


@serializable
class Canonicalize(AroundClassifier):
    """Makes a trained classifier invariant to turns, flips or both, and leaves its weights alone.

    The model sees every view of an image: each turn, and each mirror image if asked. A turned
    image has the same views in another order, and the answer does not depend on that order. It
    costs one pass of the model for each view.

    At first the best view is the one that the model is surest of. `adapt` learns from unlabelled
    images to pick the upright one, which keeps more of the model's accuracy. Views that tie for
    the best are averaged.

    With a `thumbnail`, the views are first judged at that size. The model runs at full size on the
    best, and on others only where it is unsure of that one. The answer is as invariant, and costs
    less. JAX runs every view all the same.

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
        thumbnail: The side of the small copy on which the views are judged first.
        judge: What a thumbnail is judged by: the outputs of the `"model"`, which must then take
            any size, or the `"layout"` of its colours and edges, which costs no pass.
        threshold: Another view is run if its odds against the best thumbnail, times the
            probability that the model gives to other classes than its prediction, exceed this. With
            1, none is. `threshold_for` finds the one for a cost.
        keep_level: Whether the logits of an average are as high as those of its views, so that a
            threshold on them still works. Otherwise they are log probabilities.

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
        thumbnail: int | None = None,
        judge: str = "model",
        threshold: float = 0.1,
        keep_level: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(model, from_logits, data_format, **kwargs)
        if not is_integer(rotations, least=1) or rotations not in (1, 2, 4, 8, 12, 16):
            raise bad_argument("rotations", "1, 2, 4, 8, 12 or 16", rotations)
        if rotations == 1 and not mirrors:
            raise bad_argument("rotations", "2 or more unless `mirrors` is set", rotations)
        self.rotations = int(rotations)
        self.mirrors = bool(mirrors)
        self.combine = one_of("combine", combine, ("best", "weighted", "mean"))
        if thumbnail is not None and not is_integer(thumbnail, least=2):
            raise bad_argument("thumbnail", "a side of 2 or more pixels, or None", thumbnail)
        self.thumbnail = None if thumbnail is None else int(thumbnail)
        self.judge = one_of("judge", judge, ("model", "layout"))
        self.threshold = positive("threshold", threshold)
        self.keep_level = bool(keep_level)
        self.supports_jit = not (thumbnail and can_skip_images())

    @property
    def group(self) -> Group:
        return Group(self.rotations, self.mirrors)

    def build(self, input_shape: Shape) -> None:
        self._check_size(input_shape)
        super().build(input_shape)
        if self.combine != "mean":
            self.scorer = self._add_scorer("scorer", self.num_classes + 1)
        if self.thumbnail:
            channels = input_shape[-1 if self.data_format == "channels_last" else 1]
            count = (
                layout_feature_count(channels) if self.judge == "layout" else self.num_classes + 1
            )
            self.thumbnail_scorer = self._add_scorer("thumbnail_scorer", count)

    def _add_scorer(self, name: str, features: int) -> keras.Variable:
        return self.add_weight(
            (features,), _confidence_only, "float32", trainable=False, autocast=False, name=name
        )

    def adapt(self, images: ArrayLike, batch_size: int = 32) -> float:
        """Learns to pick the upright view. It needs no labels, and no gradient of the model.

        Args:
            images: Upright images, as the model takes them. A few hundred are usually enough.
            batch_size: How many views the model sees at once, or one image's if those are more.

        Returns:
            The share of held-out images on which it then picks that view. One near that of a
            guess means that the images have no upright.
        """
        if self.combine == "mean" and not self.thumbnail:
            raise ValueError('There is nothing to adapt with combine="mean". Use combine="best".')
        batches = self._batches(images, batch_size)
        # Resampling blurs. Were the upright view always the sharp one, the scorer would learn
        # that, so the images take turns to start at each angle within the first quarter.
        starts = np.arange(sum(map(len, batches))) % max(1, self.rotations // 4)
        by_batch = np.split(starts, np.cumsum(list(map(len, batches)))[:-1])

        def fit(scorer: keras.Variable, features_of: Callable[[Tensor], Tensor]) -> float:
            views = map(self._views_from, batches, by_batch)
            features = np.concatenate([ops.convert_to_numpy(features_of(each)) for each in views])
            weights, share_right = fit_scorer(features.astype("float64"), -starts % self.rotations)
            scorer.assign(weights.astype("float32"))
            return share_right

        shares = []
        if self.thumbnail:
            features_of = functools.partial(self._thumbnail_features, run=self._predict)
            shares.append(fit(self.thumbnail_scorer, features_of))
        if self.combine != "mean":
            shares.append(fit(self.scorer, lambda views: self._features(self._predict(views))))
        return shares[-1]

    def threshold_for(self, images: ArrayLike, mean_views: float, batch_size: int = 32) -> float:
        """Returns the `threshold` at which so many views of such an image are run at full size."""
        if not self.thumbnail:
            raise ValueError("Without a `thumbnail` every view is run, whatever the threshold.")
        claims = []
        for batch in self._batches(images, batch_size):
            views = self._views_from(batch, np.zeros(len(batch), int))
            scores = self._thumbnail_scores(views, self._predict)
            is_first = _is_best(scores)
            others = self._claims(scores, self._run_where(is_first, views, self._predict))
            claims.append(ops.convert_to_numpy(ops.where(is_first, 1.0, others)))
        share_left_out = np.clip(1 - mean_views / self.group.order, 0, 1)
        return max(float(np.quantile(np.concatenate(claims), share_left_out)), 1e-30)

    def _batches(self, images: ArrayLike, batch_size: int) -> list[Tensor]:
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
        return np.split(images, range(step, len(images), step))

    def _views_from(self, images: Tensor, starts: Tensor) -> Tensor:
        """Turns each image by its number of steps, and returns all its views."""
        images = ops.cast(ops.convert_to_tensor(images.astype("float32")), self.compute_dtype)
        views = self._views(images)
        if is_resampled(self.group):
            turned = ops.take(views, np.arange(len(starts)) * self.group.order + starts, axis=0)
            views = self._views(turned)
        return views

    def _predict(self, views: Tensor) -> Tensor:
        predict = self.model if self.model.run_eagerly else self.model.predict_on_batch
        outputs = np.asarray(ops.convert_to_numpy(predict(views)), "float32")
        self._check_outputs(outputs)
        return ops.convert_to_tensor(outputs)

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        def run(images: Tensor) -> Tensor:
            return ops.cast(self.model(images, training=training), "float32")

        self._check_size(inputs.shape)
        views = self._views(ops.cast(inputs, self.compute_dtype))
        if self.thumbnail:
            scores = self._thumbnail_scores(views, run)
            outputs, presence = self._of_likely_views(views, scores, run)
        else:
            outputs = self._by_image(run(views))
            presence = ops.ones_like(outputs[..., :1])
            scores = ops.zeros_like(presence)
        weights = presence
        if self.combine != "mean":
            scores += _scored(self._features(outputs), self.scorer)
            scores = ops.where(presence > 0, scores, -np.inf)
            is_best = self.combine == "best"
            weights = ops.cast(_is_best(scores), "float32") if is_best else presence * _odds(scores)
        return ops.cast(self._combined(outputs, weights), self.compute_dtype)

    def _views(self, images: Tensor) -> Tensor:
        """Returns one batch that holds the views of the first image, then those of the next."""
        images = to_channels_last(images, self.data_format)
        views = ops.reshape(all_views(images, self.group), (-1, *ops.shape(images)[1:]))
        return from_channels_last(views, self.data_format)

    def _by_image(self, rows: Tensor, width: int | None = None) -> Tensor:
        """Returns `(batch, views, width)`, the shape of all that follows."""
        return ops.reshape(rows, (-1, self.group.order, width or self.num_classes))

    def _features(self, outputs: Tensor) -> Tensor:
        """Returns what a scorer weighs: each class's log probability, then the largest."""
        logs = self._log_probabilities(self._by_image(outputs))
        return ops.concatenate([logs, ops.max(logs, axis=-1, keepdims=True)], axis=-1)

    def _thumbnail_features(self, views: Tensor, run: Run) -> Tensor:
        assert self.thumbnail
        small = shrunk(to_channels_last(views, self.data_format), self.thumbnail)
        if self.judge == "layout":
            return self._by_image(layout_features(small), self.thumbnail_scorer.shape[0])
        return self._features(run(from_channels_last(small, self.data_format)))

    def _thumbnail_scores(self, views: Tensor, run: Run) -> Tensor:
        return _scored(self._thumbnail_features(views, run), self.thumbnail_scorer)

    def _of_likely_views(self, views: Tensor, scores: Tensor, run: Run) -> tuple[Tensor, Tensor]:
        """Returns the outputs, and each view's presence: from 0, if it was not run, to 1."""
        is_first = _is_best(scores)
        first = self._run_where(is_first, views, run)
        if self.threshold >= 1:
            return first, ops.cast(is_first, "float32")
        faded = (self._claims(scores, first) / self.threshold - 1) / (_FADE - 1)
        is_second = ops.logical_and(faded > 0, ops.logical_not(is_first))
        second = if_any(is_second, lambda: self._run_where(is_second, views, run), first)
        return ops.where(is_first, first, second), ops.where(is_first, 1.0, ops.clip(faded, 0, 1))

    def _run_where(self, is_needed: Tensor, views: Tensor, run: Run) -> Tensor:
        return self._by_image(only_where(ops.reshape(is_needed, (-1,)), run, views))

    def _claims(self, scores: Tensor, first: Tensor) -> Tensor:
        """Returns what `threshold` is compared with, given the outputs of the best thumbnails."""
        sure = ops.exp(self._features(ops.stop_gradient(first))[..., -1:])
        doubt = ops.max(ops.where(_is_best(scores), 1 - sure, 0.0), axis=1, keepdims=True)
        return _odds(scores) * doubt

    def _combined(self, outputs: Tensor, weights: Tensor) -> Tensor:
        """Averages the best views' scores as they are, and otherwise the probabilities."""
        shares = weights / _sum_over_views(weights)[:, None]
        if self.combine == "best" or not self.from_logits:
            return _sum_over_views(outputs * shares)
        logs = ops.log_softmax(outputs) + ops.log(shares)
        peak = ops.stop_gradient(ops.max(logs, axis=1))  # keeps small probabilities from underflow
        mean = peak + ops.log(_sum_over_views(ops.exp(logs - peak[:, None])))
        return mean + _sum_over_views(level_of(outputs) * shares) if self.keep_level else mean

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
        return super().compute_output_shape(input_shape)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "rotations": self.rotations,
            "mirrors": self.mirrors,
            "combine": self.combine,
            "thumbnail": self.thumbnail,
            "judge": self.judge,
            "threshold": self.threshold,
            "keep_level": self.keep_level,
        }


def _scored(features: Tensor, scorer: Tensor) -> Tensor:
    return ops.sum(ops.stop_gradient(features) * scorer, axis=-1, keepdims=True)


def _odds(scores: Tensor) -> Tensor:
    """Those of each view against the best."""
    return ops.exp(scores - ops.max(scores, axis=1, keepdims=True))


def _is_best(scores: Tensor) -> Tensor:
    """Every image has one such view or more, even if its scores are NaN."""
    best = ops.max(scores, axis=1, keepdims=True)
    return ops.logical_not(scores < best - _TIE_TOLERANCE * (1 + ops.abs(best)))


def _confidence_only(shape: Shape, dtype: str | None = None) -> Tensor:
    """Initialises the scorer to weigh only its last feature, the largest log probability."""
    return ops.one_hot(shape[0] - 1, shape[0], dtype=dtype)


def _sum_over_views(values: Tensor) -> Tensor:
    """Sorts first, so that the sum rounds the same way whichever view came first."""
    return ops.sum(ops.sort(values, axis=1), axis=1)
