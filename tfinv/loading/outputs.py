"""Reads what a model returns: picks its output, and hands that to its task."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tfinv.backend import Tensor
from tfinv.data.image_set import describe_shape
from tfinv.data.images.spool import Images
from tfinv.errors import InputError, first_line, unknown
from tfinv.spelling import spell
from tfinv.tasks.class_scores import checked_scores
from tfinv.tasks.classification import Classification
from tfinv.tasks.table import TASKS, task_of
from tfinv.tasks.task import Outputs, OutputSample

if TYPE_CHECKING:
    from tfinv.loading.model import Model

# Two sizes, since an output that ignores the batch may fit one by chance.
_TRIAL_BATCHES = (13, 3)
_LARGE_CANVAS = 2**17  # pixels. A batch of 13 would take gigabytes, so such images go in pairs
_IN_PAIRS = (14, 2)
_TOLERANCE = 1e-3  # a deep network can magnify float32's rounding to a tenth of this


def scores_agree(
    found: NDArray[Any], expected: NDArray[Any], tolerance: float = _TOLERANCE
) -> bool:
    """Tells whether a faster way gives the plain way's scores, up to rounding."""
    if found.shape != expected.shape:
        return False
    return bool(np.abs(found - expected).max() <= tolerance * np.abs(expected).max())


def recognise_task(model: "Model", images: Images, data_classes: int) -> tuple[str, int | None]:
    """Tries a few images. Returns the kind of its output, and how many scores a classifier has."""
    is_large = math.prod(model.preprocessing.canvas) > _LARGE_CANVAS
    counts = _IN_PAIRS if is_large else _TRIAL_BATCHES
    positions = np.linspace(0, len(images) - 1, sum(counts)).astype(int)

    def tried(part: NDArray[np.int64]) -> object:
        if not is_large or len(part) == 2:
            return _try_out(model, model.preprocessing(images[part]))
        return np.concatenate([np.atleast_1d(np.asarray(tried(x))) for x in part.reshape(-1, 2)])

    returned = {len(part): tried(part) for part in np.split(positions, counts[:1])}
    classes = len(model.class_names or ()) or data_classes
    sample = OutputSample(
        model.name, returned, model.adapter.head, classes, model.input_spec.scores
    )
    kind = next(filter(None, (task.recognise(sample) for task in TASKS)))
    if not isinstance(task_of(kind), Classification):
        return kind, None
    count = counts[0]
    return kind, checked_scores(returned[count], count, model.name).shape[1]


def read_outputs(model: "Model", returned: object, count: int) -> Outputs:
    """Returns what the model's task works on, from what the model gave for `count` images."""
    outputs = model.task.read(_only_output(model, returned), count, model.name)
    if isinstance(model.task, Classification):
        require_a_name_each(model, outputs.shape[1])
    return outputs


def pick_output(model: "Model", outputs: Mapping[str, Tensor] | Sequence[Tensor]) -> Tensor:
    """Returns the one of several that holds the scores."""
    return named_outputs(model, outputs)[_name_of_scores(model, outputs)]


def score_output(model: "Model", answer: Any) -> str | None:
    """Returns the name by which a card picks the scores. A lone tensor needs none."""
    return _name_of_scores(model, answer) if _has_several(answer) else None


def named_outputs(model: "Model", answer: Any) -> dict[str, Tensor]:
    """Returns all that a model returned. What has no name of its own goes by its position."""
    if isinstance(answer, Mapping):
        return dict(answer)
    values = answer if isinstance(answer, tuple | list) else [answer]
    unnamed = map(str, range(len(values))) if values is answer else ["output"]
    names = model.adapter.output_names
    return dict(zip(names if len(names) == len(values) else unnamed, values, strict=True))


def with_outputs(answer: Any, outputs: Mapping[str, Tensor]) -> Any:
    """Undoes `named_outputs`: returns these in the same kind of container as `answer`."""
    if isinstance(answer, Mapping):
        return type(answer)(**outputs)
    if hasattr(answer, "_make"):  # a named tuple
        return answer._make(outputs.values())
    is_list = isinstance(answer, tuple | list)
    return type(answer)(outputs.values()) if is_list else next(iter(outputs.values()))


def as_array(output: Any) -> Any:
    """Readies a tensor of PyTorch for NumPy, which has no bfloat16. A function may return one."""
    if not hasattr(output, "detach"):
        return output
    output = output.detach().cpu()
    return (output.float() if output.is_floating_point() else output).numpy()


def _name_of_scores(model: "Model", answer: Any) -> str:
    """Goes by its card or by the option `output`, which is a name or a position."""
    names = list(named_outputs(model, answer))
    wanted = model.card.score_output or model.input_spec.output
    if wanted in names:
        return wanted
    if len(names) == 1:
        return names[0]
    if wanted is None and "logits" in names and hasattr(answer, "logits"):  # as in transformers
        return "logits"
    if wanted is None:
        raise InputError(
            f"{model.name} has several outputs: {', '.join(names)}. Say which holds the class "
            f"scores with {spell('output')}."
        )
    if wanted.isdecimal() and int(wanted) < len(names):
        return names[int(wanted)]
    raise unknown(f"output of {model.name}", wanted, names)


def _try_out(model: "Model", canvases: Tensor) -> object:
    model.tally.passes += len(canvases)
    try:
        return _only_output(model, model.run(canvases))
    except InputError:
        raise
    except Exception as error:  # the user's model may raise anything
        raise InputError(
            f"{model.name} fails on {describe_shape(canvases.shape[1:])} images "
            f"({first_line(error)}). Check the data, {spell('image_size')} and {spell('pad')}."
        ) from error


def _only_output(model: "Model", answer: Any) -> object:
    return as_array(pick_output(model, answer) if _has_several(answer) else answer)


def _has_several(answer: Any) -> bool:
    """A function may also return its scores as a list of rows."""
    is_list = isinstance(answer, tuple | list) and any(np.ndim(item) > 1 for item in answer)
    return is_list or isinstance(answer, Mapping)


def require_a_name_each(model: "Model", outputs: int) -> None:
    if model.class_names and len(model.class_names) != max(outputs, 2):
        own = model.metadata.source if model.metadata.labels else "its record"
        source = spell("class_names") if model.input_spec.class_names else own
        how = f" with {spell('class_names')}" if source == model.metadata.source else ""
        raise InputError(
            f"{model.name} has {outputs:,} outputs, but {source} lists "
            f"{len(model.class_names):,} classes. Give one name for each output, in order{how}."
        )
