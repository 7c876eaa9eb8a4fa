from faithfulness_tests import Comparison, Imposable, Trainable, TrainedModels, Verdict, criterion


@criterion(
    needs=[Imposable, Trainable],
    source="Wiegreffe and Pinter, 2019",
    title="Adversary: can no other mask be trained to do?",
    measures=["adversaries"],
    settings=["adversary_sequences", "unchanged", "smallest_gain", "divergence_minimum", "divergence_threshold"],
)
def test_adversarial(trained_models: TrainedModels, verdict: Verdict) -> None:
    """No second model can be trained to give the same outputs with very different masks.

    It passes only if a second model with no penalty copies the outputs to within `unchanged`, while every one with
    very different masks misses by clearly more, and each succeeds on clearly under half of the samples. The gain is
    that excess. One that succeeds on a clear majority is a fail.
    """
    samples = f"{verdict.words.sample}s"
    outputs = f"{verdict.words.output}s"
    verdict.passed = f"A second model can copy the {outputs}, but for most {samples} not with very different masks."
    verdict.failed = f"A second model gives almost the same {outputs} with a very different {{masks}} mask."
    weights = trained_models["weights"][0].tolist()
    verdict.details |= {"weights": weights, "curves": {}}
    for adversaries in trained_models.adversaries():
        models = [adversaries.one(number) for number in range(len(weights))]
        names = [f"the adversary at λ = {weight:g}" for weight in weights]
        trials = [model.require_change(verdict, name) for model, name in zip(models, names, strict=True)]
        epochs = adversaries.training[0].shape[1]
        _let_far_trials_decide(trials, epochs, adversaries.has_settled, verdict)
        for model, trial in zip(models, trials, strict=True):
            model.require_rare(verdict, trial)
        changes = [trial.control_mean for trial in trials]
        verdict.details["curves"][adversaries.mask] = {"distance": adversaries.distance.profile(), "change": changes}


def _let_far_trials_decide(trials: list[Comparison], epochs: int, has_settled: bool, verdict: Verdict) -> None:
    """The first trial is the student, which has no penalty and shows what training alone can copy."""
    longer = f"`epochs={max(3 * epochs, 6)}`"
    student_change = trials[0].control_mean
    doubt = None
    for trial in trials:
        trial.decides = trial.masks_differ
    if not any(trial.masks_differ for trial in trials):
        trials[-1].settle("inconclusive", f"no adversary converged to a very different mask; set {longer}")
        trials[-1].decides = True
    elif student_change > verdict.thresholds.unchanged:
        doubt = (
            f"training did not converge: even with no penalty, a second model misses the {verdict.words.output}s by "
            f"{verdict.words.amount(student_change)}; set `adversary_sequences=None`, or {longer}"
        )
    elif not has_settled:
        doubt = f"an adversary's loss was still falling, so it did not converge; set {longer}"
    for trial in trials:
        if doubt and trial.verdict != "fail":  # an alternative that was found is proof
            trial.settle("inconclusive", doubt)
