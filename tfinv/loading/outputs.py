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


def recognise_task(model: "Model", images: Images, data_classes: int) -> tuple[str, bool]:
    """Tries a few images. Returns the kind of its output, and whether that is a single number."""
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
        return kind, False
    count = counts[0]
    width = checked_scores(returned[count], count, model.name).shape[1]
    _require_a_name_each(model, width)
    return kind, width == 1


def read_outputs(model: "Model", returned: object, count: int) -> Outputs:
    """Returns what the model's task works on, from what the model gave for `count` images."""
    outputs = model.task.read(_only_output(model, returned), count, model.name)
    if isinstance(model.task, Classification):
        _require_a_name_each(model, outputs.shape[1])
    return outputs


def pick_output(model: "Model", outputs: Mapping[str, Tensor] | Sequence[Tensor]) -> Tensor:
    """Returns the one of several that the option `output` names, by its name or its position."""
    if not isinstance(outputs, Mapping):
        own_names = model.adapter.output_names or map(str, range(len(outputs)))
        outputs = dict(zip(own_names, outputs, strict=False))
    names = list(outputs)
    wanted = model.input_spec.output
    if wanted is not None and wanted in outputs:
        return outputs[wanted]
    if len(names) == 1:
        return outputs[names[0]]
    if wanted is None:
        raise InputError(
            f"{model.name} has several outputs: {', '.join(names)}. Say which holds the class "
            f"scores with {spell('output')}."
        )
    if wanted.isdecimal() and int(wanted) < len(names):
        return outputs[names[int(wanted)]]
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
    is_list = isinstance(answer, tuple | list) and all(np.ndim(item) > 1 for item in answer)
    if is_list or isinstance(answer, Mapping):
        answer = pick_output(model, answer)
    # A function may return a tensor of PyTorch too.
    return answer.detach().cpu().float() if hasattr(answer, "detach") else answer


def _require_a_name_each(model: "Model", outputs: int) -> None:
    if model.class_names and len(model.class_names) != max(outputs, 2):
        source = spell("class_names") if model.input_spec.class_names else "its record"
        raise InputError(
            f"{model.name} has {outputs:,} outputs, but {source} lists "
            f"{len(model.class_names):,} classes. Give one name for each output, in order."
        )
