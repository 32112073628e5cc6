"""Any model as tfinv uses it: scores for a batch, and a card that says how to feed it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self, TypeAlias

import keras
import numpy as np
from numpy.typing import ArrayLike, NDArray

from tfinv.backend import Function, Tensor, never_alone
from tfinv.data.arrays import has_channels_first, standard_images
from tfinv.data.image_form import ImageForm
from tfinv.data.image_set import Images, describe_shape
from tfinv.data.preprocessing import Preprocessing, require_fit
from tfinv.errors import InputError, first_line, warn
from tfinv.graph.hub_tasks import without_preprocessor
from tfinv.loading.input_range import declares_range, keras_stem, range_of, torch_stem
from tfinv.loading.input_spec import InputSpec
from tfinv.loading.interface import first_resizing, input_shape_of
from tfinv.loading.outputs import checked_scores, output_kind, two_class_scores
from tfinv.loading.quantisation import Quantisation
from tfinv.loading.torch_modules import is_torch_module, torch_channels, torch_forward
from tfinv.runs.card import Card, OutputKind
from tfinv.spelling import spell

_PIXELS_A_BATCH = 2**19
_LARGEST_BATCH = 256
_TRIAL_BATCHES = (13, 3)

Feeding: TypeAlias = Literal["recorded", "given", "read", "assumed"]
"""How its input's range is known: from its card, from the user, from its graph, or not at all."""


@dataclass
class Tally:
    """How many images a model has been run on. Copies of a classifier share it."""

    passes: int = 0


