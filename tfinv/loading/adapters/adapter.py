"""What an adapter is: the one interface behind which a model of any framework stands."""

import importlib.util
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tfinv.backend import Function, is_tensorflow
from tfinv.data.images.arrays import has_channels_first
from tfinv.data.images.image_form import ImageForm
from tfinv.data.images.preprocessing import Layout, Preprocessing
from tfinv.files import damaged
from tfinv.loading.input_spec import InputSpec
from tfinv.loading.keras_file import CustomObjects
from tfinv.loading.metadata.metadata import Metadata
from tfinv.runs.card import Card
from tfinv.tasks.task import Head

if TYPE_CHECKING:
    import keras

    from tfinv.loading.drop_in.interface import DropIn, Saved
    from tfinv.loading.model import Model

Batch: TypeAlias = NDArray[np.float32]
InputShape: TypeAlias = tuple[int | None, int | None, int | None]
GraphFormat: TypeAlias = Literal["tensorflow", "onnx", "pytorch"]

_GREY_LEVELS = (0, 128, 256)
# A model that divides its pixels by more than this, or subtracts more, was written for bytes.
_LEAST_SCALE_OF_BYTES = 20
_LARGEST_SCALE_OF_BYTES = 400


class Adapter(ABC):
    """Runs one model of one framework. Its class recognises and opens that framework's models.

    A subclass needs `predict`, and either `recognises_object` or `recognises_file`. It is made
    from the object, or from the file's path. Only making one may import its framework.

    Attributes:
        words: What `--help` and errors call its files. Empty if it reads none.
        suffixes: How its files end. They decide only for a file that no adapter recognises, so
            that a cut-off one is said to be so.
        adjustable: The options that may overrule what its files record.
        gives_keras_model: Whether its layers can be profiled, converted, trained and exported.
        runtime: The engine that `predict` itself uses, if it is one of tfinv's.
        graph_format: That of `graph`, or None if no engine can run it.
        fixed_batch: The one batch size that its graph takes, if it takes no other. For a graph
            that declares any, it is known only once `predict` has had several images.
        input_shape: `(height, width, channels)` of a canvas; None where any size will do.
        layout: The order of the axes that `predict` takes.
        output_names: The names of the outputs, if `predict` returns them in a list.
        own_object: The Keras model or the PyTorch module.
        why_untrainable: A clause, or None if `trainable_copy` and the methods on weights work.
        why_unsavable: A clause, or None if `save` works.
    """

    words: ClassVar[str] = ""
    suffixes: ClassVar[tuple[str, ...]] = ()
    adjustable: ClassVar[tuple[str, ...]] = ()
    gives_keras_model: ClassVar[bool] = False
    runtime: ClassVar[str | None] = None

    graph_format: GraphFormat | None = None
    fixed_batch: int | None = None
    input_shape: InputShape = (None, None, None)
    layout: Layout = "channels_last"
    output_names: Sequence[str] = ()
    keras_model: "keras.Model | None" = None
    own_object: Any = None
    why_untrainable: str | None = "it is neither a Keras model nor a PyTorch module"
    why_unsavable: str | None = "tfinv cannot write its format"

    def __init__(self, source: Any) -> None:
        self.source = source

    @abstractmethod
    def predict(self, batch: Batch) -> object:
        """Returns the model's own output, or a list or a mapping of several."""

    def graph(self, shape: tuple[int | None, ...]) -> Any:
        """Returns what `predict` computes on batches of this shape, for an engine.

        By `graph_format`, that is a `tf.function` with an input signature, an ONNX file's path, or
        a `torch.export.ExportedProgram`.
        """
        raise NotImplementedError

    # Finding and opening

    @classmethod
    def recognises_object(cls, model: object) -> bool:
        return False

    @classmethod
    def name_of_object(cls, model: object) -> str:
        return str(getattr(model, "name", None) or getattr(model, "__name__", "model"))

    @classmethod
    def recognises_file(cls, path: Path) -> bool:
        """Tells by content. The path may be a folder's."""
        return False

    @classmethod
    def locate(cls, path: Path) -> tuple[str, Path]:
        """Returns the model's name, and the path that the other methods get."""
        return path.stem, path

    @classmethod
    def read_card(cls, path: Path, given: InputSpec) -> Card:
        """Returns what the file records of the model, with the `adjustable` options applied."""
        return Card()

    @classmethod
    def read_metadata(cls, path: Path) -> Metadata:
        """Returns what a file with no card says of its input and its classes."""
        return Metadata()

    @classmethod
    def open(cls, path: Path, card: Card, custom_objects: CustomObjects) -> Self:
        return cls(path)

    @classmethod
    def require_keras(cls, name: str, path: Path | None, command: str) -> None:
        """Refuses a model for a command that takes Keras models, if it has a reason of its own."""
        return

    # What the model shows of its input and its output

    def read_input_range(self, shape: tuple[int, ...]) -> tuple[float, float] | None:
        """Returns black and white, if the model shows them. `shape` is that of one image."""
        return None

    def own_resizing(self) -> ImageForm | None:
        """Returns how a model of any size resizes its input before it looks at it, if it does."""
        return None

    def in_own_units(self, preprocessing: Preprocessing) -> Preprocessing:
        """Converts a range that the user gave into the values that `predict` takes."""
        return preprocessing

    @property
    def head(self) -> Head:
        return Head()

    # Making other models of it. `model` is the one that this adapter runs.

    def copy(self, model: "Model") -> "Adapter":
        """Returns one with weights of its own, or else one that says `why_untrainable`."""
        return self

    def trainable_copy(self, model: "Model", precision: str) -> "keras.Model":
        """Returns a Keras network from canvases to scores, whose weights are `get_weights`."""
        raise NotImplementedError(self.why_untrainable)

    def get_weights(self) -> list[NDArray[Any]]:
        raise NotImplementedError(self.why_untrainable)

    def with_weights(self, weights: Sequence[NDArray[Any]]) -> "Adapter":
        raise NotImplementedError(self.why_untrainable)

    def at_any_size(self) -> "Adapter":
        """Lifts a size that the model only declares. It may raise anything."""
        return self

    # Handing a repair back

    def why_no_wrappers(self, drop_in: "DropIn") -> str | None:
        """Says, in a clause, why `save` would fail with wrappers, if that can be found out now."""
        return None

    def join(self, drop_in: "DropIn") -> "Adapter | None":
        """Returns the wrapped model as one object of this framework, if there can be one."""
        return None

    def save(self, drop_in: "DropIn", folder: Path) -> "Saved":
        raise NotImplementedError(self.why_unsavable)


