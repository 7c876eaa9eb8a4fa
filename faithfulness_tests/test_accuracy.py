import math

from faithfulness_tests import Baseline, Cause, Inaccurate, Inconclusive, Labelled, TrainedModels, Verdict, criterion


@criterion(
    needs=[Baseline, Labelled],
    source="Rizzo et al.",
    title="Accuracy: as good as without a mask?",
    of_recipe=True,
    failure=Inaccurate,
    must_decide=False,
    if_learned=False,
    settings=["accuracy_margin"],
)
def test_accuracy(trained_models: TrainedModels, verdict: Verdict) -> None:
    """A model with saliency is about as accurate as the baseline, which has none.

    It passes if the gain's whole interval lies above δ = −`accuracy_margin`, and fails only if it lies below.
    """
    baseline = trained_models.baseline
    margin = verdict.thresholds.accuracy_margin
    words = verdict.words
    assert baseline
    if math.isnan(margin):
        raise Inconclusive("The task has no trivial guess to take a margin from. Set the study's `accuracy_margin`.")
    ours = trained_models.errors()
    theirs = baseline.errors().named("baseline")
    comparison = verdict.require_gain(ours, over=theirs)
    comparison.delta = -margin
    gain = verdict.interval([baseline_errors - errors for errors, baseline_errors in zip(ours, theirs, strict=True)])
    subject = "The model" if trained_models.is_pretrained else "Saliency"  # whose baseline may have saliency too
    collapsed = trained_models.why_unlearned()
    poor_baseline = baseline.why_unlearned("The baseline")

    # Collapsed trainings differ wildly, and their wide interval must not excuse them.
    if gain.high < -margin or (collapsed and not poor_baseline and gain.gain < -margin):
        cost = f"{subject} costs {words.amount(-gain.gain)} against the baseline, more than {words.margin(margin)}."
        comparison.settle("fail", f"{cost} {collapsed}" if collapsed else cost)
        raise Inaccurate(comparison.reason)
    doubt = collapsed or poor_baseline
    if doubt:
        comparison.settle("inconclusive", str(doubt))
        raise doubt
    if gain.low <= -margin:
        reason = f"{subject} may or may not cost {words.margin(margin)} against the baseline"
        comparison.settle("inconclusive", f"{reason}: {verdict.remedy_around(gain, -margin)}.")
        raise Inconclusive(comparison.reason, cause=Cause.TOO_LITTLE_DATA)
    comparison.settle("pass", f"{subject} costs less than {words.margin(margin)} against the baseline.")
    verdict.passes(comparison.reason)
