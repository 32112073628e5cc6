"""Reads what a model returns: picks its output, and hands that to its task."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tfinv.backend import Tensor
from tfinv.data.image_set import describe_shape
from tfinv.data.images.spool import Images
from tfinv.errors import InputError, first_line, unknown
from tfinv.runs.card import Card
from tfinv.spelling import spell
from tfinv.tasks.class_scores import checked_scores
from tfinv.tasks.classification import Classification
from tfinv.tasks.masks import Masks
from tfinv.tasks.table import TASKS, task_named, task_of
from tfinv.tasks.tags import Tags
from tfinv.tasks.task import Outputs, OutputSample, Task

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
    """Tries a few images. Returns the kind of its output, and how many classes or tags it has."""
    is_large = math.prod(model.preprocessing.canvas) > _LARGE_CANVAS
    counts = _IN_PAIRS if is_large else _TRIAL_BATCHES
    positions = np.linspace(0, len(images) - 1, sum(counts)).astype(int)

    @functools.cache
    def answer(part: tuple[int, ...]) -> object:
        return _try_out(model, model.preprocessing(images[np.array(part)]))

    def tried(task: type[Task], part: NDArray[np.int64]) -> tuple[int, object]:
        if task.reads_all_outputs or (task.moves_with_image and is_large):  # two are enough
            part = positions[counts[0] :]
        if not is_large or len(part) == 2:
            return len(part), _for_task(model, task, answer(tuple(part)))
        pairs = (np.asarray(tried(task, pair)[1]) for pair in part.reshape(-1, 2))
        return len(part), np.concatenate(list(map(np.atleast_1d, pairs)))

    named = model.named_task
    classes = len(model.class_names or ()) or data_classes
    for task in [task_named(named)] if named else TASKS:
        trials = [tried(task, part) for part in np.split(positions, counts[:1])]
        sample = OutputSample(
            model.name,
            trials,
            model.head,
            classes,
            model.input_spec.scores,
            model.frame,
            bool(named),
        )
        if kind := task.recognise(sample):
            break
    assert kind  # a task that is named, and classification, take the model or refuse it
    count, returned = trials[0]
    found = task_of(kind, model.frame)
    if isinstance(found, Masks):
        return kind, found.class_count(found.read(returned, count, model.name))
    has_classes = isinstance(found, Classification | Tags)
    return kind, checked_scores(returned, count, model.name).shape[1] if has_classes else None


def with_mask_classes(model: "Model", classes: int | None) -> Card:
    """Returns its card with a name for each class of its masks. The background needs none."""
    names = model.class_names or tuple(f"class {number}" for number in range(classes or 0))
    if model.output != "mask_probabilities" and len(names) + 1 == classes:
        names = ("background", *names)
    if len(names) != classes:
        raise InputError(
            f"The masks of {model.name} have {classes} classes, and {len(names)} are named. Give "
            f"one name for each, in order, with {spell('class_names')}."
        )
    return replace(model.card, class_names=names, class_aliases=None)


def read_outputs(model: "Model", returned: object, count: int) -> Outputs:
    """Returns what the model's task works on, from what the model gave for `count` images."""
    task = model.task
    outputs = task.read(_for_task(model, type(task), returned), count, model.name)
    if isinstance(task, Classification | Tags):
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


def _name_of_scores(model: "Model", answer: Any, task: type[Task] | None = None) -> str:
    """Goes by its card, by the option `output`, which is a name or a position, or by its task."""
    names = list(named_outputs(model, answer))
    wanted = model.card.score_output or model.input_spec.output
    if wanted in names:
        return wanted
    if len(names) == 1:
        return names[0]
    if wanted is None and "logits" in names and hasattr(answer, "logits"):  # as in transformers
        return "logits"
    is_known = model.output or model.named_task
    usual = (task or type(model.task)).output_names if is_known else ()
    if wanted is None and (found := [name for name in usual if name in names]):
        return found[0]
    if wanted is None:
        raise InputError(
            f"{model.name} has several outputs: {', '.join(names)}. Say which holds the class "
            f"scores, the masks or the embedding with {spell('output')}."
        )
    if wanted.isdecimal() and int(wanted) < len(names):
        return names[int(wanted)]
    raise unknown(f"output of {model.name}", wanted, names)


def _try_out(model: "Model", canvases: Tensor) -> object:
    model.tally.passes += len(canvases)
    try:
        return model.run(canvases)
    except InputError:
        raise
    except Exception as error:  # the user's model may raise anything
        raise InputError(
            f"{model.name} fails on {describe_shape(canvases.shape[1:])} images "
            f"({first_line(error)}). Check the data, {spell('image_size')} and {spell('pad')}."
        ) from error


def _for_task(model: "Model", task: type[Task], answer: Any) -> object:
    """Returns what a task reads of all that the model returned."""
    if task.reads_all_outputs:
        is_named = isinstance(answer, tuple | list) and len(model.adapter.output_names) > 1
        return _as_arrays(named_outputs(model, answer) if is_named else answer)
    if not _has_several(answer):
        return as_array(answer)
    return as_array(named_outputs(model, answer)[_name_of_scores(model, answer, task)])


def _as_arrays(answer: Any) -> Any:
    if isinstance(answer, Mapping):
        return {name: _as_arrays(value) for name, value in answer.items()}
    return list(map(_as_arrays, answer)) if isinstance(answer, tuple | list) else as_array(answer)


def _has_several(answer: Any) -> bool:
    """A function may also return its scores as a list of rows."""
    is_list = isinstance(answer, tuple | list) and any(np.ndim(item) > 1 for item in answer)
    return is_list or isinstance(answer, Mapping)


def require_a_name_each(model: "Model", outputs: int) -> None:
    least = 2 if isinstance(model.task, Classification) else 1  # one score stands for two classes
    if model.class_names and len(model.class_names) != max(outputs, least):
        own = model.metadata.source if model.metadata.labels else "its record"
        source = spell("class_names") if model.input_spec.class_names else own
        how = f" with {spell('class_names')}" if source == model.metadata.source else ""
        raise InputError(
            f"{model.name} has {outputs:,} outputs, but {source} lists "
            f"{len(model.class_names):,} classes. Give one name for each output, in order{how}."
        )
