"""How much of a map's weight lies on the marked evidence."""

from typing import Any

import numpy as np
import torch

from faithfulness_tests.annotations.annotation import Annotation
from faithfulness_tests.annotations.marking import Marked
from faithfulness_tests.criteria.deletion.from_table import FromTable
from faithfulness_tests.criteria.deletion.maps import Maps
from faithfulness_tests.criteria.deletion.table import Reader, Source, Table
from faithfulness_tests.criteria.needs import Located
from faithfulness_tests.experiments.trials import Trial
from faithfulness_tests.statistics.records import Agreement
from faithfulness_tests.words import SHOULD_USE

MAPPED = 50  # samples for each trained model, unless the study sets `samples`


def on_the_evidence(table: Table, trial: Trial) -> Reader:
    """It reads the maps that deletion and the ranking have made, and runs no pass of its own."""
    jobs = table.maps_jobs(Source(trial), table.looks_nearest(_mapped_samples(trial)))
    yield [*jobs]
    maps = Maps(*map(table.read, jobs))
    annotation = trial.experiment.annotation(SHOULD_USE)
    arrays: dict[str, Any] = {"limit": "samples", "evidence": annotation.in_words}
    for mask, axis in maps.axes.items():
        shares = _shares(annotation, maps.values[mask], axis)
        if shares:
            by_field = {field: table.by_sample(by_index) for field, by_index in shares.items()}
            arrays |= Agreement.stored(mask, **by_field)
    return arrays


def _shares(annotation: Annotation, maps: dict[int, np.ndarray], axis: int) -> dict[str, dict[int, float]]:
    """Return nothing if the map lies along another axis than the marks do."""
    split = annotation.split
    features = split.task.features.along(axis)
    covered: dict[int, np.ndarray] = {}
    sizes: dict[int, np.ndarray] = {}
    for index in maps:
        marked = annotation.marked(split, index)
        if features is split.task.features.main:  # a site's mask is about one of several inputs
            marked = Marked(marked.parts[0], marked.places[:1])
        if type(marked.cut.features) is not type(features):
            return {}
        if not marked.is_empty and not marked.is_full:
            covered[index] = marked.covered()
            sizes[index] = _sizes(marked)

    shares: dict[str, dict[int, float]] = {field: {} for field in ("on_evidence", "on_anothers", "area", "best")}
    indices = list(covered)
    # Drawn samples lie group by group, so those half the list apart belong to different groups.
    for index, other in zip(indices, np.roll(indices, len(indices) // 2).tolist(), strict=True):
        ours = covered[index]
        theirs = covered[other][np.arange(len(ours)) * len(covered[other]) // len(ours)]  # it may have another length
        weights = maps[index].clip(0) * sizes[index]
        if not weights.any():  # a map that marks nothing is as good as a flat one
            weights = sizes[index]
        shares["on_evidence"][index] = np.average(ours, weights=weights)
        shares["on_anothers"][index] = np.average(theirs, weights=weights) if np.any(ours != theirs) else np.nan
        shares["area"][index] = np.average(ours, weights=sizes[index])
        shares["best"][index] = ours.max()
    return shares


def _sizes(marked: Marked) -> np.ndarray:
    """A patch has the mean of its places' weights, so it counts by its area. Any other feature has their sum."""
    cut = marked.cut
    return torch.bincount(cut.ids.flatten()).numpy() if cut.features.averages else np.ones(cut.count)


def _mapped_samples(trial: Trial) -> int:
    return trial.study.samples or MAPPED


def _given(trial: Trial) -> dict[str, Any]:
    return {"mapped": _mapped_samples(trial), SHOULD_USE: trial.experiment.annotation(SHOULD_USE)}


agreement = FromTable(on_the_evidence, "agreement", 1, given=_given, needs=[Located])
