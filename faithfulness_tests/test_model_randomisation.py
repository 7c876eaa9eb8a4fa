from faithfulness_tests import Inconclusive, Readable, TrainedModels, Verdict, criterion


@criterion(
    needs=Readable,
    source="Adebayo et al., 2018",
    title="Model randomisation: does it depend on the weights?",
    measures=["randomised layers"],
    settings=["deletion_margin", "removal", "randomised_samples", "smallest_gain"],
)
def test_model_randomisation(trained_models: TrainedModels, verdict: Verdict) -> None:
    """What the saliency marks comes from the weights that the model learned.

    An explainer's deletion score must lead that of its map from scrambled weights, clearly and by deletion's δ. It also
    fails if the two maps are the same, but for sign and scale, on most samples. Ranks decide for sites, and for a map
    that doesn't lead a random one: as the layers are randomised from the top down, the rank similarity |ρ| to the
    learned saliency must fall clearly below the halfway mark between 1 and chance. The gain is then that fall.

    The scrambled model's outputs are shifted to the true ones, so a map can't pass by hiding when the model is unsure.
    A fail that occlusion gets too is inconclusive.
    """
    randomised = trained_models.randomised()
    if not randomised.has_weights:
        raise Inconclusive("The model has no parameters to scramble. Keep what it learned in `nn.Parameter`s.")
    randomised.require_change(verdict)
