"""What stays the same in a repair: how the model is fed, and what each of its outputs means."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from keras import ops
from numpy.typing import NDArray

from tfinv.backend import Tensor
from tfinv.loading.adapters.adapter import Adapter
from tfinv.loading.adapters.wrapped import Wrapper
from tfinv.loading.drop_in.output_forms import OutputForm, form_of
from tfinv.loading.keras_networks import as_type
from tfinv.loading.model import Model
from tfinv.loading.outputs import as_array, named_outputs, score_output
from tfinv.runs.card import Card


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
        task, width = self.core.task, self.width
        return {name: form_of(value, scores, task, width) for name, value in outputs.items()}

    @property
    def remarks(self) -> list[str]:
        others = [name for name, form in self.forms.items() if not form and self.wrappers]
        scores = "class scores" if self.core.task.name == "classes" else self.core.task.name
        return [
            f"Its output {name} does not follow from the {scores}, so it is the unrepaired "
            "model's, at one more pass."
            for name in others
        ]

    def canvases_of(self, fed: Tensor) -> Tensor:
        """From a batch as the original is fed to what the wrappers take."""
        return self.core.preprocessing.unfeed_in_graph(as_type(fed, "float32"))
