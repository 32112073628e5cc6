"""The table of tasks. The first that recognises a model's output gets it."""

from tfinv.errors import unknown
from tfinv.tasks.classification import Classification
from tfinv.tasks.task import Task

TASKS: list[type[Task]] = [Classification]


def task_of(output: str | None) -> Task:
    """Returns the task of a kind of output. One that is not known yet counts as class scores."""
    if output is None:
        return Classification(None)
    for task in TASKS:
        if output in task.outputs:
            return task(output)
    raise unknown("kind of output", output, (kind for task in TASKS for kind in task.outputs))
