"""Scoring a map and its controls by deletion. It goes on, look by look, only while a comparison is undecided."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from faithfulness_tests.experiments.trials import Trial
from faithfulness_tests.measurements.deletion_scores import READINGS, deletion_scores, single_removals
from faithfulness_tests.measurements.errors import errors, nothing_to_explain
from faithfulness_tests.measurements.explainer_maps import own_maps
from faithfulness_tests.measurements.feature_saliency import Saliency
from faithfulness_tests.measurements.measurement import Measurement
from faithfulness_tests.measurements.outputs import count_of_scores, intact_outputs, originals_of
from faithfulness_tests.measurements.pieces import Piece, Pieces
from faithfulness_tests.problems import NotApplicable
from faithfulness_tests.statistics.looks import Depths
from faithfulness_tests.statistics.map_scores import RANDOM, REFERENCE, MapScores
from faithfulness_tests.statistics.records import Deletion, margins_of
from faithfulness_tests.statistics.words import ATTRIBUTION
from faithfulness_tests.store.jobs import Job
from faithfulness_tests.store.store import Arrays

NEGLIGIBLE = 0.01  # of a map's largest value: a smaller negative one claims no direction
COMPLETE = 0.05  # of the change in the score: what Integrated Gradients may miss, as Sundararajan et al. advise
Column = dict[Piece, Job]  # one map's scores


class _Waiting(Exception):
    def __init__(self, jobs: list[Job]) -> None:
        self.jobs = jobs


def _remark(first: Sequence[Arrays]) -> dict[str, str]:
    """If a method that must add up doesn't."""
    found, wanted = np.concatenate([piece.get("sums", np.zeros((0, 2))) for piece in first]).T
    if (gap := np.abs(found - wanted).sum()) <= COMPLETE * np.abs(wanted).sum() + 1e-6 * len(found):
        return {}
    missed = f"on the first {len(found)} samples they miss {gap / np.abs(wanted).sum():.0%} of the change in the score"
    causes = "The path may need more steps, or a part of the model may have no gradient."
    return {"remark": f"Its attributions don't add up: {missed}. {causes}"}


class InLooks(Measurement):
    """Its function makes a `Looks`, which asks for further jobs as it goes."""

    def __call__(self, trial: Trial, /, **inputs: Any) -> Job:
        looks, study = self.function(trial), trial.study
        inputs |= looks.inputs | {"errors": trial.job(errors)}
        if not study.task.target.is_selective:  # or the pieces aren't known yet
            inputs["first"] = [looks.pieces.saliency(piece) for piece in looks.pieces.of(1)]
        inputs |= {"alpha": study.alpha, "margin": repr(study.deletion_margin), "models": looks.models}
        inputs |= {"margin is set": study.is_set("deletion_margin"), "identity": trial.split.identity()}
        for part in (intact_outputs, deletion_scores, single_removals, own_maps):
            inputs |= part.recipe
        job = super().__call__(trial, **inputs | trial.removing)

        def try_out() -> None:
            untrained = self.function(trial)
            untrained.pieces = Pieces(trial)
            untrained.try_out()

        return replace(job, compute=lambda _: looks.advance()[1], more=lambda: looks.advance()[0], try_out=try_out)


