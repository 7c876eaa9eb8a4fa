"""What a reader of one map needs: that it works on most samples and on each class, and is right where it is bright.

A mean score shows none of that. These comparisons take only the samples that *count*, in which removal finds anything.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from faithfulness_tests.criteria.judgements import Comparison
from faithfulness_tests.criteria.paired import lead
from faithfulness_tests.criteria.remedies import remedy_for_share
from faithfulness_tests.problems import listing
from faithfulness_tests.settings import Thresholds
from faithfulness_tests.statistics.records import Counted, Deletion
from faithfulness_tests.statistics.shares import Share
from faithfulness_tests.statistics.units import Folds, Units, Values
from faithfulness_tests.words import AT_RANDOM, ATTRIBUTION, EVIDENCE, HALF_NOISE, NOISE_ON, WINS, Words

FEWEST_OF_A_CLASS = 10  # samples that count. A class with fewer needn't pass
FORGIVEN = 1  # lost sample, in such a class
MOST_NAMED = 10  # classes, which is all of them
TIE = 1e-5  # of a sample's stake: a score within it is rounding


class Trust:
    """It holds an explainer's scores on the samples that count, over some trained models."""

    def __init__(self, folds: Folds, thresholds: Thresholds, exact_alpha: float, words: Words) -> None:
        """`exact_alpha` is for the shares, whose intervals need no stricter one for an early pass."""
        self.folds = folds
        self.thresholds = thresholds
        self.exact_alpha = exact_alpha
        self.words = words
        self.units = Units.of(folds)
        self.stored = Counted(folds, ATTRIBUTION)
        self.class_names = list(map(str, self.stored.class_names[0]))

    @property
    def any_sample_counts(self) -> bool:
        return any(counts.any() for counts in self.stored.counts)

    @property
    def why_none_counts(self) -> str:
        noun = self.words.sample
        if all(self.stored.is_idle):
            return "Removal changes no input's output, so it can't tell on this data. Try another `removal`."
        return f"Removal takes no evidence from any {noun}, so it can't tell: there is nothing in them to find."

    def works_on_most(self, clearly_over: float, reaching: float) -> Comparison:
        """The map *wins* a sample if its score there is above 0, and a tie is half."""
        share = self._wins(self.exact_alpha)
        return self._judged(HALF_NOISE, share, share, clearly_over, reaching, f"the {self.words.sample}s")

    def works_on_each_class(self, clearly_over: float, reaching: float) -> list[Comparison]:
        """A class with few samples that count needn't pass. But they must all be measured, and not speak against it."""
        comparisons = []
        for number, name in enumerate(self.class_names):
            counting = self._counting(number)
            if not counting:
                continue
            share = self._wins(self.exact_alpha, number)
            corrected = self._wins(self.exact_alpha / len(self.class_names), number)
            samples = f"the {self.words.sample}s that are predicted as {name}"
            comparison = self._judged(NOISE_ON + name, share, corrected, clearly_over, reaching, samples)
            if counting < FEWEST_OF_A_CLASS and comparison.verdict != "fail":
                losses = (1 - share.value) * share.samples
                if share.samples < counting:
                    comparison.settle("inconclusive", f"not all of {samples} were measured", lacks_data=True)
                elif comparison.verdict != "pass" and (share.value >= reaching or round(losses, 6) <= FORGIVEN):
                    comparison.settle("inconclusive", f"only {counting} of {samples} have anything to find")
                    comparison.decides = False
            comparisons.append(comparison)
        return comparisons

    def right_where_bright(self, share_of_score: float, tier: str) -> Comparison:
        """Removing that tier's features must do more than removing as many at random, by that share of the score."""
        control = AT_RANDOM[tier]
        leads = self._counted(getattr(self.stored, tier))
        measured = [number for number, model_leads in enumerate(leads) if np.ma.count(model_leads)]
        if not measured:
            return _unmeasured(control, EVIDENCE)
        units = Units.of([self.folds[number] for number in measured])
        units = replace(units, share=self._counting_share())
        scores = self._counted(self.stored.evidence)
        margin = share_of_score * max(units.mean([scores[number] for number in measured]), 0)
        leads = [leads[number] for number in measured]
        zeros = [0 * model_leads for model_leads in leads]
        words = replace(self.words, decimals=None)
        comparison = lead(control, leads, zeros, margin, units, self.thresholds, words)
        comparison.mask = ATTRIBUTION
        comparison.scale = EVIDENCE
        if comparison.verdict == "fail":
            effect = words.amount(comparison.gain)
            needed = words.amount(margin)
            comparison.reason = f"removing its {tier} spots leads by {effect}, and {needed} is needed"
        return comparison

    @cached_property
    def untested_classes(self) -> list[str]:
        numbered = enumerate(self.class_names)
        return [name for number, name in numbered if self._counting(number) < FEWEST_OF_A_CLASS]

    def in_words(self) -> str:
        wins = self._wins(self.exact_alpha)
        noun = self.words.sample
        text = f"It works on {wins.value:.0%} of the {wins.samples:,} {noun}s measured that have anything to find."
        if self.untested_classes:
            text += f" It is untested on {listing(self.untested_classes, MOST_NAMED)}, with too few such {noun}s."
        return text

    def described(self) -> dict[str, Any]:
        """Describe the wins for findings.json, and the scores and wins of each class."""
        all_scores = np.concatenate(Deletion(self.folds, ATTRIBUTION).deletion)
        all_classes = np.concatenate(self.stored.classes)
        classes = []
        for number, name in enumerate(self.class_names):
            scores = all_scores[(all_classes == number) & ~np.isnan(all_scores)]
            wins = self._wins(self.exact_alpha, number)
            classes.append(
                {
                    "class": name,
                    "score": float(scores.mean()) if len(scores) else None,
                    "wins": wins.value if wins.samples else None,
                    "samples": wins.samples,
                    "tested": name not in self.untested_classes,
                }
            )
        wins = self._wins(self.exact_alpha)
        return {"wins": wins.value if wins.samples else None, "counted": wins.samples, "classes": classes}

    def _judged(
        self, control: str, share: Share, for_a_fail: Share, clearly_over: float, reaching: float, samples: str
    ) -> Comparison:
        if not share.samples:
            return _unmeasured(control, WINS)
        comparison = Comparison(
            control=control,
            mask=ATTRIBUTION,
            verdict="inconclusive",
            reason="",
            gain=share.value - clearly_over,
            low=share.low - clearly_over,
            high=for_a_fail.high - clearly_over,
            delta=reaching - clearly_over,
            fold_gains=[],
            candidate_mean=share.value,
            control_mean=clearly_over,
            samples=share.samples,
            scale=WINS,
        )
        works = f"it works on {share.value:.0%} of {samples}"
        if share.low > clearly_over and share.value >= reaching:
            return comparison.settle("pass", works)
        if for_a_fail.high < reaching:
            return comparison.settle("fail", f"{works}, and {reaching:.0%} are needed")
        units = replace(self.units, share=share.samples / self._measured_samples())
        remedy = remedy_for_share(share, for_a_fail.alpha, clearly_over, reaching, units)
        doubt = f"{share.samples:,} are too few to tell whether that reaches {reaching:.0%}"
        return comparison.settle("inconclusive", f"{works}, but {doubt}: {remedy}", lacks_data=True)

    def _wins(self, alpha: float, of_class: int | None = None) -> Share:
        wins = []
        for stakes, scores in zip(self.stored.stake, self._counted(self.stored.evidence, of_class), strict=True):
            is_decided = np.abs(scores) > TIE * stakes
            wins.append(0.5 + np.sign(scores) * is_decided / 2)
        return Share.of(wins, self.units, alpha)

    def _counted(self, values: Values, of_class: int | None = None) -> Values:
        """Leave out the samples that don't count, or weren't measured."""
        counted = []
        for model_values, is_counted in zip(values, self._counts(of_class), strict=True):
            counted.append(np.ma.array(np.nan_to_num(model_values), mask=~is_counted | np.isnan(model_values)))
        return counted

    def _counts(self, of_class: int | None) -> Values:
        if of_class is None:
            return self.stored.counts
        pairs = zip(self.stored.counts, self.stored.classes, strict=True)
        return [counts & (classes == of_class) for counts, classes in pairs]

    def _counting(self, of_class: int | None) -> int:
        """Count the samples that count, measured or not."""
        return self._distinct(self._counts(of_class))

    def _counting_share(self) -> float:
        return self._counting(None) / len(np.unique(np.concatenate(self.units.samples)))

    def _measured_samples(self) -> float:
        """Count the samples that were measured, with those that the target left out on the way."""
        return self._distinct([~np.isnan(scores) for scores in self.stored.evidence]) / self.units.share

    def _distinct(self, are_chosen: Values) -> int:
        """Repeats share their samples."""
        chosen = [samples[is_chosen] for samples, is_chosen in zip(self.units.samples, are_chosen, strict=True)]
        return len(np.unique(np.concatenate(chosen)))


def _unmeasured(control: str, scale: str) -> Comparison:
    comparison = Comparison(control, ATTRIBUTION, "inconclusive", "", 0.0, None, None, 0.0, [], 0.0, 0.0)
    comparison.samples = 0
    comparison.scale = scale
    return comparison.settle("inconclusive", "no sample that counts was measured", lacks_data=True)
