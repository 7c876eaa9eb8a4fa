"""Erasure and deletion: does removing the most salient part hurt more than removing as much at random?"""

import numpy as np

from faithfulness_tests.statistics.claims import of_these_models
from faithfulness_tests.statistics.guards import if_learned
from faithfulness_tests.statistics.paired import compare
from faithfulness_tests.statistics.units import Folds, Units
from faithfulness_tests.statistics.verdicts import Judgement, column, combine, masks_in, mean, profile
from faithfulness_tests.thresholds import Thresholds

ORDERS = ("highest", "random", "lowest")


@of_these_models()
@if_learned
def removal(folds: Folds, thresholds: Thresholds) -> Judgement:
    """Each sequence's error is averaged over the shares removed, so that no single share is picked."""

    def errors(order: str, kind: str) -> list[np.ndarray]:
        return [fold.mean(1) for fold in column(folds, f"{order}/{kind}")]

    def curves(kind: str) -> dict[str, list[float]]:
        starts = {"shares": 0.0} | dict.fromkeys(ORDERS, mean(folds, "error/learned"))
        return {name: [start, *profile(folds, f"{name}/{kind}")] for name, start in starts.items()}

    kinds, units = masks_in(folds, "highest"), Units.of(folds)
    return combine(
        [
            compare("highest first", errors("random", kind), errors("highest", kind), units, thresholds, mask=kind)
            for kind in kinds
        ],
        passed="Removing what the masks rank highest hurts more than removing as much at random.",
        failed="What the {masks} mask ranks highest matters no more than the rest.",
        curves={kind: curves(kind) for kind in kinds},
    )
