"""The table of tasks. A task says what a model's output means, and how two are compared."""

from tfinv.tasks.classification import Classification
from tfinv.tasks.task import Task

TASKS: dict[str, type[Task]] = {task.name: task for task in (Classification,)}
