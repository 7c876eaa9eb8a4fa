"""What removing features does: each alone, and a map's symmetric relevance gain (Blücher et al., 2024)."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from faithfulness_tests.features.features import Cut
from faithfulness_tests.measurements.feature_saliency import Saliency
from faithfulness_tests.measurements.measurement import measurement
from faithfulness_tests.measurements.outputs import originals_of, other_classes_of
from faithfulness_tests.models.trained import TrainedModel
from faithfulness_tests.problems import NotApplicable
from faithfulness_tests.saliency.removals import effects, falls, shared_outputs_without, without_each_feature
from faithfulness_tests.statistics.map_scores import OTHER_CLASS
from faithfulness_tests.statistics.words import ATTRIBUTION
from faithfulness_tests.store.store import Arrays

SHARES = (0.1, 0.3, 0.5)
# What is scored: the change as the task measures it, the explained component's fall, or the size of that fall.
READINGS = ("change", "signed", "size")
Term = tuple[np.ndarray, float]  # features to remove, and the weight of that removal in the score
of_removals = partial(measurement, of_model=True, given=lambda trial: trial.removing)


@of_removals("deletion scores", 2)
def deletion_scores(
    model: TrainedModel,
    measured: np.ndarray,
    originals: Arrays,
    axis: int,
    blind: str | None = None,
    saliency: Arrays | None = None,
    mask: str = "",
    of_another: bool = False,
    known: Arrays | None = None,
) -> dict[str, Any]:
    """Of the blind or simple map of that name, or else of a mask's `saliency`: each sample's own, or another's.

    `scores` has a column for each reading. No removal runs again that `known` or `saliency` lists.
    """
    split, maps = model.split, Saliency(saliency or {}).values[mask]
    table = _removals_in(saliency) | _removals_in(known)
    # Drawn samples lie group by group, so those half a piece apart belong to different groups.
    sources = dict(zip(measured, np.roll(measured, len(measured) // 2) if of_another else measured, strict=True))

    def values(sample: Cut) -> np.ndarray:
        if blind:
            return sample.pooled(
                {**sample.features.blind_maps(split.samples), **sample.features.simple_maps()}[blind](sample)
            )
        found = maps[sources[sample.index]]
        return found[np.arange(sample.count) * len(found) // sample.count]

    scores: dict[int, np.ndarray] = {}
    for indices in split.batches(measured):
        cuts = split.cut(indices, split.load(indices)[0], axis)
        terms = [_terms(ranking(values(sample), split.draw_seed, sample.index)) for sample in cuts]
        table |= _new_removals(model, cuts, terms, originals, table)
        for sample, own in zip(cuts, terms, strict=True):
            weighted = [weight * _readings(*table[sample.key_without(chosen)]) for chosen, weight in own]
            scores[sample.index] = sum(weighted, np.zeros(len(READINGS)))
    return {"scores": [scores[index] for index in measured]} | as_stored(table)


def as_stored(table: dict[int, np.ndarray]) -> dict[str, Any]:
    return {"removals": np.array(list(table), dtype=np.int64), "effects": list(table.values())}


def counts_removed(features: int, shares: Sequence[float] = SHARES) -> list[int]:
    """At least one feature goes, and one stays."""
    return [min(max(round(share * features), 1), features - 1) for share in shares]


def ranking(values: np.ndarray, seed: int, index: int) -> np.ndarray:
    """From the highest feature to the lowest. Ties fall at random, and alike for every map of one sample."""
    shuffled = np.random.default_rng([seed, index]).permutation(len(values))
    return shuffled[np.argsort(-values[shuffled], kind="stable")]


def _terms(order: np.ndarray) -> list[Term]:
    ends = (order, 1 / len(SHARES)), (order[::-1], -1 / len(SHARES))
    return [(ranked[:count], weight) for count in counts_removed(len(order)) if count > 0 for ranked, weight in ends]


def _readings(change: float, fall: float) -> np.ndarray:
    return np.array([change, fall, abs(fall)])


def _removals_in(arrays: Arrays | None) -> dict[int, np.ndarray]:
    if arrays and "skipped" in arrays:
        raise NotApplicable(str(arrays["skipped"]))
    if not arrays or "removals" not in arrays:
        return {}
    return dict(zip(arrays["removals"].tolist(), arrays["effects"], strict=True))


def _new_removals(
    model: TrainedModel, cuts: list[Cut], terms: list[list[Term]], originals: Arrays, table: dict[int, np.ndarray]
) -> dict[int, np.ndarray]:
    lacking: list[tuple[Cut, dict[int, np.ndarray]]] = []
    for sample, own in zip(cuts, terms, strict=True):
        if sets := {key: chosen for chosen, _ in own if (key := sample.key_without(chosen)) not in table}:
            lacking.append((sample, sets))
    outputs = shared_outputs_without(model, [(sample, list(sets.values())) for sample, sets in lacking])
    found: dict[int, np.ndarray] = {}
    for (sample, sets), reduced in zip(lacking, outputs, strict=True):
        found |= zip(sets, effects(model.task.target, reduced, *originals_of(originals, [sample.index])), strict=True)
    return found


@of_removals("single removals", 2, cost=4)
def single_removals(
    model: TrainedModel, measured: np.ndarray, originals: Arrays, axis: int, first_outputs: list[Arrays]
) -> dict[str, Any]:
    """A saliency with a mask for each way to read it, and the removals that it ran."""
    split, target, result, table = model.split, model.task.target, Saliency(), dict[int, np.ndarray]()
    result.axes[ATTRIBUTION] = axis
    for indices in split.batches(measured):
        cuts, before = split.cut(indices, split.load(indices)[0], axis), originals_of(originals, indices)
        others = other_classes_of(model, originals, indices, first_outputs)
        after = without_each_feature(model, cuts, before, shared_outputs_without)
        for cut, original, outputs, other in zip(cuts, before, after, others, strict=True):
            found = effects(target, outputs, original)
            maps = {ATTRIBUTION: found[:, 1], "size": np.abs(found[:, 1]), "change": found[:, 0]}
            for mask, values in (maps | {OTHER_CLASS: falls(target, outputs, original, other)}).items():
                result.values[mask][cut.index] = values
            table |= {cut.key_without(np.array([feature])): effect for feature, effect in enumerate(found)}
    values = np.array([fall for _, fall in table.values()])
    notes = {"range": [values.min(initial=0), values.max(initial=0)], "passes": len(table) + len(measured)}
    return result.stored() | as_stored(table) | notes
