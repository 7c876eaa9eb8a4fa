"""What the workers tell the controller about a run, since it collects nothing and imports no model."""

import math
from dataclasses import asdict, fields
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any, cast

import pytest

from faithfulness_tests.criteria.citations.falls import asked_questions
from faithfulness_tests.criteria.criterion import Case, Criterion
from faithfulness_tests.experiments.base_study import BaseStudy
from faithfulness_tests.experiments.experiment import Experiment
from faithfulness_tests.experiments.trainings import trained
from faithfulness_tests.experiments.trials import Trial
from faithfulness_tests.explainers.opaque import Opaque
from faithfulness_tests.features.unstated import Unstated
from faithfulness_tests.harness.accepted import Accepted, as_entries
from faithfulness_tests.harness.applied import applied
from faithfulness_tests.harness.evidence import Evidence
from faithfulness_tests.harness.loading import BUILT_IN_ACCEPTED
from faithfulness_tests.harness.published import Published
from faithfulness_tests.harness.selection import Selection, case_of, spec_of
from faithfulness_tests.models.variant import Variant
from faithfulness_tests.problems import listing
from faithfulness_tests.study import Study

NOT_SETTINGS = ("name", "task", "variants", "criteria", "baseline", "digits", "accepted")
# The format has a place for two studies. Their keys begin so, and count their samples under these names.
PLACES = {"": "sequences", "digit_": "digits"}


def describe_run(
    evidence: Evidence, selection: Selection, items: list[pytest.Item], accepted: Accepted
) -> dict[str, Any]:
    experiments = evidence.experiments
    study = cast(Study, evidence.study)
    tests: dict[str, tuple[Criterion | None, Case]] = {}
    for item in items:
        if case := case_of(item):
            tests[item.nodeid] = (spec_of(item), case)
    criterion_tests = [(spec, case) for spec, case in tests.values() if spec]
    used = {experiments.of(case.variant) for _, case in tests.values()}
    expected = selection.expected()
    selected = {(spec.name, case) for spec, case in criterion_tests}
    configured = selection.of_the_settings()
    measurements = _measurements(evidence, criterion_tests)
    described = _study(evidence, selection, list(tests.values()), used, expected)

    sources: dict[str, Any] = {}
    members: dict[str, Any] = {}
    for place, experiment in zip_longest(PLACES, experiments):
        is_used = experiment in used
        sources[f"{place}data"] = _data(experiment, PLACES[place]) if is_used else None
        members[f"{place}folds"] = fold_members(experiment) if is_used else None

    has_own_file = study.accepted not in (None, BUILT_IN_ACCEPTED)
    return {
        "study": described,
        "sources": sources,
        "members": members,
        "tests": {
            nodeid: {"criterion": spec and spec.name, "fold": case.fold} | study.subject(case.variant).names
            for nodeid, (spec, case) in tests.items()
        },
        "partial": bool(selection.options.variant) or not expected <= selected,
        "as_configured": configured is not None and configured <= selected,
        "measurements": measurements,
        "trainings": _trainings(experiments[0]),
        "accepted": as_entries(accepted),
        "accepted_file": str(Path(str(study.accepted)).absolute()) if has_own_file else None,
    }


def _measurements(evidence: Evidence, tests: list[tuple[Criterion, Case]]) -> list[tuple[str, int, int, str, str]]:
    """List once each measurement that the report may read: its variant, fold, repeat, name and key."""
    entries = []
    for spec, case in tests:
        # Another study's network may be named as a variant is, so its jobs go by the name in the case.
        is_main = evidence.experiments.of(case.variant).study is evidence.study
        for job in evidence.own_jobs(spec, case):
            variant = job.variant if is_main else case.variant
            entries.append((variant, job.fold, job.repeat, job.what, job.key))
    for job in evidence.ranking_jobs(tests):
        entries.append((job.variant, job.fold, job.repeat, job.what, job.key))
    return list(dict.fromkeys(entries))


