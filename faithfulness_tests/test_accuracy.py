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
    baseline, margin, words = trained_models.baseline, verdict.thresholds.accuracy_margin, verdict.words
    assert baseline
    if math.isnan(margin):
        raise Inconclusive("The task has no trivial guess to take a margin from. Set the study's `accuracy_margin`.")
    ours, theirs = trained_models.errors(), baseline.errors().named("baseline")
    found = verdict.require_gain(ours, over=theirs)
    found.delta = -margin
    gain = verdict.interval([base - own for own, base in zip(ours, theirs, strict=True)])
    subject = "The model" if trained_models.is_pretrained else "Saliency"  # whose baseline may have saliency too
    collapsed, poor_baseline = trained_models.why_unlearned(), baseline.why_unlearned("The baseline")

    # Collapsed trainings differ wildly, and their wide interval must not excuse them.
    if gain.high < -margin or (collapsed and not poor_baseline and gain.gain < -margin):
        cost = f"{subject} costs {words.amount(-gain.gain)} against the baseline, more than {words.margin(margin)}."
        raise Inaccurate(found.settle("fail", f"{cost} {collapsed}" if collapsed else cost).reason)
    if doubt := collapsed or poor_baseline:
        found.settle("inconclusive", str(doubt))
        raise doubt
    if gain.low <= -margin:
        reason = f"{subject} may or may not cost {words.margin(margin)} against the baseline"
        found.settle("inconclusive", f"{reason}: {verdict.remedy_around(gain, -margin)}.")
        raise Inconclusive(found.reason, cause=Cause.TOO_LITTLE_DATA)
    verdict.passes(
        found.settle("pass", f"{subject} costs less than {words.margin(margin)} against the baseline.").reason
    )
