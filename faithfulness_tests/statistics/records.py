"""What the measurements store. A record names some arrays once, for the code that writes them and the rule."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from inspect import get_annotations
from typing import Any, ClassVar

import numpy as np

from faithfulness_tests.settings import Margins, Thresholds
from faithfulness_tests.statistics.units import Folds, mean

OWN = "own/"  # before the names of a user's measurements, so that they can't meet the suite's


@dataclass(frozen=True)
class Divergence:
    """It holds the distance between two compared sets of masks, and the distance that counts as high."""

    distance: float
    threshold: float

    @classmethod
    def between(cls, distance: Any, floor: Any, ceiling: Any, thresholds: Thresholds) -> Divergence:
        """Each of the three is a mean, or the scores to take it of."""
        mean_distance = float(np.mean(distance))
        halfway = (float(np.mean(floor)) + float(np.mean(ceiling))) / 2
        threshold = thresholds.divergence_threshold
        if threshold is None:
            threshold = max(thresholds.divergence_minimum, halfway)
        return cls(mean_distance, threshold)

    @property
    def high(self) -> bool:
        return self.distance >= self.threshold

    def __lt__(self, other: Divergence) -> bool:
        return self.distance - self.threshold < other.distance - other.threshold


class Scores(list[np.ndarray]):
    """It has an array for each trained model, with a row per held-out sample. Its labels go into the comparison."""

    def __init__(
        self,
        arrays: Iterable[np.ndarray],
        name: str = "",
        mask: str | None = None,
        divergence: Divergence | None = None,
    ) -> None:
        super().__init__(arrays)
        self.name = name
        self.mask = mask
        self.divergence = divergence

    def map(self, change: Callable[[np.ndarray], np.ndarray]) -> Scores:
        return Scores(map(change, self), self.name, self.mask, self.divergence)

    def named(self, name: str, divergence: Divergence | None = None) -> Scores:
        return Scores(self, name, self.mask, divergence or self.divergence)

    def mean(self, axis: int | None = None, **options: Any) -> Any:
        """Return the mean of the models' means. `np.mean` calls it too, perhaps with an axis."""
        if axis is not None:
            return np.mean(list(self), axis, **options)
        return float(np.mean([values.mean() for values in self]))

    def profile(self) -> list[float]:
        """Return the mean of the models' means for each column."""
        return np.mean([values.mean(0) for values in self], axis=0).tolist()


def margins_of(own: Margins, folds: Folds) -> Margins:
    """Fill in a task's `own` margins from the measured errors."""
    return own.filled(_mean_or_nan(folds, "constant-guess"), _mean_or_nan(folds, "spread"))


def _mean_or_nan(folds: Folds, name: str) -> float:
    return mean(folds, name) if all(name in fold for fold in folds) else math.nan


class Record:
    """A record holds arrays of some trained models, and perhaps of one mask or condition.

    A field that any of the models lacks is empty.
    """

    _fields: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        cls._fields += tuple(get_annotations(cls))

    def __init__(self, folds: Folds, of: str = "") -> None:
        self.mask = of
        for field in self._fields:
            name = _name(field, of)
            arrays = [fold[name] for fold in folds if name in fold]
            is_complete = len(arrays) == len(folds)
            setattr(self, field, Scores(arrays if is_complete else (), field, of or None))

    @classmethod
    def stored(cls, of: str = "", /, **arrays: Any) -> dict[str, Any]:
        """Put one model's arrays under their names in the store."""
        assert arrays.keys() <= set(cls._fields), arrays.keys()
        return {_name(field, of): values for field, values in arrays.items()}

    @classmethod
    def without(cls, arrays: dict[str, Any], masks: Iterable[str]) -> dict[str, Any]:
        lost = {_name(field, mask) for field in cls._fields for mask in masks}
        return {name: values for name, values in arrays.items() if name not in lost}


def listed(folds: Folds, field: str) -> list[str]:
    """List the masks or conditions for which the first model has that field."""
    return [name.partition("/")[2] for name in folds[0] if name.startswith(f"{field}/")]


def condition(control: str, mask: str | None = None) -> str:
    """Name the condition in which all masks are replaced by that control, or just one is."""
    return f"{control}:{mask}" if mask else control


class Outcome(Record):
    """It holds what was measured under one condition, such as "learned" or "twin_own"."""

    error: Scores
    change: Scores  # of the outputs
    distance: Scores  # of the mask from the learned one
    losses: Scores  # by epoch


class Limits(Record):
    effect: Scores  # the most that replacing the mask changes the outputs
    floor: Scores  # how far the mask moves under faint noise
    ceiling: Scores  # and when it is permuted


class Erasure(Record):
    """It holds the errors [N, shares] when weights are erased in each order."""

    shares: Scores
    highest: Scores
    random: Scores
    lowest: Scores


class Placement(Record):
    """Each score is Pearson's r with the model's reliance on the input."""

    placement: Scores
    misplaced: Scores  # a column for each of the `mistakes`
    mistakes: Scores
    following: Scores  # of a moved mask with the change in reliance


class TwinMask(Record):
    """It tells how a mask compares with the twin's own."""

    twin_distance: Scores
    twin_floor: Scores
    twin_ceiling: Scores
    context: Scores  # how far it moves when only its context changes; just for the suite's twin
    floor: Scores
    published: Scores  # of a mask and one of the measures of Rizzo et al.

    def divergence(self, thresholds: Thresholds) -> Divergence:
        return Divergence.between(self.twin_distance, self.twin_floor, self.twin_ceiling, thresholds)


class Ranks(Record):
    similarity: Scores  # [N, stages]
    chance: Scores


class Deletion(Record):
    """It holds each held-out sample's score, or NaN where a comparison didn't need it."""

    deletion: Scores
    control_scores: Scores  # a column for each of the `controls`
    controls: Scores
    reference: Scores  # if it was needed


class Counted(Record):
    """It holds what an explainer's map is judged by on the samples that count, in which removal finds anything."""

    counts: Scores
    stake: Scores  # the most that removal finds in each sample
    evidence: Scores  # the deletion score, in log-odds if the target has them
    bright: Scores  # how much more removing the bright features does than removing as many at random
    brightest: Scores  # the same, for the very brightest
    classes: Scores  # the predicted ones
    class_names: Scores  # empty unless classes are judged apart
    is_idle: Scores  # whether removal changes nothing at all


class Pairs(Record):
    """It holds a row for each pair of samples. A share is one field's sum, over that of `difference`."""

    NUMBERS = ("difference", "survives", "carried", "moved", "left", "is_altered", "is_told_apart")

    indices: Scores  # [pairs, 2], as is `groups`
    groups: Scores
    marks: Scores  # in words
    difference: Scores  # between the two outputs
    survives: Scores  # with the evidence hidden
    carried: Scores  # by all but the evidence
    moved: Scores  # by the forbidden part
    left: Scores
    is_altered: Scores
    is_told_apart: Scores


class Agreement(Record):
    """It holds shares of a map's positive weight, or NaN for a sample that has no map or no marked evidence."""

    on_evidence: Scores
    on_anothers: Scores  # on where another sample has its evidence
    area: Scores  # what a flat map would put there
    best: Scores  # what the best map could


def _name(field: str, of: str) -> str:
    return f"{field}/{of}" if of else field
