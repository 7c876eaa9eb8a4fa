"""The deletion score, which is the symmetric relevance gain of Blücher et al. (2024)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from faithfulness_tests.criteria.deletion.intact import classes_of, cuts_of, with_other_classes
from faithfulness_tests.criteria.deletion.maps import Maps
from faithfulness_tests.criteria.measurement import measurement
from faithfulness_tests.features.features import Cut
from faithfulness_tests.features.removals import Effects, Removals, without_each_feature
from faithfulness_tests.models.trained import TrainedModel
from faithfulness_tests.store.store import Arrays

SHARES = (0.1, 0.3, 0.5)
# What is scored: the change as the task measures it, the explained component's fall, or the size of that fall.
READINGS = ("change", "signed", "size")
OCCLUSION = {f"occlusion, by its {reading} effects": reading for reading in READINGS}  # the maps of the reference


class Scored(NamedTuple):
    """It names one map to score: a mask among the stored maps, or else a map that the features or occlusion give."""

    axis: int
    name: str
    stored: int | None = None  # the number of the stored maps
    of_another_sample: bool = False


@measurement("deletion scores", 3, cost=2, of_model=True, given=lambda trial: trial.removing)
def deletion_scores(
    model: TrainedModel,
    measured: np.ndarray,
    intact: Arrays,
    first_intact: Sequence[Arrays],
    scored: Sequence[Scored],
    stored: Sequence[Arrays],
) -> dict[str, Any]:
    """`scores` is [map, sample, reading], with NaN where a sample has no such map."""
    scores = np.full((len(scored), len(measured), len(READINGS)), np.nan)
    position = {index: place for place, index in enumerate(measured.tolist())}
    maps = [Maps(arrays) for arrays in stored]
    # Drawn samples lie group by group, so those half a piece apart belong to different groups.
    another = dict(zip(measured.tolist(), np.roll(measured, len(measured) // 2).tolist(), strict=True))

    for axis in dict.fromkeys(entry.axis for entry in scored):
        along_axis = {number: entry for number, entry in enumerate(scored) if entry.axis == axis}
        for indices in model.split.batches(measured):
            cuts = with_other_classes(model.split, cuts_of(model.split, indices, intact, axis), first_intact)
            classes = classes_of(model.task.target, cuts)
            model.engine.take_as_intact(cuts, classes)
            cells: list[tuple[int, int]] = []
            requests: list[Removals] = []
            request_classes: list[int] = []
            for number, entry in along_axis.items():
                if entry.stored is not None:
                    by_sample = maps[entry.stored].values[entry.name]
                    sources = [another[cut.index] if entry.of_another_sample else cut.index for cut in cuts]
                    values = [by_sample.get(source) for source in sources]
                else:
                    values = list(_made_now(model, entry.name, cuts, classes))
                for cut, chosen, weights in zip(cuts, classes, values, strict=True):
                    if weights is not None:
                        cells.append((number, position[cut.index]))
                        requests.append(_from_both_ends(cut, weights, model.split.draw_seed))
                        request_classes.append(chosen)
            for cell, effects in zip(cells, model.engine.effects(requests, request_classes), strict=True):
                scores[cell] = _score(effects)
    return {"scores": scores}


def counts_removed(features: int, shares: Sequence[float] = SHARES) -> list[int]:
    """At least one feature goes, and one stays."""
    return [min(max(round(share * features), 1), features - 1) for share in shares]


def by_salience(values: np.ndarray, seed: int, index: int) -> np.ndarray:
    """Order the features from the highest to the lowest. Ties fall at random, and alike for every map of one sample."""
    shuffled = np.random.default_rng([seed, index]).permutation(len(values))
    return shuffled[np.argsort(-values[shuffled], kind="stable")]


def _made_now(model: TrainedModel, name: str, cuts: list[Cut], classes: list[int]) -> list[np.ndarray]:
    """Make occlusion's maps, or those that need no pass."""
    if name in OCCLUSION:
        singles = model.engine.effects([without_each_feature(cut) for cut in cuts], classes)
        column = READINGS.index(OCCLUSION[name])
        return [_read(effects)[:, column] for effects in singles]
    features = cuts[0].features
    make_map = {**features.blind_maps(model.split.samples), **features.simple_maps()}[name]
    return [cut.pooled(make_map(cut)) for cut in cuts]


def _from_both_ends(cut: Cut, weights: np.ndarray, seed: int) -> Removals:
    """Ask for passes without each share of the highest features, and then without each share of the lowest."""
    stretched = weights[np.arange(cut.count) * len(weights) // cut.count]  # another sample's may have another length
    ranks = np.argsort(by_salience(stretched, seed, cut.index))
    counts = np.array(counts_removed(cut.count))[:, None]
    return Removals(cut, np.vstack([ranks >= counts, ranks < cut.count - counts]))


def _score(effects: Effects) -> np.ndarray:
    without_highest, without_lowest = np.split(_read(effects), 2)
    return (without_highest - without_lowest).mean(0)


def _read(effects: Effects) -> np.ndarray:
    """Return a row for each pass, with a column for each reading."""
    return np.column_stack([effects.change, effects.fall, np.abs(effects.fall)])
