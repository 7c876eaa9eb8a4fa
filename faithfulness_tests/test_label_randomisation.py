from faithfulness_tests import Readable, Trainable, TrainedModels, Verdict, criterion


@criterion(
    needs=[Readable, Trainable],
    source="Adebayo et al., 2018",
    title="Label randomisation: does it depend on the labels?",
    measures=["shuffled labels"],
    settings=["deletion_margin", "removal", "randomised_samples", "smallest_gain"],
)
def test_label_randomisation(trained_models: TrainedModels, verdict: Verdict) -> None:
    """What the saliency marks comes from the labels that the model was trained on.

    The rule is model randomisation's, with a model that is trained on shuffled labels in place of the scrambled one. An
    explainer's deletion score must lead that of its map from that model. For sites, and for a map that doesn't lead a
    random one, the rank similarity |ρ| must fall clearly below the halfway mark between 1 and chance.
    """
    trained_models.randomised().require_change(verdict)