class FunctionAdapter(Adapter):
    """A function from a NumPy batch, channels last, to outputs."""

    why_unsavable = "it is a function"

    @classmethod
    def recognises_object(cls, model: object) -> bool:
        return callable(model)

    def predict(self, batch: Batch) -> object:
        return self.source(batch)


def canvas_and_layout(declared: Sequence[int | None]) -> tuple[InputShape, Layout]:
    """Reads the shape that a model declares for one image."""
    if len(declared) == 2:
        return (declared[0], declared[1], 1), "no_channel_axis"
    first, second, third = declared
    if has_channels_first(declared):
        return (second, third, first), "channels_first"
    return (first, second, third), "channels_last"


def first_bytes(path: Path) -> bytes:
    """Returns enough of a file to tell its format, and nothing of a folder."""
    if not path.is_file():
        return b""
    try:
        with path.open("rb") as file:
            return file.read(32)
    except OSError as error:
        raise damaged(path, error) from error


def why_missing(extra: str, *packages: str) -> str | None:
    """Names, in a clause, the first of the packages that is not installed."""
    missing = [name for name in packages if importlib.util.find_spec(name) is None]
    return f"that needs {missing[0]}, from tfinv's `{extra}` extra" if missing else None


def why_not_traced() -> str | None:
    """Says, in a clause, why Keras' layers cannot join a graph of TensorFlow."""
    return None if is_tensorflow() else "that needs KERAS_BACKEND=tensorflow"


class Reached(BaseException):
    """Carries a layer's input out of a call. Keras would rewrap an `Exception`."""


def range_of(stem: Function, shape: tuple[int, ...]) -> tuple[float, float] | None:
    """Returns black and white, or None if the model's scaling does not tell them.

    `stem` gives what the model's first learned layer gets of a batch. Going by values and not by
    layer types covers `Rescaling`, `Normalization`, `preprocess_input` and a plain `x / 255` alike.
    """
    greys = np.stack([np.full(shape, level, np.float32) for level in _GREY_LEVELS])
    try:
        black, middle, end = stem(greys)
    except Exception:  # a user's model may raise anything, and scoring will say what
        return None
    gain = np.abs(end - black).max() / _GREY_LEVELS[-1]
    offset = np.abs(black).max()
    is_linear = np.allclose(2 * middle, black + end, rtol=0, atol=10 * gain)
    if not gain or not is_linear or np.allclose((gain, offset), (1, 0), atol=1e-2):
        return None
    if gain * _LARGEST_SCALE_OF_BYTES < 1:  # more bits, unless it divides by 255 twice
        is_plain = not offset and not np.isclose(gain * 255**2, 1, rtol=1e-3)
        return (0, round(1 / float(gain))) if is_plain else None
    if max(1, offset) > _LEAST_SCALE_OF_BYTES * gain:
        return 0, 255
    return (0, 1) if gain >= 1 else None
