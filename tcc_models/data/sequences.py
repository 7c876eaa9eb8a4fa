"""Every reader returns a Catalogue of clips, and training reads their decoded form, Sequences."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tcc_models.data.encoding import Encoding

WHITE = 65535  # decoded frames are 16-bit linear RGB


class Frames(NamedTuple):
    """These are the frames of a file or a folder. The fields are in a Clip's order, so they unpack into one."""

    read: Callable[[], Iterator[np.ndarray]]
    length: int
    curves: tuple[str, ...]


@dataclass(frozen=True)
class Clip:
    """A clip is one sequence, not yet decoded."""

    name: str
    illuminant: np.ndarray
    group: str  # as release ae7e843 reads it, or else the name: it tells whether the folds are still that release's
    origin: str  # the file or row, for messages
    frames: Callable[[], Iterator[np.ndarray]]  # each [H, W, 3], linear, in [0, 1]
    length: int  # of `frames`, known without decoding them
    curves: tuple[str, ...] = ()  # the names of the transfer curves that its files are read by
    photo: bool = False  # one image, across which a crop is panned
    stated_groups: tuple[str, ...] = ()


@dataclass(frozen=True)
class Catalogue:
    """A catalogue holds a data set's clips, and what a report must say about them."""

    title: str
    clips: list[Clip]
    notes: list[str] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)  # all that the clips are read from
    simulated: bool = False
    encoding: Encoding = Encoding()


@dataclass(frozen=True)
class Sequences:
    title: str
    notes: list[str]
    simulated: bool
    fingerprint: str
    names: list[str]
    group_names: list[str]  # each clip's `group`
    groups: np.ndarray  # [N]: sequences that share a group or an illuminant, or are copies, have one number
    copies: int  # sequences that repeat an earlier one
    illuminants: np.ndarray  # [N, 3], unit length
    lengths: np.ndarray  # [N]
    grey_world: np.ndarray  # [N, 3], the mean of each sequence's pixels
    pixels: np.ndarray  # [sum of lengths, 3, S, S] uint16, mapped from a file

    @cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    def raw(self, indices: Sequence[int] | np.ndarray) -> np.ndarray:
        """Return sequences of one length as uint16 [N, T, 3, S, S]."""
        return np.stack([self.pixels[self.starts[i] : self.starts[i] + self.lengths[i]] for i in indices])
