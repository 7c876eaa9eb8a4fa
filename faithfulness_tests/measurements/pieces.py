"""The held-out samples of each look, in pieces that workers can share, and the jobs on one piece."""

from functools import cache
from typing import Any

import numpy as np

from faithfulness_tests.experiments.trials import Trial
from faithfulness_tests.measurements.deletion_scores import single_removals
from faithfulness_tests.measurements.explainer_maps import own_maps
from faithfulness_tests.measurements.feature_saliency import site_saliency
from faithfulness_tests.measurements.measurement import Measurement
from faithfulness_tests.measurements.outputs import intact_outputs
from faithfulness_tests.saliency.methods.attributions import occlusion
from faithfulness_tests.statistics.looks import look_sizes
from faithfulness_tests.store.jobs import Job

PIECE = 13  # samples, for a pretrained model: it has no folds for the workers to share
Piece = tuple[int, ...]  # its samples


class Pieces:
    def __init__(self, trial: Trial, applies: np.ndarray | None = None) -> None:
        """`applies` tells the held-out samples that a selective target explains."""
        drawn = trial.split.drawn
        drawn = drawn if applies is None else drawn[np.isin(drawn, trial.split.test[applies])]
        self.trial, self.drawn = trial, drawn[: trial.study.task.most_deleted]
        looks = np.split(self.drawn, look_sizes(trial.split.samples.groups[self.drawn])[:-1]) if len(drawn) else []
        parts = [np.array_split(look, -(-len(look) // PIECE) if trial.variant.pretrained else 1) for look in looks]
        self.looks: list[list[Piece]] = [[tuple(part.tolist()) for part in look] for look in parts]
        self.is_occlusion = trial.explainer is not None and trial.explainer.method is occlusion
        self.job, self.saliency = cache(self._job), cache(self._saliency)

    def of(self, looks: int) -> list[Piece]:
        """Those of the first so many looks."""
        return [piece for look in self.looks[:looks] for piece in look]

    def nearest(self, samples: int) -> list[Piece]:
        """Up to the look that has most nearly so many."""
        sizes = np.cumsum([sum(map(len, look)) for look in self.looks])
        return self.of(1 + int(np.abs(sizes - samples).argmin())) if len(sizes) else []

    @property
    def first_outputs(self) -> tuple[Job, ...]:
        """Among whose classes a sample's other class is drawn."""
        return tuple(self.job(intact_outputs, piece) for piece in self.of(1))

    def occlusion(self, piece: Piece, axis: int) -> Job:
        return self.job(single_removals, piece, axis=axis, first_outputs=self.first_outputs)

    def _job(self, measurement: Measurement, piece: Piece, **inputs: Any) -> Job:
        if measurement.takes("originals") and "originals" not in inputs:
            inputs["originals"] = self.job(intact_outputs, piece)
        return measurement(self.trial, measured=np.array(piece), **inputs)

    def _saliency(self, piece: Piece) -> Job:
        if self.is_occlusion:  # whose removals the reference shares
            return self.occlusion(piece, self.trial.study.task.features.axis(self.trial.split.load(self.drawn[:1])[0]))
        return self.job(own_maps if self.trial.explainer else site_saliency, piece)
