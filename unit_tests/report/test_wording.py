"""Each sentence of a verdict follows from the numbers beside it."""

import numpy as np
import pytest

from faithfulness_tests.criteria.judgements import Comparison
from faithfulness_tests.criteria.paired import against_bound, compare
from faithfulness_tests.criteria.verdict import Verdict
from faithfulness_tests.settings import Thresholds
from faithfulness_tests.statistics.records import Divergence
from faithfulness_tests.statistics.units import Units
from faithfulness_tests.test_deletion import _put_in_words
from faithfulness_tests.words import Words

UNITS = Units([0], [np.arange(40)], [np.arange(40)], [""])


class Scores:
    trust = None
    samples = 20

    def share_no_better_than_random(self):
        return 0.0


def worded(ours, theirs, is_occlusion=False):
    verdict = Verdict(UNITS, Thresholds(), Words(decimals=2))
    verdict.require(Comparison("edges", None, "pass", "", ours - theirs, -1, 1, 0.05, [], ours, theirs, decides=False))
    _put_in_words(verdict, [Scores()], is_occlusion)
    return verdict.passed, verdict.details["only_matches"]


@pytest.mark.parametrize(
    ("theirs", "words", "matched"),
    [
        (0.15, "Its lead over edges wasn't shown to be clear (0.74 against 0.15).", []),
        (0.72, "It only matches edges, a baseline that costs nothing (0.74 against 0.72).", ["edges"]),
        (0.85, "It scores under edges, a baseline that costs nothing (0.74 against 0.85).", ["edges"]),
    ],
)
def test_a_pass_by_the_reference_says_how_it_stands_to_the_blind_map(theirs, words, matched):
    text, only_matches = worded(0.74, theirs)
    assert words in text and only_matches == matched


def test_occlusion_is_said_to_be_the_reference():
    assert worded(0.74, 0.15, is_occlusion=True)[0].startswith("Occlusion itself sets the reference")


def test_a_row_that_only_the_warier_bound_holds_back_says_so():
    gains = [np.r_[np.full(39, 1.0), -11]]
    zeros = [np.zeros(40)]
    for row in (
        compare("edges", zeros, gains, UNITS, Thresholds(), margin=0.1),
        against_bound("edges", gains, zeros, 0, UNITS, Thresholds()),
    ):
        assert (row.low > 0, row.verdict, "warier bound" in row.reason) == (True, "inconclusive", True)


@pytest.mark.parametrize(("control", "others"), [("twin_own", "the twin's own"), ("permuted", "the permuted ones")])
def test_masks_that_are_too_alike_are_named(control, others):
    errors = [np.ones(40)]
    row = compare(control, errors, errors, UNITS, Thresholds(), divergence=Divergence(0.05, 0.2))
    assert f"the model's masks and {others} are too alike" in row.reason
