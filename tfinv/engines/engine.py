"""What an engine is: a runtime that a model's graph can be moved into."""

import importlib.util
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, TypeAlias

import numpy as np

from tfinv.errors import InputError
from tfinv.loading.adapters.adapter import Batch, GraphFormat
from tfinv.loading.model import Model
from tfinv.loading.outputs import read_outputs, scores_agree
from tfinv.tasks.task import Outputs

Precision: TypeAlias = Literal["float32", "mixed_bfloat16"]
Forward: TypeAlias = Callable[[Batch], object]
"""From a batch, as the model is fed, to the one of its outputs that is measured."""

_MODELS: dict[GraphFormat, str] = {
    "tensorflow": "a Keras model on TensorFlow or a SavedModel",
    "onnx": "an ONNX file",
    "pytorch": "a PyTorch module",
}


class DisagreementError(Exception):
    """An engine does not give the plain model's scores."""


@dataclass(frozen=True)
class Probe:
    """One whole batch of real images, as the model is fed, and the plain model's scores."""

    model: Model
    batch: Batch
    expected: Outputs

    def place_among(self, outputs: Sequence[object]) -> int:
        """Finds the measured output by its values, since converters rename and reorder them.

        `outputs` are for the batch's first images.
        """
        for place, output in enumerate(outputs):
            count = len(np.atleast_1d(np.asarray(output)))
            try:
                if scores_agree(read_outputs(self.model, output, count), self.expected[:count]):
                    return place
            except InputError:  # that one is no row of scores
                continue
        raise DisagreementError


@dataclass(frozen=True)
class Variant:
    """One way in which an engine can run a model. Building it may raise anything.

    Attributes:
        seconds: About how long building takes, for a model of ResNet-50's size.
        speedup: What it can gain at most, as a rule, over the plain model or an earlier variant.
    """

    build: Callable[[], Forward]
    seconds: float
    speedup: float
    precision: Precision = "float32"


class Engine(ABC):
    """A runtime, with one model to run. Only a variant's `build` may take time.

    Attributes:
        packages: What must be installed.
        formats: The graphs that it can take.
    """

    name: ClassVar[str]
    packages: ClassVar[tuple[str, ...]]
    formats: ClassVar[tuple[GraphFormat, ...]]

    def __init__(self, probe: Probe) -> None:
        self.probe = probe
        self.adapter = probe.model.adapter

    @classmethod
    def obstacle(cls, model: Model) -> str | None:
        """Returns a clause that says why it cannot run the model, if that shows without trying."""
        if model.adapter.graph_format not in cls.formats:
            return f"it takes only {', or '.join(_MODELS[each] for each in cls.formats)}"
        missing = [name for name in cls.packages if importlib.util.find_spec(name) is None]
        return f"{missing[0]} is not installed" if missing else None

    @abstractmethod
    def variants(self) -> Iterator[Variant]:
        """Yields the plainest first, and those in float32 before any other.

        Each may rest on the first, since none follows if that fails or is not worth building.
        """
