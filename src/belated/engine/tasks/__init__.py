"""What a target stands for, and how answers are scored. Below a task, both are just floats."""

from belated.engine.tasks.classification import Classification
from belated.engine.tasks.duration import Duration
from belated.engine.tasks.regression import Regression
from belated.engine.tasks.task import Pool, Task

TASKS: dict[str, type[Task]] = {task.name: task for task in (Classification, Regression, Duration)}

__all__ = ["TASKS", "Classification", "Duration", "Pool", "Regression", "Task"]
