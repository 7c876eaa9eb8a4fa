"""A sample's halves are removed only where they could change which samples count."""

import pytest

from faithfulness_tests.criteria.deletion.intact import intact_outputs
from faithfulness_tests.criteria.deletion.scoring import SIGNED, STAKE, Scored, deletion_scores
from faithfulness_tests.features.features import ZERO
from faithfulness_tests.models.trained import TrainedModel
from unit_tests.engine.test_shortcuts import weighed

LARGE = [3.0] * 4
FAIR = [11.0, -3, -3, -3]  # all of it holds 2, and one half holds 8
CANCELLING = [6.0, -2, -2, -2]


@pytest.mark.parametrize(
    ("samples", "stakes", "removals"),
    [([LARGE, FAIR, CANCELLING], [12, 2, 4], 3 + 2), ([FAIR, CANCELLING], [8, 4], 2 + 4)],
)
def test_halves_are_spared_only_beside_a_stake_that_sets_the_bar(tmp_path, samples, stakes, removals):
    engine, cuts, passes = weighed(tmp_path, samples)
    model = TrainedModel(engine.unrounded())
    intact = intact_outputs.function(model, model.split.test, {})
    passes.clear()
    scored = [Scored(cuts[0].axis, STAKE, how=ZERO)]
    [scores] = deletion_scores.function(model, model.split.test, intact, [intact], scored, [])["scores"]
    assert scores[:, SIGNED] == pytest.approx(stakes)
    assert passes == {"exact": removals}
