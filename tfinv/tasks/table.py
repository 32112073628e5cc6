"""The table of tasks."""

from tfinv.tasks.classification import Classification
from tfinv.tasks.task import Task

TASKS: dict[str, type[Task]] = {task.name: task for task in (Classification,)}
