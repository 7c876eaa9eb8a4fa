import numpy as np

from faithfulness_tests import Readable, TrainedModels, Verdict, criterion
from faithfulness_tests.measurements.randomisation import randomised_layers
from faithfulness_tests.statistics.trained_models import Scores
from faithfulness_tests.statistics.words import CORRELATION


@criterion(
    needs=Readable,
    source="Adebayo et al., 2018",
    title="Model randomisation: does it depend on the weights?",
    measures=[randomised_layers],
)
def test_model_randomisation(trained_models: TrainedModels, verdict: Verdict) -> None:
    """The saliency changes as the layers before it are randomised, from the top down.

    The rank similarity |ρ| to the learned saliency must fall clearly below the halfway mark between 1 and chance; the
    gain is that fall. Of an explainer's maps, what is zero in both is left out: many methods are zero on a black
    background for any network, and those ties would keep |ρ| high.
    """
    require_changed_ranks(trained_models, verdict)


test_model_randomisation_digits = test_model_randomisation  # the released ids of the cases from `Digits`


def require_changed_ranks(models: TrainedModels, verdict: Verdict) -> None:
    verdict.passed = "The saliency changes when what the model learned is destroyed."
    verdict.failed = "The {masks} mask stays much the same when what the model learned is destroyed."
    verdict.details["curves"] = {}
    for mask in models.masks:
        stages, chances = models[f"similarity/{mask}"].map(np.ma.masked_invalid), models[f"chance/{mask}"]
        last, chance = stages.map(lambda similarities: _not_blank(similarities[:, -1])), chances.mean()
        midway = [np.full(len(each), (1 + own.mean()) / 2) for each, own in zip(last, chances, strict=True)]
        found = verdict.require_gain(last, over=Scores(midway, "halfway to chance"), words=CORRELATION)
        if (1 - chance) / 2 < found.delta:  # not even an unrelated mask could pass
            reason = f"ranks can't show a change, as |ρ| is {chance:.2f} by chance: the mask is flat, or too small"
            found.settle("inconclusive", reason)
        by_stage = np.mean([np.ma.filled(each.mean(0), 0) for each in stages], axis=0)
        verdict.details["curves"][mask] = {"similarity": [1.0, *by_stage.tolist()], "chance": chance}


def _not_blank(similarities: np.ndarray) -> np.ndarray:
    """A blank map is left out. Only if hardly any other is left do the blanks count, as changed."""
    return similarities if np.ma.count(similarities) > 1 else np.ma.filled(similarities, 0)
