"""Feeds training: pick a batch, put it on the canvas, warp it once. On TensorFlow, by tf.data."""

import math
import os
from collections.abc import Iterable
from typing import Any, TypeAlias

import keras
import numpy as np
from numpy.typing import NDArray

from tfinv.backend import Tensor, as_fused, is_tensorflow
from tfinv.data.canvases import Warping
from tfinv.data.image_set import ImageSet
from tfinv.transforms.warp import warp

Batches: TypeAlias = Iterable[tuple[Tensor, Tensor]]

fused_warp = as_fused(warp)
_LOADERS = min(os.cpu_count() or 1, 8)


def batches(
    data: ImageSet,
    warping: Warping,
    batch_size: int,
    order: NDArray[np.int64] | None = None,
    matrices: NDArray[np.float32] | None = None,
) -> Batches:
    """Returns `(canvases, labels)` batches.

    All randomness comes in through the arguments, so the pipeline has no state for a checkpoint
    to save, and threads cannot change its result.

    Args:
        data: The images. They are read in place, never copied into the graph.
        warping: How an image becomes a canvas.
        batch_size: Images a batch; the last may have fewer.
        order: Which images to visit, in turn. Defaults to all, as stored.
        matrices: One warp for each image of `data`, or None for no warp.
    """
    order = np.arange(len(data)) if order is None else order
    columns: dict[str, Any] = {"index": order, "label": data.known_labels[order]}
    if matrices is not None:
        columns["matrix"] = matrices[order]

    return (_by_tf_data if is_tensorflow() else _PlainBatches)(data, warping, batch_size, columns)


class _PlainBatches(keras.utils.PyDataset):
    def __init__(
        self, data: ImageSet, warping: Warping, batch_size: int, columns: dict[str, Any]
    ) -> None:
        super().__init__()
        self._images, self._warping, self._size, self._columns = (
            data.images,
            warping,
            batch_size,
            columns,
        )

    def __len__(self) -> int:
        return math.ceil(len(self._columns["index"]) / self._size)

    def __getitem__(self, number: int) -> tuple[Tensor, Tensor]:
        batch = {
            name: column[number * self._size :][: self._size]
            for name, column in self._columns.items()
        }
        canvases = self._warping.canvases(self._images[batch["index"]], batch.get("matrix"))
        return keras.ops.convert_to_numpy(canvases), batch["label"]


def _by_tf_data(
    data: ImageSet, warping: Warping, batch_size: int, columns: dict[str, Any]
) -> Batches:
    import tensorflow as tf

    @tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
    def load(batch: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        images = tf.numpy_function(
            data.images.__getitem__, [batch["index"]], data.images.dtype, stateful=False
        )
        images = tf.ensure_shape(images, (None, *data.image_shape))
        return warping.canvases(images, batch.get("matrix"), fused_warp), batch["label"]

    # The autotuner sleeps for ever longer spans, and an epoch's end can wait for it to wake: up
    # to twice the time in all.
    options = tf.data.Options()
    options.autotune.enabled = False
    picked = tf.data.Dataset.from_tensor_slices(columns).batch(batch_size)
    loaded: Batches = (
        picked.map(load, _LOADERS, deterministic=True).prefetch(2).with_options(options)
    )
    return loaded
