"""Stopping early: a comparison is looked at as more samples are measured, and α is shared among the looks."""

import numpy as np

from faithfulness_tests.settings import Thresholds
from faithfulness_tests.statistics.judgements import Outcome
from faithfulness_tests.statistics.paired import lead
from faithfulness_tests.statistics.units import Units

LOOKS = (50, 100, 200)  # samples; the last look is at all of them
WORTH_A_LOOK = 1.2  # how many times more samples the next look must have
EARLY_PASS = 50  # how many times smaller α is for stopping at a pass: a few samples can miss a map's rare, large losses


def look_sizes(groups: np.ndarray) -> list[int]:
    """For samples in their drawn order. A look ends with a whole group."""
    ends = np.append(np.flatnonzero(np.diff(groups)) + 1, len(groups))
    sizes = [len(groups)]
    for wanted in reversed(LOOKS):
        size = int(ends[np.abs(ends - wanted).argmin()])
        sizes += [size] if size * WORTH_A_LOOK <= sizes[-1] and size >= LOOKS[0] / 2 else []
    return sizes[::-1]


def at_each_look(thresholds: Thresholds, looks: int) -> Thresholds:
    """Bonferroni's shares, which hold whatever the looks' sizes."""
    return thresholds.with_alpha(thresholds.alpha / looks)


def outcome_so_far(scores: np.ndarray, control: np.ndarray, groups: np.ndarray, thresholds: Thresholds) -> Outcome:
    """Inconclusive if measuring should go on."""
    units = Units([0], [np.arange(len(scores))], [groups], [""])

    def at(alpha: float) -> Outcome:
        return lead("", [scores], [control], thresholds.deletion_margin, units, thresholds.with_alpha(alpha)).verdict

    outcome = at(thresholds.alpha)
    return at(thresholds.alpha / EARLY_PASS) if outcome == "pass" else outcome
