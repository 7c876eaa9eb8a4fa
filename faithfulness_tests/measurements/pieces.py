"""The held-out samples of each look, in pieces that workers can share, and the jobs on one piece.

A job that needs no explainer belongs to the model, so that all explainers and criteria share it.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from faithfulness_tests.experiments.trials import Trial
from faithfulness_tests.measurements.deletion_scores import measure_scores
from faithfulness_tests.measurements.explainer_maps import measure_maps
from faithfulness_tests.measurements.feature_saliency import measure_saliency
from faithfulness_tests.measurements.models import trained
from faithfulness_tests.measurements.occlusion import measure_occlusion
from faithfulness_tests.measurements.targets import measure_outputs
from faithfulness_tests.saliency.removals import explained_axis
from faithfulness_tests.statistics.looks import look_sizes
from faithfulness_tests.store.jobs import Job

PIECE = 13  # samples, for a pretrained model: it has no folds for the workers to share
Piece = tuple[int, ...]  # its samples


class Pieces:
    def __init__(self, trial: Trial) -> None:
        self.trial, self.of_model = trial, replace(trial, name=trial.variant.name)
        self.drawn = trial.split.drawn[: trial.study.task.most_deleted]
        looks = np.split(self.drawn, look_sizes(trial.split.samples.groups[self.drawn])[:-1])
        parts = [np.array_split(look, -(-len(look) // PIECE) if trial.variant.pretrained else 1) for look in looks]
        self.looks: list[list[Piece]] = [[tuple(part.tolist()) for part in look] for look in parts]
        self.originals, self.saliency = cache(self._originals), cache(self._saliency)
        self.occlusion, self.scores = cache(self._occlusion), cache(self._scores)

    def of(self, looks: int) -> list[Piece]:
        """Those of the first so many looks."""
        return [piece for look in self.looks[:looks] for piece in look]

    @cached_property
    def first_outputs(self) -> dict[str, Job]:
        """Among whose predictions a sample's other class is drawn."""
        return {f"outputs {number}": self.originals(piece) for number, piece in enumerate(self.of(1))}

    def maps(self, function: Callable[..., Any], piece: Piece, **inputs: Any) -> Job:
        """The explainer's, by one of the functions of `explainer_maps`."""
        given = {"model": self.trial.job(trained), "measured": np.array(piece), "originals": self.originals(piece)}
        return self.trial.measure("explainer maps", function, 1, **given | inputs)

    def _originals(self, piece: Piece) -> Job:
        model = self.of_model.job(trained)
        return self.of_model.measure("outputs", measure_outputs, 0.2, model=model, measured=np.array(piece))

    def _saliency(self, piece: Piece) -> Job:
        trial = self.trial
        if not trial.explainer:
            return trial.measure("saliency", measure_saliency, model=trial.job(trained), measured=np.array(piece))
        if trial.explainer.is_occlusion:
            return self.occlusion(piece, explained_axis(trial.split.load(self.drawn[:1])[0]))
        return self.maps(measure_maps, piece)

    def _occlusion(self, piece: Piece, axis: int) -> Job:
        return self._removing("occlusion", measure_occlusion, 4, piece, axis=axis, **self.first_outputs)

    def _scores(self, piece: Piece, axis: int, **source: Any) -> Job:
        return self._removing("deletion scores", measure_scores, 1, piece, axis=axis, **source)

    def _removing(self, what: str, function: Callable[..., Any], cost: float, piece: Piece, **inputs: Any) -> Job:
        trial = self.of_model
        inputs |= {"measured": np.array(piece), "originals": self.originals(piece), "keyed": trial.removing}
        return trial.measure(what, function, cost, model=trial.job(trained), **inputs)
