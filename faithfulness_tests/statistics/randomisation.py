"""What the two randomisation criteria share: a saliency against that of a model whose learning is undone."""

from collections.abc import Sequence

import numpy as np

from faithfulness_tests.outcomes import Inconclusive, Unfaithful
from faithfulness_tests.statistics.map_scores import RANDOM, MapScores
from faithfulness_tests.statistics.records import Ranks, Scores
from faithfulness_tests.statistics.units import Folds, Units
from faithfulness_tests.statistics.verdict import Verdict
from faithfulness_tests.statistics.words import CORRELATION

SAME = 0.999  # |Pearson's r|
FEWEST_FEATURES = 3  # any two maps of fewer are alike
GIVEN_AWAY = (
    "The target itself points at a part of the input, as an extracted span does. An honest explainer finds that part "
    "with any weights, so this check can't tell whether the map comes from the model."
)


class Randomised:
    """Only an explainer has `scores`. Its ranks are compared on a few samples, and only in the models that need it."""

    def __init__(self, folds: Folds, masks: list[str], scores: MapScores | None) -> None:
        self._folds, self._masks, self._scores = folds, masks, scores
        self._ranked = [
            {**fold, "measured": fold["ranked"], "limit": fold["ranks_limit"]} if "ranked" in fold else fold
            for fold in folds
            if Ranks([fold], masks[0]).chance
        ]
        self.has_weights = all(fold.get("has_weights", True) for fold in folds)
        self.scores_decide = scores is not None and (scores.over(RANDOM).verdict == "pass" or not self._ranked)

    def require_change(self, verdict: Verdict) -> None:
        if self.scores_decide:
            self._require_lead(verdict)
        else:
            self._require_changed_ranks(verdict)
        same = self._why_the_same()
        is_given_away = any(np.any(fold.get("marks_a_feature", False)) for fold in self._folds)
        if is_given_away and not self._why() and (same or verdict.so_far().verdict == "fail"):
            raise Inconclusive(GIVEN_AWAY)
        if same:
            raise Unfaithful(same)

    def _require_lead(self, verdict: Verdict) -> None:
        assert self._scores
        control = self._scores.controls[-1]
        verdict.require(self._scores.over(control))
        verdict.details |= {"curves": {}, "scores": {self._scores.mask: self._scores.described()}}
        verdict.passed = f"What it marks comes from what the model learned: {control} marks less of what matters."
        verdict.failed = f"What it marks doesn't come from what the model learned: {control} does as well."
        verdict.failed += self._why()

    def _require_changed_ranks(self, verdict: Verdict) -> None:
        verdict.units, verdict.details["curves"] = Units.of(self._ranked), {}
        verdict.passed = "The saliency changes when what the model learned is destroyed."
        verdict.failed = "The {masks} mask stays much the same when what the model learned is destroyed." + self._why()
        for ranks in (Ranks(self._ranked, mask) for mask in self._masks):
            stages, chance = ranks.similarity.map(np.ma.masked_invalid), ranks.chance.mean()
            last = stages.map(lambda similarities: _not_blank(similarities[:, -1]))
            midway = [np.full(len(each), (1 + own.mean()) / 2) for each, own in zip(last, ranks.chance, strict=True)]
            found = verdict.require_gain(last, over=Scores(midway, "halfway to chance"), words=CORRELATION)
            if (1 - chance) / 2 < found.delta:  # not even an unrelated mask could pass
                reason = f"ranks can't show a change, as |ρ| is {chance:.2f} by chance: the mask is flat, or too small"
                found.settle("inconclusive", reason)
            by_stage = np.ma.vstack([each.mean(0) for each in stages]).mean(0)  # None where every map went blank
            verdict.details["curves"][ranks.mask] = {"similarity": [1.0, *by_stage.tolist()], "chance": chance}

    def _why_the_same(self) -> str | None:
        if not self._scores or not are_mostly_the_same(same := [fold["same"] for fold in self._folds]):
            return None
        control, share = self._scores.controls[-1], share_the_same(same)
        return f"The map is the same as {control}, but for sign and scale, on {share:.0%} of the samples.{self._why()}"

    def _why(self) -> str:
        calls_model = any(fold.get("calls_model", True) for fold in self._folds)
        return "" if calls_model else " The explainer never calls the model that it is given."


def _not_blank(similarities: np.ndarray) -> np.ndarray:
    """A blank map is left out. Only if hardly any other is left do the blanks count, as changed."""
    return similarities if np.ma.count(similarities) > 1 else np.ma.filled(similarities, 0)


def sameness(ours: np.ndarray, theirs: np.ndarray) -> float:
    """1 or 0, or NaN where either map is blank."""
    if len(ours) < FEWEST_FEATURES or not np.ptp(ours) or not np.ptp(theirs):
        return np.nan
    return float(abs(np.corrcoef(ours / np.ptp(ours), theirs / np.ptp(theirs))[0, 1]) >= SAME)


def share_the_same(folds: Sequence[np.ndarray]) -> float:
    """Of the samples on which neither map is blank. One such sample tells nothing."""
    known = np.ma.masked_invalid(np.concatenate(folds)).compressed()
    return float(known.mean()) if len(known) > 1 else 0.0


def are_mostly_the_same(folds: Sequence[np.ndarray]) -> bool:
    return share_the_same(folds) > 0.5
