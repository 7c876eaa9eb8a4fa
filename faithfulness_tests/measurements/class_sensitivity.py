"""An explainer's map against its map for another class."""

from functools import cache
from typing import Any

from faithfulness_tests.experiments.trials import Trial
from faithfulness_tests.measurements.explainer_maps import measure_other_class_maps
from faithfulness_tests.measurements.looks import Column, Looks
from faithfulness_tests.measurements.pieces import Piece
from faithfulness_tests.problems import NotApplicable
from faithfulness_tests.statistics.map_scores import OTHER_CLASS, MapScores
from faithfulness_tests.store.jobs import Job


def other_classes(trial: Trial) -> Job:
    return _AgainstAnotherClass(trial).job("other classes")


class _AgainstAnotherClass(Looks):
    def __init__(self, trial: Trial) -> None:
        super().__init__(trial)
        assert trial.explainer
        self.explainer, self._job = trial.explainer, cache(self._scores_job)

    def measure(self) -> dict[str, Any]:
        self.results(map(self.pieces.saliency, self.pieces.of(1)))  # the explainer may not apply at all
        if not self.has_other_class():
            raise NotApplicable("The output is one number, so there is no other class.")
        return super().measure() if self.explainer.takes_a_class else {"takes_no_class": True}

    def try_out(self) -> None:
        """Nothing: a fault here must not cost the explainer the verdicts that decide."""

    def controls(self, axis: int) -> list[str]:
        return [OTHER_CLASS]

    def control_scores(self, name: str, pieces: list[Piece], mask: str, axis: int) -> Column:
        return {piece: self._job(piece, mask, axis) for piece in pieces}

    def is_over(self, scores: MapScores) -> bool:
        return scores.over(OTHER_CLASS).verdict == "fail"

    def _scores_job(self, piece: Piece, mask: str, axis: int) -> Job:
        known = self.own_scores(piece, mask, axis)
        if self.explainer.is_occlusion:  # whose removals give the map of any class
            return self.pieces.scores(piece, axis, saliency=self.pieces.saliency(piece), mask=OTHER_CLASS, known=known)
        maps = self.pieces.maps(measure_other_class_maps, piece, **self.pieces.first_outputs)
        return self.pieces.scores(piece, axis, saliency=maps, mask=mask, known=known)
