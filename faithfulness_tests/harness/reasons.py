"""What follows the measuring: the search for a place that decides, and the pairs that the report shows."""

import json
from typing import Any

import numpy as np

from faithfulness_tests.criteria.criterion import Case, Criterion
from faithfulness_tests.criteria.deletion.table import Source, table_of
from faithfulness_tests.criteria.reasons.deciding import deciding_places
from faithfulness_tests.criteria.reasons.pairs import most_telling
from faithfulness_tests.criteria.reasons.reliance import reliance
from faithfulness_tests.criteria.standings import FAITHFUL, STANDINGS, of_explainer, of_sites
from faithfulness_tests.experiments.trials import Trial
from faithfulness_tests.harness.evidence import Evidence
from faithfulness_tests.illustrations.examples import examples
from faithfulness_tests.illustrations.pairs import pairs
from faithfulness_tests.statistics.records import Pairs
from faithfulness_tests.store.jobs import Job
from faithfulness_tests.words import SHOULD_USE

Tests = list[tuple[Criterion, Case]]
Shown = dict[str, Any]  # some pairs: their `model`, what they are `about`, and the `jobs` that draw them


def search_and_show(evidence: Evidence, tests: Tests, has_page: bool) -> dict[str, Any]:
    """Return what the controller needs to find the results. No verdict depends on any of them."""
    scheduler = evidence.scheduler
    measured = [(spec, case) for spec, case in tests if all(map(scheduler.stored, evidence.own_jobs(spec, case)))]
    searches = _searches(evidence, measured)
    _finish(evidence, list(searches.values()))
    shown: list[Shown] = []
    if has_page:
        shown = _of_deciding_places(evidence, measured, searches) + _of_annotations(evidence, measured)
        _finish(evidence, [job for entry in shown for job in entry["jobs"]])

    def outcome(job: Job) -> dict[str, str]:
        return {"key": job.key} if scheduler.stored(job) else {"fault": scheduler.failure(job).partition("\n")[0]}

    return {
        "searches": {trial.name: outcome(job) for trial, job in searches.items()},
        "pairs": [entry | {"jobs": list(map(outcome, entry["jobs"]))} for entry in shown],
    }


def _finish(evidence: Evidence, jobs: list[Job]) -> None:
    evidence.experiments[0].store.locks.keep(job.key for job in jobs)
    evidence.scheduler.drain(jobs, lambda _: None)


def _searches(evidence: Evidence, tests: Tests) -> dict[Trial, Job]:
    """Search each model's first training, with the maps that `deletion` has made of it."""
    experiment = evidence.experiments[0]
    study = experiment.study
    if study.task.needs_completing or study.annotated:
        return {}
    by_model: dict[str, dict[str, int]] = {}  # each explainer's first fold
    for spec, case in tests:
        explanation = study.subject(case.variant)
        if spec.name == "deletion" and explanation.explainer and explanation.study is study:
            by_model.setdefault(explanation.variant.name, {}).setdefault(case.variant, case.fold or 0)
    searches = {}
    for model, folds in by_model.items():
        trial = Trial(experiment, model, min(folds.values()), 0)
        table = table_of(trial)
        owners: dict[Job, str] = {}
        for name in folds:
            jobs = table.maps_jobs(Source(Trial(experiment, name, trial.fold, 0)), 1)
            explainer = str(study.subject(name).names["explainer"])
            owners |= dict.fromkeys(filter(evidence.scheduler.stored, jobs), explainer)
        if owners and evidence.scheduler.stored(table.shortcuts_job):
            searches[trial] = deciding_places(
                trial, maps=list(owners), owners=list(owners.values()), shortcuts=table.shortcuts_job, alpha=study.alpha
            )
    return searches


def _of_deciding_places(evidence: Evidence, tests: Tests, searches: dict[Trial, Job]) -> list[Shown]:
    shown = []
    for trial, job in searches.items():
        arrays = trial.experiment.store.read_arrays(job.key) or {}
        for row in json.loads(str(arrays.get("described", "[]"))):
            drawing = pairs(trial, shown=row["shown"], title=f"With {row['name']} exchanged", place=row["place"])
            shown.append(_shown(evidence, tests, trial, row["name"], row["shown"], drawing))
    return shown


def _of_annotations(evidence: Evidence, tests: Tests) -> list[Shown]:
    """Show the training that relies most on what it shouldn't, and its pairs in which that is plainest."""
    experiment = evidence.experiments[0]
    trials_of: dict[str, dict[Trial, None]] = {}
    for spec, case in tests:
        if reliance in spec.measurements:
            trials = [Trial(experiment, case.variant, *pair) for pair in experiment.trainings(case.variant, case.fold)]
            trials_of.setdefault(case.variant, {}).update(dict.fromkeys(trials))
    shown = []
    for model_trials in trials_of.values():
        for setting in experiment.study.annotated:
            records = {trial: Pairs([experiment.arrays(trial.job(reliance))], setting) for trial in model_trials}
            wrong = {trial: _wrong(record) for trial, record in records.items() if np.any(record.difference)}
            if not wrong:
                continue
            trial = max(wrong, key=lambda trial: wrong[trial].sum() / np.sum(records[trial].difference))
            indices = most_telling(records[trial].indices[0].tolist(), wrong[trial])
            annotation = experiment.annotation(setting)
            title = "" if setting == SHOULD_USE else f"With {annotation.in_words} exchanged"
            drawing = pairs(trial, shown=indices, title=title, annotation=annotation)
            shown.append(_shown(evidence, tests, trial, setting, indices, drawing))
    return shown


def _wrong(record: Pairs) -> np.ndarray:
    measured = [scores[0] for scores in (record.survives, record.carried, record.moved) if len(scores[0])]
    return max(measured, key=np.sum)


def _shown(evidence: Evidence, tests: Tests, trial: Trial, about: str, indices: list[list[int]], drawing: Job) -> Shown:
    name = _faithful_saliency(evidence, tests, trial.name)
    jobs = [drawing]
    if name:
        jobs.append(examples(Trial(trial.experiment, name, trial.fold, trial.repeat), indices=np.unique(indices)))
    return {"model": trial.name, "fold": trial.fold, "about": about, "saliency": name, "jobs": jobs}


def _faithful_saliency(evidence: Evidence, tests: Tests, model: str) -> str | None:
    """Name the cheapest of a model's explanations that is called faithful, since its maps must be made again."""
    specs_of: dict[str, dict[str, Criterion]] = {}
    for spec, case in tests:
        if case.fold is None and not spec.of_model and evidence.study.subject(case.variant).variant.name == model:
            specs_of.setdefault(case.variant, {})[spec.name] = spec

    def passes_per_map(name: str) -> int:
        explainer = evidence.study.subject(name).explainer
        return explainer.traits.passes if explainer else 0

    for name in sorted(specs_of, key=passes_per_map):
        specs = specs_of[name]

        def status(criterion: str, name: str = name, specs: dict[str, Criterion] = specs) -> str | None:
            return evidence.pooled_verdict(specs[criterion], name) if criterion in specs else None

        has_other_class = status("class_sensitivity") != "skipped"
        kind = of_explainer(status, has_other_class) if evidence.study.subject(name).explainer else of_sites(status)
        if STANDINGS[kind].called == FAITHFUL:
            return name
    return None
