"""What SavedModels, ONNX files and LiteRT files share: a fixed graph with named ends."""

import contextlib
import importlib
import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tfinv.data.images.preprocessing import Preprocessing
from tfinv.errors import InputError, first_line, warn
from tfinv.loading.adapters.adapter import Adapter, Batch, canvas_and_layout
from tfinv.loading.export_layout import (
    CANVAS_SIGNATURE,
    DEFAULT_SIGNATURE,
    EXPORT_CARD,
    card_beside,
    read_export_card,
)
from tfinv.loading.input_spec import InputSpec
from tfinv.loading.keras_file import CustomObjects
from tfinv.loading.metadata.metadata import Metadata
from tfinv.runs.card import Card
from tfinv.spelling import spell
from tfinv.storage import current, read_whole

Arrays: TypeAlias = dict[str, NDArray[Any]]
Shapes: TypeAlias = Mapping[str, Sequence[Any]]
"""The shape of each input, as its runtime writes it."""

_IMAGE_AXES = (3, 4)  # grey images may lack the channel axis
_FEWEST_PIXELS = 16
_USUAL_RANGES = ((-1.0, 1.0), (0.0, 255.0))
# A range is calibrated on sample images, which need not reach black and white.
_RANGE_TOLERANCE = 0.05


@dataclass(frozen=True)
class TensorType:
    """A whole number, or level, stands for `scale * (level - zero_point)`; a float for itself."""

    dtype: np.dtype[Any]
    scale: float = 1.0
    zero_point: int = 0

    @property
    def end_levels(self) -> NDArray[np.float32] | None:
        """The least and the greatest level. Floats have none."""
        if self.dtype.kind not in "iu":
            return None
        limits = np.iinfo(self.dtype)
        return np.array([limits.min, limits.max], np.float32)

    def quantise(self, values: Batch) -> NDArray[Any]:
        if self.dtype.kind not in "iu":
            return values.astype(self.dtype, copy=False)
        limits = np.iinfo(self.dtype)
        levels = np.round(values / self.scale) + self.zero_point
        return np.asarray(np.clip(levels, limits.min, limits.max), self.dtype)

    def dequantise(self, levels: NDArray[Any]) -> NDArray[Any]:
        if (self.scale, self.zero_point) == (1, 0):
            return levels
        return self.scale * (levels.astype(np.float32) - self.zero_point)


