"""Deletion's measurement: a map against the blind maps."""

from faithfulness_tests.experiments.trials import Trial
from faithfulness_tests.measurements.looks import Column, Looks
from faithfulness_tests.measurements.pieces import Piece
from faithfulness_tests.statistics.map_scores import MapScores
from faithfulness_tests.store.jobs import Job


def deleted_input(trial: Trial) -> Job:
    return _AgainstBlindMaps(trial).job("deletion")


class _AgainstBlindMaps(Looks):
    def controls(self, axis: int) -> list[str]:
        return list(self.blind_maps(axis))

    def control_scores(self, name: str, pieces: list[Piece], mask: str, axis: int) -> Column:
        def job(piece: Piece) -> Job:
            if self.blind_maps(axis)[name]:
                return self.pieces.scores(piece, axis, blind=name)
            own, known = self.pieces.saliency(piece), self.own_scores(piece, mask, axis)
            return self.pieces.scores(piece, axis, saliency=own, mask=mask, of_another=True, known=known)

        return {piece: job(piece) for piece in pieces}

    def is_over(self, scores: MapScores) -> bool:
        return any(scores.over(control).verdict == "fail" for control in scores.controls)
