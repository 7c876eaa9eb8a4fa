"""A measurement of several trained models, and the margins that follow from their errors."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from faithfulness_tests.settings import Margins
from faithfulness_tests.statistics.paired import Divergence
from faithfulness_tests.statistics.units import Folds, mean

OWN = "own/"  # before the names of a user's measurements, so that they can't meet the suite's


class Scores(list[np.ndarray]):
    """An array for each trained model, with a row per held-out sample. Its labels go into the comparison."""

    def __init__(
        self,
        arrays: Iterable[np.ndarray],
        name: str = "",
        mask: str | None = None,
        divergence: Divergence | None = None,
    ) -> None:
        super().__init__(arrays)
        self.name, self.mask, self.divergence = name, mask, divergence

    def map(self, change: Callable[[np.ndarray], np.ndarray]) -> Scores:
        return Scores(map(change, self), self.name, self.mask, self.divergence)

    def named(self, name: str, divergence: Divergence | None = None) -> Scores:
        return Scores(self, name, self.mask, divergence or self.divergence)

    def mean(self, axis: int | None = None, **options: Any) -> Any:
        """Of the models' means. `np.mean` calls it too, perhaps with an axis."""
        if axis is not None:
            return np.mean(list(self), axis, **options)
        return float(np.mean([values.mean() for values in self]))

    def profile(self) -> list[float]:
        """As `mean`, for each column."""
        return np.mean([values.mean(0) for values in self], axis=0).tolist()


def margins_of(own: Margins, folds: Folds) -> Margins:
    """A task's, filled in from the measured errors."""
    scales = [mean(folds, name) if all(name in f for f in folds) else math.nan for name in ("constant-guess", "spread")]
    return own.filled(*scales)
