"""Deletion's measurement. It goes on, look by look, only while a comparison is undecided."""

import math
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from faithfulness_tests.measurements.deletion_scores import measure_outputs, measure_scores
from faithfulness_tests.measurements.errors import errors
from faithfulness_tests.measurements.feature_saliency import feature_saliency, features_of, pieces_by_look
from faithfulness_tests.measurements.models import trained
from faithfulness_tests.settings import Thresholds
from faithfulness_tests.statistics.looks import at_each_look, outcome_so_far
from faithfulness_tests.statistics.trained_models import margins_of
from faithfulness_tests.store.jobs import Job
from faithfulness_tests.store.revisions import revisions
from faithfulness_tests.store.trials import Trial

RANDOM = "a random map"  # which scores 0, whatever removing does to the model
OWN = ""
Piece = tuple[int, int]  # its look, and its number in that look


def deleted_input(trial: Trial) -> Job:
    looks, study = _Looks(trial), trial.study
    needs = {f"piece {number}": looks.saliency((0, number)) for number in range(len(looks.pieces[0]))}
    needs |= {"errors": trial.job(errors)} if math.isnan(study.deletion_margin) else {}
    settings = {"alpha": study.alpha, "margin": repr(study.deletion_margin), "models": looks.models} | looks.removing
    job = trial.measure("deletion", measure_deletion, 2, model=trial.job(trained), **needs, **settings)
    return replace(
        job,
        recipe=job.recipe | revisions("outputs", "deletion scores"),
        compute=lambda _: measure_deletion(looks),
        more=lambda: looks.advance()[0],
        try_out=looks.try_out,
    )


def measure_deletion(looks: "_Looks") -> dict[str, Any]:
    """`deletion/<mask>` has each measured sample's score. `blind_deletion/<mask>` has a column for each control."""
    return looks.advance()[1]


class _Looks:
    def __init__(self, trial: Trial) -> None:
        self.trial, self.experiment, self.pieces = trial, trial.experiment, pieces_by_look(trial)
        self.of_model = replace(trial, name=trial.variant.name)  # its jobs serve all of the model's explainers
        self.models, task = len(trial.study.trainings(trial.variant)), trial.study.task
        self.removing: dict[str, Any] = {"removal": trial.study.removal or task.removals[0], "remove": task.remove}
        self.saliency, self.originals, self.scores = cache(self._saliency), cache(self._originals), cache(self._scores)
        self._results: dict[Job, Any] = {}
        self._controls: dict[int, dict[str, bool]] = {}

    def advance(self) -> tuple[list[Job], dict[str, Any]]:
        """The jobs that must run next. If there are none, the result."""
        first = [self._result(self.saliency((0, number))) for number in range(len(self.pieces[0]))]
        if "skipped" in first[0]:
            return [], dict(first[0])
        masks = [name[5:] for name in first[0] if name.startswith("axis/") and all(name in each for each in first)]
        axes = {mask: int(first[0][f"axis/{mask}"]) for mask in masks}
        undecided = [(mask, control) for mask in masks for control in (RANDOM, *self._blind(axes[mask]))]
        scores: dict[tuple[str, str], list[float]] = {}
        measured, thresholds = np.array([], dtype=int), self._thresholds()
        for look, pieces in enumerate(self.pieces):
            if not undecided:
                break
            maps = dict.fromkeys(
                [*((mask, OWN) for mask, _ in undecided), *(each for each in undecided if each[1] != RANDOM)]
            )
            jobs = {
                (mask, name): [self.scores((look, number), mask, name, axes[mask]) for number in range(len(pieces))]
                for mask, name in maps
            }
            if missing := [job for own in jobs.values() for job in own if self._result(job) is None]:
                return missing, {}
            if skipped := [self._result(job) for own in jobs.values() for job in own if "skipped" in self._result(job)]:
                return [], dict(skipped[0])
            measured = np.concatenate([measured, *pieces])
            for name, own in jobs.items():
                scores.setdefault(name, []).extend(score for job in own for score in self._result(job)["scores"])
            scores |= {each: [0.0] * len(measured) for each in undecided if each[1] == RANDOM}
            groups = self.trial.split.samples.groups[measured]
            outcomes = [
                outcome_so_far(np.array(scores[mask, OWN]), np.array(scores[mask, control]), groups, thresholds)
                for mask, control in undecided
            ]
            still_open = [each for each, outcome in zip(undecided, outcomes, strict=True) if outcome == "inconclusive"]
            undecided = [] if "fail" in outcomes else still_open
        layer = {"layer": first[0]["layer"]} if "layer" in first[0] else {}
        return [], self._arrays(scores, axes, measured) | layer

    def try_out(self) -> None:
        found = self.saliency((0, 0)).try_out()
        for name in (name for name in found if name.startswith("axis/")):
            self.scores((0, 0), name[5:], OWN, int(found[name])).try_out()

    def _arrays(
        self, scores: dict[tuple[str, str], list[float]], axes: dict[str, int], measured: np.ndarray
    ) -> dict[str, Any]:
        columns = {
            name: np.pad(own, (0, len(measured) - len(own)), constant_values=np.nan) for name, own in scores.items()
        }
        result: dict[str, Any] = {"looks": len(self.pieces)} | ({"measured": measured} if axes else {})
        for mask, axis in axes.items():
            controls = [RANDOM, *self._blind(axis)]
            result[f"deletion/{mask}"], result[f"deletion_controls/{mask}"] = columns[mask, OWN], controls
            result[f"blind_deletion/{mask}"] = np.column_stack([columns[mask, control] for control in controls])
        return result

    def _thresholds(self) -> Thresholds:
        """As strict as a pooled test is with one of its models, or a model could stop short of failing that."""
        study = self.trial.study
        thresholds = Thresholds(**study.group(Thresholds))
        if math.isnan(study.deletion_margin):
            thresholds = thresholds.with_margins(margins_of(study.task.margins, [self._result(self.trial.job(errors))]))
        return at_each_look(thresholds, len(self.pieces) * self.models)

    def _blind(self, axis: int) -> dict[str, bool]:
        """The task's blind maps, and whether each is another sample's saliency."""
        if axis not in self._controls:
            split, first = self.trial.split, self.pieces[0][0][:1]
            maps = split.task.blind_maps(features_of(split, first[0], split.load(first)[0], axis))
            self._controls[axis] = {name: blind_map is None for name, blind_map in maps.items()}
        return self._controls[axis]

    def _result(self, job: Job) -> Any:
        if self._results.get(job) is None:
            self._results[job] = self.experiment.store.read_arrays(job.key)
        return self._results[job]

    def _saliency(self, piece: Piece) -> Job:
        return feature_saliency(self.trial, self.pieces[piece[0]][piece[1]])

    def _originals(self, piece: Piece) -> Job:
        model, measured = self.of_model.job(trained), self.pieces[piece[0]][piece[1]]
        return self.of_model.measure("outputs", measure_outputs, 0.2, model=model, measured=measured)

    def _scores(self, piece: Piece, mask: str, name: str, axis: int) -> Job:
        trial, measured = self.of_model, self.pieces[piece[0]][piece[1]]
        inputs: dict[str, Any] = {"measured": measured, "originals": self.originals(piece), "axis": axis}
        if name == OWN or self._blind(axis)[name]:
            trial = self.trial
            inputs |= {"saliency": self.saliency(piece), "mask": mask, "of_another": name != OWN}
        else:
            inputs |= {"blind": name}
        return trial.measure("deletion scores", measure_scores, model=trial.job(trained), **inputs | self.removing)
