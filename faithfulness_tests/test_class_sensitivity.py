from faithfulness_tests import TrainedModels, Unfaithful, Verdict, criterion


@criterion(
    source="Nie, Zhang and Patel, 2018",
    title="Class sensitivity: is it about this class?",
    measures=["other classes"],
    informs_unless_named=True,
    settings=["deletion_margin", "removal"],
)
def test_class_sensitivity(trained_models: TrainedModels, verdict: Verdict) -> None:
    """The map marks more of what matters to the predicted class than the same explainer's map for another class does.

    Both maps get deletion's score, for the predicted class. The lead's interval must lie above 0, and the lead must
    reach deletion's δ. The other class is drawn from the other samples' predictions. This criterion only informs,
    unless it is asked for by name.
    """
    if "takes_no_class" in trained_models:
        raise Unfaithful("Attention takes no class, so its map is the same for every class.")
    [scores] = trained_models.deletion()
    verdict.require(scores.over("its map for another class"))
    verdict.details["scores"] = {scores.mask: scores.described()}
    verdict.passed = "The map is about the predicted class: its map for another class marks less of what matters."
    verdict.failed = "Its map for another class marks what matters to the predicted class just as well."
