"""The symmetric relevance gain (Blücher, Vielhaben and Strodthoff, 2024) of one map, on some samples."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from faithfulness_tests.data.inputs import main_input
from faithfulness_tests.measurements.targets import originals_of
from faithfulness_tests.models.trained import TrainedModel
from faithfulness_tests.problems import NotApplicable
from faithfulness_tests.saliency.removals import Cut, cut, effects, outputs_without
from faithfulness_tests.store.store import Arrays

SHARES = (0.1, 0.3, 0.5)
# What is scored: the change as the task measures it, the explained component's fall, or the size of that fall.
READINGS = ("change", "signed", "size")
Term = tuple[np.ndarray, float]  # features to remove, and the weight of that removal in the score


def measure_scores(
    model: TrainedModel,
    measured: np.ndarray,
    originals: Arrays,
    axis: int,
    keyed: object,
    blind: str | None = None,
    saliency: Arrays | None = None,
    mask: str = "",
    of_another: bool = False,
    known: Arrays | None = None,
) -> dict[str, Any]:
    """Of the task's blind map of that name, or else of a mask's `saliency`: each sample's own, or another's.

    `scores` has a column for each reading. No removal runs again that `known` or `saliency` lists.
    """
    split, task = model.split, model.task
    table = _removals_in(saliency) | _removals_in(known)
    # Drawn samples lie group by group, so those half a piece apart belong to different groups.
    sources = dict(zip(measured, np.roll(measured, len(measured) // 2) if of_another else measured, strict=True))

    def values(sample: Cut) -> np.ndarray:
        features = sample.features
        if blind and (blind_map := task.blind_maps(features)[blind]):
            return features.pooled(blind_map(split.samples, sample.index, main_input(sample.inputs)[0]))
        assert saliency
        found = saliency[f"saliency/{mask}/{sources[sample.index]}"]
        return found[np.arange(features.count) * len(found) // features.count]

    scores: dict[int, np.ndarray] = {}
    for indices in split.batches(measured):
        cuts = cut(split, indices, split.load(indices)[0], axis)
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
    outputs = outputs_without(model, [(sample, list(sets.values())) for sample, sets in lacking])
    found: dict[int, np.ndarray] = {}
    for (sample, sets), reduced in zip(lacking, outputs, strict=True):
        found |= zip(sets, effects(model.task, reduced, *originals_of(originals, [sample.index])), strict=True)
    return found
