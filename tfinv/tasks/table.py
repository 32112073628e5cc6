"""The table of tasks. The first that recognises a model's output gets it."""

from tfinv.errors import unknown
from tfinv.tasks.boxes import Boxes
from tfinv.tasks.classification import Classification
from tfinv.tasks.embeddings import Embeddings
from tfinv.tasks.masks import Masks
from tfinv.tasks.tags import Tags
from tfinv.tasks.task import Frame, Task

TASKS: list[type[Task]] = [Boxes, Masks, Embeddings, Tags, Classification]
_UNKNOWN = Frame()


def task_of(output: str | None, frame: Frame = _UNKNOWN) -> Task:
    """Returns the task of a kind of output. One that is not known yet counts as class scores."""
    if output is None:
        return Classification(None)
    for task in TASKS:
        if output in task.outputs:
            return task(output, frame)
    raise unknown("kind of output", output, (kind for task in TASKS for kind in task.outputs))


def task_named(name: str) -> type[Task]:
    by_name = {task.name: task for task in TASKS}
    if name not in by_name:
        raise unknown("task", name, by_name)
    return by_name[name]
