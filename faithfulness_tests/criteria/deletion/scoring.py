"""The deletion score, which is the symmetric relevance gain of Blücher et al. (2024)."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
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
AT_ONCE = 13  # samples
# What is scored: the change as the task measures it, the explained component's fall, or the size of that fall.
READINGS = ("change", "signed", "size")
SIGNED = READINGS.index("signed")
OCCLUSION = {f"occlusion, by its {reading} effects": reading for reading in READINGS}  # the maps of the reference
STAKE = "the stake"  # in place of a map's name: the most that removal can find in a sample
ENOUGH = 1.0  # log-odds: a sample with this stake counts
OF_THE_LARGEST = 0.1  # a sample with this share of the largest stake counts too, as in a timid model
BRIGHT = 0.5  # of the way from a map's median to its highest value
BRIGHTEST = 0.9
ALONE = "brightest alone"  # a tier, beside "bright" and "brightest"
FIRST_SHARE = "first share"  # another, which is the score at only that share


class Scored(NamedTuple):
    """It names one map to score: a mask among the stored maps, or else a map that the features or occlusion give."""

    axis: int
    name: str
    stored: int | None = None  # the number of the stored maps
    of_another_sample: bool = False
    how: str | None = None  # the way to remove, if it isn't the study's
    tier: str | None = None  # in place of the score: the lead of its "bright" features over random ones
    is_exact: bool = False  # its removals keep the model's own precision


class Asked(NamedTuple):
    """It holds the removals that one map needs of one sample, and how their effects become its readings."""

    removals: Removals
    score: Callable[[Effects], np.ndarray]


@measurement("deletion scores", 8, cost=2, of_model=True, given=lambda trial: trial.removing)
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
    another = partners_in(measured, model.split.samples.groups[measured])

    for axis, is_exact in dict.fromkeys((entry.axis, entry.is_exact) for entry in scored):
        runner = TrainedModel(model.engine.unrounded()) if is_exact else model
        numbers = [number for number, entry in enumerate(scored) if (entry.axis, entry.is_exact) == (axis, is_exact)]
        for together in _several_at_once(model, measured, intact, axis):
            cuts = with_other_classes(model.split, together, first_intact)
            classes = classes_of(model.task.target, cuts)
            runner.engine.take_as_intact(cuts, classes)
            asked: dict[tuple[int, int], Asked] = {}  # by the map's number and the cut's
            for number in numbers:
                by_row = _asked_by(scored[number], runner, cuts, classes, maps, another)
                asked |= {(number, row): request for row, request in by_row.items()}
            requests = [request.removals for request in asked.values()]
            all_effects = runner.engine.effects(requests, [classes[row] for _, row in asked])
            for (number, row), effects in zip(asked, all_effects, strict=True):
                scores[number, position[cuts[row].index]] = asked[number, row].score(effects)
    return {"scores": scores}


def _asked_by(
    entry: Scored, model: TrainedModel, cuts: list[Cut], classes: list[int], maps: list[Maps], another: dict[int, int]
) -> dict[int, Asked]:
    """Return what one map needs of each cut, by its row. A sample without such a map is left out."""
    if entry.name == STAKE:
        return dict(enumerate(_for_stakes(model, cuts, classes, entry.how)))
    if entry.stored is not None:
        by_sample = maps[entry.stored].values[entry.name]
        sources = [another[cut.index] if entry.of_another_sample else cut.index for cut in cuts]
        values = [by_sample.get(source) for source in sources]
    else:
        values = list(_made_now(model, entry.name, cuts, classes))
    return {
        row: _for_map(model, entry, cuts[row], weights) for row, weights in enumerate(values) if weights is not None
    }


def partners_in(measured: np.ndarray, groups: np.ndarray) -> dict[int, int]:
    """Give each sample another. Laid out group by group, those half a piece apart belong to different groups."""
    _, firsts, members = np.unique(groups, return_index=True, return_inverse=True)
    piece = measured[np.argsort(firsts[members], kind="stable")]
    return dict(zip(piece.tolist(), np.roll(piece, len(piece) // 2).tolist(), strict=True))


def _several_at_once(model: TrainedModel, measured: np.ndarray, intact: Arrays, axis: int) -> Iterator[list[Cut]]:
    """Cut enough samples for their removals to fill batches, but not all, which may not fit in memory."""
    cuts: list[Cut] = []
    for indices in model.split.batches(measured):
        cuts += cuts_of(model.split, indices, intact, axis)
        if len(cuts) >= AT_ONCE:
            yield cuts
            cuts = []
    if cuts:
        yield cuts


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
        singles = model.engine.unrounded().effects(list(map(without_each_feature, cuts)), classes)
        column = READINGS.index(OCCLUSION[name])
        return [_read(effects)[:, column] for effects in singles]
    features = cuts[0].features
    make_map = {**features.blind_maps(model.split.samples), **features.simple_maps(model.split.samples)}[name]
    return [cut.pooled(make_map(cut)) for cut in cuts]


def _for_map(model: TrainedModel, entry: Scored, cut: Cut, weights: np.ndarray) -> Asked:
    """Ask for passes whose first half should do more than their second."""
    seed = model.split.draw_seed
    stretched = weights[np.arange(cut.count) * len(weights) // cut.count]  # another sample's may have another length
    if entry.tier and entry.tier != FIRST_SHARE:
        if model.task.target.is_probability:
            return Asked(Removals(cut, _bright_and_random(stretched, entry.tier, seed, cut.index), entry.how), _lead)
        sign = -1 if stretched.max() < -BRIGHT * stretched.min() else 1  # all of its strong spots may be negative
        keep = _bright_and_random(sign * stretched, entry.tier, seed, cut.index)
        return Asked(Removals(cut, keep, entry.how), partial(_lead_in_direction, sign))
    ranks = np.argsort(by_salience(stretched, seed, cut.index))
    counts = np.array(counts_removed(cut.count, SHARES[:1] if entry.tier else SHARES))[:, None]
    without_highest = ranks >= counts
    without_lowest = ranks < cut.count - counts
    return Asked(Removals(cut, np.vstack([without_highest, without_lowest]), entry.how), _lead)


def _bright_and_random(weights: np.ndarray, tier: str, seed: int, index: int) -> np.ndarray:
    """Keep all but the bright features, and then all but as many at random.

    For the brightest ones, the other bright features go in both passes. Or those would stand in for them wherever
    evidence is redundant. Only if they are tested ALONE do the others stay.
    """
    ranks = np.argsort(by_salience(weights, seed, index))
    tested = _count_over(weights, BRIGHT if tier == "bright" else BRIGHTEST)
    bright = tested if tier == ALONE else _count_over(weights, BRIGHT)
    at_random = np.random.default_rng([seed, index, 1]).permutation(len(weights))
    is_removed_in_both = (ranks >= tested) & (ranks < bright)
    candidates = at_random[~is_removed_in_both[at_random]]
    is_drawn = np.isin(np.arange(len(weights)), candidates[:tested])
    return np.stack([ranks >= bright, ~is_removed_in_both & ~is_drawn])


def _count_over(weights: np.ndarray, share: float) -> int:
    """Count the features over that share of the way from the median to the top: at least one, and at most half."""
    median = np.median(weights)
    over = int((weights > median + share * (weights.max() - median)).sum())
    return min(max(over, 1), len(weights) // 2)


def _for_stakes(model: TrainedModel, cuts: list[Cut], classes: list[int], how: str | None) -> list[Asked]:
    """A stake is the most that removing all features does, or either of two random halves.

    The halves are there because a mean fill keeps whatever a model averages.
    """
    stakes = np.zeros((len(cuts), len(READINGS)))
    if cuts[0].features.can_be_emptied(model.split.samples, how or model.split.removal):
        emptied = [Removals(cut, np.zeros((1, cut.count), dtype=bool), how) for cut in cuts]
        with suppress(Exception):  # a model need not take an empty input, and the halves still tell
            stakes = np.array([_read(effects)[0] for effects in model.engine.effects(emptied, classes)])
    stakes[[cut.count < 2 for cut in cuts]] = 0  # no map of one feature could be right or wrong

    # Beside so large a stake, any that is ENOUGH counts, and its size changes nothing.
    is_bar_known = model.task.target.is_probability and OF_THE_LARGEST * stakes[:, SIGNED].max() >= ENOUGH
    asked = []
    for cut, stake in zip(cuts, stakes, strict=True):
        is_settled = is_bar_known and stake[SIGNED] >= ENOUGH
        in_first = np.random.default_rng([model.split.draw_seed, cut.index, 2]).permutation(cut.count) < cut.count // 2
        halves = np.stack([in_first, ~in_first])
        keep = halves if cut.count > 1 and not is_settled else halves[:0]
        asked.append(Asked(Removals(cut, keep, how), partial(_largest, stake)))
    return asked


def _largest(stake: np.ndarray, effects: Effects) -> np.ndarray:
    return np.vstack([stake, _read(effects)]).max(0)


def _lead(effects: Effects) -> np.ndarray:
    first_half, second_half = np.split(_read(effects), 2)
    return (first_half - second_half).mean(0)


def _lead_in_direction(sign: int, effects: Effects) -> np.ndarray:
    """Random features may move a plain number the other way. That is no merit of the bright ones."""
    bright, at_random = sign * effects.fall
    lead = _lead(effects)
    lead[SIGNED] = bright - max(at_random, 0)
    return lead


def _read(effects: Effects) -> np.ndarray:
    """Return a row for each pass, with a column for each reading."""
    return np.column_stack([effects.change, effects.fall, np.abs(effects.fall)])
