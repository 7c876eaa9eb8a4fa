"""What a user has made of a task, beyond its arguments: by a subclass, or by replacing a method."""

from types import FunctionType
from typing import Any

from faithfulness_tests.data.samples import Samples
from faithfulness_tests.store.packages import owner_of
from faithfulness_tests.store.recipes import is_suites
from faithfulness_tests.tasks.task import Task

# Each is in the keys of the jobs that it can change, by itself or through the samples that it gives.
ARGUMENTS = {"error", "loss", "collate", "remove", "picture", "groups", "transform", "classes", "tokenizer", "words"}
ARGUMENTS |= {"digits", "pairs", "target", "features", "prompt", "passage"}
IN_TRAINING = {"open", "outputs", "training_loss", "_per_sample", "target", "twin", "functions"}


def customised(task: Task, training: bool) -> tuple[type, dict[str, Any]] | None:
    """Return the task's class and state, if they hold user code that a training, or else a measurement, may call."""
    names = vars(task).keys() - ARGUMENTS - set(task.caches)
    for kind in type(task).__mro__[:-1]:
        names |= {name for name, value in vars(kind).items() if not is_suites(kind) or _is_patched_in(value)}
    if training:
        names &= IN_TRAINING
    if not names:
        return None
    return type(task), {name: value for name, value in vars(task).items() if name not in task.caches}


def _is_patched_in(value: object) -> bool:
    """A decorator copies `__module__` from what it wraps, but not the globals."""
    return isinstance(value, FunctionType) and owner_of(value.__globals__.get("__name__") or "").kind != "suite"


def aims(task: Task) -> dict[str, Any]:
    """Return the target and features, if the user has named them."""
    return {name: value for name, value in vars(task).items() if name in ("target", "features")}


def own_loss(task: Task, samples: Samples) -> dict[str, Any]:
    """Return what a training depends on in a target that the user has named."""
    if not task.is_aimed or task.error or task.loss or task.scorer is not task.target:
        return {}
    alike = task.target.trains_alike(samples)
    if alike is None and type(task.target) is type(type(task).target):
        return {}
    return {"target": (type(task.target), alike)}
