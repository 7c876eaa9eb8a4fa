from faithfulness_tests import Imposable, Labelled, TrainedModels, Verdict, criterion


@criterion(
    needs=[Imposable, Labelled],
    source="Serrano and Smith, 2019",
    title="Erasure: do the highest weights matter most?",
    measures=["erasure"],
    settings=["smallest_gain"],
)
def test_erasure(trained_models: TrainedModels, verdict: Verdict) -> None:
    """Zeroing a mask's highest weights, and renormalising, hurts more than zeroing as many at random.

    The gain is the error with the highest removed, less the error with random ones removed, averaged over the shares.
    For each mask, its interval must lie above 0 and it must reach δ.
    """
    verdict.passed = "Removing what the masks rank highest hurts more than removing as much at random."
    verdict.failed = "What the {masks} mask ranks highest matters no more than the rest."
    intact = trained_models.errors().mean()
    verdict.details["curves"] = {}
    for erased in trained_models.erasures():
        # The errors are averaged over the shares, so that no single share is picked.
        highest = erased.highest.map(lambda errors: errors.mean(1))
        random = erased.random.map(lambda errors: errors.mean(1))
        verdict.require_gain(random, over=highest.named("highest first"))
        curves = {order.name: [intact, *order.profile()] for order in (erased.highest, erased.random, erased.lowest)}
        verdict.details["curves"][erased.mask] = {"shares": [0.0, *erased.shares.profile()]} | curves
