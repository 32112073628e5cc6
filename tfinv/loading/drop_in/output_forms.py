"""How each output of a model follows from its scores, so that a repair can give it too.

They are told by their values, since names say nothing and a graph may get there in many ways.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from keras import ops
from numpy.typing import NDArray

from tfinv.backend import Tensor
from tfinv.data.images.preprocessing import Layout
from tfinv.layers._common import first_largest
from tfinv.loading.keras_networks import as_type
from tfinv.loading.map_layout import LAYOUTS, arranged
from tfinv.loading.outputs import as_array
from tfinv.tasks.classification import Classification
from tfinv.tasks.embeddings import Embeddings
from tfinv.tasks.task import Task

_Compute: TypeAlias = Callable[[Tensor], Tensor]

_TOLERANCE = 2e-3  # admits half precision
_LEAST_PROBABILITY = 1e-30


class OutputForm(NamedTuple):
    """One output, from the scores. `shape` is an image's, and None for a map of any size."""

    compute: _Compute
    shape: tuple[int, ...] | None
    dtype: str

    def __call__(self, scores: Tensor) -> Tensor:
        values = self.compute(scores)
        if self.shape is not None and tuple(values.shape[1:]) != self.shape:
            values = ops.reshape(values, (-1, *self.shape))
        return as_type(values, self.dtype)


def form_of(output: Any, scores: Tensor, task: Task, width: int) -> OutputForm | None:
    """Returns None if the scores do not give it. `width` is as in `DropIn`."""
    values = np.asarray(as_array(output))
    if values.dtype.kind not in "fiub" or not values.ndim or not values.size:
        return None
    scores = scores[: len(values)]
    rows = values.reshape(len(values), -1).astype(np.float32)
    tolerance = _TOLERANCE * (values.dtype.kind == "f")

    def matches(found: Tensor, expected: NDArray[np.float32]) -> bool:
        found = ops.convert_to_numpy(found)
        return found.shape == expected.shape and np.allclose(found, expected, tolerance, tolerance)

    def gives(compute: _Compute, rows: Tensor = rows) -> bool:
        return matches(ops.reshape(compute(scores), (len(rows), -1)), ops.convert_to_numpy(rows))

    if task.moves_with_image:
        computed = _of_scores(task, scores.shape[-1])
        forms = (_laid_out(each, layout) for each in computed for layout in LAYOUTS)
        compute = next((f for f in forms if matches(f(scores), values.astype(np.float32))), None)
        return compute and OutputForm(compute, None, values.dtype.name)
    if isinstance(task, Classification):
        compute = _of_class_scores(gives, rows, task.output == "logits", scores.shape[1], width)
    else:
        compute = next(filter(gives, _of_scores(task, width)), None)
    return compute and OutputForm(compute, values.shape[1:], values.dtype.name)


def _of_class_scores(
    gives: Callable[..., bool], rows: Tensor, from_logits: bool, classes: int, width: int
) -> _Compute | None:
    def probabilities(scores: Tensor) -> Tensor:
        return ops.softmax(scores) if from_logits else scores / ops.sum(scores, 1, keepdims=True)

    def logs(scores: Tensor) -> Tensor:
        if from_logits:
            return ops.log_softmax(scores)
        return ops.log(ops.maximum(scores, _LEAST_PROBABILITY))

    forms: list[_Compute] = [
        lambda scores: scores,
        probabilities,
        first_largest,
        lambda scores: ops.max(probabilities(scores), axis=1),
    ]
    if classes == 2:  # a single logit, or a single probability
        single = [lambda s: s[:, 1:] - s[:, :1], lambda s: probabilities(s)[:, 1:]]
        # On a few images, a sigmoid may also equal the top class, or that class's probability.
        forms = [*single, *forms] if width == 1 else [*forms, *single]
    compute = next(filter(gives, forms), None)
    if compute is None and rows.shape[1] > 1 and gives(probabilities, ops.softmax(rows)):
        compute = logs
    return compute


def _of_scores(task: Task, width: int) -> list[_Compute]:
    """Returns what models commonly give of tags, an embedding or masks, along the last axis."""
    if isinstance(task, Embeddings):
        return [lambda s: s, lambda s: s / ops.sqrt(ops.sum(s * s, -1, keepdims=True))]
    are_logits = str(task.output).endswith("logits")

    def reaching(threshold: float) -> _Compute:
        return lambda s: ops.cast((ops.sigmoid(s) if are_logits else s) >= threshold, "float32")

    forms = [
        lambda s: s,
        *[ops.sigmoid] * are_logits,
        reaching(task.frame.threshold),
        reaching(0.5),
    ]
    if not task.moves_with_image or width == 1:
        return forms
    # A mean of log probabilities is none, so those are made anew.
    of_logits = [ops.log_softmax, ops.softmax] * are_logits
    return [*of_logits, *forms, lambda s: ops.expand_dims(first_largest(s), -1)]


def _laid_out(compute: _Compute, layout: Layout) -> _Compute:
    return lambda scores: arranged(compute(scores), layout, ops)
