"""The sanity checks of Adebayo et al.: does the saliency depend on what the model learned?

Sites are compared by their ranks. An explainer's map must lead the one that it gives when the learning is undone.
"""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from faithfulness_tests.experiments.networks import Network
from faithfulness_tests.experiments.trials import Trial
from faithfulness_tests.measurements.explainer_maps import control_maps, scrambled_maps
from faithfulness_tests.measurements.feature_saliency import Saliency
from faithfulness_tests.measurements.looks import Column, InLooks, Looks
from faithfulness_tests.measurements.measurement import Measurement
from faithfulness_tests.measurements.models import supervised
from faithfulness_tests.measurements.outputs import intact_outputs
from faithfulness_tests.measurements.pieces import Piece
from faithfulness_tests.measurements.rank_similarities import explainer_ranks, ranks_by_layers, ranks_in_other
from faithfulness_tests.models.own_loop import plain_dataset
from faithfulness_tests.needs import OfTheModel
from faithfulness_tests.problems import NotApplicable
from faithfulness_tests.statistics.map_scores import RANDOM, SCRAMBLED, SHUFFLED, MapScores
from faithfulness_tests.statistics.randomisation import are_mostly_the_same, sameness
from faithfulness_tests.statistics.words import ATTRIBUTION
from faithfulness_tests.store.jobs import Job


def _on_shuffled_labels(trial: Trial) -> dict[str, Job]:
    split, what = trial.split, f"{trial.study.task.words.model} on shuffled labels"
    labels_from = np.random.default_rng(split.entropy).permutation(split.train)
    return {"other": Network(trial).trained(what, supervised, plain_dataset, labels_from=labels_from)}


class _AgainstUnlearned(Looks):
    """Against a model that is trained on shuffled labels, or against scrambled weights."""

    def __init__(self, trial: Trial, control: str) -> None:
        super().__init__(trial)
        self.control, self.other = control, _on_shuffled_labels(trial) if control == SHUFFLED else {}
        self.ranked, self.cap, self.setting = self.task.randomised(trial.split, trial.study)
        self.inputs = {"cap": self.cap, "ranked": self.ranked} | explainer_ranks.recipe | self.other
        self._compared: list[Piece] = []

    @cached_property
    def allowed(self) -> set[int]:
        return set(self.pieces.drawn[: self.cap].tolist())

    @property
    def most_looks(self) -> int:
        return sum(look[0][0] in self.allowed for look in self.pieces.looks)

    @cached_property
    def ranks(self) -> Job:
        test, first = self.split.test, self.pieces.drawn[: len(self.ranked)]
        measured = self.ranked if self.applies is None else test[np.isin(test, first)]
        return explainer_ranks(self.trial, measured=measured, limit=self.setting, **self.other)

    def measure(self) -> dict[str, Any]:
        """Ranks decide only where the scores can't."""
        self.first_maps()  # the explainer may not apply at all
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
        return [self.control]

    def control_scores(self, name: str, pieces: list[Piece], mask: str, axis: int) -> Column:
        parts = {piece: self._allowed_in(piece) for piece in pieces}
        self._compared = [piece for piece in pieces if parts[piece]]
        return {
            parts[piece]: self.scored(
                parts[piece], axis, saliency=self._maps(piece), mask=mask, known=self.own_scores(piece, mask, axis)
            )
            for piece in self._compared
        }

    def is_over(self, scores: MapScores) -> bool:
        return scores.over(RANDOM).verdict == "fail" or are_mostly_the_same([self._same()])

    def _allowed_in(self, piece: Piece) -> Piece:
        return tuple(index for index in piece if index in self.allowed)

    def _maps(self, piece: Piece) -> Job:
        job = partial(self.pieces.job, piece=self._allowed_in(piece), originals=self.pieces.job(intact_outputs, piece))
        if self.other:
            return job(control_maps, model=self.other["other"])
        return job(scrambled_maps, saliency=self.pieces.saliency(piece))

    def _same(self) -> np.ndarray:
        own, other = (
            Saliency(*self.results(map(maps, self._compared))).values[ATTRIBUTION]
            for maps in (self.pieces.saliency, self._maps)
        )
        return self.by_sample({index: sameness(own[index], theirs) for index, theirs in other.items()})


def _in_looks(sites: Measurement, control: str) -> Measurement:
    looks = InLooks(lambda trial: _AgainstUnlearned(trial, control), sites.what, sites.revision, cost=2)
    return replace(sites, for_explainers=looks, needs=[OfTheModel])


randomised_layers = _in_looks(Measurement(ranks_by_layers, "randomised layers", 5), SCRAMBLED)
shuffled_labels = _in_looks(Measurement(ranks_in_other, "shuffled labels", 5, 0.2, _on_shuffled_labels), SHUFFLED)
