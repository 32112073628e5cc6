"""Where a segmenter's output has its axes, so that a graph can read it and give it back."""

from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any, Self, get_args

import numpy as np

from tfinv.backend import Tensor
from tfinv.data.images.preprocessing import Layout
from tfinv.errors import InputError
from tfinv.loading.outputs import as_array, pick_output, score_output

if TYPE_CHECKING:
    from tfinv.loading.model import Model

LAYOUTS: tuple[Layout, ...] = get_args(Layout)


@dataclass(frozen=True)
class MapLayout:
    """One image's output at the canvas's size.

    Attributes:
        shape: `(height, width, channels)`, as its task reads it.
        own_shape: As the model returns it.
    """

    layout: Layout
    shape: tuple[int, int, int]
    own_shape: tuple[int, ...]

    @classmethod
    def of(cls, model: "Model") -> Self:
        """Goes by values, since a map may have as many channels as rows."""
        noise = np.random.default_rng(0).random((2, *model.preprocessing.canvas_shape), np.float32)
        answer: Any = model.run(noise)
        maps = model.read(answer, len(noise))
        own = as_array(pick_output(model, answer) if score_output(model, answer) else answer)
        own = np.asarray(own, np.float32)
        _, height, width, channels = maps.shape
        for layout in dict.fromkeys((model.adapter.layout, *LAYOUTS)):
            if np.array_equal(own, arranged(maps, layout, np)):
                return cls(layout, (height, width, channels), own.shape[1:])
        raise InputError(
            f"The masks of {model.name} are none of its outputs as it returns them, so a repair "
            "could not stand in for it. Wrap it in a model that returns one map an image."
        )

    def read(self, output: Tensor) -> Tensor:
        """Returns a graph's tensor with its channels last. It may have been flattened."""
        from keras import ops

        if len(output.shape) == 2:
            output = ops.reshape(output, (-1, *self.own_shape))
        if self.layout == "no_channel_axis":
            return ops.expand_dims(output, -1)
        return ops.transpose(output, (0, 2, 3, 1)) if self.layout == "channels_first" else output


def arranged(maps: Tensor, layout: Layout, library: ModuleType) -> Tensor:
    """Undoes `MapLayout.read`. `library` is NumPy or `keras.ops`."""
    if layout == "no_channel_axis":
        return maps[..., 0]
    return library.transpose(maps, (0, 3, 1, 2)) if layout == "channels_first" else maps
