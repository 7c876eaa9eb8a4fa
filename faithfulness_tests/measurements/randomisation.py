"""The sanity checks of Adebayo et al.: does the saliency depend on what the model learned?

Sites are compared by their ranks. An explainer's map must lead the one that it gives when the learning is undone.
"""

from functools import cache
from typing import Any

import numpy as np

from faithfulness_tests.experiments.trials import Trial
from faithfulness_tests.measurements.explainer_maps import MAP, measure_retrained_maps, measure_scrambled_maps
from faithfulness_tests.measurements.looks import Column, Looks
from faithfulness_tests.measurements.models import supervised, train, trained
from faithfulness_tests.measurements.pieces import Piece
from faithfulness_tests.measurements.rank_similarities import measure_explainer, measure_labels, measure_layers
from faithfulness_tests.models.own_loop import plain_dataset
from faithfulness_tests.problems import NotApplicable
from faithfulness_tests.statistics.map_scores import RANDOM, SCRAMBLED, SHUFFLED, MapScores
from faithfulness_tests.statistics.sameness import are_mostly_the_same, sameness
from faithfulness_tests.statistics.words import ATTRIBUTION
from faithfulness_tests.store.jobs import Job


def randomised_layers(trial: Trial) -> Job:
    if trial.explainer:
        return _AgainstUnlearned(trial, "randomised layers").whole_job()
    cost = 3 if trial.variant.pretrained else 1
    return trial.measure("randomised layers", measure_layers, cost, model=trial.job(trained))


def shuffled_labels(trial: Trial) -> Job:
    split = trial.split
    labels_from = np.random.default_rng(split.entropy).permutation(split.train)
    other = train(
        trial, f"{split.task.words.model} on shuffled labels", supervised, plain_dataset, labels_from=labels_from
    )
    if trial.explainer:
        return _AgainstUnlearned(trial, "shuffled labels", other=other).whole_job()
    return trial.measure("shuffled labels", measure_labels, 0.2, model=trial.job(trained), other=other)


class _AgainstUnlearned(Looks):
    """Against the `other` model if one is given, and else against scrambled weights."""

    def __init__(self, trial: Trial, what: str, **other: Job) -> None:
        super().__init__(trial)
        self.what, self.other, self._maps = what, other, cache(self._maps_job)
        self.cap = trial.study.task.randomised_cap(trial.study)
        self.allowed = set(self.pieces.drawn[: self.cap].tolist())
        self.most_looks = sum(look[0][0] in self.allowed for look in self.pieces.looks)
        measured, self.setting = trial.study.task.randomised_samples(trial.split, trial.study)
        self.ranks = trial.measure(
            what, measure_explainer, 1, model=trial.job(trained), measured=measured, limit=self.setting, **other
        )
        self._compared: list[Piece] = []

    def whole_job(self) -> Job:
        return self.job(self.what, cap=self.cap, ranks=self.ranks.key, **self.other)

    def measure(self) -> dict[str, Any]:
        """Ranks decide only where the scores can't."""
        self.results(map(self.pieces.saliency, self.pieces.of(1)))  # the explainer may not apply at all
        try:
            arrays = super().measure()
        except NotApplicable:
            return dict(*self.results([self.ranks]))
        maps = self.results(map(self._maps, self._compared))
        arrays |= {name: any(own[name] for own in maps) for name in ("has_weights", "calls_model") if name in maps[0]}
        arrays |= {"same": self._same()}
        arrays |= {"limit": self.setting} if len(self.allowed) < len(self.pieces.drawn) else {}
        leads = self.scores(arrays, ATTRIBUTION).over(RANDOM).verdict == "pass"
        return arrays if leads else arrays | dict(*self.results([self.ranks]))

    def try_out(self) -> None:
        super().try_out()
        self._maps(self.pieces.of(1)[0]).try_out()

    def controls(self, axis: int) -> list[str]:
        return [SHUFFLED if self.other else SCRAMBLED]

    def control_scores(self, name: str, pieces: list[Piece], mask: str, axis: int) -> Column:
        parts = {piece: self._allowed_in(piece) for piece in pieces}
        self._compared = [piece for piece in pieces if parts[piece]]
        return {
            parts[piece]: self.pieces.scores(
                parts[piece], axis, saliency=self._maps(piece), mask=mask, known=self.own_scores(piece, mask, axis)
            )
            for piece in self._compared
        }

    def is_over(self, scores: MapScores) -> bool:
        return scores.over(RANDOM).verdict == "fail" or are_mostly_the_same([self._same()])

    def _allowed_in(self, piece: Piece) -> Piece:
        return tuple(index for index in piece if index in self.allowed)

    def _maps_job(self, piece: Piece) -> Job:
        inputs: dict[str, Any] = {"measured": np.array(self._allowed_in(piece))}
        if self.other:
            return self.pieces.maps(measure_retrained_maps, piece, model=self.other["other"], **inputs)
        return self.pieces.maps(measure_scrambled_maps, piece, saliency=self.pieces.saliency(piece), **inputs)

    def _same(self) -> np.ndarray:
        found: dict[int, float] = {}
        for piece in self._compared:
            own, other = self.results([self.pieces.saliency(piece), self._maps(piece)])
            found |= {k: sameness(own[f"{MAP}{k}"], other[f"{MAP}{k}"]) for k in self._allowed_in(piece)}
        return self.by_sample(found)
