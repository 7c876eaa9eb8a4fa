"""A user's Dataset, or list, of (input, target)."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import default_collate

from faithfulness_tests.problems import BadInput
from faithfulness_tests.saliency.inputs import describe, each_leaf, each_tensor, tensors_in
from faithfulness_tests.saliency.repeatable import same_draws
from faithfulness_tests.store.fingerprint import Fingerprinter
from faithfulness_tests.store.states import tensor_digest
from faithfulness_tests.store.users_code import Once
from faithfulness_tests.tasks.folds import linked
from faithfulness_tests.tasks.splits import Samples

VALUES_PER_BATCH, LARGEST_BATCH = 2**20, 64
CPU = torch.device("cpu")
Pair = tuple[Any, Any]


@dataclass(frozen=True)
class Reader:
    data: Any
    prepare: Callable[[Any, Any], Pair]  # from a sample as it is given, to one as the model takes it

    def __call__(self, index: int, seeded: bool = True) -> Pair:
        """Seeded, a data set that draws at random gives a sample alike in every pass."""
        if seeded:
            with same_draws(int(index), CPU):
                return self(index, seeded=False)
        try:
            sample = self.data[int(index)]
            if not isinstance(sample, tuple | list) or len(sample) != 2:
                raise BadInput(f"it is {describe(sample)}, not a pair (input, target)")
            return each_leaf(_as_tensor, self.prepare(*sample))
        except Exception as error:
            cause = error if isinstance(error, BadInput) else repr(error)
            raise BadInput(f"Sample {index} of the data can't be read: {cause}.") from error


@dataclass(eq=False, kw_only=True)
class DatasetSamples(Samples):
    read: Reader
    collate: Callable[[list[Pair]], Pair]
    values: np.ndarray  # in each input

    def load(self, indices: np.ndarray, device: torch.device, training: bool = False) -> Pair:
        inputs, targets = self.collate([self.read(index, seeded=not training) for index in indices])
        return each_leaf(lambda leaf: leaf.to(device) if hasattr(leaf, "to") else leaf, (inputs, targets))

    def targets(self, indices: np.ndarray) -> Any:
        parts = [self.load(indices[k : k + 1], CPU)[1] for k in range(len(indices))]
        if all(isinstance(part, Tensor) and part.shape == parts[0].shape for part in parts):
            return torch.cat(parts)
        return None

    def batch_size(self, indices: np.ndarray) -> int:
        return int(np.clip(VALUES_PER_BATCH // max(1, self.values[indices].max()), 1, LARGEST_BATCH))


def open_dataset(read: Reader, groups: Any, collate: Callable[..., Pair] | None, once: Once) -> DatasetSamples:
    data = read.data
    if (
        isinstance(data, str | dict)
        or not hasattr(data, "__getitem__")
        or not hasattr(data, "__len__")
        or not len(data)
    ):
        found = "missing" if data is None else f"a {type(data).__name__}"
        raise BadInput(f"`data` is {found}. This task needs a Dataset with a length, or a list, of (input, target).")
    stated = np.asarray(range(len(data)) if groups is None else groups)
    if stated.shape != (len(data),):
        raise BadInput(f"The task's `groups` has {describe(stated)}. Give one for each of the {len(data)} samples.")
    inputs, targets, shapes, values = zip(*once("samples", lambda: _survey(read)), strict=True)
    kinds = {shape: number for number, (_, shape) in enumerate(sorted(set(zip(values, shapes, strict=True))))}
    return DatasetSamples(
        title="the authors' own" if isinstance(data, list | tuple) else type(data).__name__,
        fingerprint=_digest(inputs + targets),
        groups=linked(list(zip(inputs, zip(stated.tolist()), strict=True))),
        sizes=np.array([kinds[shape] for shape in shapes]),
        copies=len(inputs) - len(set(inputs)),
        read=read,
        collate=collate or default_collate,
        values=np.array(values),
    )


def _survey(read: Reader) -> list[tuple[str, str, str, int]]:
    """Each sample's digests, shapes and number of values."""
    fingerprint = Fingerprinter()
    rows: list[tuple[str, str, str, int]] = []

    def content(leaf: Any) -> str:
        if not isinstance(leaf, Tensor):
            return repr(leaf) if isinstance(leaf, str | int | None) else fingerprint(leaf).values
        if leaf.is_floating_point() and not leaf.to_dense().isfinite().all():
            raise BadInput(f"Sample {len(rows)} of the data holds NaN or infinity.")
        return tensor_digest(leaf)

    for index in range(len(read.data)):
        sample = read(index)
        shapes = each_tensor(lambda tensor: tuple(tensor.shape), each_leaf(_only_tensors, sample))
        values = sum(math.prod(tensor.shape) for tensor in tensors_in(sample[0]))
        rows.append(
            (_digest(each_leaf(content, sample[0])), _digest(each_leaf(content, sample[1])), repr(shapes), values)
        )
    return rows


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
