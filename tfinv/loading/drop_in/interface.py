"""What stays the same in a repair: how the model is fed, and what each of its outputs means."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from keras import ops
from numpy.typing import NDArray

from tfinv.backend import Tensor
from tfinv.layers._common import first_largest
from tfinv.loading.adapters.adapter import Adapter
from tfinv.loading.adapters.wrapped import Wrapper
from tfinv.loading.keras_networks import as_type
from tfinv.loading.model import Model
from tfinv.loading.outputs import as_array, named_outputs, score_output
from tfinv.runs.card import Card

_TOLERANCE = 2e-3  # admits half precision
_LEAST_PROBABILITY = 1e-30


class Saved(NamedTuple):
    """A repair on disk.

    Attributes:
        model: That file, opened again in its own runtime.
        runtime: What to call that runtime.
        remarks: In sentences, all in which it is not used as the original is.
    """

    path: Path
    model: Model
    runtime: str
    remarks: Sequence[str] = ()


class OutputForm(NamedTuple):
    """How one of a model's outputs follows from its class scores. `shape` is an image's."""

    compute: Callable[[Tensor], Tensor]
    shape: tuple[int, ...]
    dtype: str

    def __call__(self, scores: Tensor) -> Tensor:
        values = self.compute(scores)
        if tuple(values.shape[1:]) != self.shape:
            values = ops.reshape(values, (-1, *self.shape))
        return as_type(values, self.dtype)


@dataclass(frozen=True)
class DropIn:
    """A repaired model, in the parts from which each framework's adapter joins and saves it.

    Attributes:
        core: The original, perhaps with other weights, on no engine.
        canvases: A few real ones, by whose scores the outputs are recognised.
    """

    core: Model
    wrappers: tuple[Wrapper, ...]
    canvases: NDArray[np.float32]

    @classmethod
    def of(cls, model: Model, canvases: NDArray[np.float32]) -> Self:
        core, wrappers = model.parts
        card = replace(
            model.card, preprocessing=core.preprocessing, score_output=core.card.score_output
        )
        return cls(replace(core, name=model.name, card=card, engine=None), wrappers, canvases)

    def joined(self) -> Model:
        """Returns it as an object of its own framework, if that can hold it."""
        if not self.wrappers:
            return self.core
        if adapter := self.core.adapter.join(self):
            return self.run_by(adapter)
        return self.core.wrap(*self.wrappers)

    def save(self, folder: Path) -> Saved:
        """Writes `model.keras`, `model.onnx` or the like, with its card."""
        return self.core.adapter.save(self, folder)

    def run_by(self, adapter: Adapter) -> Model:
        """`adapter` has the original's interface."""
        return Model(self.core.name, adapter, self.card, feeding="recorded")

    # What the adapters build on

    @functools.cached_property
    def answer(self) -> Any:
        """What the core itself returns for the canvases."""
        return self.core.run(self.canvases)

    @property
    def card(self) -> Card:
        return replace(self.core.card, score_output=score_output(self.core, self.answer))

    @property
    def shrinks(self) -> bool:
        return any(wrapper.shrinks for wrapper in self.wrappers)

    @property
    def width(self) -> int:
        """The scores that the core returns for an image: one, for some with two classes."""
        outputs = named_outputs(self.core, self.answer)
        scores = outputs[self.card.score_output or next(iter(outputs))]
        return int(np.size(as_array(scores))) // len(self.canvases)

    @functools.cached_property
    def forms(self) -> dict[str, OutputForm | None]:
        return self.forms_in(named_outputs(self.core, self.answer))

    def forms_in(self, outputs: Mapping[str, Any]) -> dict[str, OutputForm | None]:
        """Recognises outputs for the first canvases. None is one that the scores do not give."""
        scores = ops.convert_to_tensor(self.core.read(self.answer, len(self.canvases)))
        from_logits = self.core.output == "logits"
        return {
            name: _form_of(value, scores, from_logits, self.width)
            for name, value in outputs.items()
        }

    @property
    def remarks(self) -> list[str]:
        others = [name for name, form in self.forms.items() if not form and self.wrappers]
        return [
            f"Its output {name} does not follow from the class scores, so it is the unrepaired "
            "model's, at one more pass."
            for name in others
        ]

    def canvases_of(self, fed: Tensor) -> Tensor:
        """From a batch as the original is fed to what the wrappers take."""
        return self.core.preprocessing.unfeed_in_graph(as_type(fed, "float32"))


def _form_of(output: Any, scores: Tensor, from_logits: bool, width: int) -> OutputForm | None:
    """Goes by values, since names say nothing and a graph may get there in many ways."""
    values = np.asarray(as_array(output))
    if values.dtype.kind not in "fiub" or not values.ndim or not values.size:
        return None
    scores = scores[: len(values)]
    rows = values.reshape(len(values), -1).astype(np.float32)

    def probabilities(scores: Tensor) -> Tensor:
        return ops.softmax(scores) if from_logits else scores / ops.sum(scores, 1, keepdims=True)

    def logs(scores: Tensor) -> Tensor:
        if from_logits:
            return ops.log_softmax(scores)
        return ops.log(ops.maximum(scores, _LEAST_PROBABILITY))

    def gives(compute: Callable[[Tensor], Tensor], rows: Tensor = rows) -> bool:
        found, rows = (ops.convert_to_numpy(each) for each in (compute(scores), rows))
        found = found.reshape(len(found), -1)
        tolerance = _TOLERANCE * (values.dtype.kind == "f")
        return found.shape == rows.shape and np.allclose(found, rows, tolerance, tolerance)

    forms: list[Callable[[Tensor], Tensor]] = [
        lambda scores: scores,
        probabilities,
        first_largest,
        lambda scores: ops.max(probabilities(scores), axis=1),
    ]
    if scores.shape[1] == 2:  # a single logit, or a single probability
        single = [lambda s: s[:, 1:] - s[:, :1], lambda s: probabilities(s)[:, 1:]]
        # On a few images, a sigmoid may also equal the top class, or that class's probability.
        forms = [*single, *forms] if width == 1 else [*forms, *single]
    compute = next(filter(gives, forms), None)
    if compute is None and rows.shape[1] > 1 and gives(probabilities, ops.softmax(rows)):
        compute = logs
    return compute and OutputForm(compute, values.shape[1:], values.dtype.name)
