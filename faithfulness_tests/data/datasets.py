"""A user's Dataset, or list, of (input, target)."""

import hashlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import default_collate

from faithfulness_tests.data.folds import in_drawn_order, linked
from faithfulness_tests.data.inputs import PADDING, describe, each_leaf, each_tensor, largest, tensors_in
from faithfulness_tests.data.labelled import Labelled
from faithfulness_tests.data.samples import Samples, Source
from faithfulness_tests.problems import BadInput
from faithfulness_tests.store.fingerprint import Fingerprinter
from faithfulness_tests.store.seeds import same_draws
from faithfulness_tests.store.states import tensor_digest

VALUES_PER_BATCH = 2**20
LARGEST_BATCH = 64
THREADS = 8  # that decode files
KEPT_BYTES = 2**27  # about 200 photos of 224 pixels
CPU = torch.device("cpu")
Pair = tuple[Any, Any]


@dataclass
class Kept:
    """Holds prepared samples while there is room, since every job asks for them again."""

    samples: dict[int, Pair] = field(default_factory=dict)
    size: int = 0  # in bytes

    def add(self, index: int, sample: Pair) -> Pair:
        size = sum(tensor.nbytes for tensor in tensors_in(sample))
        if self.size + size <= KEPT_BYTES:
            self.samples[index] = sample
            self.size += size
        return sample


@dataclass(frozen=True)
class Reader:
    data: Any
    prepare: Callable[[Any, Any], Pair]  # from a sample as it is given, to one as the model takes it
    origins: Sequence[str] = ()
    kept: Kept = field(default_factory=Kept, init=False, compare=False)

    def __call__(self, index: int, seeded: bool = True, decoded: Future[Pair] | None = None) -> Pair:
        """Reads one sample. If it is `seeded`, a data set that draws at random gives it alike in every pass."""
        if seeded:
            with same_draws(int(index), CPU):
                return self(index, seeded=False, decoded=decoded)
        try:
            sample = decoded.result() if decoded else self.data[int(index)]
            if not isinstance(sample, tuple | list) or len(sample) != 2:
                raise BadInput(f"it is {describe(sample)}, not a pair (input, target)")
            return each_leaf(_as_tensor, self.prepare(*sample))
        except Exception as error:
            cause = error if isinstance(error, BadInput) else repr(error)
            where = self.origins[index] if self.origins else f"Sample {index} of the data"
            raise BadInput(f"{where} can't be read: {cause}.") from error

    def in_turn(self, indices: np.ndarray) -> Iterator[Pair]:
        """Reads samples, each seeded. Files are decoded ahead in threads, and the first that are read are kept.

        A user's Dataset gets neither, since it may draw at random, or not be safe in threads.
        """
        if not isinstance(self.data, Labelled):
            yield from map(self, indices)
            return
        with ThreadPoolExecutor(THREADS) as threads:
            for start in range(0, len(indices), THREADS):
                ahead = indices[start : start + THREADS].tolist()
                new = [index for index in ahead if index not in self.kept.samples]
                decoded = {index: threads.submit(self.data.__getitem__, index) for index in new}
                for index in ahead:
                    sample = self.kept.samples.get(index) or self.kept.add(index, self(index, decoded=decoded[index]))
                    yield each_tensor(Tensor.clone, sample)


