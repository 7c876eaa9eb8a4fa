"""Sequences that belong together form a group, and must share a fold."""

from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np

from faithfulness_tests.data.folds import linked

SAME_LIGHT = 1e-6  # at unit length; wider than the rounding of a label that was saved at another scale


def linked_groups(labels: Sequence[Iterable[Hashable]], illuminants: np.ndarray) -> np.ndarray:
    """Number each sequence's group by first appearance. A shared label or illuminant links two sequences."""
    return linked(labels, _same_lights(illuminants / np.linalg.norm(illuminants, axis=1, keepdims=True)))


def _same_lights(lights: np.ndarray) -> Iterator[tuple[int, int]]:
    """Yield enough pairs to connect all lights within SAME_LIGHT of each other. All such pairs would be quadratic."""
    from scipy.spatial import KDTree

    boxes: dict[bytes, list[int]] = {}  # so small that all lights in one are the same
    for index, corner in enumerate(np.floor(lights / (SAME_LIGHT / 2)).astype(np.int64)):
        boxes.setdefault(corner.tobytes(), []).append(index)
    members = list(boxes.values())
    for box in members:
        for index in box[1:]:
            yield box[0], index
    representatives = [box[0] for box in members]
    for first, second in KDTree(lights[representatives]).query_pairs(3 * SAME_LIGHT):
        ours = np.unique(lights[members[first]], axis=0)
        theirs = np.unique(lights[members[second]], axis=0)
        distances, _ = KDTree(ours).query(theirs)
        if distances.min() <= SAME_LIGHT:
            yield representatives[first], representatives[second]
