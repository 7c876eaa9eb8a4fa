"""Choosing a trained model's shortcuts, by running a few removals both with them and plainly."""

import sys
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from faithfulness_tests.criteria.deletion.intact import classes_of
from faithfulness_tests.criteria.deletion.scoring import counts_removed
from faithfulness_tests.criteria.measurement import measurement
from faithfulness_tests.data.devices import Room
from faithfulness_tests.data.folds import spread_over
from faithfulness_tests.engine.shortcuts import (
    BFLOAT16,
    PADDED,
    SHARED_PREFIX,
    Rounding,
    agree,
    is_large,
    rounding_in,
    worth_checking,
)
from faithfulness_tests.experiments.trials import Trial
from faithfulness_tests.features.features import Cut
from faithfulness_tests.features.removals import Removals
from faithfulness_tests.models.trained import TrainedModel

FEWEST_SAMPLES = 10  # on fewer, the check would cost about what it saves
CHECKED_SAMPLES = 4
ALL_AT_ONCE = Room(rows=64, tokens=sys.maxsize)  # so that the shortest text is padded to the longest


def _given(trial: Trial) -> dict[str, Any]:
    """A close call is scored again in full precision. But no one model's table can see that of a pooled verdict."""
    return trial.removing | {"may_round": not trial.is_pooled}


@measurement("shortcuts", 4, cost=0.2, of_model=True, given=_given)
def checked_shortcuts(model: TrainedModel, measured: np.ndarray, may_round: bool) -> dict[str, Any]:
    """`taken` names the shortcuts that give the plain way's effects, each together with those before it.

    `rounding` has the errors that bfloat16 showed, if it is among them.
    """
    split = model.split
    taken: list[str] = []
    rounding = Rounding()
    if len(split.test) >= FEWEST_SAMPLES and is_large(model.model):
        by_size = measured[np.argsort(split.samples.sizes[measured], kind="stable")]
        checked = spread_over(by_size, CHECKED_SAMPLES)
        with suppress(Exception):  # a fault of the plain way is for the measuring to report
            cuts = [_with_its_outputs(model, index) for index in checked[:, None]]
            taken, rounding = _those_that_agree(model, cuts, may_round)
    return {"taken": np.array(taken, dtype=str), "rounding": rounding}


def _with_its_outputs(model: TrainedModel, batch_of_one: np.ndarray) -> Cut:
    inputs, _ = model.split.load(batch_of_one)
    [cut] = model.split.cut(batch_of_one, inputs)
    return replace(cut, intact=model.engine.intact_outputs(inputs))


def _those_that_agree(model: TrainedModel, cuts: list[Cut], may_round: bool) -> tuple[list[str], Rounding]:
    candidates = worth_checking(model.model, cuts, model.split.device)
    candidates = [shortcut for shortcut in candidates if may_round or shortcut != BFLOAT16]
    if not candidates:
        return [], Rounding()
    requests = [_random_removals(cut, model.split.draw_seed) for cut in cuts]
    classes = classes_of(model.task.target, cuts)
    plain_engine = model.engine.caching({})
    plain_engine.take_as_intact(cuts, classes)
    plain = plain_engine.effects(requests, classes)
    taken: list[str] = []
    rounding = Rounding()
    for shortcut in candidates:
        if shortcut == PADDED and SHARED_PREFIX in taken:  # whose prompts run one at a time
            continue
        tried = [*taken, shortcut]
        engine = model.engine.taking(tried, ALL_AT_ONCE if PADDED in tried else None)
        with suppress(Exception):  # a model need not take another layout or precision
            fast = engine.effects(requests, classes)
            if agree(fast, plain, shortcut):
                taken = tried
                if shortcut == BFLOAT16:
                    rounding = rounding_in(fast, plain)
    return taken, rounding


def _random_removals(cut: Cut, seed: int) -> Removals:
    """Remove as many features as deletion does."""
    ranks = np.random.default_rng([seed, cut.index, 3]).permutation(cut.count)
    counts = np.array(counts_removed(cut.count))
    return Removals(cut, ranks >= counts[:, None])
