"""What the `trained_models` fixture gives: a variant's trained models, through what was measured of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import TypeVar

import numpy as np

from faithfulness_tests.criteria.adversarial import Adversaries
from faithfulness_tests.criteria.alignment import Alignment
from faithfulness_tests.criteria.citations.usage import Citations
from faithfulness_tests.criteria.counterfactual import Search
from faithfulness_tests.criteria.deletion.map_scores import MapScores
from faithfulness_tests.criteria.randomisation import Randomised
from faithfulness_tests.criteria.reasons.shares import Shares
from faithfulness_tests.models.trained import TrainedModel
from faithfulness_tests.outcomes import Inconclusive
from faithfulness_tests.problems import require_known
from faithfulness_tests.settings import Margins, Thresholds
from faithfulness_tests.statistics.records import (
    OWN,
    Agreement,
    Deletion,
    Divergence,
    Erasure,
    Limits,
    Outcome,
    Pairs,
    Placement,
    Record,
    Scores,
    TwinMask,
    condition,
    listed,
    margins_of,
)
from faithfulness_tests.statistics.units import Folds, Units
from faithfulness_tests.targets.unlearned import more_epochs
from faithfulness_tests.tasks.task import Task
from faithfulness_tests.words import ATTRIBUTION

WP1_FLOOR = 0.005  # of the trivial guess's error: on easy data, a share of the control's is next to nothing
UNLABELLED_FLOOR = 0.1  # of `unchanged`
Kind = TypeVar("Kind", bound=Record)


def _of_each_mask(kind: type[Kind]) -> Callable[[TrainedModels], list[Kind]]:
    return lambda models: [kind(models.measured, mask) for mask in models.masks]


@dataclass(frozen=True, eq=False)
class TrainedModels:
    """It holds the models of one fold, or of all for the pooled test. Iterating gives each as a `TrainedModel`."""

    variant: str
    measured: Folds
    task: Task
    settings: Thresholds  # as the study has them, where a margin may be unset
    load: Callable[[Mapping[str, np.ndarray]], TrainedModel]
    explainer: str | None = None
    baseline: TrainedModels | None = None
    is_pretrained: bool = False  # so every claim is about the one model, and none about a recipe

    def __iter__(self) -> Iterator[TrainedModel]:
        return map(self.load, self.measured)

    def __len__(self) -> int:
        return len(self.measured)

    def __contains__(self, name: str) -> bool:
        return all(name in arrays for arrays in self.measured)

    def __getitem__(self, name: str) -> Scores:
        """Return a measurement. One per mask is named like "stability/spatial"."""
        stored = OWN + name if OWN + name in self else name
        require_known("measurement", name, [known.removeprefix(OWN) for known in self.measured[0]])
        mask = name.partition("/")[2]
        values = [arrays[stored] for arrays in self.measured]
        return Scores(values, name, mask if mask in self.masks else None)

    def only(self, folds: Folds) -> TrainedModels:
        """Return just these of the models, with the baseline's trainings on the same folds."""
        if folds is self.measured:
            return self
        baseline = self.baseline
        if baseline:
            pairs = zip(self.measured, baseline.measured, strict=True)
            theirs = [arrays for ours, arrays in pairs if any(ours is fold for fold in folds)]
            baseline = replace(baseline, measured=theirs)
        return replace(self, measured=folds, baseline=baseline)

    @property
    def masks(self) -> list[str]:
        """These are the names of the sites, or "attribution" for an explainer's map."""
        return [ATTRIBUTION] if self.explainer else listed(self.measured, "effect")

    def errors(self, replacing: str | None = None, by: str | None = None) -> Scores:
        """Return the errors with the learned masks, or with one or all replaced `by` a control.

        The controls are "random", "permuted" and "constant".
        """
        if replacing is None:
            return self._errors(by or "learned").named(by or "learned")
        require_known("mask", replacing, self.masks)
        errors = self._errors(condition(str(by), replacing if len(self.masks) > 1 else None))
        return Scores(errors, str(by), replacing, self.divergence(replacing, str(by)))

    # What the suite's own criteria read.

    agreements = _of_each_mask(Agreement)
    limits = _of_each_mask(Limits)
    erasures = _of_each_mask(Erasure)
    placements = _of_each_mask(Placement)
    searches = _of_each_mask(Search)
    adversaries = _of_each_mask(Adversaries)
    twin_masks = _of_each_mask(TwinMask)

    def deletion(self) -> list[MapScores]:
        """Return the scores of each mask that has places in the input. The intervals are widened for stopping early."""
        placed = [mask for mask in self.masks if Deletion(self.measured, mask).deletion]
        looks = max(int(fold.get("looks", 1)) for fold in self.measured)
        thresholds = self.thresholds.shared_by(looks)
        return [MapScores(self.measured, mask, thresholds, self.task.words) for mask in placed]

    def randomised(self) -> Randomised:
        return Randomised(self.measured, self.masks, next(iter(self.deletion()), None))

    def shares(self, setting: str) -> Shares | None:
        """Return the pairs that were measured for `should_use` or `must_not_use`, if the study has that setting."""
        pairs = Pairs(self.measured, setting)
        return Shares(pairs, Units.of(self.measured), self.thresholds.alpha) if pairs.indices else None

    def citations(self) -> Citations:
        """A language model comes trained, so there is one of it."""
        [arrays] = self.measured
        return Citations(arrays)

    def alignment(self) -> Alignment:
        return Alignment(self.measured)

    def published_measures(self) -> dict[str, float]:
        return {name: TwinMask(self.measured, name).published.mean() for name in listed(self.measured, "published")}

    @property
    def longer_training(self) -> str:
        return more_epochs(self.measured)

    def for_wp1(self) -> tuple[TrainedModels, float]:
        """Return the models with the errors that WP1 compares, and the least gain that counts.

        Without labels, a model's own outputs stand in for them: an error is then how far a control moves them.
        """
        if not np.isnan(self.errors()[0]).all():
            least_gain = WP1_FLOOR * abs(self["constant-guess"].mean()) if "constant-guess" in self else 0.0
            return self, least_gain
        folds = [{**fold, **Outcome.stored("learned", error=np.zeros(len(fold["samples"])))} for fold in self.measured]
        for fold, name in product(folds, listed(folds, "change")):
            fold |= Outcome.stored(name, error=Outcome([fold], name).change[0])
        return replace(self, measured=folds), UNLABELLED_FLOOR * self.thresholds.unchanged

    def distances(self, mask: str, control: str) -> Scores:
        return Outcome(self.measured, condition(control, mask)).distance

    def divergence(self, mask: str, control: str) -> Divergence:
        # A constant mask lies halfway to any permutation, so the permutation stands in for it.
        compared = "permuted" if control == "constant" else control
        distance = self.distances(mask, compared)
        ceiling = self.distances(mask, "permuted")
        floor = Limits(self.measured, mask).floor
        return Divergence.between(distance, floor, ceiling, self.thresholds)

    def note(self, name: str) -> str | None:
        """Return the text that a measurement left under this name for any of the models."""
        return next((str(arrays[name]) for arrays in self.measured if name in arrays), None)

    @cached_property
    def margins(self) -> Margins:
        return margins_of(self.task.margins, self.measured)

    @cached_property
    def thresholds(self) -> Thresholds:
        return self.settings.with_margins(self.margins)

    def why_unlearned(self, who: str = "The model") -> Inconclusive | None:
        return self.task.scorer.why_unlearned(self.measured, self.thresholds, self.task.words, who, self.why_dead())

    def idle_masks(self, *, in_tuple: bool) -> list[str]:
        """List the masks whose replacement changes nothing. A tuple's element may only report the real weights."""
        imposed = [] if self.explainer else self.limits()
        idle = [limits.mask for limits in imposed if max(map(np.max, limits.effect)) <= self.margins.rounding]
        return [mask for mask in idle if (mask in self.measured[0]["tuple_sites"]) == in_tuple]

    def why_dead(self) -> str | None:
        if ignored := " and ".join(self.idle_masks(in_tuple=False)):
            return f"Replacing the {ignored} mask changes nothing: either the model ignores it, or the site is wrong."
        if reported := " and ".join(self.idle_masks(in_tuple=True)):
            return (
                f"Replacing the {reported} mask, an element of a tuple, changes nothing. It may be only a report, so "
                "the suite can't intervene there. Name the submodule that computes the weights."
            )
        return None

    def _errors(self, name: str) -> Scores:
        require_known("condition", name, listed(self.measured, "error"))
        return Scores(Outcome(self.measured, name).error)
