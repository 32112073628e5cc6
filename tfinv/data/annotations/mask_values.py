"""What the values of a set's masks stand for. One mask cannot tell if 255 is an object."""

import functools
from abc import abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from tfinv.data.annotations.label_set import IGNORED, LabelSet
from tfinv.data.splits import sample_positions
from tfinv.data.text import some
from tfinv.errors import InputError

COLOURED = 2**24
"""Is added to a colour that is packed into one number, which no class has."""

_MASKS_TO_SURVEY = 100
_WHITE = 255
_FLAT_SIDE = 5
_LARGEST_CLASS = 2**15 - 1
_LARGEST_USUAL_CLASS = 32
_AS_INDICES = "Save the masks as grey or palette PNGs that hold each pixel's class number."


@dataclass(frozen=True)
class _Meaning:
    """`white` is the value of the object, if the masks have only that and black."""

    values: Sequence[int]
    white: int | None = None
    is_blurred: bool = False


class MaskSet(LabelSet):
    """Masks of any origin. A subclass gives their stored values."""

    task = "masks"

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def stored(self, position: int) -> NDArray[Any]:
        """Returns `(height, width)` whole numbers."""

    @abstractmethod
    def name_of(self, position: int) -> str: ...

    def is_lossy(self, position: int) -> bool:
        return False

    @property
    def surveyed(self) -> list[int]:
        return list(sample_positions(len(self), _MASKS_TO_SURVEY).tolist())

    @property
    def is_black_and_white(self) -> bool:
        return self._meaning.white is not None

    @property
    def class_names(self) -> Mapping[int, str]:
        values = (0, 1) if self.is_black_and_white else self._meaning.values
        return {value: str(value) for value in values if value >= 0 and value != _WHITE}

    def label(self, position: int) -> NDArray[np.int16]:
        values, white = self.stored(position), self._meaning.white
        if white is None and values.max() <= _LARGEST_CLASS and not self.is_lossy(position):
            return np.where((values < 0) | (values == _WHITE), IGNORED, values).astype(np.int16)
        if white and (self._meaning.is_blurred or ((values <= 0) | (values == white)).all()):
            return np.where(values < 0, IGNORED, values > white / 2).astype(np.int16)
        raise InputError(f"{self.name_of(position)} has other values than the rest. {_AS_INDICES}")

    @functools.cached_property
    def _meaning(self) -> _Meaning:
        pixels: Counter[int] = Counter()
        flat: Counter[int] = Counter()  # of masks that may be blurred: those in areas of one value
        by_mask: dict[int, set[int]] = {}
        for position in dict.fromkeys([*self.surveyed, *range(len(self))]):
            if len(by_mask) >= _MASKS_TO_SURVEY and max(pixels) > 0:  # objects may be rare
                break
            mask = self.stored(position)
            by_mask[position] = set(own := _counts(mask))
            pixels.update(own)
            if self.is_lossy(position) or any(_LARGEST_USUAL_CLASS < v < _WHITE for v in own):
                flat.update(_counts(mask[_is_flat(mask)]))
        values = sorted(value for value in pixels if value >= 0)
        richest = self.name_of(max(by_mask, key=lambda position: len(by_mask[position])))
        lit = [value for value in values if value]
        if len(lit) == 1 and lit[0] >= _WHITE:
            return _Meaning(values, lit[0], any(map(self.is_lossy, by_mask)))
        if lit and lit[-1] > _LARGEST_CLASS:
            what = "colours" if lit[-1] >= COLOURED else "values"
            raise InputError(
                f"The masks, such as {richest}, have {len(values):,} {what}, which do not say "
                f"which class each is. {_AS_INDICES}"
            )
        lossy = [position for position in by_mask if self.is_lossy(position)]
        fringes = [v for v in lit if _LARGEST_USUAL_CLASS < v < _WHITE and v not in flat]
        if lossy or len(fringes) > max(len(flat), 2):
            grey = sum(count for value, count in flat.items() if 0 < value < _WHITE - 1)
            bright = sum(count for value, count in pixels.items() if value > _WHITE / 2)
            if lit and _WHITE - 1 <= lit[-1] <= _WHITE and grey <= bright / 50:
                return _Meaning(values, _WHITE, is_blurred=True)
            cause = "is a JPEG" if lossy else "has smoothed edges"
            raise InputError(
                f"{self.name_of(lossy[0]) if lossy else richest} {cause}, and the masks are not "
                f"black and white, so their values ({some(list(map(str, values)))}) are not all "
                f"classes. {_AS_INDICES} Resize them only by the nearest neighbour."
            )
        if lit == [1, _WHITE] and not any({1, _WHITE} <= own for own in by_mask.values()):
            one, white = (next(n for n in by_mask if v in by_mask[n]) for v in lit)
            raise InputError(
                f"{self.name_of(one)} has the value 1 and {self.name_of(white)} has 255, which "
                "could be the same class or no label. Save all the masks alike."
            )
        return _Meaning(values)


def _counts(values: NDArray[Any]) -> dict[int, int]:
    distinct, counts = np.unique(values, return_counts=True)
    return dict(zip(distinct.tolist(), counts.tolist(), strict=True))


def _is_flat(mask: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray(scipy.ndimage.morphological_gradient(mask, _FLAT_SIDE) == 0)


def have_one_shape(first: Sequence[float], second: Sequence[float]) -> bool:
    """Tells whether two sizes differ only by a scale, and by rounding."""
    return abs(first[0] * second[1] - first[1] * second[0]) <= max(*first, *second)
