"""Stopping early: a comparison is looked at as more samples are measured, and α is shared among the looks."""

from collections.abc import Collection, Sequence

import numpy as np

from faithfulness_tests.statistics.map_scores import RANDOM, REFERENCE, MapScores

LOOKS = (20, 50, 100, 200)  # samples; the last look is at all of them
WORTH_A_LOOK = 1.2  # how many times more samples the next look must have
FEWEST_SAMPLES, FEWEST_GROUPS = 25, 15  # a look needs one or the other
EARLY_PASS = 50  # how many times smaller α is for stopping at a pass: a few samples can miss a map's rare, large losses


def look_sizes(groups: np.ndarray) -> list[int]:
    """For samples in their drawn order. A look ends with a whole group."""
    ends = np.append(np.flatnonzero(np.diff(groups)) + 1, len(groups))
    sizes = [len(groups)]
    for wanted in reversed(LOOKS):
        last = int(np.abs(ends - wanted).argmin())
        is_enough = last + 1 >= FEWEST_GROUPS or min(ends[last], wanted) >= FEWEST_SAMPLES
        sizes += [int(ends[last])] if is_enough and ends[last] * WORTH_A_LOOK <= sizes[-1] else []
    return sizes[::-1]


class Depths(dict[str, int]):
    """How many looks one mask's controls, and its reference, have had. The map's own count stands under RANDOM."""

    def __init__(self, controls: Sequence[str], looks: int, most: int | None = None) -> None:
        """The controls get at `most` so many."""
        super().__init__(dict.fromkeys([RANDOM, *controls], 1) | {REFERENCE: 0})
        self.most = dict.fromkeys(controls, most or looks) | {RANDOM: looks, REFERENCE: looks}

    def deepen(self, scores: MapScores) -> bool:
        """One more look for whatever is undecided. False if there is nothing left to measure."""
        exhausted = [name for name, depth in self.items() if depth == self.most[name]]
        wanted = [name for name in _undecided(scores, exhausted) if name not in exhausted]
        if REFERENCE in wanted and self[REFERENCE] < self[RANDOM]:
            wanted = [REFERENCE]  # it may decide the others as they stand
        for name in wanted:
            self[name] += 1
        self[RANDOM] = max(self.values())
        return bool(wanted)


def _undecided(scores: MapScores, exhausted: Collection[str]) -> list[str]:
    wary = MapScores(scores.folds, scores.mask, scores.thresholds.shared_by(EARLY_PASS), scores.words)

    def is_open(control: str) -> bool:
        found = scores.over(control)
        return found.lacks_data or (found.verdict == "pass" and wary.over(control).verdict != "pass")

    names = list(filter(is_open, scores.controls))
    return names + [REFERENCE] * any(scores.awaits_reference(name, name in exhausted) for name in names)
