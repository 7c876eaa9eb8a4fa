from dataclasses import replace

import numpy as np

from faithfulness_tests import Inconclusive, Readable, TrainedModels, Unfaithful, Verdict, criterion
from faithfulness_tests.measurements.randomisation import randomised_layers
from faithfulness_tests.statistics.map_scores import RANDOM, SCRAMBLED
from faithfulness_tests.statistics.sameness import are_mostly_the_same, share_the_same
from faithfulness_tests.statistics.scores import Scores
from faithfulness_tests.statistics.units import Units
from faithfulness_tests.statistics.words import ATTRIBUTION, CORRELATION


@criterion(
    needs=Readable,
    source="Adebayo et al., 2018",
    title="Model randomisation: does it depend on the weights?",
    measures=[randomised_layers],
)
def test_model_randomisation(trained_models: TrainedModels, verdict: Verdict) -> None:
    """What the saliency marks comes from the weights that the model learned.

    An explainer's deletion score must lead that of its map from scrambled weights, clearly and by deletion's δ. It also
    fails if the two maps are the same, but for sign and scale, on most samples. Ranks decide for sites, and for a map
    that doesn't lead a random one: as the layers are randomised from the top down, the rank similarity |ρ| to the
    learned saliency must fall clearly below the halfway mark between 1 and chance. The gain is then that fall.
    """
    if "has_weights" in trained_models and not all(trained_models["has_weights"]):
        raise Inconclusive("The model has no parameters to scramble. Keep what it learned in `nn.Parameter`s.")
    require_dependence(trained_models, verdict, SCRAMBLED)


test_model_randomisation_digits = test_model_randomisation  # the released ids of the cases from `Digits`


def require_dependence(models: TrainedModels, verdict: Verdict, control: str) -> None:
    verdict.details["curves"] = {}
    scores = models.map_scores(ATTRIBUTION) if "same" in models else None
    ranked = [fold for fold in models.measured if f"chance/{models.masks[0]}" in fold]
    if scores and (scores.over(RANDOM).verdict == "pass" or not ranked):
        verdict.comparisons.append(scores.over(control))
        verdict.details["scores"] = {ATTRIBUTION: scores.described()}
        verdict.passed = f"What it marks comes from what the model learned: {control} marks less of what matters."
        verdict.failed = f"What it marks doesn't come from what the model learned: {control} does as well."
    else:
        # An explainer's ranks are compared on a few samples, and only in the models that need it.
        ranked = [{**f, "measured": f["ranked"], "limit": f["ranks_limit"]} if "ranked" in f else f for f in ranked]
        verdict.units = Units.of(ranked)
        require_changed_ranks(replace(models, measured=ranked), verdict)

    is_same = scores is not None and are_mostly_the_same(models["same"])
    if is_same:
        share = share_the_same(models["same"])
        verdict.failed = f"The map is the same as {control}, but for sign and scale, on {share:.0%} of the samples."
    if "calls_model" in models and not any(models["calls_model"]):
        verdict.failed += " The explainer never calls the model that it is given."
    if is_same:
        raise Unfaithful(verdict.failed)


def require_changed_ranks(models: TrainedModels, verdict: Verdict) -> None:
    verdict.passed = "The saliency changes when what the model learned is destroyed."
    verdict.failed = "The {masks} mask stays much the same when what the model learned is destroyed."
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
