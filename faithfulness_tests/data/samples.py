"""A data set's samples, and one fold of them."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from faithfulness_tests.data.folds import cut_folds, equal_size_batches, in_drawn_order, turns_of
from faithfulness_tests.data.frames import FrameColumns
from faithfulness_tests.data.inputs import call, each_tensor
from faithfulness_tests.settings import Settings
from faithfulness_tests.store.store import Store
from faithfulness_tests.store.users_code import Once

FEW = 3
KEPT = -1  # a place that is in no feature: padding, or a special token


@dataclass(eq=False, kw_only=True)
class Samples:
    """A task opens its data set as one of these."""

    title: str
    fingerprint: str
    groups: np.ndarray  # samples that belong together, or are copies, have one number
    sizes: np.ndarray  # only samples with one number may share a batch: padding would leak into a softmax; −1 if unread
    copies: int
    names: Sequence[str] | None = None
    notes: Sequence[str] = ()
    caveats: Mapping[str, str] = field(default_factory=dict)  # the notes that a reader must see, by their headings
    classes: Sequence[str] = ()  # their names
    credits: Mapping[int, str] = field(default_factory=dict)  # by sample
    marked_columns: Mapping[str, Any] = field(default_factory=dict)  # each has an annotation per sample
    columns: FrameColumns | None = None  # if the data is a DataFrame
    background: "Samples | None" = None  # for new inputs: the study's samples, from which fillings are taken
    simulated: bool = False
    recipe: Mapping[str, Any] = field(default_factory=dict)  # what a measurement reads of them beyond the fingerprint
    varies: bool = True  # whether a sample may differ each time that it is trained on
    # Only texts have it: by an input's name, what pads it if 0 doesn't.
    fills: ClassVar[Mapping[str, int] | None] = None

    @property
    def shares_prefixes(self) -> bool:
        """Tells whether `forward` can reuse what a prompt shares with the one before it."""
        return False

    def load(self, indices: np.ndarray, device: torch.device, training: bool = False) -> tuple[Any, Any]:
        """Returns the inputs and targets of samples of one size. They are the same each time, except for `training`."""
        raise NotImplementedError

    def one(self, index: int) -> tuple[Any, Any]:
        """Loads one sample for training, on the CPU, and without the batch's axis."""
        inputs, targets = self.load(np.array([index]), torch.device("cpu"), training=True)
        return inputs[0], targets[0]

    def targets(self, indices: np.ndarray) -> Any:
        """Returns these samples' targets, on the CPU. The samples may differ in size."""
        raise NotImplementedError

    def batch_size(self, indices: np.ndarray) -> int:
        """Says how many of these samples a measurement takes at once."""
        raise NotImplementedError

    def cut(self, folds: int, seed: int) -> np.ndarray:
        return cut_folds(self.groups, folds, seed)

    def released_cut(self, folds: int, seed: int) -> np.ndarray | None:
        """Returns the folds that the release ae7e843 cuts, or None if that can't read this data."""
        return None

    def typical_length(self, indices: np.ndarray) -> int:
        """Masks of any length can be resampled to this one."""
        return 16

    def special_places(self, inputs: Any) -> Tensor | None:
        """Marks the padding and special tokens of inputs that are series, as bool [N, L]."""
        return None

    def row_of(self, index: int) -> int:
        """Returns a sample's place in the data. It differs from its index only where a row gives several samples."""
        return index

    def as_given(self, inputs: Any) -> Any:
        """Turns a batch into what a user's function expects, which is a DataFrame if the data is one."""
        return self.columns.decoded(inputs) if self.columns else inputs

    def part_of_row(self, index: int) -> int | None:
        """Counts a sample among those of its row, from 1. It is None if no row gives several."""
        return None

    def words(self, index: int) -> list[str] | None:
        """Lists the words of a text, or of both texts of a pair. Other samples have none."""
        return None

    def captions(self, index: int) -> dict[str, str]:
        """Returns the texts that the report shows beside a sample's map, by their headings."""
        return {}

    def forward(self, model: nn.Module, inputs: Any) -> Any:
        """A model is called this way, unless its variant names another."""
        if self.columns and (weights := next(model.parameters(), None)) is not None:
            inputs = inputs.to(weights.dtype)  # a black box beside it needs double precision
        return call(model, inputs)

    def completed(self, indices: np.ndarray) -> dict[str, Any]:
        """Returns what a model adds to samples that need it, as arrays to store."""
        return {}

    def observations(self, indices: np.ndarray, outputs: Tensor) -> dict[str, Any]:
        """Returns arrays to keep beside the errors.

        They may be `why_left_out` and `remarks`, which are in words, and `is_right`.
        """
        return {}

    def details(self) -> dict[str, Any]:
        """Returns what findings.json says of these samples, beyond what it says of any."""
        return {}


