"""Feeds training: pick a batch, put it on the canvas, warp it once. On TensorFlow, by tf.data."""

import math
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import keras
import numpy as np
from numpy.typing import NDArray

from tfinv.backend import THREADS, Tensor, is_tensorflow
from tfinv.data.feeding.canvases import Warping
from tfinv.data.image_set import ImageSet
from tfinv.transforms.table import take
from tfinv.transforms.transform import Amounts

Batches: TypeAlias = Iterable[tuple[Tensor, Tensor]]
_Batch: TypeAlias = tuple[NDArray[np.float32], NDArray[Any]]

_VALUES_AHEAD = 2**26  # 256 MiB, in the batches that are being made or wait


def batches(
    data: ImageSet,
    warping: Warping,
    batch_size: int,
    order: NDArray[np.int64] | None = None,
    amounts: Amounts | None = None,
    targets: NDArray[Any] | None = None,
    transform_targets: Callable[[NDArray[Any], Amounts], NDArray[Any]] = lambda own, _: own,
) -> Batches:
    """Returns `(canvases, targets)` batches.

    All randomness comes in through the arguments, so the pipeline has no state for a checkpoint
    to save, and threads cannot change its result.

    Args:
        data: The images. They are read in place, never copied into the graph.
        warping: How an image becomes a canvas.
        batch_size: Images a batch; the last may have fewer.
        order: Which images to visit, in turn. Defaults to all, as stored.
        amounts: The transforms of each visit in `order`.
        targets: What each image of `data` should give. Defaults to its label.
        transform_targets: From those of a batch, and its transforms, to what its canvases should.
    """
    order = np.arange(len(data)) if order is None else order
    targets = data.known_labels if targets is None else targets

    def batch(number: int) -> _Batch:
        visits = np.arange(number * batch_size, min((number + 1) * batch_size, len(order)))
        own = take(amounts or {}, visits)
        canvases = warping.transformed(data.images, order[visits], own)
        return canvases, transform_targets(targets[order[visits]], own)

    count = math.ceil(len(order) / batch_size)
    if is_tensorflow():
        canvas_shape = (*warping.preprocessing.canvas, data.image_shape[2])
        example = transform_targets(targets[:1], {})
        values = max(math.prod(canvas_shape), example.size)
        return _by_tf_data(
            batch, count, canvas_shape, example, _VALUES_AHEAD // (batch_size * values)
        )
    plain: Batches = _PlainBatches(batch, count)
    return plain


class _PlainBatches(keras.utils.PyDataset):
    def __init__(self, batch: Callable[[int], _Batch], count: int) -> None:
        super().__init__()
        self._batch = batch
        self._count = count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, number: int) -> _Batch:
        return self._batch(number)


def _by_tf_data(
    batch: Callable[[int], _Batch],
    count: int,
    canvas_shape: tuple[int, ...],
    targets: NDArray[Any],
    most_ahead: int,
) -> Batches:
    import tensorflow as tf

    @tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
    def load(number: Tensor) -> tuple[Tensor, Tensor]:
        canvases, wanted = tf.numpy_function(
            batch, [number], [tf.float32, targets.dtype], stateful=False
        )
        return (
            tf.ensure_shape(canvases, (None, *canvas_shape)),
            tf.ensure_shape(wanted, (None, *targets.shape[1:])),
        )

    # The autotuner sleeps for ever longer spans, and an epoch's end can wait for it to wake: up
    # to twice the time in all.
    options = tf.data.Options()
    options.autotune.enabled = False
    threads = min(max(most_ahead, 1), THREADS)
    loaded = tf.data.Dataset.range(count).map(load, threads, deterministic=True)
    ahead: Batches = loaded.prefetch(2 if most_ahead > threads else 0).with_options(options)
    return ahead
