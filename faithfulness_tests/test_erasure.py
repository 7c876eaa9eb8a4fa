from faithfulness_tests import Imposable, TrainedModels, Verdict, criterion
from faithfulness_tests.measurements.erasure import erased_weights
from faithfulness_tests.needs import Labelled

ORDERS = ("highest", "random", "lowest")


@criterion(
    needs=[Imposable, Labelled],
    source="Serrano and Smith, 2019",
    title="Erasure: do the highest weights matter most?",
    measures=[erased_weights],
)
def test_erasure(trained_models: TrainedModels, verdict: Verdict) -> None:
    """Zeroing a mask's highest weights, and renormalising, hurts more than zeroing as many at random.

    The gain is the error with the highest removed, less the error with random ones removed, averaged over the shares.
    For each mask, its interval must lie above 0 and it must reach δ.
    """
    models = trained_models
    verdict.passed = "Removing what the masks rank highest hurts more than removing as much at random."
    verdict.failed = "What the {masks} mask ranks highest matters no more than the rest."
    starts, verdict.details["curves"] = {"shares": 0.0} | dict.fromkeys(ORDERS, models.errors().mean()), {}
    for mask in models.masks:
        # The mean over the shares, so that no single share is picked.
        highest, random = (models[f"{order}/{mask}"].map(lambda errors: errors.mean(1)) for order in ORDERS[:2])
        verdict.require_gain(random, over=highest.named("highest first"))
        curves = {name: [start, *models[f"{name}/{mask}"].profile()] for name, start in starts.items()}
        verdict.details["curves"][mask] = curves
