"""A map against the blind maps, and against the same explainer's map for another class."""

from typing import Any

from faithfulness_tests.measurements.explainer_maps import control_maps
from faithfulness_tests.measurements.looks import InLooks, Looks
from faithfulness_tests.measurements.pieces import Piece
from faithfulness_tests.needs import Computed, OfTheModel
from faithfulness_tests.problems import NotApplicable
from faithfulness_tests.statistics.map_scores import ANOTHER_SAMPLE, OTHER_CLASS, MapScores
from faithfulness_tests.store.jobs import Job


class _AgainstBlindMaps(Looks):
    def controls(self, axis: int) -> list[str]:
        features = self.task.features.along(axis)
        return [*features.blind_maps(self.split.samples), *([ANOTHER_SAMPLE] if features.are_alike else [])]

    def control_job(self, name: str, piece: Piece, mask: str, axis: int) -> Job:
        if name != ANOTHER_SAMPLE:
            return self.scored(piece, axis, blind=name)
        own, known = self.pieces.saliency(piece), self.own_scores(piece, mask, axis)
        return self.scored(piece, axis, saliency=own, mask=mask, of_another=True, known=known)

    def is_over(self, scores: MapScores) -> bool:
        return any(scores.over(control).verdict == "fail" for control in scores.controls)


class _AgainstAnotherClass(Looks):
    def measure(self) -> dict[str, Any]:
        assert self.trial.explainer
        self.first_maps()  # the explainer may not apply at all
        if not self.has_other_class():
            raise NotApplicable("The target is one number, so there is no other class.")
        return super().measure() if self.trial.explainer.traits.takes_a_class else {"takes_no_class": True}

    def try_out(self) -> None:
        """Nothing: a fault here must not cost the explainer the verdicts that decide."""

    def controls(self, axis: int) -> list[str]:
        return [OTHER_CLASS]

    def control_job(self, name: str, piece: Piece, mask: str, axis: int) -> Job:
        known = self.own_scores(piece, mask, axis)
        if self.pieces.is_occlusion:  # whose removals give the map of any class
            return self.scored(piece, axis, saliency=self.pieces.saliency(piece), mask=OTHER_CLASS, known=known)
        maps = self.pieces.job(control_maps, piece, first_outputs=self.pieces.first_outputs)
        return self.scored(piece, axis, saliency=maps, mask=mask, known=known)

    def is_over(self, scores: MapScores) -> bool:
        return scores.over(OTHER_CLASS).verdict == "fail"


deleted_input = InLooks(_AgainstBlindMaps, "deletion", 5, cost=2)
other_classes = InLooks(_AgainstAnotherClass, "other classes", 1, cost=2, needs=[Computed, OfTheModel])
