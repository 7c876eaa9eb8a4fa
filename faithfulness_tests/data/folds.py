"""Which samples each model is trained on, and which are held out from it."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from faithfulness_tests.problems import BadInput

Pairs = Sequence[tuple[np.ndarray, np.ndarray]]  # each fold's train and test indices
MOST_FITTED = 2000


def cut_folds(groups: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Gives each sample its test fold, from its group's number. Users' checkpoints rely on this cut."""
    sizes = np.bincount(groups)
    if len(sizes) < folds:
        raise BadInput(
            f"The data has {len(sizes)} independent group(s), and {folds} folds need at least {folds}. Samples that "
            "are copies, or belong together, count as one. Add data, or lower the study's `folds`."
        )
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    largest_first = shuffled[np.argsort(-sizes[shuffled], kind="stable")]
    fold_of_group = np.empty(len(sizes), dtype=int)
    filled = np.zeros(folds, dtype=int)
    for group in largest_first:
        emptiest = filled.argmin()
        fold_of_group[group] = emptiest
        filled[emptiest] += sizes[group]
    return fold_of_group[groups]


def turns_of(groups: np.ndarray, seed: int) -> np.ndarray:
    """Puts the groups in a random order, and gives each sample its group's place in that."""
    names, members = np.unique(groups, return_inverse=True)
    return np.random.default_rng([seed, 1]).permutation(len(names))[members]


def in_drawn_order(groups: np.ndarray, seed: int) -> np.ndarray:
    """Returns the positions in `groups`, shuffled so that any beginning takes an equal share of every group.

    So a few samples come from as many groups as they can, and yet every sample is as likely to be among them.
    """
    turns = turns_of(groups, seed)
    sizes = np.bincount(turns)
    shuffled = np.random.default_rng([seed, 2]).permutation(len(turns))
    by_group = shuffled[np.argsort(turns[shuffled], kind="stable")]
    starts = np.cumsum(sizes) - sizes
    places_in_group = np.argsort(by_group) - starts[turns]
    offsets = (turns + 0.5) / len(sizes)
    return np.argsort((places_in_group + offsets) / sizes[turns], kind="stable")


def linked(labels: Sequence[Iterable[Hashable]], pairs: Iterable[tuple[int, int]] = ()) -> np.ndarray:
    """Numbers each sample's group by first appearance. A shared label links two samples, as does one of `pairs`."""
    from scipy.cluster.hierarchy import DisjointSet

    links = DisjointSet(range(len(labels)))
    first_with: dict[Hashable, int] = {}
    for index, labels_of_sample in enumerate(labels):
        for label in labels_of_sample:
            links.merge(index, first_with.setdefault(label, index))
    for pair in pairs:
        links.merge(*pair)
    numbers: dict[int, int] = {}
    return np.array([numbers.setdefault(links[index], len(numbers)) for index in range(len(labels))])


def index_pairs(folds: Any) -> tuple[tuple[tuple[int, ...], ...], ...]:
    """Checks a user's own folds, and returns them as plain numbers. A generator is read only once."""
    try:
        pairs = tuple((_indices(train), _indices(test)) for train, test in folds)
    except (TypeError, ValueError):
        pairs = ()
    if not pairs:
        raise BadInput(
            "The setting `folds` must be a whole number, at least 2, or a list of (train, test) pairs, each with some "
            "indices that aren't negative. For a splitter of scikit-learn, give cv.split(...)."
        )
    held_out: set[int] = set()
    for fold, (train, test) in enumerate(pairs):
        if both := set(train) & set(test):
            raise BadInput(f"In `folds`, fold {fold} both trains on sample {min(both)} and tests on it.")
        if held_out & set(test) or len(set(test)) < len(test):
            raise BadInput(
                f"In `folds`, fold {fold} holds out a sample a second time, which would count it twice. To train more "
                "models, set `repeats`."
            )
        held_out |= set(test)
    return pairs


def without_leaks(folds: Sequence[Sequence[Sequence[int]]], groups: np.ndarray) -> Pairs:
    """In a user's own folds, a sample isn't held out if a copy of it, or another of its group, is trained on."""
    pairs = []
    for fold, pair in enumerate(folds):
        train, test = map(np.array, pair)
        last = max(train.max(), test.max())
        if last >= len(groups):
            raise BadInput(f"In `folds`, fold {fold} names sample {last}, but the data has only {len(groups)}.")
        unseen = test[~np.isin(groups[test], groups[train])]
        if not len(unseen):
            raise BadInput(f"In `folds`, every test sample of fold {fold} has a copy or its group in the training set.")
        pairs.append((train, unseen))
    return pairs


def equal_size_batches(sizes: np.ndarray, size: int, rng: np.random.Generator | None = None) -> list[np.ndarray]:
    """Batches the positions in `sizes` so that nothing is padded: padding would leak into the state and softmax."""
    order = np.arange(len(sizes)) if rng is None else rng.permutation(len(sizes))
    batches = []
    for kind in np.unique(sizes):
        alike = order[sizes[order] == kind]
        batch_count = -(-len(alike) // size)  # rounded up
        batches += np.array_split(alike, batch_count)
    if rng is None:
        return batches
    return [batches[position] for position in rng.permutation(len(batches))]


def _indices(given: Any) -> tuple[int, ...]:
    values = np.asarray(given)
    if values.dtype == bool:
        values = np.flatnonzero(values)
    if values.ndim != 1 or values.dtype.kind not in "iu" or values.min() < 0:
        raise ValueError
    return tuple(values.tolist())


def spread_over(indices: np.ndarray, most: int) -> np.ndarray:
    """Picks at most so many of the indices, evenly spaced and in order."""
    return indices[np.unique(np.linspace(0, len(indices) - 1, most).astype(int))]


def for_linear_fit(indices: np.ndarray) -> np.ndarray:
    """Picks every n-th index, so that a regression's memory doesn't grow with the data."""
    step = -(-len(indices) // MOST_FITTED)  # rounded up
    return indices[::step]