@dataclass(frozen=True, eq=False)
class Fold:
    """`train` and `test` are sorted by size, which is the order that batches come in."""

    samples: Samples
    fold: int
    seed: int
    train: np.ndarray
    test: np.ndarray
    device: torch.device
    repeat: int = field(default=0, kw_only=True)
    held_out: np.ndarray | None = field(default=None, kw_only=True)  # if `test` is only a part of those

    @cached_property
    def drawn(self) -> np.ndarray:
        """These are the samples of `test` in the seed's order. Those of one row share passes, and stay together."""
        rows = [self.samples.row_of(index) for index in self.test.tolist()]
        _, firsts, members = np.unique(rows, return_index=True, return_inverse=True)
        drawn_rows = in_drawn_order(self.samples.groups[self.test[firsts]], self.seed)
        place_of_row = np.argsort(drawn_rows)
        return self.test[np.argsort(place_of_row[members], kind="stable")]

    @property
    def group_by_group(self) -> np.ndarray:
        """These are the samples of `test`, with the groups in the seed's order."""
        return self.test[np.argsort(turns_of(self.samples.groups[self.test], self.seed), kind="stable")]

    @property
    def known(self) -> np.ndarray:
        """A trivial guess may know these samples' targets. For a pretrained model, they are those it is tested on."""
        return self.train if len(self.train) else self.test

    @property
    def available(self) -> dict[str, np.ndarray]:
        """Counts the held-out samples and their groups, whether or not they are measured."""
        groups = self.samples.groups
        if len(self.train):
            groups = groups[self.test if self.held_out is None else self.held_out]
        return {"available": np.array(len(groups)), "available_groups": np.array(len(np.unique(groups)))}

    def few(self) -> Self:
        """Makes a fold for trying things out: a few samples of a typical size, the smallest, and the largest."""
        sizes = self.samples.sizes
        used = np.union1d(self.train, self.test)
        used_sizes = sizes[used]
        commonest_size = np.bincount(used_sizes).argmax()
        typical = used[used_sizes == commonest_size][:FEW]
        smallest = used[used_sizes.argmin()]
        largest = used[used_sizes.argmax()]
        few = np.unique([*typical, smallest, largest])
        few = few[np.argsort(sizes[few], kind="stable")]
        return replace(self, train=few, test=few, held_out=None)

    def limited(self, most: int | None) -> Self:
        if most is None or most >= len(self.test):
            return self
        is_drawn = np.isin(self.test, self.drawn[:most])
        return replace(self, test=self.test[is_drawn], held_out=self.test)

    @property
    def entropy(self) -> tuple[int, ...]:
        """The first repeat is seeded as a study without repeats, so that adding some keeps what is stored."""
        return (self.seed, self.fold, self.repeat) if self.repeat else (self.seed, self.fold)

    @property
    def draw_seed(self) -> int:
        """A measurement seeds its random draws with this."""
        return self.seed * 1009 + self.fold + (self.repeat << 40)

    def identity(self, checkpoint: str = "") -> dict[str, Any]:
        """Returns the arrays that tell a rule whose measurements these are, and which samples belong together."""
        training = {"fold": self.fold, "repeat": self.repeat, "checkpoint": checkpoint}
        is_part = self.held_out is not None or (self.samples.sizes < 0).any()
        limit = {"limit": "samples"} if is_part else {}
        return training | limit | {"samples": self.test, "groups": self.samples.groups[self.test]}

    def load(self, indices: np.ndarray, training: bool = False) -> tuple[Any, Any]:
        return self.samples.load(indices, self.device, training)

    def targets(self, indices: np.ndarray) -> Any:
        return each_tensor(lambda targets: targets.to(self.device), self.samples.targets(indices))

    def batches(self, indices: np.ndarray, most: int = sys.maxsize) -> Iterator[np.ndarray]:
        return self.batches_of(indices, min(self.samples.batch_size(indices), most))

    def batches_of(self, indices: np.ndarray, size: int) -> Iterator[np.ndarray]:
        return (indices[positions] for positions in equal_size_batches(self.samples.sizes[indices], size))


@dataclass(frozen=True)
class Source:
    data: Any  # a path, or a Dataset
    seed: int
    most_read: int | None  # of its samples. None is all
    is_trained_on: bool
    settings: Settings  # the study's, for a task that has some of its own
    store: Store
    once: Once
    progress: Callable[[int, int], None]
