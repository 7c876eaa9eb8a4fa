"""The report's pictures. They are chosen once the scores are known, and no verdict depends on them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from faithfulness_tests.criteria.criterion import Case, Criterion
from faithfulness_tests.criteria.deletion.table import Source, table_of
from faithfulness_tests.criteria.errors import errors
from faithfulness_tests.criteria.randomisation import unlearned_source
from faithfulness_tests.experiments.trials import Plan, Trial
from faithfulness_tests.explainers.opaque import Opaque
from faithfulness_tests.harness.evidence import Evidence
from faithfulness_tests.illustrations.examples import examples
from faithfulness_tests.illustrations.marks import marks
from faithfulness_tests.statistics.records import Deletion, Outcome, Placement, listed
from faithfulness_tests.store.jobs import Job
from faithfulness_tests.words import OTHER_CLASS, SCRAMBLED

# Up to these limits, every explanation is also drawn on the others' samples.
MOST_SAMPLES = 30
MOST_EXPLAINERS = 3
DEAR_CONTROLS = {"model_randomisation": SCRAMBLED, "class_sensitivity": OTHER_CLASS}
NEXT_WORST = ("2nd worst", "3rd worst")  # these are drawn for their own explanation alone, and without controls
SCORED_BY = {"controls": "gain over permuted masks", "deletion": "deletion score", "placement": "placement"}
Scores = dict[int, float]  # by sample
Picks = dict[str, int]


def illustrate(evidence: Evidence, tests: list[tuple[Criterion, Case]]) -> dict[str, Any]:
    scheduler = evidence.scheduler
    trials_of, criteria_of = _measured(evidence, tests)
    rankings = {(job.variant, job.fold): job for job in evidence.ranking_jobs(tests) if not job.repeat}
    scored = {name: _scores(trials, criteria_of[name], rankings) for name, trials in trials_of.items()}
    scores = {name: by_sample for name, (_, by_sample) in scored.items()}
    picks = _picks(scores, trials_of)
    main_picks = {name: [picked[rank] for rank in picked if rank not in NEXT_WORST] for name, picked in picks.items()}

    picked_by_any: set[int] = set()
    for indices in main_picks.values():
        picked_by_any.update(indices)
    explainer_count = sum(bool(trials[0].explainer) for trials in trials_of.values())

    jobs: dict[str, dict[str, list[Job]]] = {}  # by explanation, and then by kind of picture
    all_jobs: list[Job] = []
    shown_scores: dict[str, dict[str, Any]] = {}
    for name, trials in trials_of.items():
        is_one_of_many_explainers = bool(trials[0].explainer) and explainer_count > MOST_EXPLAINERS
        is_cheap = len(picked_by_any) <= MOST_SAMPLES and not is_one_of_many_explainers
        shown = sorted({*picks[name].values(), *(picked_by_any if is_cheap else ())})
        its_scores = [[index, scores[name][index]] for index in shown if index in scores[name]]
        shown_scores[name] = {"by": scored[name][0], "samples": its_scores}
        marks_job = marks(trials[0])
        example_jobs = _example_jobs(trials, criteria_of[name], shown, main_picks[name], scheduler.stored)
        jobs[name] = {"marks": [marks_job], "examples": example_jobs}
        all_jobs += [marks_job, *example_jobs]

    evidence.experiments[0].store.locks.keep(job.key for job in all_jobs)
    scheduler.drain(
        all_jobs, lambda _: scheduler.progress.drawing(sum(map(scheduler.settled, all_jobs)), len(all_jobs))
    )

    keys: dict[str, dict[str, list[str]]] = {}
    for name, by_kind in jobs.items():
        keys[name] = {}
        for kind, jobs_of_kind in by_kind.items():
            keys[name][kind] = [job.key for job in jobs_of_kind if scheduler.stored(job)]
    faults = {scheduler.failure(job).partition("\n")[0] for job in all_jobs if not scheduler.stored(job)}
    return {"picks": picks, "scores": shown_scores, "keys": keys, "faults": sorted(faults)}


def _example_jobs(
    trials: list[Trial],
    criteria: list[Criterion],
    shown: list[int],
    picked: list[int],
    is_stored: Callable[[Job], bool],
) -> list[Job]:
    """Make a job for each fold that holds out any of the `shown` samples. Only the `picked` ones get controls."""
    explainer = trials[0].explainer
    takes_a_class = bool(explainer and explainer.traits.takes_a_class)
    asked = [DEAR_CONTROLS[spec.name] for spec in criteria if spec.name in DEAR_CONTROLS]
    dear = sorted(control for control in asked if takes_a_class or control != OTHER_CLASS)
    if isinstance(trials[0].variant.build, Opaque) and SCRAMBLED in dear:
        dear.remove(SCRAMBLED)
    jobs = []
    for trial in trials:
        held_out = np.intersect1d(shown, _explained(trial))
        if len(held_out):
            with_controls = np.intersect1d(held_out, picked).tolist()
            measured = _from_measuring(trial, held_out, dear, is_stored) if explainer else {}
            jobs.append(examples(trial, indices=held_out, with_controls=with_controls, dear=dear, **measured))
    return jobs


def _from_measuring(
    trial: Trial, shown: np.ndarray, dear: list[str], is_stored: Callable[[Job], bool]
) -> dict[str, Any]:
    """Name what the pictures needn't compute again. A stored map serves if they show one number per feature."""
    table = table_of(trial)
    inputs: dict[str, Any] = {"known": trial.job(errors)}
    if is_stored(table.shortcuts_job):
        inputs["shortcuts"] = table.shortcuts_job
    if OTHER_CLASS in dear:
        inputs["first_intact"] = table.first_intact_jobs()
    sources = {"own_maps": Source(trial)}
    if SCRAMBLED in dear:
        sources["scrambled_maps"] = unlearned_source(trial, SCRAMBLED)
    if OTHER_CLASS in dear:
        sources["other_class_maps"] = Source(trial, OTHER_CLASS)
    if trial.study.task.features.are_shown_whole:
        for name, source in sources.items():
            inputs[name] = list(filter(is_stored, table.maps_jobs_with(source, shown)))
    return inputs


