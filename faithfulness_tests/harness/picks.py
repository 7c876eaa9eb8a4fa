"""The report's pictures. They are chosen once the scores are known, and no verdict depends on them."""

from typing import Any

import numpy as np

from faithfulness_tests.criteria.criterion import Case, Criterion
from faithfulness_tests.criteria.errors import errors
from faithfulness_tests.experiments.trials import Trial
from faithfulness_tests.harness.evidence import Evidence
from faithfulness_tests.illustrations.examples import examples
from faithfulness_tests.illustrations.marks import marks
from faithfulness_tests.statistics.records import Deletion, Outcome, Placement, listed
from faithfulness_tests.store.jobs import Job
from faithfulness_tests.words import OTHER_CLASS, SCRAMBLED

MOST_SAMPLES, MOST_EXPLAINERS = 30, 3  # up to which every explanation is also drawn on the others' samples
DEAR_CONTROLS = {"model_randomisation": SCRAMBLED, "class_sensitivity": OTHER_CLASS}
Scores = dict[int, float]  # by sample
Picks = dict[str, int]


def illustrate(evidence: Evidence, tests: list[tuple[Criterion, Case]]) -> dict[str, Any]:
    experiment, scheduler = evidence.experiments[0], evidence.scheduler
    trials, criteria = _measured(evidence, tests)
    rankings = {(job.variant, job.fold): job for job in evidence.ranking_jobs(tests) if not job.repeat}
    picks = _picks({name: _scores(own, criteria[name], rankings) for name, own in trials.items()}, trials)
    everyones = {index for own in picks.values() for index in own.values()}
    has_few_explainers = sum(bool(own[0].explainer) for own in trials.values()) <= MOST_EXPLAINERS
    jobs: dict[str, dict[str, list[Job]]] = {}
    for name, own in trials.items():
        is_cheap = len(everyones) <= MOST_SAMPLES and (has_few_explainers or not own[0].explainer)
        shown = sorted(everyones if is_cheap else set(picks[name].values()))
        asked = [DEAR_CONTROLS[spec.name] for spec in criteria[name] if spec.name in DEAR_CONTROLS]
        takes_a_class = bool(own[0].explainer and own[0].explainer.traits.takes_a_class)
        dear = sorted(control for control in asked if takes_a_class or control != OTHER_CLASS)
        held_out = [(trial, np.intersect1d(shown, _explained(trial))) for trial in own]
        jobs[name] = {"marks": [marks(own[0])], "examples": []}
        for trial, some in (pair for pair in held_out if len(pair[1])):
            with_controls = np.intersect1d(some, list(picks[name].values())).tolist()
            jobs[name]["examples"].append(examples(trial, indices=some, with_controls=with_controls, dear=dear))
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


def _measured(
    evidence: Evidence, tests: list[tuple[Criterion, Case]]
) -> tuple[dict[str, list[Trial]], dict[str, list[Criterion]]]:
    """By explanation of the main study: its first repeats, and its criteria, where a test has all that it needs."""
    experiment, folds, criteria = evidence.experiments[0], dict[str, set[int]](), dict[str, dict[Criterion, None]]()
    for spec, case in tests:
        is_measured = all(map(evidence.scheduler.stored, evidence.own_jobs(spec, case)))
        if is_measured and evidence.experiments.of(case.variant) is experiment:
            folds.setdefault(case.variant, set()).update(k for k, _ in experiment.trainings(case.variant, case.fold))
            criteria.setdefault(case.variant, {})[spec] = None
    names = [name for name in experiment.study.explanations if name in folds]
    trials = {name: [Trial(experiment, name, fold, 0) for fold in sorted(folds[name])] for name in names}
    return trials, {name: list(criteria[name]) for name in names}


def _scores(trials: list[Trial], criteria: list[Criterion], rankings: dict[tuple[str, int], Job]) -> Scores:
    """How good the saliency is on each sample: by WP1's gain over permuted masks, or by deletion, or by placement."""
    measurements = {each.what: each for spec in criteria for each in spec.measurements}
    found: Scores = {}
    for what in (name for name in ("controls", "deletion", "placement") if name in measurements and not found):
        for trial in trials:
            job = trial.job(measurements[what])
            arrays = trial.experiment.store.read_arrays(job.key) or {}
            if columns := _columns([{**trial.experiment.arrays(trial.job(errors)), **arrays}]):
                scores = np.mean(columns, axis=0)
                if ranking := rankings.get((trial.name, trial.fold)):  # which may have scored more samples
                    more = (trial.experiment.store.read_arrays(ranking.key) or {}).get("ranked", scores)
                    scores = np.where(np.isnan(scores), more, scores)
                known = np.isfinite(scores) & np.isin(trial.split.test, _explained(trial))
                found |= zip(trial.split.test[known].tolist(), scores[known].tolist(), strict=True)
    return found


def _columns(fold: list[dict[str, np.ndarray]]) -> list[np.ndarray]:
    if permuted := Outcome(fold, "permuted").error:
        gain = permuted[0] - Outcome(fold, "learned").error[0]
        return [Outcome(fold, "permuted").change[0] if np.isnan(gain).all() else gain]
    of_deletion = [Deletion(fold, mask).deletion[0] for mask in listed(fold, "deletion")]
    return of_deletion or [Placement(fold, mask).placement[0] for mask in listed(fold, "placement")]


def _picks(scores: dict[str, Scores], trials: dict[str, list[Trial]]) -> dict[str, Picks]:
    """By rank, so that nobody chooses a flattering one. The typical sample lies nearest to everyone's median."""
    ranked = {name: sorted(own, key=own.__getitem__) for name, own in scores.items() if own}
    off_centre = [{k: abs((n + 0.5) / len(own) - 0.5) for n, k in enumerate(own)} for own in ranked.values()]
    picks: dict[str, Picks] = {}
    for name, own in trials.items():
        if order := ranked.get(name):
            typical = min(order, key=lambda k: (sum(each.get(k, 1) for each in off_centre), k))
            picks[name] = {"typical": typical, "best": order[-1], "worst": order[0]}
        else:
            first = np.concatenate(list(map(_explained, own))).tolist()
            picks[name] = dict(zip(("first", "second", "third"), first, strict=False))
    return picks


def _explained(trial: Trial) -> np.ndarray:
    arrays = trial.experiment.arrays(trial.job(errors))
    return arrays["samples"][arrays.get("applies", ...)]
