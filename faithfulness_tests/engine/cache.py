"""The one cache of removals. It holds their effects, since whole outputs can be as large as a segmentation."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.data.inputs import as_array
from faithfulness_tests.features.features import Cut
from faithfulness_tests.problems import BadInput
from faithfulness_tests.store.store import Record, Store
from faithfulness_tests.targets.target import Target

REVISION = 3  # raise it with that of the deletion scores, whenever what a removal does changes
CHANGED_SHAPE = 'The outputs change their shape when parts of an input are removed. For texts, set removal="mask".'
# From a removal and a class, to what `readings` gives. It holds for one model's weights.
Cache = dict[tuple[int, int], list[float]]


def removal_ids(cut: Cut, keep: np.ndarray, how: str) -> list[int]:
    """Give each row a number that is the same in every process. The intact input's doesn't depend on `how`."""
    sample = f"{cut.index} {cut.axis} "
    removed = f"{sample}{how} ".encode()
    intact = sample.encode()
    names = [intact if row.all() else removed + row.tobytes() for row in keep]
    return [int.from_bytes(hashlib.blake2b(name, digest_size=8).digest(), signed=True) for name in names]


def rounded_id(removal: int) -> int:
    """Give a removal another number for when it is run in bfloat16."""
    return ~removal


def readings(target: Target, outputs: Tensor, intact: Tensor, component: int) -> list[list[float]]:
    """Return each output's change from `intact` [1, ...], its evidence for one of the scores, and that score."""
    if outputs.shape[1:] != intact.shape[1:]:
        raise BadInput(CHANGED_SHAPE)
    intact = intact.to(outputs)
    change = target.change(outputs, intact.expand_as(outputs))
    evidence = target.evidence(outputs, intact, component)
    score = target.scores(outputs, intact)[:, component].double()
    return np.column_stack([change, as_array(torch.stack([evidence, score], 1))]).tolist()


@contextmanager
def stored_cache(store: Store, key: str, record: Record) -> Iterator[Cache]:
    """Open a cache that outlasts its job. One process has it at a time, and what is added is saved at the end."""
    with store.locks.holding(key, "a cache of removals"):
        cache: Cache = {}
        if arrays := store.read_arrays(key):
            keys = map(tuple, arrays["removals"].tolist())
            cache.update(zip(keys, arrays["readings"].tolist(), strict=True))
        size = len(cache)
        yield cache
        if len(cache) > size:
            removals = np.array(list(cache), dtype=np.int64)
            store.write_arrays(key, {"removals": removals, "readings": list(cache.values())}, record)
