"""Before the one command's default explainers run: how long they may take, and what would be quicker."""

import time

import torch

from faithfulness_tests.experiments.experiment import Experiment
from faithfulness_tests.experiments.trials import job_of
from faithfulness_tests.measurements.models import trained

LONG = 600  # seconds
# For one sample, if no test stops early: two maps' removals for three criteria, the blind maps and the reference. A
# backward pass counts as two.
REMOVALS, INTEGRATING = 2 * 3 * 6 + 2 * 6 + 50, 3 * 16 * 3
PER_FEATURE = 8  # at most: among a few features, removals repeat


def estimate(experiment: Experiment, workers: int) -> str | None:
    [variant] = experiment.study.judged.values()
    model = experiment.load(job_of(experiment, trained, variant.name, 0))
    inputs = model.split.load(model.split.drawn[:1])[0]
    with torch.no_grad():
        model.engine.forward(inputs)  # the first is slower
        began = time.perf_counter()
        model.engine.forward(inputs)
    [cut] = model.split.cut(model.split.drawn[:1], inputs)
    passes = min(REMOVALS, PER_FEATURE * cut.count) + (INTEGRATING if variant.sites else 0)
    seconds = (time.perf_counter() - began) * passes * len(model.split.test) / workers
    if seconds < LONG:
        return None
    cheaper = "gradient-rollout" if variant.sites else variant.parsed_explainers[0].name
    return (
        f"this may take up to {seconds / 60:,.0f} minutes, and less where a verdict is clear early. For a quicker "
        f"answer, add --faithfulness-explainer={cheaper}, or --faithfulness-samples=50"
    )
