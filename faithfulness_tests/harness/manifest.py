"""What the workers tell the controller about a run, since it collects nothing and imports no model."""

import math
from dataclasses import asdict, fields
from itertools import zip_longest
from pathlib import Path
from typing import Any, cast

import pytest

from faithfulness_tests.experiments.base_study import BaseStudy
from faithfulness_tests.experiments.experiment import Experiment
from faithfulness_tests.experiments.trainings import trained
from faithfulness_tests.features.unstated import Unstated
from faithfulness_tests.harness.accepted import Accepted, as_entries
from faithfulness_tests.harness.applied import applied
from faithfulness_tests.harness.evidence import Evidence
from faithfulness_tests.harness.loading import BUILT_IN_ACCEPTED
from faithfulness_tests.harness.published import Published
from faithfulness_tests.harness.selection import Selection, case_of, spec_of
from faithfulness_tests.models.variant import Variant
from faithfulness_tests.study import Study

NOT_SETTINGS = ("name", "task", "variants", "criteria", "baseline", "digits", "accepted")
# The format has a place for two studies. Their keys begin so, and count their samples under these names.
PLACES = {"": "sequences", "digit_": "digits"}


def describe_run(
    evidence: Evidence, selection: Selection, items: list[pytest.Item], accepted: Accepted
) -> dict[str, Any]:
    experiments, study = evidence.experiments, cast(Study, evidence.study)
    tests = {item.nodeid: (spec_of(item), case) for item in items if (case := case_of(item))}
    criteria = [(spec, case) for spec, case in tests.values() if spec]
    used = {experiments.of(case.variant) for _, case in tests.values()}
    places = {place: each if each in used else None for place, each in zip_longest(PLACES, experiments)}
    expected, others = selection.expected(), _part(study, study.parts[1] if study.digits else None)
    has_own_file = study.accepted not in (None, BUILT_IN_ACCEPTED)
    measurements = {}
    for spec, case in criteria:
        is_main = experiments.of(case.variant).study is study  # another's network may be named as a variant is
        for job in evidence.own_jobs(spec, case):
            measurements[job.variant if is_main else case.variant, job.fold, job.repeat, job.what, job.key] = 0
    measurements |= {
        (job.variant, job.fold, job.repeat, job.what, job.key): 0 for job in evidence.ranking_jobs(criteria)
    }
    chosen = [study.explanations[case.variant] for _, case in tests.values()]
    explainers = {found.name: found.explainer for found in chosen if found.explainer}
    settings, specs = _settings(study), list(dict.fromkeys(spec for spec, _ in criteria))
    return {
        "study": _part(study, study)
        | {
            "name": study.name,
            "seed": int(study.seed),
            "scale": study.scale,
            "repeats": 1 if study.all_pretrained else int(study.repeats),
            "rule": study.rule,
            "after_wp1": sorted({spec.name for spec, _ in criteria if spec.after == "wp1"}),
            "criteria": sorted({name for name, _ in expected}),
            "claims": {spec.name: spec.described() for spec in specs},
            "not_applying": [note for notes in selection.not_applying().values() for note in notes],
            "variants": {
                name: _variant(study, each) | _origin(experiments[0], each) for name, each in study.judged.items()
            },
            "explained": _explained(experiments[0]) if experiments[0] in used else None,
            "by_removal": [name for name, explainer in explainers.items() if explainer.traits.by_removal],
            "beside": others,
            "digit_variants": others["explanations"],
            "baseline": study.baseline_variant.name if study.baseline_variant else None,
            "settings": settings,
            "applied": applied(
                study, [k for k, v in settings.items() if v is not None], specs, len(used - {experiments[0]}) > 0
            ),
            "libraries": sorted({each.traits.library for each in explainers.values() if each.traits.library}),
            "device": experiments[0].device.type,
        },
        "sources": {f"{place}data": each and _data(each, PLACES[place]) for place, each in places.items()},
        "members": {f"{place}folds": each and fold_members(each) for place, each in places.items()},
        "tests": {
            nodeid: {"criterion": spec and spec.name, "fold": case.fold} | study.explanations[case.variant].names
            for nodeid, (spec, case) in tests.items()
        },
        "partial": bool(selection.options.variant) or not expected <= {(spec.name, case) for spec, case in criteria},
        "measurements": list(measurements),
        "accepted": as_entries(accepted),
        "accepted_file": str(Path(str(study.accepted)).absolute()) if has_own_file else None,
    }


