"""The report's pictures. They are chosen once the errors are known, and no verdict depends on them."""

from typing import Any

import numpy as np

from faithfulness_tests.criteria import Case, Criterion
from faithfulness_tests.experiments.trials import Trial
from faithfulness_tests.harness.evidence import Evidence
from faithfulness_tests.measurements.errors import errors
from faithfulness_tests.measurements.examples import examples
from faithfulness_tests.measurements.marks import marks
from faithfulness_tests.statistics.records import Outcome
from faithfulness_tests.store.jobs import Job

MOST_SAMPLES = 30


def illustrate(evidence: Evidence, tests: list[tuple[Criterion, Case]]) -> dict[str, Any]:
    """Every explanation is shown on every model's picks, so that any two can be compared on one sample."""
    experiment, scheduler = evidence.experiments[0], evidence.scheduler
    trials = _measured_trials(evidence, tests)
    picks: dict[str, dict[str, int]] = {}
    for own in trials.values():
        if (model := own[0].variant.name) not in picks and len(picks) < MOST_SAMPLES // 3:
            picks[model] = _picks([experiment.arrays(trial.job(errors)) for trial in own])
    shown = sorted({index for own in picks.values() for index in own.values()})
    jobs: dict[str, dict[str, list[Job]]] = {}
    for name, own in trials.items():
        held_out = [(trial, np.intersect1d(shown, _explained([experiment.arrays(trial.job(errors))]))) for trial in own]
        jobs[name] = {
            "examples": [examples(trial, indices=some) for trial, some in held_out if len(some)],
            "marks": [marks(own[0])],
        }
    every = [job for own in jobs.values() for kind in own.values() for job in kind]
    experiment.store.locks.keep(job.key for job in every)
    scheduler.progress.add([job for job in every if not scheduler.stored(job)])
    scheduler.drain(every)
    return {
        "picks": picks,
        "keys": {
            name: {kind: [job.key for job in made if scheduler.stored(job)] for kind, made in own.items()}
            for name, own in jobs.items()
        },
        "faults": sorted({scheduler.failure(job).partition("\n")[0] for job in every if not scheduler.stored(job)}),
    }


def _measured_trials(evidence: Evidence, tests: list[tuple[Criterion, Case]]) -> dict[str, list[Trial]]:
    """By explanation of the main study: its first repeats, where a selected test has all that it needs."""
    experiment, folds = evidence.experiments[0], dict[str, set[int]]()
    for spec, case in tests:
        is_measured = all(map(evidence.scheduler.stored, evidence.own_jobs(spec, case)))
        if is_measured and evidence.experiments.of(case.variant) is experiment:
            folds.setdefault(case.variant, set()).update(k for k, _ in experiment.trainings(case.variant, case.fold))
    names = [name for name in experiment.study.explanations if name in folds]
    return {name: [Trial(experiment, name, fold, 0) for fold in sorted(folds[name])] for name in names}


def _picks(folds: list[dict[str, np.ndarray]]) -> dict[str, int]:
    """By rank of the error, so that nobody chooses a flattering one. Without labels there is no rank."""
    samples, own = np.concatenate([fold["samples"] for fold in folds]), np.concatenate(Outcome(folds, "learned").error)
    if (kept := np.isin(samples, _explained(folds))).any():
        samples, own = samples[kept], own[kept]
    ranks = ("first", "second", "third") if np.isnan(own).any() else ("typical", "best", "worst")
    ranked = samples[np.argsort(own, kind="stable")].tolist()
    return dict(zip(ranks, (ranked[len(ranked) // 2], ranked[0], ranked[-1]), strict=True))


def _explained(folds: list[dict[str, np.ndarray]]) -> np.ndarray:
    return np.concatenate([fold["samples"][fold.get("applies", ...)] for fold in folds])