def _trainings(experiment: Experiment) -> list[tuple[str, int, str]]:
    """List the variant, fold and key of each fold's first training."""
    jobs = [job for (plan, *_), job in experiment.origins.items() if plan is trained and not job.repeat]
    return [(job.variant, job.fold, job.key) for job in jobs]


def _study(
    evidence: Evidence,
    selection: Selection,
    tests: list[tuple[Criterion | None, Case]],
    used: set[Experiment],
    expected: set[tuple[str, Case]],
) -> dict[str, Any]:
    """Describe the study, as findings.json gives it. `used` holds the experiments that have a test in this run."""
    main = evidence.experiments[0]
    study = cast(Study, evidence.study)
    beside = _part(study, study.parts[1] if study.digits else None)
    specs = list(dict.fromkeys(spec for spec, _ in tests if spec))
    chosen = [study.subject(case.variant) for _, case in tests]
    explainers = {explanation.name: explanation.explainer for explanation in chosen if explanation.explainer}
    libraries = {explainer.traits.library for explainer in explainers.values() if explainer.traits.library}
    variants = {name: _variant(study, variant) | _origin(main, variant) for name, variant in study.judged.items()}
    settings = _settings(study)
    set_names = [name for name, value in settings.items() if value is not None]
    return _part(study, study) | {
        "name": study.name,
        "seed": int(study.seed),
        "scale": study.scale,
        "repeats": 1 if study.all_pretrained else int(study.repeats),
        "rule": study.rule,
        "after_wp1": sorted({spec.name for spec in specs if spec.after == "wp1"}),
        "criteria": sorted({name for name, _ in expected}),
        "claims": {spec.name: spec.described() for spec in specs},
        "not_applying": list(chain.from_iterable(selection.not_applying().values())),
        "variants": variants,
        "explained": _explained(main) if main in used else None,
        "by_removal": [name for name, explainer in explainers.items() if explainer.traits.by_removal],
        "built_in_explainers": [name for name, explainer in explainers.items() if explainer.built_in],
        "beside": beside,
        "digit_variants": beside["explanations"],
        "baseline": study.baseline_variant.name if study.baseline_variant else None,
        "settings": settings,
        "applied": applied(study, set_names, specs, bool(used - {main})),
        "libraries": sorted(libraries),
        "device": main.device.type,
    }


def fold_members(experiment: Experiment) -> list[dict[str, Any]]:
    """List each fold's held-out samples, by their places in the data and by name.

    A fold trains on all the other samples, unless it says on which.
    """
    names = experiment.samples.names
    folds = []
    for split in experiment.splits:
        if experiment.study.all_pretrained:
            indices = list(range(len(split.samples.groups)))
        else:
            held_out = split.test if split.held_out is None else split.held_out
            indices = sorted(held_out.tolist())
        fold: dict[str, Any] = {"fold": split.fold, "indices": indices}
        if names:
            fold["names"] = [names[index] for index in indices]
        if experiment.assignment is None:
            fold["train"] = sorted(split.train.tolist())
        if len(split.test) < len(indices):
            fold["measured"] = sorted(split.test.tolist())
        folds.append(fold)
    return folds


def _explained(experiment: Experiment) -> dict[str, Any]:
    """Say in words what is explained, and how an input is cut."""
    task = experiment.task
    split = experiment.splits[0]
    first = split.drawn[:1]
    has_explainers = any(variant.explainers for variant in experiment.study.judged.values())
    is_unstated = isinstance(task.features, Unstated)
    cut_into = None
    if has_explainers or not is_unstated:
        [cut] = split.cut(first, split.load(first)[0])
        cut_into = cut.features.described(cut)
        if cut.features.key is not None:
            cut_into += f" of {cut.features.key!r}"
        if is_unstated and task.doubts_its_features:
            cut_into += ", since no `features` are named"
    return {
        "target": task.target.described(has_explainers),
        "features": cut_into,
        "why_left_out": task.target.why_left_out(),
        "doubt": split.why_uncut if has_explainers else None,
    }


def _part(study: Study, part: BaseStudy | None) -> dict[str, Any]:
    return {
        "task": asdict(part.task.words) | {"chapters": part.task.chapters} if part else None,
        "folds": part.fold_count if part else 0,
        "explanations": [name for name, explanation in study.explanations.items() if explanation.study is part],
    }