class Looks:
    """Its result is what `MapScores` reads. A subclass names the controls, and scores them."""

    def __init__(self, trial: Trial) -> None:
        self.trial, self.split, self.task = trial, trial.split, trial.study.task
        self.models = len(trial.study.trainings(trial.variant))
        self.inputs: dict[str, Any] = {}  # what else its result depends on
        self._results: dict[Job, Any] = {}
        self._depths: dict[str, Depths] = {}

    @cached_property
    def applies(self) -> np.ndarray | None:
        return self.results([self.trial.job(errors)])[0]["applies"] if self.task.target.is_selective else None

    @cached_property
    def pieces(self) -> Pieces:
        return Pieces(self.trial, self.applies)

    @property
    def most_looks(self) -> int:
        """Of a control."""
        return len(self.pieces.looks)

    def controls(self, axis: int) -> list[str]:
        raise NotImplementedError

    def control_job(self, name: str, piece: Piece, mask: str, axis: int) -> Job:
        raise NotImplementedError

    def control_scores(self, name: str, pieces: list[Piece], mask: str, axis: int) -> Column:
        return {piece: self.control_job(name, piece, mask, axis) for piece in pieces}

    def is_over(self, scores: MapScores) -> bool:
        """Whether nothing that is still undecided could change the verdict."""
        raise NotImplementedError

    def measure(self) -> dict[str, Any]:
        """It is left whenever a job's result is missing, and takes up the looks again where it was."""
        (axes, reading), first = self.first_look(), self.first_maps()
        for mask, axis in axes.items():
            self._depths.setdefault(mask, Depths(self.controls(axis), len(self.pieces.looks), self.most_looks))
        result = {"looks": len(self.pieces.looks), "reading": reading, "has_other_class": self.has_other_class()}
        result |= {"layer": first[0]["layer"]} if "layer" in first[0] else {}
        result |= _remark(first)
        result |= {} if self.applies is None else {"share": self.applies.mean()}
        while True:
            arrays = result | self._arrays(axes, reading)
            found = [self.scores(arrays, mask) for mask in axes]
            if any(map(self.is_over, found)) or not sum(self._depths[each.mask].deepen(each) for each in found):
                return arrays

    def first_maps(self) -> list[Arrays]:
        return self.results(map(self.pieces.saliency, self.pieces.of(1)))

    def first_look(self) -> tuple[dict[str, int], str]:
        """How each mask cuts the input, and how the maps are read."""
        first = self.first_maps()
        if self.trial.explainer and self.split.why_uncut:
            raise NotApplicable(self.split.why_uncut)
        return Saliency(*first).axes, self._reading(first)

    def try_out(self) -> None:
        piece = self.pieces.of(1)[0]
        for mask, axis in Saliency(self.pieces.saliency(piece).try_out()).axes.items():
            self.own_scores(piece, mask, axis).try_out()

    def scored(self, piece: Piece, axis: int, **source: Any) -> Job:
        return self.pieces.job(deletion_scores, piece, axis=axis, **source)

    def own_scores(self, piece: Piece, mask: str, axis: int) -> Job:
        return self.scored(piece, axis, saliency=self.pieces.saliency(piece), mask=mask)

    def scores(self, arrays: dict[str, Any], mask: str) -> MapScores:
        """As strict as a pooled test is with one of its models, or a model could stop short of failing that."""
        study = self.trial.study
        thresholds = study.thresholds
        if math.isnan(study.deletion_margin):
            thresholds = thresholds.with_margins(margins_of(self.task.margins, self.results([self.trial.job(errors)])))
        strict = thresholds.shared_by(len(self.pieces.looks) * self.models)
        return MapScores([self.split.identity() | arrays], mask, strict, study.task.words)

    def has_other_class(self) -> bool:
        outputs = self.results(self.pieces.first_outputs)
        return any(
            count_of_scores(self.task.target, each) > 1 for piece in outputs for each in originals_of(piece, piece)
        )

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

    def advance(self) -> tuple[list[Job], dict[str, Any]]:
        """The jobs that must run next. If there are none, the result."""
        errors_job = self.trial.job(errors)
        try:
            nothing = {} if self.applies is None else nothing_to_explain(self.task.target, *self.results([errors_job]))
            return [], nothing or self.measure()
        except _Waiting as waiting:
            return waiting.jobs, {}
        except NotApplicable as reason:
            return [], {"skipped": str(reason)}

    def _reading(self, first: Sequence[Arrays]) -> str:
        """A map with negative values claims a direction. One without claims only importance."""
        if not self.trial.explainer or self.task.target.is_probability:
            return "change"
        extremes = np.array([piece["range"] for piece in first])
        return "signed" if extremes.min() < -NEGLIGIBLE * np.abs(extremes).max() else "size"

    def _arrays(self, axes: dict[str, int], reading: str) -> dict[str, Any]:
        columns = {mask: self._columns(mask, axis, reading) for mask, axis in axes.items()}
        self.results(job for own in columns.values() for kind in own for column in kind for job in column.values())
        result: dict[str, Any] = {}
        for mask, kinds in columns.items():
            [own], controls, candidates = ([self.values(column, reading) for column in kind] for kind in kinds)
            result |= Deletion.stored(
                mask, deletion=own, controls=self.controls(axes[mask]), control_scores=np.column_stack(controls)
            )
            result |= Deletion.stored(mask, reference=max(candidates, key=np.nanmean)) if candidates else {}
        return result

    def _columns(self, mask: str, axis: int, reading: str) -> tuple[list[Column], list[Column], list[Column]]:
        """The map's own, its controls', and those of the candidates for the reference."""
        pieces = {name: self.pieces.of(depth) for name, depth in self._depths[mask].items()}
        own = {piece: self.own_scores(piece, mask, axis) for piece in pieces[RANDOM]}
        controls = [self.control_scores(name, pieces[name], mask, axis) for name in self.controls(axis)]
        return [own], controls, self.candidates(pieces[REFERENCE], axis, reading) if pieces[REFERENCE] else []

    def candidates(self, pieces: list[Piece], axis: int, reading: str) -> list[Column]:
        """Occlusion, ranked by what this reading scores, and the task's own blind maps."""
        ranked_by = ATTRIBUTION if reading == "signed" or self.task.target.is_probability else reading
        scores, occlusion = self.scored, self.pieces.occlusion
        occluded = {piece: scores(piece, axis, saliency=occlusion(piece, axis), mask=ranked_by) for piece in pieces}
        blind = self.task.features.along(axis).blind_maps(self.split.samples)
        return [occluded, *({piece: scores(piece, axis, blind=name) for piece in pieces} for name in blind)]

    def values(self, column: Column, reading: str) -> np.ndarray:
        scores = [arrays["scores"][:, READINGS.index(reading)] for arrays in self.results(column.values())]
        return self.by_sample(dict(zip(np.concatenate(list(column)).tolist(), np.concatenate(scores), strict=True)))
