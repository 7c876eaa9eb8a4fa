"""Whether a model gives logits, or what a sigmoid makes of them. Numbers between 0 and 1 could be either."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor

from faithfulness_tests.engine.engine import Engine
from faithfulness_tests.problems import BadInput
from faithfulness_tests.sites.calls import Watch, Weights
from faithfulness_tests.sites.lending import plainly
from faithfulness_tests.targets.logits import OfLogits
from faithfulness_tests.tasks.task import Task

# The user is asked only if the outputs of all samples tried lie between 0 and 1. These bound how many are tried.
FEWEST = 10
MOST = 50


def fitted_task(open_engine: Callable[[], Engine]) -> Task | None:
    """Return the task with a target that reads probabilities, if the model is seen to return a sigmoid's result."""
    seen: list[Tensor] = []

    def keep(weights: Weights) -> Tensor:
        seen[:] = [weights.values]
        return weights.values

    try:
        engine = open_engine()
        inputs = engine.split.load(engine.split.test[:1])[0]
        target = engine.task.target
        watch = Watch(engine.model, ["sigmoid"], [lambda call: keep if call.function == "sigmoid" else None])
        with torch.no_grad(), plainly(), watch:
            outputs = engine.forward(inputs)
    except (Exception, SystemExit):  # the model's own check or training reports it
        return None
    if not seen or not isinstance(target, OfLogits) or not target.may_be_sigmoids(outputs):
        return None
    if not torch.equal(seen[0].flatten().sort().values.to(outputs), outputs.flatten().sort().values):
        return None
    task = copy.copy(engine.task)
    task.target = target.of_sigmoids()
    return task


@torch.no_grad()
def require_known_scale(engine: Engine) -> None:
    target = engine.task.target
    split = engine.split
    if not isinstance(target, OfLogits) or len(split.test) < FEWEST:
        return
    if all(target.may_be_sigmoids(engine.forward(split.load(index)[0])) for index in split.drawn[:MOST, None]):
        first_argument = f"{target.which!r}, " if hasattr(target, "which") else ""
        written = f"{type(target).__name__}({first_argument}"
        raise BadInput(
            f"The model's outputs lie between 0 and 1 on all {min(len(split.test), MOST)} samples that were tried, so "
            f"they may be probabilities. Write target={written}probabilities=True), or False if they are logits."
        )
