"""Scoring a map and its controls by deletion. It goes on, look by look, only while a comparison is undecided."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from faithfulness_tests.experiments.trials import Trial
from faithfulness_tests.measurements.deletion_scores import READINGS
from faithfulness_tests.measurements.errors import errors
from faithfulness_tests.measurements.models import trained
from faithfulness_tests.measurements.pieces import Piece, Pieces
from faithfulness_tests.problems import NotApplicable
from faithfulness_tests.saliency.removals import cut
from faithfulness_tests.settings import Thresholds
from faithfulness_tests.statistics.looks import Depths, at_each_look
from faithfulness_tests.statistics.map_scores import RANDOM, REFERENCE, MapScores
from faithfulness_tests.statistics.scores import margins_of
from faithfulness_tests.statistics.words import ATTRIBUTION
from faithfulness_tests.store.jobs import Job
from faithfulness_tests.store.revisions import revisions
from faithfulness_tests.store.store import Arrays

NEGLIGIBLE = 0.01  # of a map's largest value: a smaller negative one claims no direction
Column = dict[Piece, Job]  # one map's scores


class _Waiting(Exception):
    def __init__(self, jobs: list[Job]) -> None:
        self.jobs = jobs


class Looks:
    """Its result is what `MapScores` reads. A subclass names the controls, and scores them."""

    def __init__(self, trial: Trial) -> None:
        self.trial, self.pieces, self.split = trial, Pieces(trial), trial.split
        self.models = len(trial.study.trainings(trial.variant))
        self.most_looks: int | None = None  # of a control
        self.blind_maps = cache(self._blind_maps)
        self._results: dict[Job, Any] = {}
        self._depths: dict[str, Depths] = {}

    def controls(self, axis: int) -> list[str]:
        raise NotImplementedError

    def control_scores(self, name: str, pieces: list[Piece], mask: str, axis: int) -> Column:
        raise NotImplementedError

    def is_over(self, scores: MapScores) -> bool:
        """Whether nothing that is still undecided could change the verdict."""
        raise NotImplementedError

    def job(self, what: str, **inputs: Any) -> Job:
        trial, study = self.trial, self.trial.study
        inputs |= {f"piece {number}": self.pieces.saliency(piece) for number, piece in enumerate(self.pieces.of(1))}
        inputs |= {"errors": trial.job(errors)} if math.isnan(study.deletion_margin) else {}
        settings = {"alpha": study.alpha, "margin": repr(study.deletion_margin), "models": self.models}
        settings |= {"margin is set": study.is_set("deletion_margin"), "keyed": trial.removing}
        settings |= {"identity": self.split.identity()}
        job = trial.measure(what, Looks.measure, 2, model=trial.job(trained), **inputs, **settings)
        return replace(
            job,
            recipe=job.recipe | revisions("looks", "outputs", "deletion scores", "occlusion", "explainer maps"),
            compute=lambda _: self._advance()[1],
            more=lambda: self._advance()[0],
            try_out=self.try_out,
        )

    def measure(self) -> dict[str, Any]:
        """It is left whenever a job's result is missing, and takes up the looks again where it was."""
        first = self.results(map(self.pieces.saliency, self.pieces.of(1)))
        masks = [name[5:] for name in first[0] if name.startswith("axis/") and all(name in each for each in first)]
        axes, reading = {mask: int(first[0][f"axis/{mask}"]) for mask in masks}, self._reading(first)
        for mask, axis in axes.items():
            self._depths.setdefault(mask, Depths(self.controls(axis), len(self.pieces.looks), self.most_looks))
        result = {"looks": len(self.pieces.looks), "reading": reading, "has_other_class": self.has_other_class()}
        result |= {"layer": first[0]["layer"]} if "layer" in first[0] else {}
        while True:
            arrays = result | self._arrays(axes, reading)
            found = [self.scores(arrays, mask) for mask in masks]
            if any(map(self.is_over, found)) or not sum(self._depths[each.mask].deepen(each) for each in found):
                return arrays

    def try_out(self) -> None:
        piece = self.pieces.of(1)[0]
        found = self.pieces.saliency(piece).try_out()
        for name in (name for name in found if name.startswith("axis/")):
            self.own_scores(piece, name[5:], int(found[name])).try_out()

    def own_scores(self, piece: Piece, mask: str, axis: int) -> Job:
        return self.pieces.scores(piece, axis, saliency=self.pieces.saliency(piece), mask=mask)

    def scores(self, arrays: dict[str, Any], mask: str) -> MapScores:
        """As strict as a pooled test is with one of its models, or a model could stop short of failing that."""
        study = self.trial.study
        thresholds = Thresholds(**study.group(Thresholds))
        if math.isnan(study.deletion_margin):
            thresholds = thresholds.with_margins(margins_of(study.task.margins, self.results([self.trial.job(errors)])))
        strict = at_each_look(thresholds, len(self.pieces.looks) * self.models)
        return MapScores([self.split.identity() | arrays], mask, strict, study.task.words)

    def has_other_class(self) -> bool:
        outputs = self.results(self.pieces.first_outputs.values())
        return any(output.size > 1 for piece in outputs for output in piece.values())

    def results(self, jobs: Iterable[Job]) -> list[Any]:
        wanted = list(jobs)
        for job in wanted:
            if self._results.get(job) is None:
                self._results[job] = self.trial.experiment.store.read_arrays(job.key)
        if missing := [job for job in wanted if self._results[job] is None]:
            raise _Waiting(missing)
        found = [self._results[job] for job in wanted]
        if skipped := [arrays["skipped"] for arrays in found if "skipped" in arrays]:
            raise NotApplicable(str(skipped[0]))
        return found

    def by_sample(self, values: dict[int, float]) -> np.ndarray:
        """For each held-out sample, with NaN where there is none."""
        return np.array([values.get(index, np.nan) for index in self.split.test.tolist()])

    def _advance(self) -> tuple[list[Job], dict[str, Any]]:
        """The jobs that must run next. If there are none, the result."""
        try:
            return [], self.measure()
        except _Waiting as waiting:
            return waiting.jobs, {}
        except NotApplicable as reason:
            return [], {"skipped": str(reason)}

    def _reading(self, first: Sequence[Arrays]) -> str:
        """A map with negative values claims a direction. One without claims only importance."""
        if not self.trial.explainer or self.split.task.gives_probabilities:
            return "change"
        extremes = np.array([piece["range"] for piece in first])
        return "signed" if extremes.min() < -NEGLIGIBLE * np.abs(extremes).max() else "size"

    def _arrays(self, axes: dict[str, int], reading: str) -> dict[str, Any]:
        columns = {mask: self._columns(mask, axis, reading) for mask, axis in axes.items()}
        self.results(job for own in columns.values() for kind in own for column in kind for job in column.values())
        result: dict[str, Any] = {}
        for mask, kinds in columns.items():
            [own], controls, candidates = ([self._values(column, reading) for column in kind] for kind in kinds)
            result[f"deletion/{mask}"], result[f"controls/{mask}"] = own, self.controls(axes[mask])
            result[f"control_scores/{mask}"] = np.column_stack(controls)
            result |= {f"reference/{mask}": max(candidates, key=np.nanmean)} if candidates else {}
        return result

    def _columns(self, mask: str, axis: int, reading: str) -> tuple[list[Column], list[Column], list[Column]]:
        """The map's own, its controls', and those of the candidates for the reference."""
        pieces = {name: self.pieces.of(depth) for name, depth in self._depths[mask].items()}
        own = {piece: self.own_scores(piece, mask, axis) for piece in pieces[RANDOM]}
        controls = [self.control_scores(name, pieces[name], mask, axis) for name in self.controls(axis)]
        return [own], controls, self._candidates(pieces[REFERENCE], axis, reading) if pieces[REFERENCE] else []

    def _candidates(self, pieces: list[Piece], axis: int, reading: str) -> list[Column]:
        """Occlusion, ranked by what this reading scores, and the task's own blind maps."""
        ranked_by = ATTRIBUTION if reading == "signed" or self.split.task.gives_probabilities else reading
        scores, occlusion = self.pieces.scores, self.pieces.occlusion
        occluded = {piece: scores(piece, axis, saliency=occlusion(piece, axis), mask=ranked_by) for piece in pieces}
        blind = [name for name, is_tasks in self.blind_maps(axis).items() if is_tasks]
        return [occluded, *({piece: scores(piece, axis, blind=name) for piece in pieces} for name in blind)]

    def _values(self, column: Column, reading: str) -> np.ndarray:
        scores = [arrays["scores"][:, READINGS.index(reading)] for arrays in self.results(column.values())]
        return self.by_sample(dict(zip(np.concatenate(list(column)).tolist(), np.concatenate(scores), strict=True)))

    def _blind_maps(self, axis: int) -> dict[str, bool]:
        """Whether each is the task's own, and not another sample's saliency."""
        first = self.pieces.drawn[:1]
        features = cut(self.split, first, self.split.load(first)[0], axis)[0].features
        return {name: blind_map is not None for name, blind_map in self.split.task.blind_maps(features).items()}