@dataclass(eq=False, kw_only=True)
class DatasetSamples(Samples):
    read: Reader
    collate: Callable[[list[Pair]], Pair]
    values: np.ndarray  # in each input
    special_tokens: Sequence[int] = ()
    incomplete: Sequence[int] = ()  # the samples with a missing value
    labels: Sequence[Any] = ()  # if they are known without reading the samples

    def load(self, indices: np.ndarray, device: torch.device, training: bool = False) -> Pair:
        samples = map(self.one, indices) if training else self.read.in_turn(np.asarray(indices))
        inputs, targets = self.collate(list(samples))
        return each_leaf(lambda leaf: leaf.to(device) if hasattr(leaf, "to") else leaf, (inputs, targets))

    def one(self, index: int) -> Pair:
        return self.read(index, seeded=False)

    def targets(self, indices: np.ndarray) -> Any:
        if self.labels:
            return torch.tensor([self.labels[index] for index in indices])
        parts = [self.load(indices[position : position + 1], CPU)[1] for position in range(len(indices))]
        if all(isinstance(part, Tensor) and part.shape == parts[0].shape for part in parts):
            return torch.cat(parts)
        return None

    def batch_size(self, indices: np.ndarray) -> int:
        most_values = max(1, self.values[indices].max())
        return int(np.clip(VALUES_PER_BATCH // most_values, 1, LARGEST_BATCH))

    def special_places(self, inputs: Any) -> Tensor | None:
        main = largest(inputs)
        special = _padding(inputs)
        if _is_tokens(main[0]):
            tokens = torch.isin(main, main.new_tensor(self.special_tokens))
            special = tokens if special is None else tokens | special
        return special


class Surveyed(NamedTuple):
    inputs: str  # a digest, as is the target
    target: str
    shapes: str
    values: int
    ends: list[int]  # the first and last token, if it has tokens
    is_incomplete: bool


def open_dataset(
    read: Reader, groups: Any, collate: Callable[..., Pair] | None, source: Source, takes_missing_values: bool = False
) -> DatasetSamples:
    data = read.data
    is_indexed = not isinstance(data, str | dict) and hasattr(data, "__getitem__") and hasattr(data, "__len__")
    if not is_indexed or not len(data):
        given = "missing" if data is None else f"a {type(data).__name__}"
        raise BadInput(f"`data` is {given}. This task needs a Dataset with a length, or a list, of (input, target).")
    stated = np.asarray(range(len(data)) if groups is None else groups)
    if stated.shape != (len(data),):
        raise BadInput(f"The task's `groups` has {describe(stated)}. Give one for each of the {len(data)} samples.")

    # Pretrained models alone need no more samples than they are measured on.
    stated_groups = linked([(group,) for group in stated.tolist()])
    wanted = np.sort(in_drawn_order(stated_groups, source.seed)[: source.most_read])
    surveyed = source.once("samples", lambda: _survey(read, wanted, source.progress))
    rows = [Surveyed(*row) for row in surveyed]
    incomplete = [int(index) for index, row in zip(wanted, rows, strict=True) if row.is_incomplete]
    if incomplete and not takes_missing_values:
        raise BadInput(f"Sample {incomplete[0]} of the data holds NaN or infinity.")

    # Samples of the same shapes get one number as their size, from the smallest to the largest.
    distinct_shapes = sorted({(row.values, row.shapes) for row in rows})
    size_of_shapes = {shapes: size for size, (_, shapes) in enumerate(distinct_shapes)}
    links: list[list[Any]] = [[(group,)] for group in stated.tolist()]
    sizes = np.full(len(data), -1)
    values = np.zeros(len(data), dtype=int)
    for index, row in zip(wanted, rows, strict=True):
        links[index].append(row.inputs)
        sizes[index] = size_of_shapes[row.shapes]
        values[index] = row.values

    # A token is special if it begins every sample, or ends every one.
    tokens_at_ends = [set(tokens) for tokens in zip(*(row.ends for row in rows), strict=False)]
    special_tokens = [tokens.pop() for tokens in tokens_at_ends if len(tokens) == 1]
    return DatasetSamples(
        title="the study's own data" if isinstance(data, list | tuple) else type(data).__name__,
        fingerprint=_digest(tuple(row.inputs for row in rows) + tuple(row.target for row in rows)),
        groups=linked(links),
        sizes=sizes,
        copies=len(rows) - len({row.inputs for row in rows}),
        read=read,
        collate=collate or default_collate,
        values=values,
        special_tokens=special_tokens,
        incomplete=incomplete,
    )


def _survey(read: Reader, indices: np.ndarray, progress: Callable[[int, int], None]) -> list[Surveyed]:
    fingerprint = Fingerprinter()
    rows = []

    def content(leaf: Any) -> str:
        if not isinstance(leaf, Tensor):
            return repr(leaf) if isinstance(leaf, str | int | None) else fingerprint(leaf).values
        return tensor_digest(leaf)

    for index, sample in zip(indices, read.in_turn(indices), strict=True):
        inputs, target = sample
        if _holds(Tensor.isinf, sample) or _holds(Tensor.isnan, target):
            raise BadInput(f"Sample {index} of the data holds NaN or infinity.")
        inputs_digest = _digest(each_leaf(content, inputs))
        target_digest = _digest(each_leaf(content, target))
        shapes = each_tensor(lambda tensor: tuple(tensor.shape), each_leaf(_only_tensors, sample))
        values = sum(math.prod(tensor.shape) for tensor in tensors_in(inputs))
        rows.append(
            Surveyed(inputs_digest, target_digest, repr(shapes), values, _ends(inputs), _holds(Tensor.isnan, inputs))
        )
        progress(len(rows), len(indices))
    return rows


def _holds(is_such: Callable[[Tensor], Tensor], parts: Any) -> bool:
    return any(is_such(tensor.to_dense()).any() for tensor in tensors_in(parts) if tensor.is_floating_point())


def _ends(inputs: Any) -> list[int]:
    """Returns a sample's first and last token, apart from padding. It is empty if the sample has no tokens."""
    if not tensors_in(inputs):
        return []
    tokens = largest(inputs)
    if not _is_tokens(tokens):
        return []
    padding = _padding(inputs)
    if padding is not None:
        tokens = tokens[~padding]
    return tokens[[0, -1]].tolist() if len(tokens) else []


def _is_tokens(sample: Tensor) -> bool:
    return sample.ndim == 1 and sample.dtype in (torch.int32, torch.int64)


def _padding(inputs: Any) -> Tensor | None:
    mask = inputs.get(PADDING) if isinstance(inputs, Mapping) else None
    if isinstance(mask, Tensor) and mask.shape == largest(inputs).shape[: mask.ndim]:
        return mask == 0
    return None


def _as_tensor(leaf: Any) -> Any:
    """NumPy's and Python's floats have double precision, which few models take."""
    if not isinstance(leaf, np.ndarray | np.generic | float) or np.asarray(leaf).dtype.kind not in "biuf":
        return leaf
    tensor = torch.from_numpy(np.array(leaf))
    return tensor.float() if tensor.is_floating_point() else tensor


def _only_tensors(leaf: Any) -> Tensor | None:
    return leaf if isinstance(leaf, Tensor) else None


def _digest(value: Any) -> str:
    return hashlib.sha256(repr(value).encode("utf-8", "backslashreplace")).hexdigest()
