"""Tensors of whole numbers that stand for real ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfinv.loading.input_spec import InputSpec

_USUAL_RANGES = ((-1.0, 1.0), (0.0, 255.0))
# A range is calibrated on sample images, which need not reach black and white.
_RANGE_TOLERANCE = 0.05


@dataclass(frozen=True)
class Quantisation:
    """A level stands for `scale * (level - zero_point)`. A float stands for itself."""

    dtype: np.dtype[Any]
    scale: float = 1.0
    zero_point: int = 0

    @property
    def is_integer(self) -> bool:
        return self.dtype.kind in "iu"

    def levels(self, values: NDArray[np.float32]) -> NDArray[Any]:
        if not self.is_integer:
            return values.astype(self.dtype, copy=False)
        limits = np.iinfo(self.dtype)
        levels = np.round(values / self.scale) + self.zero_point
        return np.asarray(np.clip(levels, limits.min, limits.max), self.dtype)

    def values(self, levels: NDArray[Any]) -> NDArray[Any]:
        if (self.scale, self.zero_point) == (1, 0):
            return levels
        return self.scale * (levels.astype(np.float32) - self.zero_point)

    def completed(self, spec: InputSpec) -> InputSpec:
        """Returns the options for an input of this kind, in terms of real values.

        With no word on the range, it is the usual one that the levels span, if any. Options that
        lead to the type's own ends, such as 0 and 255 for uint8, speak of the levels themselves.
        """
        if not self.is_integer:
            return spec
        limits = np.iinfo(self.dtype)
        ends = np.array([limits.min, limits.max], np.float32)
        low, high = self.values(ends).tolist()
        if not spec.states_range:
            for usual in _USUAL_RANGES:
                if np.allclose((low, high), usual, rtol=0, atol=_RANGE_TOLERANCE * np.ptp(usual)):
                    return spec.model_copy(update={"input_range": usual})
            return spec
        black_and_white = np.outer([0, 1], np.ones(max(len(spec.mean), len(spec.std)), "f"))
        if np.allclose(spec.normalise(black_and_white).T, ends):
            return spec.model_copy(update={"input_range": (low, high), "mean": (0,), "std": (1,)})
        return spec
