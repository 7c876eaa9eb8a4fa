"""Cross-validation folds that keep related sequences together."""

from collections.abc import Sequence

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import KDTree

from tcc_models.problems import BadInput

SAME_LIGHT = 1e-6  # at unit length; wider than the rounding of a label that was saved at another scale


def assign_folds(groups: Sequence[str], illuminants: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Each sequence's test fold. Sequences linked by a group or an identical illuminant share one."""
    clusters = _linked(groups, illuminants)
    if len(clusters) < folds:
        raise BadInput(
            f"The data has {len(clusters)} independent group(s), and {folds} folds need at least {folds}. Sequences "
            "that share a group or an illuminant count as one. Add data, or lower the study's `folds`."
        )
    shuffled = [clusters[position] for position in np.random.default_rng(seed).permutation(len(clusters))]
    assignment, sizes = np.empty(len(groups), dtype=int), np.zeros(folds, dtype=int)
    for cluster in sorted(shuffled, key=len, reverse=True):
        assignment[cluster] = smallest = sizes.argmin()
        sizes[smallest] += len(cluster)
    return assignment


def _linked(groups: Sequence[str], illuminants: np.ndarray) -> list[list[int]]:
    links = DisjointSet(range(len(groups)))
    first_of: dict[str, int] = {}
    for index, group in enumerate(groups):
        links.merge(index, first_of.setdefault(group, index))
    lights = illuminants / np.linalg.norm(illuminants, axis=1, keepdims=True)
    for pair in KDTree(lights).query_pairs(SAME_LIGHT):
        links.merge(*pair)
    return sorted(sorted(cluster) for cluster in links.subsets())
