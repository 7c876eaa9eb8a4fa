"""A map's deletion score against those of its controls, in the light of what can be had on this data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from faithfulness_tests.criteria.deletion.trust import Trust
from faithfulness_tests.criteria.judgements import Comparison
from faithfulness_tests.criteria.paired import against_bound, lead
from faithfulness_tests.criteria.remedies import remedy_around
from faithfulness_tests.settings import MARGIN_SHARE, ROUNDING_SHARE, Thresholds
from faithfulness_tests.statistics.intervals import interval_of
from faithfulness_tests.statistics.records import Counted, Deletion
from faithfulness_tests.statistics.units import Folds, Units, known, share_under, under_prefix
from faithfulness_tests.words import OTHER_CLASS, RANDOM, SCRAMBLED, SHUFFLED, WINS, Words

NOT_BLIND = (RANDOM, SCRAMBLED, SHUFFLED, OTHER_CLASS)

NEAR = 0.8  # a map with this share of the reference needn't beat the blind maps
REFERENCE = f"{NEAR:.0%} of the reference"
INVERTED = 0.25  # a share of wins that is as far under a random map's as a pass is over it
SECOND = "second/"  # before the names of the arrays of a second removal
CANT_TELL = "neither the map nor the reference clearly leads a random map, so removal can't tell on this data"


class MapScores:
    """It holds the deletion scores of one mask and its controls, over some trained models."""

    def __init__(
        self, folds: Folds, mask: str, thresholds: Thresholds, words: Words, exact_alpha: float | None = None
    ) -> None:
        self.folds = folds
        self.mask = mask
        self.thresholds = thresholds
        self._words = words
        self._exact_alpha = exact_alpha or thresholds.alpha
        stored = Deletion(folds, mask)
        self.controls = [RANDOM, *map(str, stored.controls[0])]
        self._own = known(stored.deletion)
        self._theirs = known(stored.control_scores)
        self._units = Units.of(folds)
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
        best = max(self.reference, self.own)
        return min(margin, max(MARGIN_SHARE * best, self._rounding))

    @property
    def words(self) -> Words:
        """Scores that are all small need more than the task's decimals."""
        return replace(self._words, decimals=None) if self.delta < self.thresholds.deletion_margin / 10 else self._words

    def warier(self, times: float) -> MapScores:
        """Return the same scores with α so many times smaller, except in the intervals that are exact."""
        return MapScores(self.folds, self.mask, self.thresholds.shared_by(times), self._words, self._exact_alpha)

    @cached_property
    def trust(self) -> Trust | None:
        """It judges the map sample by sample. Only an explainer has it."""
        if not Counted(self.folds, self.mask).counts:
            return None
        return Trust(self.folds, self.thresholds, self._exact_alpha, self._words)

    @cached_property
    def under_other_removal(self) -> MapScores | None:
        """These are the same maps' scores under the task's other removal, where those were measured. δ stays."""
        folds = under_prefix(self.folds, SECOND)
        if not folds:
            return None
        thresholds = replace(self.thresholds, deletion_margin=float(self.delta))
        return MapScores(folds, self.mask, thresholds, self.words, self._exact_alpha)

    @property
    def removal(self) -> str:
        return str(self.folds[0]["removal"])

    @property
    def works_by_removal(self) -> bool:
        return any(fold.get("by_removal", False) for fold in self.folds)

    def over(self, control: str) -> Comparison:
        """Apply the paired rule, except that nothing fails while removal may not tell, or δ may still shrink."""
        comparison = self.once_removal_tells(replace(self._lead(control)))
        if comparison.verdict == "fail" and self._delta_may_shrink(comparison):
            comparison.settle("inconclusive", "δ depends on the reference, which wasn't measured", lacks_data=True)
        return comparison

    def once_removal_tells(self, comparison: Comparison) -> Comparison:
        """Where no map leads a random one, a fail says nothing of this one. Unless it loses nearly every sample."""
        is_inverted = comparison.scale == WINS and comparison.candidate_mean < INVERTED
        if comparison.verdict != "fail" or self._removal_tells or is_inverted:
            return comparison
        is_idle = self._reference_lead is not None and self._reference_lead.verdict == "fail"
        return comparison.settle("inconclusive", CANT_TELL, lacks_data=not is_idle)

    def over_random(self) -> Comparison:
        return self.over(RANDOM)

    @property
    def blind_maps(self) -> list[str]:
        return [control for control in self.controls if control not in NOT_BLIND]

    @cached_property
    def reach(self) -> Comparison | None:
        """It compares the map with most of the reference, on the trained models and samples that have one."""
        if not self._referenced:
            return None
        stored = Deletion(self._referenced, self.mask)
        near = [NEAR * scores for scores in known(stored.reference)]
        map_scores = _alongside(known(stored.deletion), near)
        units = Units.of(self._referenced)
        gains = list(map(np.ma.subtract, map_scores, near))
        comparison = against_bound(REFERENCE, map_scores, near, 0, units, self.thresholds)
        ours = self.words.amount(comparison.candidate_mean)
        theirs = self.words.amount(comparison.control_mean)
        sides = {"pass": "is clearly above", "fail": "is clearly under"}
        side = sides.get(comparison.verdict, "may lie on either side of")
        interval = interval_of(gains, self.thresholds.alpha, units)
        remedy = f": {remedy_around(interval, 0)}" if comparison.lacks_data else ""
        reason = f"its score of {ours} {side} {REFERENCE}, {theirs}{remedy}"
        return replace(comparison, mask=self.mask, unit=self.words.unit, reason=reason)

    def awaits_reference(self, control: str, is_exhausted: bool, may_pass: bool) -> bool:
        """Tell whether more of the reference could decide a comparison that more samples are unlikely to pass.

        Excusing a map from beating a blind one decides nothing, unless it `may_pass` all that has no excuse.
        """
        comparison = self._lead(control)
        is_behind = comparison.gain < comparison.delta
        if control not in NOT_BLIND:
            is_stuck = is_behind or (is_exhausted and comparison.verdict != "pass")
            matters = may_pass or comparison.verdict == "fail" or not self._removal_tells
            return is_stuck and matters and (self.reach is None or self.reach.verdict != "fail")
        return is_behind and (not self._removal_tells or self._delta_may_shrink(comparison))

    def share_no_better_than_random(self) -> float:
        return share_under(self.delta, self._own, self._units)

    def described(self) -> dict[str, Any]:
        """Describe the scores for findings.json."""
        of_wins = self.trust.described() if self.trust else {}
        over_random = self._lead(RANDOM)
        return of_wins | {
            "own": self.own,
            "bounds": None if over_random.low is None else [over_random.low, over_random.high],
            "controls": {control: self._lead(control).control_mean for control in self.controls},
            "reference": self.reference,
            "no_better_than_random": self.share_no_better_than_random(),
            "samples": self.samples,
            "reading": " and ".join(dict.fromkeys(str(fold["reading"]) for fold in self.folds)),
            "shortcuts": sorted({str(name) for fold in self.folds for name in fold.get("shortcuts", ())}),
        }

    def _lead(self, control: str) -> Comparison:
        if control not in self._leads:
            theirs = [0 * scores for scores in self._own]
            if control != RANDOM:
                number = self.controls.index(control) - 1
                theirs = [scores[:, number] for scores in self._theirs]
            ours = _alongside(self._own, theirs)
            self._leads[control] = lead(control, ours, theirs, self.delta, self._units, self.thresholds, self.words)
            self._leads[control].mask = self.mask
        return self._leads[control]

    @cached_property
    def _reference_lead(self) -> Comparison | None:
        if not self._referenced:
            return None
        scores = known(Deletion(self._referenced, self.mask).reference)
        units = Units.of(self._referenced)
        zeros = [0 * model_scores for model_scores in scores]
        return lead(RANDOM, scores, zeros, self._rounding, units, self.thresholds)

    @property
    def _removal_tells(self) -> bool:
        """A map that is clearly worse than a random one shows it too: its opposite would lead."""
        over_random = self._lead(RANDOM)
        if over_random.verdict == "pass" or (over_random.high is not None and over_random.high < -self._rounding):
            return True
        return self._reference_lead is not None and self._reference_lead.verdict == "pass"

    def _delta_may_shrink(self, comparison: Comparison) -> bool:
        """Tell whether δ may shrink once the reference is known, and by enough to matter to this comparison."""
        if self._referenced or self.thresholds.is_set("deletion_margin"):
            return False
        least = max(MARGIN_SHARE * self.own, self._rounding)
        return least < self.delta and (comparison.high is None or comparison.high >= least)


def _alongside(ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Keep our scores only on the samples that the other side has."""
    return [np.ma.array(scores, mask=np.ma.getmaskarray(other)) for scores, other in zip(ours, theirs, strict=True)]
