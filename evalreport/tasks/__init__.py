"""The registry of tasks. All task-specific behavior is in this package."""

from importlib import import_module
from typing import get_args

from evalreport.schema.options import TaskName
from evalreport.schema.task import Task

TASK_NAMES: tuple[str, ...] = get_args(TaskName)


def get_task(name: str | None) -> Task:
    """Return the task called `name`, one of `TASK_NAMES`, or classification if `name` is None.

    A task's package is imported on first use, so that a call loads only its own task.
    """
    name = name or "classification"
    task: Task = getattr(import_module(f"{__name__}.{name}"), name.upper())
    return task
