from operator import itemgetter

import numpy as np

from faithfulness_tests import Imposable, Trainable, TrainedModels, Verdict, criterion
from faithfulness_tests.measurements.adversarial import adversaries
from faithfulness_tests.rules.alternatives import SETTLED, is_far, require_change, require_rare
from faithfulness_tests.statistics.judgements import Comparison
from faithfulness_tests.statistics.scores import Scores


@criterion(
    needs=[Imposable, Trainable],
    source="Wiegreffe and Pinter, 2019",
    title="Adversary: can no other mask be trained to do?",
    measures=[adversaries],
)
def test_adversarial(trained_models: TrainedModels, verdict: Verdict) -> None:
    """No second model can be trained to give the same outputs with very different masks.

    It passes only if a second model with no penalty copies the outputs to within `unchanged`, while every one with
    very different masks misses by clearly more, and each succeeds on clearly under half of the samples. The gain is
    that excess. One that succeeds on a clear majority is a fail.
    """
    samples, outputs = f"{verdict.words.sample}s", f"{verdict.words.output}s"
    verdict.passed = f"A second model can copy the {outputs}, but for most {samples} not with very different masks."
    verdict.failed = f"A second model gives almost the same {outputs} with a very different {{masks}} mask."
    weights = trained_models["weights"][0].tolist()
    verdict.details |= {"weights": weights, "curves": {}}
    for mask in trained_models.masks:
        changes, distances = (_columns(trained_models[f"{name}/{mask}"]) for name in ("change", "distance"))
        reached = trained_models[f"distance/{mask}"].profile()
        trials = [
            require_change(trained_models, verdict, change.named(f"the adversary at λ = {weight:g}"), distance)
            for weight, change, distance in zip(weights, changes, reached, strict=True)
        ]
        _let_far_trials_decide(trials, np.mean(trained_models[f"training/{mask}"], axis=0), verdict)
        for trial, change, distance in zip(trials, changes, distances, strict=True):
            require_rare(trial, verdict, change, distance)
        verdict.details["curves"][mask] = {"distance": reached, "change": [trial.control_mean for trial in trials]}


def _let_far_trials_decide(trials: list[Comparison], losses: np.ndarray, verdict: Verdict) -> None:
    """The first trial is the student, which has no penalty and shows what training alone can copy."""
    longer, copied, doubt = f"`epochs={max(3 * losses.shape[1], 6)}`", trials[0].control_mean, None
    for trial in trials:
        trial.decides = is_far(trial)
    if not any(map(is_far, trials)):
        trials[-1].settle("inconclusive", f"no adversary converged to a very different mask; set {longer}")
        trials[-1].decides = True
    elif copied > verdict.thresholds.unchanged:
        doubt = (
            f"training did not converge: even with no penalty, a second model misses the {verdict.words.output}s by "
            f"{verdict.words.amount(copied)}; set `adversary_sequences=None`, or {longer}"
        )
    elif losses.shape[1] < 2 or (losses[1:, -2] > (1 + SETTLED) * losses[1:, -1]).any():
        doubt = f"an adversary's loss was still falling, so it did not converge; set {longer}"
    for trial in trials:
        if doubt and trial.verdict != "fail":  # an alternative that was found is proof
            trial.settle("inconclusive", doubt)


def _columns(scores: Scores) -> list[Scores]:
    return [scores.map(itemgetter((slice(None), column))) for column in range(scores[0].shape[1])]
