"""Choosing the shortcuts, by running a few removals, or making a few maps, both with them and plainly."""

import sys
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from faithfulness_tests.criteria.deletion.intact import classes_of, cuts_of
from faithfulness_tests.criteria.deletion.scoring import counts_removed
from faithfulness_tests.criteria.measurement import measurement
from faithfulness_tests.data.devices import Room
from faithfulness_tests.data.folds import spread_over
from faithfulness_tests.engine.shortcuts import (
    PADDED,
    ROUNDED_PATHS,
    SHARED_PREFIX,
    agree,
    can_be_rounded,
    is_large,
    worth_checking,
)
from faithfulness_tests.features.features import Cut
from faithfulness_tests.features.removals import Removals
from faithfulness_tests.models.trained import TrainedModel
from faithfulness_tests.store.store import Arrays

FEWEST_SAMPLES = 10  # on fewer, the check would cost about what it saves
CHECKED_SAMPLES = 4
CHECKED_MAPS = 3
MAPS_DIFFER = 0.02  # at most, as a share of how far a map's values lie from their median
ALL_AT_ONCE = Room(rows=64, tokens=sys.maxsize)  # so that the shortest text is padded to the longest


@measurement("shortcuts", 2, cost=0.2, of_model=True, given=lambda trial: trial.removing)
def checked_shortcuts(model: TrainedModel, measured: np.ndarray, intact: Arrays) -> dict[str, Any]:
    """`taken` names the shortcuts that give the plain way's effects, each together with those before it."""
    split = model.split
    taken: list[str] = []
    if _is_worth_a_check(model):
        by_size = measured[np.argsort(split.samples.sizes[measured], kind="stable")]
        checked = spread_over(by_size, CHECKED_SAMPLES)
        with suppress(Exception):  # a fault of the plain way is for the measuring to report
            cuts = [cuts_of(split, index, intact)[0] for index in checked[:, None]]
            taken = _those_that_agree(model, cuts)
    return {"taken": np.array(taken, dtype=str)}


@measurement("rounded paths", 1, cost=0.2)
def checked_paths(model: TrainedModel, measured: np.ndarray, intact: Arrays) -> dict[str, Any]:
    """`taken` names ROUNDED_PATHS if each of a few maps is the same with it as without."""
    taken: list[str] = []
    if _is_worth_a_check(model) and can_be_rounded(model.model, model.split.device):
        with suppress(Exception):  # a model need not take another precision
            cuts = [cuts_of(model.split, index, intact)[0] for index in spread_over(measured, CHECKED_MAPS)[:, None]]
            if all(_keeps_its_map(model, cut) for cut in cuts):
                taken = [ROUNDED_PATHS]
    return {"taken": np.array(taken, dtype=str)}


def _is_worth_a_check(model: TrainedModel) -> bool:
    return len(model.split.test) >= FEWEST_SAMPLES and is_large(model.model)


def _keeps_its_map(model: TrainedModel, cut: Cut) -> bool:
    assert model.explainer
    classes = torch.tensor(classes_of(model.task.target, [cut]), device=model.split.device)
    plain = cut.pooled(model.engine.maps(model.explainer, [cut], classes).values)
    rounded = cut.pooled(model.engine.taking([ROUNDED_PATHS]).maps(model.explainer, [cut], classes).values)
    return bool(np.abs(rounded - plain).mean() < MAPS_DIFFER * np.abs(plain - np.median(plain)).mean())


def _those_that_agree(model: TrainedModel, cuts: list[Cut]) -> list[str]:
    candidates = worth_checking(model.model, cuts, model.split.device)
    if not candidates:
        return []
    requests = [_random_removals(cut, model.split.draw_seed) for cut in cuts]
    classes = classes_of(model.task.target, cuts)
    plain = model.engine.effects(requests, classes)
    taken: list[str] = []
    for shortcut in candidates:
        if shortcut == PADDED and SHARED_PREFIX in taken:  # whose prompts run one at a time
            continue
        tried = [*taken, shortcut]
        engine = model.engine.taking(tried, ALL_AT_ONCE if PADDED in tried else None)
        with suppress(Exception):  # a model need not take another layout or precision
            if agree(engine.effects(requests, classes), plain, shortcut):
                taken = tried
    return taken


def _random_removals(cut: Cut, seed: int) -> Removals:
    """Remove as many features as deletion does."""
    ranks = np.random.default_rng([seed, cut.index, 3]).permutation(cut.count)
    counts = np.array(counts_removed(cut.count))
    return Removals(cut, ranks >= counts[:, None])