def _measured(
    evidence: Evidence, tests: list[tuple[Criterion, Case]]
) -> tuple[dict[str, list[Trial]], dict[str, list[Criterion]]]:
    """Return the trials and the criteria of each explanation of the main study.

    Only a test that has all its measurements counts, and only the first repeat of each fold is a trial.
    """
    experiment = evidence.experiments[0]
    folds: dict[str, set[int]] = {}
    criteria: dict[str, dict[Criterion, None]] = {}  # The inner dict is an ordered set.
    for spec, case in tests:
        is_measured = all(map(evidence.scheduler.stored, evidence.own_jobs(spec, case)))
        if is_measured and not spec.of_model and evidence.experiments.of(case.variant) is experiment:
            trainings = experiment.trainings(case.variant, case.fold)
            folds.setdefault(case.variant, set()).update(fold for fold, _ in trainings)
            criteria.setdefault(case.variant, {})[spec] = None
    names = [name for name in experiment.study.explanations if name in folds]
    trials = {name: [Trial(experiment, name, fold, 0) for fold in sorted(folds[name])] for name in names}
    return trials, {name: list(criteria[name]) for name in names}


def _scores(trials: list[Trial], criteria: list[Criterion], rankings: dict[tuple[str, int], Job]) -> tuple[str, Scores]:
    """Score the saliency on each sample, by the first of SCORED_BY that was measured. Name that score too."""
    measurements: dict[str, Plan] = {}
    for spec in criteria:
        for measurement in spec.measurements:
            measurements[measurement.what] = measurement
    for what in filter(measurements.__contains__, SCORED_BY):
        scores: Scores = {}
        for trial in trials:
            scores |= _trial_scores(trial, measurements[what], rankings.get((trial.name, trial.fold)))
        if scores:
            return SCORED_BY[what], scores
    return "", {}


def _trial_scores(trial: Trial, measurement: Plan, ranking: Job | None) -> Scores:
    store = trial.experiment.store
    arrays = store.read_arrays(trial.job(measurement).key) or {}
    error_arrays = trial.experiment.arrays(trial.job(errors))
    columns = _columns([{**error_arrays, **arrays}])
    if not columns:
        return {}
    scores = np.mean(columns, axis=0)
    if ranking:  # It may have scored more samples.
        ranking_arrays = store.read_arrays(ranking.key) or {}
        scores = np.where(np.isnan(scores), ranking_arrays.get("ranked", scores), scores)
    known = np.isfinite(scores) & np.isin(trial.split.test, _explained(trial))
    return dict(zip(trial.split.test[known].tolist(), scores[known].tolist(), strict=True))


def _columns(fold: list[dict[str, np.ndarray]]) -> list[np.ndarray]:
    if permuted := Outcome(fold, "permuted").error:
        gain = permuted[0] - Outcome(fold, "learned").error[0]
        return [Outcome(fold, "permuted").change[0] if np.isnan(gain).all() else gain]
    of_deletion = [Deletion(fold, mask).deletion[0] for mask in listed(fold, "deletion")]
    return of_deletion or [Placement(fold, mask).placement[0] for mask in listed(fold, "placement")]


def _picks(scores: dict[str, Scores], trials: dict[str, list[Trial]]) -> dict[str, Picks]:
    """Pick samples by rank, so that nobody chooses a flattering one. The typical one is nearest everyone's median."""
    worst_first: dict[str, list[int]] = {}
    for name, by_sample in scores.items():
        if by_sample:
            worst_first[name] = sorted(by_sample, key=by_sample.__getitem__)
    distances = [_distances_from_median(order) for order in worst_first.values()]

    def total_distance(sample: int) -> float:
        return sum(by_sample.get(sample, 1) for by_sample in distances)

    picks: dict[str, Picks] = {}
    for name, its_trials in trials.items():
        if order := worst_first.get(name):
            typical = min(order, key=lambda sample: (total_distance(sample), sample))
            picks[name] = {"typical": typical, "best": order[-1], "worst": order[0]}
            picks[name] |= dict(zip(NEXT_WORST, order[1 : len(order) // 2], strict=False))
        else:
            samples = np.concatenate([_explained(trial) for trial in its_trials]).tolist()
            picks[name] = dict(zip(("first", "second", "third"), samples, strict=False))
    return picks


def _distances_from_median(order: list[int]) -> dict[int, float]:
    """Say how far each sample lies from the middle of the order, as a share of its length."""
    return {sample: abs((rank + 0.5) / len(order) - 0.5) for rank, sample in enumerate(order)}


def _explained(trial: Trial) -> np.ndarray:
    arrays = trial.experiment.arrays(trial.job(errors))
    return arrays["samples"][arrays.get("applies", ...)]