@dataclass(frozen=True)
class Model:
    """A model that is ready to score images. `tfinv.load` returns one.

    Attributes:
        name: What to call it in tables and messages.
        card: Its preprocessing, class names and origin, as far as they are known.
        model: The Keras model, if it is one.
        input_spec: The options that it was loaded with.
        quantisation: The type that a stored graph takes.
        feeding: None until it is fitted to images, if not known before.
        has_one_output: Whether its two scores are made from a single one.
    """

    name: str
    _forward: Callable[[NDArray[np.float32]], Any] = field(repr=False)
    card: Card = field(default_factory=Card)
    model: keras.Model | None = None
    _declared_shape: Sequence[int | None] = field(default=(None, None, None), repr=False)
    input_spec: InputSpec = field(default_factory=InputSpec, repr=False)
    tally: Tally = field(default_factory=Tally, repr=False, compare=False)
    quantisation: Quantisation = field(default=Quantisation(np.dtype("float32")), repr=False)
    feeding: Feeding | None = field(default=None, repr=False)
    has_one_output: bool = field(default=False, repr=False)
    _stem: Function | None = field(default=None, repr=False)

    @property
    def class_names(self) -> tuple[str, ...] | None:
        return self.card.class_names

    @property
    def preprocessing(self) -> Preprocessing:
        if self.card.preprocessing is None:
            raise InputError(f"{self.name} does not record its preprocessing.")
        return self.card.preprocessing

    @property
    def output(self) -> OutputKind | None:
        return self.card.output

    @property
    def input_shape(self) -> tuple[int | None, int | None, int | None]:
        """`(height, width, channels)` of its canvas; None where any size will do."""
        first, second, third = (*self._declared_shape, 1)[:3]
        return (second, third, first) if self.is_channels_first else (first, second, third)

    @property
    def is_channels_first(self) -> bool:
        return not self.lacks_channel_axis and has_channels_first(self._declared_shape)

    @property
    def lacks_channel_axis(self) -> bool:
        return len(self._declared_shape) == 2

    def predict(self, images: ArrayLike) -> NDArray[np.float32]:
        """Returns `(count, classes)` scores for images as the data holds them, not yet padded."""
        pixels = standard_images(images, "the given images")
        fitted = self.fitted_to(pixels, "the given images")
        is_newly_read = self.feeding is None and fitted.feeding == "read"
        is_rescaled = is_newly_read and fitted.input_spec.rescales and np.max(images) <= 1
        if is_rescaled and self.model is not None and not declares_range(self.model):
            ends = tuple(map(round, fitted.input_spec.input_range))
            warn(
                f"The arithmetic in {self.name} suits {ends[0]} to {ends[1]}, and these values in "
                f"0 to 1 go in as they are. Pass {spell('input_range', ends)} to have them scaled."
            )
            fitted = replace(fitted, input_spec=self.input_spec)
        return fitted.score_all(pixels)

    def score_all(self, images: Images) -> NDArray[np.float32]:
        """Like `predict`, for images that it has been fitted to."""
        batches = batch_slices(len(images), self.preprocessing.canvas)
        return np.concatenate([self.score(self.preprocessing(images[batch])) for batch in batches])

    def score(self, canvases: Tensor) -> NDArray[np.float32]:
        """Returns the scores of one batch of canvases in [0, 1]."""
        return self.read(self._forward(self.feed(canvases)), len(canvases))

    def read(self, answer: Any, count: int) -> NDArray[np.float32]:
        """Returns the scores in what the model itself gave for `count` images."""
        self.tally.passes += count
        scores = self._checked(self._class_output(answer), count)
        return two_class_scores(scores, self.output, self.name) if scores.shape[1] == 1 else scores

    def feed(self, canvases: Tensor) -> NDArray[np.float32]:
        """Returns canvases in the range and layout that the model itself takes."""
        values = self.input_spec.normalise(keras.ops.convert_to_numpy(canvases))
        if self.lacks_channel_axis:
            return values[..., 0]
        return (
            np.ascontiguousarray(np.moveaxis(values, -1, 1)) if self.is_channels_first else values
        )

    def _class_output(self, answer: Any) -> Any:
        is_list = isinstance(answer, tuple | list) and all(np.ndim(item) > 1 for item in answer)
        if is_list or isinstance(answer, Mapping):
            answer = self.pick_output(answer)
        return answer.detach().cpu().float() if hasattr(answer, "detach") else answer

    def pick_output(self, outputs: Mapping[str, Any] | Sequence[Any]) -> Any:
        if not isinstance(outputs, Mapping):
            names = getattr(self.model, "output_names", None) or map(str, range(len(outputs)))
            outputs = dict(zip(names, outputs, strict=False))
        return self.input_spec.pick_output(outputs, self.name)

    def fed_as(self, input_spec: InputSpec) -> Self:
        """Adds options. Those that it was loaded with stay."""
        given = self.input_spec.filled_from(input_spec)
        completed = self.quantisation.completed(given)
        is_read = completed.states_range and not given.states_range
        return replace(self, input_spec=completed, feeding="read" if is_read else self.feeding)

    def file_form(self) -> ImageForm:
        """Returns how to decode image files for it. What it leaves open goes by the files."""
        if known := self.card.preprocessing:
            return known.form
        (height, width, channels), given = self.input_shape, self.input_spec
        size = given.image_size
        if size is None and height and width:
            size = (max(height - 2 * given.pad, 1), max(width - 2 * given.pad, 1))
        form = replace(given.image_form, image_size=size, channels=channels)
        if size is None and not given.pad and (layer := first_resizing(self.model)):
            resize = given.resize or ("crop" if layer.crop_to_aspect_ratio else "stretch")
            return replace(form, image_size=(layer.height, layer.width), resize=resize)
        return form

    def fitted_to(self, images: Images, data_name: str, data_classes: int = 0) -> Self:
        """Returns a copy whose card has a preprocessing for these images and a kind of output."""
        _, height, width, channels = images.shape
        recorded, given = self.card.preprocessing, self.input_spec
        preprocessing = recorded or Preprocessing.of(
            given.image_form, given.image_size or (height, width), channels, given.pad
        )
        expected = preprocessing.canvas_shape if recorded else self.input_shape
        require_fit(self.name, expected, images, data_name, preprocessing)
        if recorded and recorded.image_size != (height, width):
            warn(
                f"{self.name} was trained on {describe_shape(recorded.image_size)} images, so the "
                f"{height}x{width} images of {data_name} are resized to that."
            )
        fitted = replace(self, card=replace(self.card, preprocessing=preprocessing))
        if self.feeding is None:
            fitted = replace(fitted, feeding="recorded") if recorded else fitted._with_range()
        return fitted if self.output else fitted._with_output(images, data_classes)

    def _with_range(self) -> Self:
        spec = self.input_spec
        if spec.states_range:
            return replace(self, feeding="given")
        shape = self.feed(np.zeros((1, *self.preprocessing.canvas_shape), np.float32)).shape[1:]
        if ends := self._stem and range_of(self._stem, shape):
            read = spec.model_copy(update={"input_range": ends})
            return replace(self, input_spec=read, feeding="read")
        return replace(self, feeding="assumed")

    def _with_output(self, images: Images, data_classes: int) -> Self:
        """Tries two batch sizes, since an output that ignores the batch may fit one by chance."""
        positions = np.linspace(0, len(images) - 1, sum(_TRIAL_BATCHES)).astype(int)
        first, second = (
            self._try_out(self.preprocessing(images[part]))
            for part in np.split(positions, _TRIAL_BATCHES[:1])
        )
        if first.shape[1] != second.shape[1]:
            raise InputError(
                f"{self.name} gives {first.shape} scores for {len(first)} images and "
                f"{second.shape} for {len(second)}. Wrap it in a model that returns one row of "
                "class scores an image."
            )
        scores = np.vstack([first, second])
        classes = len(self.class_names or ()) or data_classes
        output = self.input_spec.scores or output_kind(scores, self.model, classes)
        card = replace(self.card, output=output)
        return replace(self, card=card, has_one_output=scores.shape[1] == 1)

    def _try_out(self, canvases: Tensor) -> NDArray[np.float32]:
        self.tally.passes += len(canvases)
        try:
            answer = self._class_output(self._forward(self.feed(canvases)))
        except InputError:
            raise
        except Exception as error:  # the user's model may raise anything
            raise InputError(
                f"{self.name} fails on {describe_shape(canvases.shape[1:])} images "
                f"({first_line(error)}). Check the data, {spell('image_size')} and {spell('pad')}."
            ) from error
        return self._checked(answer, len(canvases))

    def _checked(self, answer: Any, count: int) -> NDArray[np.float32]:
        scores = checked_scores(answer, count, self.name)
        if self.class_names and len(self.class_names) != max(scores.shape[1], 2):
            is_given = self.input_spec.class_names
            raise InputError(
                f"{self.name} has {scores.shape[1]:,} outputs, but "
                f"{spell('class_names') if is_given else 'its record'} lists "
                f"{len(self.class_names):,} classes. Give one name for each output, in order."
            )
        return scores


