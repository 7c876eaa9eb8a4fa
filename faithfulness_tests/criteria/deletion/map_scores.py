"""A map's deletion score against those of its controls, in the light of what can be had on this data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from faithfulness_tests.criteria.judgements import Comparison
from faithfulness_tests.criteria.paired import against_bound, lead
from faithfulness_tests.criteria.remedies import remedy_around
from faithfulness_tests.settings import ROUNDING_SHARE, Thresholds
from faithfulness_tests.statistics.intervals import interval_of
from faithfulness_tests.statistics.records import Deletion
from faithfulness_tests.statistics.units import Folds, Units, known, share_under
from faithfulness_tests.words import OTHER_CLASS, RANDOM, SCRAMBLED, SHUFFLED, Words

NOT_BLIND = (RANDOM, SCRAMBLED, SHUFFLED, OTHER_CLASS)

NEAR = 0.8  # a map with this share of the reference needn't beat the blind maps
REFERENCE = f"{NEAR:.0%} of the reference"
MARGIN_SHARE = 0.2  # of the best score, which δ doesn't exceed
CANT_TELL = "neither the map nor the reference clearly leads a random map, so removal can't tell on this data"


class MapScores:
    """Of one mask, over some trained models."""

    def __init__(self, folds: Folds, mask: str, thresholds: Thresholds, words: Words) -> None:
        self.folds, self.mask, self.thresholds, self._words = folds, mask, thresholds, words
        stored = Deletion(folds, mask)
        self.controls = [RANDOM, *map(str, stored.controls[0])]
        self._own, self._theirs, self._units = known(stored.deletion), known(stored.control_scores), Units.of(folds)
        self._referenced = [fold for fold in folds if Deletion([fold], mask).reference]
        self.samples = int(sum(map(np.ma.count, self._own)))
        self._rounding = ROUNDING_SHARE * thresholds.deletion_margin
        self._leads: dict[str, Comparison] = {}

    @cached_property
    def own(self) -> float:
        return self._units.mean(self._own)

    @property
    def reference(self) -> float | None:
        return self._reference_lead.gain if self._reference_lead else None

    @cached_property
    def delta(self) -> float:
        """Where evidence is redundant, a map can score far above the reference. Its own score then sets the scale."""
        margin = self.thresholds.deletion_margin
        if self.reference is None or self.thresholds.is_set("deletion_margin"):
            return margin
        return min(margin, max(MARGIN_SHARE * max(self.reference, self.own), self._rounding))

    @property
    def words(self) -> Words:
        """Scores that are all small need more than the task's decimals."""
        return replace(self._words, decimals=None) if self.delta < self.thresholds.deletion_margin / 10 else self._words

    def over(self, control: str) -> Comparison:
        """The paired rule, except that nothing fails while removal may not tell, or δ may still shrink."""
        found = replace(self._lead(control))
        if found.verdict == "fail" and not self._removal_tells:
            is_idle = self._reference_lead is not None and self._reference_lead.verdict == "fail"
            found.settle("inconclusive", CANT_TELL, lacks_data=not is_idle)
        elif found.verdict == "fail" and self._delta_may_shrink(found):
            found.settle("inconclusive", "δ depends on the reference, which wasn't measured", lacks_data=True)
        return found

    def over_random(self) -> Comparison:
        return self.over(RANDOM)

    @property
    def blind_maps(self) -> list[str]:
        return [control for control in self.controls if control not in NOT_BLIND]

    @cached_property
    def reach(self) -> Comparison | None:
        """Against most of the reference, on the trained models and samples that have one."""
        if not self._referenced:
            return None
        near = [NEAR * scores for scores in known(Deletion(self._referenced, self.mask).reference)]
        own = _alongside(known(Deletion(self._referenced, self.mask).deletion), near)
        units, gains = Units.of(self._referenced), list(map(np.ma.subtract, own, near))
        found = replace(against_bound(REFERENCE, own, near, 0, units, self.thresholds), mask=self.mask)
        ours, theirs = map(self.words.amount, (found.candidate_mean, found.control_mean))
        side = {"pass": "is clearly above", "fail": "is clearly under"}.get(found.verdict, "may lie on either side of")
        interval = interval_of(gains, self.thresholds.alpha, units)
        remedy = f": {remedy_around(interval, 0)}" if found.lacks_data else ""
        return replace(found, unit=self.words.unit, reason=f"its score of {ours} {side} {REFERENCE}, {theirs}{remedy}")

    def awaits_reference(self, control: str, is_exhausted: bool) -> bool:
        """Whether more of the reference could decide a comparison that more samples are unlikely to pass."""
        found = self._lead(control)
        is_behind = found.gain < found.delta
        if control not in NOT_BLIND:
            is_stuck = is_behind or (is_exhausted and found.verdict != "pass")
            return is_stuck and (self.reach is None or self.reach.verdict != "fail")
        return is_behind and (not self._removal_tells or self._delta_may_shrink(found))

    def share_no_better_than_random(self) -> float:
        return share_under(self.delta, self._own, self._units)

    def described(self) -> dict[str, Any]:
        """For findings.json."""
        return {
            "own": self.own,
            "controls": {control: self._lead(control).control_mean for control in self.controls},
            "reference": self.reference,
            "no_better_than_random": self.share_no_better_than_random(),
            "samples": self.samples,
            "reading": " and ".join(dict.fromkeys(str(fold["reading"]) for fold in self.folds)),
        }

    def _lead(self, control: str) -> Comparison:
        if control not in self._leads:
            theirs = [0 * scores for scores in self._own]
            if control != RANDOM:
                number = self.controls.index(control) - 1
                theirs = [scores[:, number] for scores in self._theirs]
            own = _alongside(self._own, theirs)
            self._leads[control] = lead(control, own, theirs, self.delta, self._units, self.thresholds, self.words)
            self._leads[control].mask = self.mask
        return self._leads[control]

    @cached_property
    def _reference_lead(self) -> Comparison | None:
        if not self._referenced:
            return None
        scores, units = known(Deletion(self._referenced, self.mask).reference), Units.of(self._referenced)
        return lead(RANDOM, scores, [0 * each for each in scores], self._rounding, units, self.thresholds)

    @property
    def _removal_tells(self) -> bool:
        """A map that is clearly worse than a random one shows it too: its opposite would lead."""
        own = self._lead(RANDOM)
        if own.verdict == "pass" or (own.high is not None and own.high < -self._rounding):
            return True
        return self._reference_lead is not None and self._reference_lead.verdict == "pass"

    def _delta_may_shrink(self, found: Comparison) -> bool:
        """Once the reference is known, and by enough to matter to this comparison."""
        if self._referenced or self.thresholds.is_set("deletion_margin"):
            return False
        least = max(MARGIN_SHARE * self.own, self._rounding)
        return least < self.delta and (found.high is None or found.high >= least)


def _alongside(ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Only on the samples that the other side has."""
    return [np.ma.array(own, mask=np.ma.getmaskarray(other)) for own, other in zip(ours, theirs, strict=True)]
