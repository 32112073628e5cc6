"""`Model`: any model as tfinv uses it, whatever its framework."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tfinv.backend import Tensor, full_float32
from tfinv.data.images.arrays import standard_images
from tfinv.data.images.image_form import ImageForm
from tfinv.data.images.preprocessing import Preprocessing
from tfinv.data.images.spool import Images
from tfinv.errors import InputError
from tfinv.loading.adapters.adapter import Adapter, Batch, InputShape
from tfinv.loading.adapters.wrapped import WrappedAdapter, Wrapper
from tfinv.loading.class_labels import for_outputs
from tfinv.loading.input_spec import InputSpec
from tfinv.loading.inputs import Feeding, for_small_values, preprocessing_for
from tfinv.loading.map_layout import MapLayout
from tfinv.loading.metadata.metadata import Metadata
from tfinv.loading.outputs import (
    read_outputs,
    recognise_task,
    require_a_name_each,
    with_mask_classes,
)
from tfinv.runs.card import Card
from tfinv.tasks.class_scores import OutputKind
from tfinv.tasks.classification import Classification
from tfinv.tasks.masks import Masks
from tfinv.tasks.table import task_of
from tfinv.tasks.tags import Tags
from tfinv.tasks.task import Frame, Head, Task

if TYPE_CHECKING:
    import keras

_PIXELS_A_BATCH = 2**19
_LARGEST_BATCH = 256

Scoring: TypeAlias = Callable[[Batch], NDArray[np.float32]]
"""From a batch, as a model is fed, to its scores."""


@dataclass
class Tally:
    """How many images a model has been run on. Its fitted and faster forms share it."""

    passes: int = 0


@dataclass(frozen=True)
class Model:
    """A model that is ready to score images. `tfinv.load` returns one.

    A model that records no preprocessing gets one, and its task, from `fitted_to`.

    Attributes:
        name: What to call it in tables and messages.
        adapter: What runs it in its own framework.
        card: Its preprocessing, class names and origin, as far as they are known.
        input_spec: The options that it was loaded with.
        feeding: None until it is fitted to images.
        has_one_output: Whether its two scores are made from a single one.
        engine: A faster way to run it than its adapter's, if one was chosen.
        metadata: What its file says of it, if that has no card.
    """

    name: str
    adapter: Adapter = field(repr=False)
    card: Card = field(default_factory=Card)
    input_spec: InputSpec = field(default_factory=InputSpec, repr=False)
    tally: Tally = field(default_factory=Tally, repr=False, compare=False)
    feeding: Feeding | None = field(default=None, repr=False)
    has_one_output: bool = field(default=False, repr=False)
    engine: Scoring | None = field(default=None, repr=False)
    metadata: Metadata = field(default_factory=Metadata, repr=False)

    @property
    def model(self) -> Any:
        """The Keras model or the PyTorch module, if it is one. Otherwise None."""
        return self.adapter.own_object

    @property
    def keras_model(self) -> "keras.Model | None":
        return self.adapter.keras_model

    @property
    def preprocessing(self) -> Preprocessing:
        if self.card.preprocessing is None:
            raise InputError(f"{self.name} does not record its preprocessing.")
        return self.card.preprocessing

    @property
    def task(self) -> Task:
        return task_of(self.output, self.frame)

    @property
    def frame(self) -> Frame:
        canvas = self.card.preprocessing.canvas if self.card.preprocessing else (0, 0)
        names = self.class_names or ()
        threshold = self.input_spec.threshold
        if "threshold" not in self.input_spec.model_fields_set:
            threshold = self.card.threshold or threshold
        return Frame(canvas, self.adapter.layout, threshold, names)

    @property
    def head(self) -> Head:
        return self.metadata.head or self.adapter.head

    @property
    def named_task(self) -> str | None:
        """The one that the user names, or else the one that its file or its library states."""
        return self.input_spec.task or self.head.task

    @property
    def classification(self) -> Classification:
        """Its output as class scores, for work that takes any row of scores for those."""
        if self.output and not self.task.as_class_scores:
            self.require_classifier()
        return Classification(cast(OutputKind | None, self.task.as_class_scores))

    def require_classifier(self) -> None:
        if not isinstance(self.task, Classification):
            raise InputError(f"{self.name} gives {self.task.name}, and this takes a classifier.")

    def require_scores_of_classes(self, work: str) -> None:
        """Refuses all but classes and tags, also before it is fitted, if its task is stated."""
        task = self.task.name if self.output else self.named_task
        if task not in (None, Classification.name, Tags.name):
            raise InputError(
                f"{self.name} gives {task}, and {work} takes a model of classes or tags. "
                "`audit` and `evaluate` take this one."
            )

    @property
    def output(self) -> str | None:
        return self.card.output

    @property
    def class_names(self) -> tuple[str, ...] | None:
        return self.card.class_names

    @functools.cached_property
    def class_count(self) -> int:
        if self.class_names:
            return len(self.class_names)
        noise = np.random.default_rng(0).random((2, *self.preprocessing.canvas_shape), np.float32)
        return int(self.score(noise).shape[1])

    @functools.cached_property
    def map_layout(self) -> MapLayout | None:
        """Where its masks have their axes. None if it gives one row an image."""
        return MapLayout.of(self) if isinstance(self.task, Masks) else None

    @property
    def output_shape(self) -> tuple[int | None, ...]:
        """That of `score` for one image of any size."""
        return (None, None, self.map_layout.shape[2]) if self.map_layout else (self.class_count,)

    @property
    def input_shape(self) -> InputShape:
        """`(height, width, channels)` of its canvas; None where any size will do."""
        return self.adapter.input_shape

    # Scoring

    def predict(self, images: ArrayLike) -> NDArray[np.float32]:
        """Returns the outputs for images as the data holds them, not yet padded.

        They are `(count, classes)` scores, or what its task reads: see docs/tasks.md.
        """
        pixels = standard_images(images, "the given images")
        fitted = self.fitted_to(pixels, "the given images")
        if self.feeding is None and fitted.feeding == "read" and np.max(images) <= 1:
            fitted = fitted.with_preprocessing(for_small_values(fitted))
        return fitted.score_all(pixels)

    def score_all(self, images: Images) -> NDArray[np.float32]:
        """Like `predict`, for images that it has been fitted to."""
        batches = batch_slices(len(images), self.preprocessing.canvas)
        return np.concatenate([self.score(self.preprocessing(images[batch])) for batch in batches])

    def score(self, canvases: Tensor) -> NDArray[np.float32]:
        """Returns the scores of one batch of canvases in [0, 1]. The model must be fitted."""
        if self.engine is None:
            return self.read(self.run(canvases), len(canvases))
        self.tally.passes += len(canvases)
        return self.engine(self.feed(canvases))

    def feed(self, canvases: Tensor) -> Batch:
        """Returns canvases in the range and layout that the model itself takes."""
        return self.preprocessing.feed(canvases)

    def run(self, canvases: Tensor) -> object:
        """Returns what the model itself gives for one batch of canvases."""
        with full_float32():
            return self.adapter.predict(self.feed(canvases))

    def read(self, answer: object, count: int) -> NDArray[np.float32]:
        """Returns the scores in what the model itself gave for `count` images."""
        self.tally.passes += count
        return read_outputs(self, answer, count)

    def with_engine(self, engine: Scoring | None) -> Self:
        """Returns the same model, scored by this function or, for None, by its adapter."""
        return replace(self, engine=engine)

    # Settling what its card leaves open

    def file_form(self) -> ImageForm:
        """Returns how to decode image files for it. What it leaves open goes by the files."""
        if recorded := self.card.preprocessing:
            return recorded.form
        height, width, channels = self.input_shape
        given = self.input_spec
        form = given.form_over(self.metadata.form)
        size = form.image_size
        if given.image_size is None and height and width:
            size = (max(height - 2 * given.pad, 1), max(width - 2 * given.pad, 1))
        form = replace(form, image_size=size, channels=channels or form.channels)
        if size is None and not given.pad and (own := self.adapter.own_resizing()):
            return replace(form, image_size=own.image_size, resize=given.resize or own.resize)
        return form

    def fitted_to(self, images: Images, data_name: str, data_classes: int = 0) -> Self:
        """Returns the model with a preprocessing for these images, and with its task known."""
        preprocessing, feeding = preprocessing_for(self, images, data_name)
        card = replace(self.card, preprocessing=preprocessing)
        if self.card.preprocessing is None:
            is_known = self.input_spec.resized_by or self.metadata.form
            card = replace(card, is_resizing_assumed=not is_known)
        fitted = replace(self, card=card, feeding=feeding)
        if fitted.output and (self.feeding or not self.input_spec.task):
            return fitted
        output, width = recognise_task(fitted, images, data_classes)
        fitted = replace(fitted, card=replace(card, output=output))
        if isinstance(fitted.task, Masks):
            return replace(fitted, card=with_mask_classes(fitted, width))
        if width is not None:
            has_one_output = width == 1 and isinstance(fitted.task, Classification)
            fitted = replace(fitted, card=for_outputs(fitted.card, width))
            fitted = replace(fitted, has_one_output=has_one_output)
            require_a_name_each(fitted, width)
        return fitted

    def with_preprocessing(self, preprocessing: Preprocessing) -> Self:
        return replace(self, card=replace(self.card, preprocessing=preprocessing))

    # Making other models of it. It must be fitted, and is itself never changed.

    @property
    def why_untrainable(self) -> str | None:
        """A clause such as "it is no Keras model", or None if it has a `trainable_copy`."""
        return self.adapter.why_untrainable

    @property
    def why_unsavable(self) -> str | None:
        return self.adapter.why_unsavable

    @property
    def standard_card(self) -> Card:
        """The card of `as_keras`, which normalises inside and returns the scores alone."""
        return replace(self.card, preprocessing=self.preprocessing.unnormalised, score_output=None)

    def as_keras(self) -> "keras.Model":
        """Returns a Keras model as a network that does what `score` does, with the same weights."""
        from tfinv.loading.keras_networks import standardised

        return standardised(self.keras_model, self)

    def copy(self) -> "Model":
        """Returns the same model with weights of its own, unless it says why it is untrainable."""
        return self.with_adapter(self.adapter.copy(self))

    def trainable_copy(self, precision: str = "float32") -> "keras.Model":
        """Returns a Keras network that does what `score` does, for `with_weights` to take from."""
        if self.why_untrainable:
            raise InputError(f"{self.name} cannot be trained, as {self.why_untrainable}.")
        return self.adapter.trainable_copy(self, precision)

    def with_weights(self, weights: Sequence[NDArray[Any]]) -> "Model":
        """They are in the order of `adapter.get_weights`, and of a `trainable_copy`'s."""
        return self.with_adapter(self.adapter.with_weights(weights))

    def with_adapter(self, adapter: Adapter) -> "Model":
        """`adapter` is fed and read as this one's is."""
        return Model(self.name, adapter, self.card, self.input_spec, feeding=self.feeding)

    @functools.cached_property
    def at_any_size(self) -> "Model":
        """The same model, with any fixed image size lifted. It may still fail on another."""
        return self.with_adapter(self.adapter.at_any_size())

    @property
    def parts(self) -> tuple["Model", tuple[Wrapper, ...]]:
        """The model within any wrappers, and those."""
        adapter = self.adapter
        return (
            (adapter.core, adapter.wrappers) if isinstance(adapter, WrappedAdapter) else (self, ())
        )

    def wrap(self, *wrappers: Wrapper, innermost: bool = False) -> "Model":
        """Returns the model within these too. It takes canvases, and returns the scores alone."""
        if not wrappers:
            return self
        core, own = self.parts
        adapter = WrappedAdapter(core, (*wrappers, *own) if innermost else (*own, *wrappers))
        return Model(self.name, adapter, self.standard_card, feeding="recorded")


def batch_size(canvas: tuple[int, int]) -> int:
    """Returns how many images are scored at once: about the same memory whatever their size."""
    return min(max(_PIXELS_A_BATCH // (canvas[0] * canvas[1]), 1), _LARGEST_BATCH)


def batch_slices(count: int, canvas: tuple[int, int]) -> Iterator[slice]:
    size = batch_size(canvas)
    return (slice(start, min(start + size, count)) for start in range(0, count, size))