def _variant(study: Study, variant: Variant) -> dict[str, Any]:
    first = next(other for other in study.judged.values() if _recipe(other) == _recipe(variant))
    return {
        "sites": dict(variant.sites),
        "explainers": [explainer.name for explainer in variant.parsed_explainers],
        "dimension": "+".join(sorted(variant.sites)),
        "type": variant.name.partition("-")[0] if variant.name in study.variants else "own",
        "checkpoint": variant.weights is not None,
        "pretrained": variant.pretrained,
        "opaque": isinstance(variant.build, Opaque),
        "own_twin": variant.twin is not None,
        "same_as": None if first is variant else first.name,
    }


def _origin(experiment: Experiment, variant: Variant) -> dict[str, Any]:
    """Give the hashes of weights that came from elsewhere, if this run has met them."""
    hashes: set[str] = set()
    for (plan, *_), job in experiment.origins.items():
        if plan is not trained or job.variant != variant.name:
            continue
        pretrained_digest = job.recipe["model"] if variant.pretrained else None
        digest = job.recipe.get("checkpoint", pretrained_digest)
        if digest:
            hashes.add(str(digest)[:16])
    return {
        "hashes": sorted(hashes),
        "revision": variant.build.revision if isinstance(variant.build, Published) else None,
    }


def _recipe(variant: Variant) -> tuple[Any, ...]:
    build = variant.build
    parts = [getattr(build, name, None) for name in ("func", "args", "keywords")]
    network = repr(parts) if parts[0] else build
    return network, dict(variant.sites), variant.weights, variant.calling, variant.train, variant.pretrained


def _settings(study: Study) -> dict[str, Any]:
    """Give the settings as plain values. A path keeps only its last part, since reviews are often anonymous."""
    left_out = (*NOT_SETTINGS, *study.unused_settings)
    given = {field.name: getattr(study, field.name) for field in fields(study) if field.name not in left_out}
    given["folds"] = study.fold_count
    shown = {name: _plain(value) for name, value in given.items()}
    if study.digits:
        for name, value in study.digits.described(_plain).items():
            shown[f"digits.{name}"] = value
    return shown


def _plain(value: Any) -> Any:
    if hasattr(value, "item") and not hasattr(value, "__len__"):
        value = value.item()
    if isinstance(value, list | tuple) and value and all(isinstance(entry, str) for entry in value):
        return listing(map(_plain, value))
    if isinstance(value, str | Path):
        return Path(value).name
    if isinstance(value, float) and math.isnan(value):  # a margin that follows from the outputs
        return None
    return value if isinstance(value, int | float | None) else type(value).__name__


def _data(experiment: Experiment, released_noun: str) -> dict[str, Any]:
    data = experiment.samples
    study = experiment.study
    held_out = sum(len(fold["indices"]) for fold in fold_members(experiment))
    given = sum(len(test) for _, test in study.folds) if isinstance(study.folds, tuple) else held_out
    details = dict(data.details())
    if data.caveats:
        details["caveats"] = data.caveats
    return details | {
        "title": data.title,
        "notes": data.notes,
        "simulated": data.simulated,
        "fingerprint": data.fingerprint,
        "sample": study.task.words.sample,
        "samples": len(data.groups),
        released_noun: len(data.groups),
        "groups": len(set(data.groups.tolist())),
        "copies": data.copies,
        "labelled": study.task.has_targets(study.data),
        "leaking": max(given - held_out, 0),
        "measured": _measured(experiment),
        "folds_id": experiment.folds_id,
    }


def _measured(experiment: Experiment) -> int:
    """Count the samples that are measured. Citations go by whole questions."""
    study = experiment.study
    if study.explanations or not study.task.cites(study.data):
        return sum(len(split.test) for split in experiment.splits)
    samples = experiment.samples
    asked = set(map(samples.row_of, asked_questions(Trial(experiment, next(iter(study.judged)), 0, 0))))
    return sum(samples.row_of(index) in asked for index in range(len(samples.groups)))
