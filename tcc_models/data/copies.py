"""This finds the samples that are one picture twice: identical, rounded or encoded again."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tcc_models.data.curves import srgb_encoded

GRID = 8  # cells per side of a thumbnail
MOST_FRAMES = 4
NEIGHBOURS = 4
SEARCH_DIMENSIONS = 12
# Codecs keep the detail of brightness, and the mean colour of large areas, here the frames' quarters.
LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)
QUARTER_ERROR = 2 / 255
DETAIL_ERROR = 0.2  # of the picture's contrast, and of the usual distance between two samples
ROUNDING = 2 / 65535


@dataclass(frozen=True)
class Thumbnail:
    length: int
    plain: np.ndarray  # [frames, 3, GRID, GRID], in [0, 1]
    curved: np.ndarray  # through the sRGB curve, where codecs work

    @classmethod
    def of(cls, frames: np.ndarray) -> "Thumbnail":
        """Make the thumbnail of frames that are unsigned integers [T, 3, H, W]."""
        chosen = np.unique(np.linspace(0, len(frames) - 1, MOST_FRAMES).astype(int))
        linear = frames[chosen] / np.float32(np.iinfo(frames.dtype).max)
        return cls(len(frames), _cell_means(linear), _cell_means(srgb_encoded(linear)))


def find_originals(thumbnails: Sequence[Thumbnail]) -> np.ndarray:
    """Return, for each sample, the first of which it is a copy. A sample that copies none is its own original."""
    from scipy.cluster.hierarchy import DisjointSet

    links = DisjointSet(range(len(thumbnails)))
    by_length: dict[int, list[int]] = {}
    for index, thumbnail in enumerate(thumbnails):
        by_length.setdefault(thumbnail.length, []).append(index)
    for members in by_length.values():
        _link_copies(thumbnails, np.array(members), links)
    first: dict[int, int] = {}
    return np.array([first.setdefault(links[index], index) for index in range(len(thumbnails))])


def _first_identical(samples: np.ndarray) -> np.ndarray:
    """Return, for each sample, the first that has the same bytes."""
    first: dict[bytes, int] = {}
    return np.array([first.setdefault(sample.tobytes(), index) for index, sample in enumerate(samples)])


def _link_copies(thumbnails: Sequence[Thumbnail], members: np.ndarray, links: Any) -> None:
    plain = np.stack([thumbnails[index].plain for index in members])
    curved = np.stack([thumbnails[index].curved for index in members])
    identical = _first_identical(plain)
    for position, first in enumerate(identical):
        links.merge(members[position], members[first])
    distinct = np.unique(identical)
    # One file reads as `curved` in a format that counts as linear, and as `plain` in one that counts as sRGB.
    comparisons = ((plain, plain, QUARTER_ERROR), (curved, curved, QUARTER_ERROR), (curved, plain, 3 * QUARTER_ERROR))
    # Many copies of one picture crowd each other's neighbours, so search again with one of each set.
    while True:
        for queries, known, quarter_error in comparisons:
            for ours, theirs in _matches(queries[distinct], known[distinct], quarter_error):
                links.merge(members[distinct[ours]], members[distinct[theirs]])
        one_of_each_set = {links[members[position]]: position for position in distinct}
        remaining = np.array(list(one_of_each_set.values()))
        if len(remaining) == len(distinct):
            return
        distinct = remaining


def _matches(queries: np.ndarray, known: np.ndarray, quarter_error: float) -> list[tuple[int, int]]:
    """Pair each query with its copies among the known thumbnails.

    Only its nearest neighbours in a projection are compared, which keeps the search near linear.
    """
    from scipy.spatial import KDTree

    our_luma, our_quarters = _as_codecs_keep(queries)
    luma, quarters = _as_codecs_keep(known)
    rng = np.random.default_rng(0)
    usual = np.quantile(_rms(luma - rng.permutation(luma)), 0.75) if len(luma) > 2 * NEIGHBOURS else np.inf
    allowed = np.maximum(DETAIL_ERROR * np.minimum(luma.std(1), usual), ROUNDING)
    axes = rng.standard_normal((luma.shape[1], SEARCH_DIMENSIONS), dtype=np.float32) / luma.shape[1] ** 0.5
    points = np.column_stack([luma @ axes, quarters[:, :: quarters.shape[1] // 3]])
    asked = np.column_stack([our_luma @ axes, our_quarters[:, :: quarters.shape[1] // 3]])
    ranks = np.arange(min(len(known), NEIGHBOURS + 1)) + 1
    _, neighbours = KDTree(points).query(asked, ranks, eps=1)
    pairs = []
    for candidates in neighbours.T:
        same_detail = _rms(our_luma - luma[candidates]) <= allowed[candidates]
        same_colours = _rms(our_quarters - quarters[candidates]) <= quarter_error
        pairs += [(int(query), int(candidates[query])) for query in np.flatnonzero(same_detail & same_colours)]
    return pairs


def _as_codecs_keep(thumbnails: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's brightness, and each quarter's colour channel by channel. Both have a row per sample."""
    by_channel = np.moveaxis(thumbnails, 2, 1)
    quarters = by_channel.reshape(*by_channel.shape[:3], 2, GRID // 2, 2, GRID // 2).mean((4, 6))
    luma = LUMA @ by_channel.reshape(len(thumbnails), 3, -1)
    return luma, quarters.reshape(len(thumbnails), -1)


def _cell_means(frames: np.ndarray) -> np.ndarray:
    for axis in (2, 3):
        starts = np.arange(GRID) * frames.shape[axis] // GRID
        widths = np.diff(starts, append=frames.shape[axis]).clip(1).astype(np.float32)
        frames = np.add.reduceat(frames, starts, axis) / (widths[:, None] if axis == 2 else widths)
    return frames


def _rms(values: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(values).mean(1))