def fold_members(experiment: Experiment) -> list[dict[str, Any]]:
    """Each fold's held-out samples, by place in the data and by name. It trains on all others, unless it says which."""
    folds, names = [], experiment.samples.names
    for split in experiment.splits:
        held_out = split.test if split.held_out is None else split.held_out
        indices = (
            list(range(len(split.samples.groups))) if experiment.study.all_pretrained else sorted(held_out.tolist())
        )
        named = {"names": [names[index] for index in indices]} if names else {}
        train = {"train": sorted(split.train.tolist())} if experiment.assignment is None else {}
        measured = {"measured": sorted(split.test.tolist())} if len(split.test) < len(indices) else {}
        folds.append({"fold": split.fold, "indices": indices} | named | train | measured)
    return folds


def _explained(experiment: Experiment) -> dict[str, Any]:
    """What is explained and how an input is cut, in words."""
    task, split = experiment.task, experiment.splits[0]
    has_explainers, first = any(each.explainers for each in experiment.study.judged.values()), split.drawn[:1]
    is_unstated, cut_into = isinstance(task.features, Unstated), None
    if has_explainers or not is_unstated:
        [cut] = split.cut(first, split.load(first)[0])
        cut_into = cut.features.described(cut)
        cut_into += f" of {cut.features.key!r}" if cut.features.key is not None else ""
        cut_into += ", since no `features` are named" if is_unstated and task.doubts_its_features else ""
    return {
        "target": task.target.described(has_explainers),
        "features": cut_into,
        "why_left_out": task.target.why_left_out(),
        "doubt": split.why_uncut if has_explainers else None,
    }


def _part(study: Study, part: BaseStudy | None) -> dict[str, Any]:
    return {
        "task": part and asdict(part.task.words) | {"chapters": part.task.chapters},
        "folds": part.fold_count if part else 0,
        "explanations": [name for name, found in study.explanations.items() if found.study is part],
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
        "own_twin": variant.twin is not None,
        "same_as": None if first is variant else first.name,
    }


def _origin(experiment: Experiment, variant: Variant) -> dict[str, Any]:
    """The hash of weights that came from elsewhere, if this run has met them."""
    jobs = [job for (plan, *_), job in experiment.origins.items() if plan is trained and job.variant == variant.name]
    hashes = [job.recipe.get("checkpoint", job.recipe["model"] if variant.pretrained else None) for job in jobs]
    return {
        "hashes": sorted({str(own)[:16] for own in hashes if own}),
        "revision": variant.build.revision if isinstance(variant.build, Published) else None,
    }


def _recipe(variant: Variant) -> tuple[Any, ...]:
    build = variant.build
    parts = [getattr(build, name, None) for name in ("func", "args", "keywords")]
    network = repr(parts) if parts[0] else build
    return network, dict(variant.sites), variant.weights, variant.calling, variant.train, variant.pretrained


def _settings(study: Study) -> dict[str, Any]:
    """Plain values only, and of a path only its last part: reviews are often anonymous."""
    left_out = (*NOT_SETTINGS, *study.unused_settings)
    given = {field.name: getattr(study, field.name) for field in fields(study) if field.name not in left_out}
    shown = {name: _plain(value) for name, value in (given | {"folds": study.fold_count}).items()}
    beside = study.digits.described(_plain) if study.digits else {}
    return shown | {f"digits.{name}": value for name, value in beside.items()}


def _plain(value: Any) -> Any:
    value = value.item() if hasattr(value, "item") and not hasattr(value, "__len__") else value
    if isinstance(value, str | Path):
        return Path(value).name
    if isinstance(value, float) and math.isnan(value):  # a margin that follows from the outputs
        return None
    return value if isinstance(value, int | float | None) else type(value).__name__


def _data(experiment: Experiment, released_noun: str) -> dict[str, Any]:
    data, study = experiment.samples, experiment.study
    held_out = sum(len(fold["indices"]) for fold in fold_members(experiment))
    given = sum(len(test) for _, test in study.folds) if isinstance(study.folds, tuple) else held_out
    details = data.details() | ({"caveats": data.caveats} if data.caveats else {})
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
        "measured": sum(len(split.test) for split in experiment.splits),
        "folds_id": experiment.folds_id,
    }