class GraphAdapter(Adapter):
    """Adapts a graph that takes another type than float32, only one batch size, or flat images.

    Args:
        shapes: Those of the graph's inputs. Any but one batch of images is refused.
    """

    input_type: TensorType
    why_untrainable = "its graph is fixed"

    def __init__(self, path: Path, shapes: Shapes) -> None:
        super().__init__(path)
        self._row = _row_of_pixels(shapes)
        if not (self._row or _takes_images(shapes)):
            listed = ", ".join(f"{name} {list(shape)}" for name, shape in shapes.items())
            raise InputError(
                f"{path} must take one batch of images (batch, height, width, channels), but takes "
                f"{listed or 'none'}. Export it in that form, or wrap it in a Python function."
            )
        ((self.input_name, shape),) = shapes.items()
        sides = known_sides(shape)
        self.fixed_batch = sides[0]
        self.input_shape, self.layout = canvas_and_layout((None, None) if self._row else sides[1:])
        if self._row:
            self.why_unsavable = "it takes flattened images"

    @property
    def takes_float_images(self) -> bool:
        """Whether an engine can feed its graph as `predict` is fed."""
        return self.input_type.dtype == np.float32 and not self._row

    @abstractmethod
    def run(self, batch: NDArray[Any]) -> Arrays:
        """Returns the real values of each output, for a batch of the graph's own type and size."""

    @classmethod
    def read_card(cls, path: Path, given: InputSpec) -> Card:
        in_version = path.stem == "model" and not current(card_beside(path)).exists()
        card_file = path.parent / EXPORT_CARD if in_version else card_beside(path)
        return read_whole(_read_card, card_file)

    @classmethod
    def open(cls, path: Path, card: Card, custom_objects: CustomObjects) -> Self:
        open_file = super().open
        return read_whole(lambda file: open_file(file, card, custom_objects), path)

    def predict(self, batch: Batch) -> object:
        levels = self.input_type.quantise(self._flattened(batch, self._row) if self._row else batch)
        if self.fixed_batch:
            return self._run_in_parts(levels, self.fixed_batch)
        try:
            outputs = self.run(levels)
        except Exception:  # each runtime has its own kinds
            if traced := self._run_as_traced(levels):
                return traced
            raise
        if len(batch) == 1 or _has_rows(outputs, len(batch)):
            return outputs
        return self._run_as_traced(levels) or outputs

    def traced_batches(self) -> Iterable[int]:
        """Returns the batch sizes that it may hold inside, though it declares any."""
        return (1,)

    def _run_as_traced(self, batch: NDArray[Any]) -> Arrays | None:
        """Finds the one batch size that works, if there is one, and keeps to it from now on."""
        for size in self.traced_batches():
            self.fixed_batch = size
            with contextlib.suppress(Exception):  # the first failure is the one to report
                if _has_rows(outputs := self._run_in_parts(batch, size), len(batch)):
                    return outputs
        self.fixed_batch = None
        return None

    def _flattened(self, batch: Batch, row: tuple[int, ...]) -> Batch:
        if batch[0].size != (count := math.prod(row)):
            side = math.isqrt(count)
            size = spell("image_size", (side, side)) if side**2 == count else spell("image_size")
            raise InputError(
                f"{self.source} takes a row of {count:,} numbers, and does not say of what. If it "
                f"is a flattened grey image, give its height and width: {size}. Otherwise wrap the "
                "model in a Python function."
            )
        return batch.reshape(-1, *row)

    def _run_in_parts(self, batch: NDArray[Any], size: int) -> Arrays:
        def joined(parts: Sequence[Any]) -> NDArray[Any]:
            if np.shape(parts[0])[:1] == (size,):
                return np.concatenate(parts)[: len(batch)]
            # The graph has dropped the batch axis: plain for one image, and refused for more.
            return np.stack(parts) if size == 1 else np.asarray(parts[0])

        filled = batch[np.arange(len(batch) + -len(batch) % size) % len(batch)]
        parts = [self.run(part) for part in np.split(filled, len(filled) // size)]
        return {name: joined([part[name] for part in parts]) for name in parts[0]}

    def read_input_range(self, shape: tuple[int, ...]) -> tuple[float, float] | None:
        """Returns the usual range that the levels span, if there is one."""
        if (levels := self.input_type.end_levels) is None:
            return None
        span = self.input_type.dequantise(levels)
        for usual in _USUAL_RANGES:
            if np.allclose(span, usual, rtol=0, atol=_RANGE_TOLERANCE * np.ptp(usual)):
                return usual
        return None

    def in_own_units(self, preprocessing: Preprocessing) -> Preprocessing:
        """Options that lead to the type's own ends, as 0 and 255 do for uint8, speak of levels."""
        levels = self.input_type.end_levels
        if levels is None or not np.allclose(preprocessing.black_and_white.T, levels):
            return preprocessing
        low, high = self.input_type.dequantise(levels).tolist()
        return replace(preprocessing, input_range=(low, high), mean=(0.0,), std=(1.0,))


def by_preference(signatures: Iterable[str]) -> list[str]:
    """An export's canvas signature comes first, since transforms act on the canvas."""
    return sorted(
        signatures, key=lambda key: (key != CANVAS_SIGNATURE, key != DEFAULT_SIGNATURE, key)
    )


def first_with_images(signatures: Mapping[str, Shapes]) -> str:
    """Returns the first of all if none takes images, so that its inputs can be reported."""
    return min(signatures, key=lambda key: not _takes_images(signatures[key]))


def known_sides(shape: Sequence[Any]) -> list[int | None]:
    """Runtimes write an open side as None, as -1 or as a name."""
    return [side if isinstance(side, int) and side > 0 else None for side in shape]


def metadata_or_none(read: Callable[[Path], Metadata], path: Path) -> Metadata:
    """Metadata that is not understood does not keep a sound graph from running."""
    try:
        return read_whole(read, path)
    except InputError:
        raise
    except Exception as error:  # each parser has its own kinds
        warn(
            f"The metadata of {path} is not understood ({first_line(error)}), and is not used. "
            f"Give {spell('class_names')}, {spell('input_range')}, {spell('mean')} and "
            f"{spell('std')} yourself."
        )
        return Metadata()


def cannot_run(runtime: str, path: Path, error: BaseException | str) -> InputError:
    return InputError(
        f"{runtime} cannot run {path} ({first_line(error)}). Upgrade it, or export the model with "
        "standard operations only."
    )


def import_runtime(name: str, extra: str, path: Path) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(f"{path} needs {name}. Install tfinv with its `{extra}` extra.") from error


def _read_card(path: Path) -> Card:
    card = read_export_card(path)
    if card.preprocessing is None or Card.read(path).score_output:  # a repair keeps the interface
        return card
    # An export pads inside, so its canvas is out of reach.
    return replace(card, preprocessing=replace(card.preprocessing, pad=0), configuration=None)


def _has_rows(outputs: Arrays, count: int) -> bool:
    return any(np.shape(output)[:1] == (count,) for output in outputs.values())


def _row_of_pixels(shapes: Shapes) -> tuple[int, ...] | None:
    """Returns the shape of an image, if the only input takes it as `(784,)` or `(784, 1)`, say."""
    sides = known_sides(next(iter(shapes.values())))[1:] if len(shapes) == 1 else []
    row = tuple(side or 0 for side in sides)
    return row if row and math.prod(row) == max(row) >= _FEWEST_PIXELS else None


def _takes_images(shapes: Shapes) -> bool:
    return len(shapes) == 1 and all(len(shape) in _IMAGE_AXES for shape in shapes.values())
