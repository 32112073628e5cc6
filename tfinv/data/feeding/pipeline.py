"""Feeds training: pick a batch, put it on the canvas, warp it once. On TensorFlow, by tf.data."""

import math
import os
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import keras
import numpy as np
from numpy.typing import NDArray

from tfinv.backend import Tensor, as_fused, is_tensorflow
from tfinv.data.feeding.canvases import Warping, read_batch
from tfinv.data.image_set import ImageSet
from tfinv.transforms.table import matrices_of, take
from tfinv.transforms.transform import Amounts
from tfinv.transforms.warp import warp

Batches: TypeAlias = Iterable[tuple[Tensor, Tensor]]
_Read: TypeAlias = Callable[[NDArray[np.int64]], NDArray[Any]]

fused_warp = as_fused(warp)
_LOADERS = min(os.cpu_count() or 1, 8)


def batches(
    data: ImageSet,
    warping: Warping,
    batch_size: int,
    order: NDArray[np.int64] | None = None,
    amounts: Amounts | None = None,
    targets: NDArray[Any] | None = None,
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
    """
    order = np.arange(len(data)) if order is None else order
    targets = data.known_labels if targets is None else targets
    columns: dict[str, Any] = {"visit": np.arange(len(order)), "target": targets[order]}
    if (matrices := matrices_of(amounts or {})) is not None:
        columns["matrix"] = matrices

    def read(visits: NDArray[np.int64]) -> NDArray[Any]:
        return read_batch(data, order[visits], take(amounts or {}, visits), warping.preprocessing)

    if is_tensorflow():
        return _by_tf_data(data, read, warping, batch_size, columns)
    plain: Batches = _PlainBatches(read, warping, batch_size, columns)
    return plain


class _PlainBatches(keras.utils.PyDataset):
    def __init__(
        self, read: _Read, warping: Warping, batch_size: int, columns: dict[str, Any]
    ) -> None:
        super().__init__()
        self._read = read
        self._warping = warping
        self._size = batch_size
        self._columns = columns

    def __len__(self) -> int:
        return math.ceil(len(self._columns["visit"]) / self._size)

    def __getitem__(self, number: int) -> tuple[Tensor, Tensor]:
        batch = {
            name: column[number * self._size :][: self._size]
            for name, column in self._columns.items()
        }
        canvases = self._warping.canvases(self._read(batch["visit"]), batch.get("matrix"))
        return keras.ops.convert_to_numpy(canvases), batch["target"]


def _by_tf_data(
    data: ImageSet, read: _Read, warping: Warping, batch_size: int, columns: dict[str, Any]
) -> Batches:
    import tensorflow as tf

    @tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
    def load(batch: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        images = tf.numpy_function(read, [batch["visit"]], data.images.dtype, stateful=False)
        images = tf.ensure_shape(images, (None, *data.image_shape))
        return warping.canvases(images, batch.get("matrix"), fused_warp), batch["target"]

    # The autotuner sleeps for ever longer spans, and an epoch's end can wait for it to wake: up
    # to twice the time in all.
    options = tf.data.Options()
    options.autotune.enabled = False
    picked = tf.data.Dataset.from_tensor_slices(columns).batch(batch_size)
    loaded: Batches = (
        picked.map(load, _LOADERS, deterministic=True).prefetch(2).with_options(options)
    )
    return loaded