def as_model(model: object, name: str | None = None, card: Card | None = None) -> Model:
    """Wraps a Keras or PyTorch model, or a function from a NumPy batch of canvases to scores."""
    if isinstance(model, Model):
        return replace(model, name=name or model.name, card=card or model.card, tally=Tally())
    if isinstance(model, keras.Model):
        name = name or model.name
        plain = without_preprocessor(model)
        forward, shape = never_alone(plain.predict_on_batch), input_shape_of(plain, name)
        return Model(name, forward, card or Card(), plain, shape, _stem=keras_stem(plain))
    if is_torch_module(model):
        forward, shape = torch_forward(model), (None, None, torch_channels(model))
        stem = torch_stem(model, forward)
        return Model(name or "model", forward, card or Card(), None, shape, _stem=stem)
    if not callable(model):
        raise InputError(
            "Expected a Keras model, a PyTorch module, a function or a path, not "
            f"{type(model).__name__}."
        )
    return Model(name or getattr(model, "__name__", "model"), model, card or Card())


def batch_slices(count: int, canvas: tuple[int, int]) -> Iterator[slice]:
    """Cuts `count` images into batches of about the same memory whatever their size."""
    size = min(max(_PIXELS_A_BATCH // (canvas[0] * canvas[1]), 1), _LARGEST_BATCH)
    return (slice(start, min(start + size, count)) for start in range(0, count, size))
