"""How removals are asked of the engine, and what it answers."""

from typing import NamedTuple

import numpy as np

from faithfulness_tests.features.features import Cut


class Removals(NamedTuple):
    """Names one sample, and the features that each of some passes keeps."""

    cut: Cut
    keep: np.ndarray  # bool [passes, features]
    how: str | None = None  # None is the study's way to remove


class Effects(NamedTuple):
    """Tells what each of a sample's removals did. Every field has a number per pass."""

    change: np.ndarray  # as the target measures it, such as the fall in a probability
    fall: np.ndarray  # in the evidence for the class, such as its log-odds
    score: np.ndarray  # what is left of the class's score, such as its logit


def without_each_feature(cut: Cut) -> Removals:
    """Asks for one pass without each feature. An only feature stays, as it does in deletion."""
    return Removals(cut, ~np.eye(cut.count, dtype=bool) | (cut.count == 1))


def without(cut: Cut, features: np.ndarray) -> Removals:
    """Asks for one pass, without the features of those numbers."""
    return Removals(cut, ~np.isin(np.arange(cut.count), features)[None])
