"""An explainer's deletion scores on the samples that all of a model's explainers share, with the reference's."""

from typing import Any

import numpy as np

from faithfulness_tests.experiments.trials import Trial
from faithfulness_tests.measurements.looks import InLooks, Looks
from faithfulness_tests.statistics.words import ATTRIBUTION

RANKED = 50  # samples for each trained model, unless the study sets `samples`


class _OnSharedSamples(Looks):
    """It never stops early, since a rank must not depend on when a comparison ended."""

    def __init__(self, trial: Trial) -> None:
        super().__init__(trial)
        self.inputs = {"ranked samples": trial.study.samples or RANKED}

    def try_out(self) -> None:
        """Nothing: deletion tries the same."""

    def measure(self) -> dict[str, Any]:
        axes, reading = self.first_look()
        pieces, axis = self.pieces.nearest(self.inputs["ranked samples"]), axes[ATTRIBUTION]
        own = {piece: self.own_scores(piece, ATTRIBUTION, axis) for piece in pieces}
        candidates = self.candidates(pieces, axis, reading)
        names = self.task.features.along(axis).simple_maps()
        simple = {name: {piece: self.scored(piece, axis, blind=name) for piece in pieces} for name in names}
        self.results(job for column in (own, *candidates, *simple.values()) for job in column.values())
        reference = max((self.values(column, reading) for column in candidates), key=np.nanmean)
        passes = sum(float(maps["passes"]) for maps in self.results(map(self.pieces.saliency, pieces)))
        found = {"ranked": self.values(own, reading), "reference": reference, "reading": reading}
        found |= {f"simple/{name}": self.values(column, reading) for name, column in simple.items()}
        return found | {"passes": passes / sum(map(len, pieces))}


ranked = InLooks(_OnSharedSamples, "ranking", 1, cost=2)
