"""Cross-validation folds that keep related sequences together."""

import unicodedata
from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np

from faithfulness_tests.problems import BadInput

SAME_LIGHT = 1e-6  # at unit length; wider than the rounding of a label that was saved at another scale
GROUP_COLUMNS = ("group", "groups")


def assign_folds(names: Sequence[Hashable], illuminants: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Each sequence's test fold, if only an identical group name or illuminant links two: the folds of ae7e843."""
    return cut_folds(linked_groups([[name] for name in names], illuminants), folds, seed)


def cut_folds(groups: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Each sequence's test fold, from the numbers that `linked_groups` gives. Users' checkpoints rely on this cut."""
    sizes = np.bincount(groups)
    if len(sizes) < folds:
        raise BadInput(
            f"The data has {len(sizes)} independent group(s), and {folds} folds need at least {folds}. Sequences "
            "that share a group or an illuminant, or are copies, count as one. Add data, or lower the study's `folds`."
        )
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    fold_of_group, filled = np.empty(len(sizes), dtype=int), np.zeros(folds, dtype=int)
    for group in shuffled[np.argsort(-sizes[shuffled], kind="stable")]:
        fold_of_group[group] = emptiest = filled.argmin()
        filled[emptiest] += sizes[group]
    return fold_of_group[groups]


def linked_groups(labels: Sequence[Iterable[Hashable]], illuminants: np.ndarray) -> np.ndarray:
    """Each sequence's group, numbered by first appearance. A shared label or illuminant links two sequences."""
    from scipy.cluster.hierarchy import DisjointSet

    links = DisjointSet(range(len(labels)))
    first_with: dict[Hashable, int] = {}
    for index, own in enumerate(labels):
        for label in own:
            links.merge(index, first_with.setdefault(label, index))
    for pair in _same_lights(illuminants / np.linalg.norm(illuminants, axis=1, keepdims=True)):
        links.merge(*pair)
    numbers: dict[int, int] = {}
    return np.array([numbers.setdefault(links[index], len(numbers)) for index in range(len(labels))])


def stated_groups(cells: dict[str, str]) -> tuple[str, ...]:
    """The groups that a row's `group` and `groups` cells name, whatever their case and spacing."""
    plain = {column: "".join(unicodedata.normalize("NFKC", cell).casefold().split()) for column, cell in cells.items()}
    return tuple(f"{column} {plain[column]}" for column in GROUP_COLUMNS if plain.get(column))


def _same_lights(lights: np.ndarray) -> Iterator[tuple[int, int]]:
    """Enough pairs to connect all lights within SAME_LIGHT of each other. All such pairs would be quadratic."""
    from scipy.spatial import KDTree

    boxes: dict[bytes, list[int]] = {}  # so small that all lights in one are the same
    for index, corner in enumerate(np.floor(lights / (SAME_LIGHT / 2)).astype(np.int64)):
        boxes.setdefault(corner.tobytes(), []).append(index)
    members = list(boxes.values())
    yield from ((box[0], index) for box in members for index in box[1:])
    for first, second in KDTree(lights[[box[0] for box in members]]).query_pairs(3 * SAME_LIGHT):
        ours, theirs = (np.unique(lights[members[box]], axis=0) for box in (first, second))
        if KDTree(ours).query(theirs)[0].min() <= SAME_LIGHT:
            yield members[first][0], members[second][0]
