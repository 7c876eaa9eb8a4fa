from faithfulness_tests import Readable, Trainable, TrainedModels, Verdict, criterion
from faithfulness_tests.measurements.randomisation import shuffled_labels
from faithfulness_tests.test_model_randomisation import require_changed_ranks


@criterion(
    needs=[Readable, Trainable],
    source="Adebayo et al., 2018",
    title="Label randomisation: does it depend on the labels?",
    measures=[shuffled_labels],
)
def test_label_randomisation(trained_models: TrainedModels, verdict: Verdict) -> None:
    """The saliency changes when the model is trained on shuffled labels.

    The rule is model randomisation's: the rank similarity |ρ| to the learned saliency must fall clearly below the
    halfway mark between 1 and chance, and the gain is that fall.
    """
    require_changed_ranks(trained_models, verdict)


test_label_randomisation_digits = test_label_randomisation  # the released ids of the cases from `Digits`
