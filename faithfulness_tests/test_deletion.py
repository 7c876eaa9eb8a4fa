from faithfulness_tests import Readable, TrainedModels, Verdict, criterion
from faithfulness_tests.measurements.removal import deleted_input
from faithfulness_tests.needs import task_with
from faithfulness_tests.test_erasure import require_highest_to_matter

Removal = task_with("removal", "a task that can remove parts of its input, as colour constancy does")


@criterion(needs=[Readable, Removal], source="Rong et al., 2022", measures=[deleted_input])
def test_deletion(trained_models: TrainedModels, verdict: Verdict) -> None:
    """Removing the most salient parts of the input, and filling them from their neighbours, hurts more than removing
    random ones.

    The rule is erasure's: for each mask, the gain's interval must lie above 0 and the gain must reach δ.
    """
    require_highest_to_matter(trained_models, verdict)
