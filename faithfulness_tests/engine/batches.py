"""Filling batches from inputs that come a few at a time, and in several shapes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from faithfulness_tests.data.inputs import as_one_batch, of_samples, tensors_in

Pass = tuple[int, int]  # the number of a request, and a row of that request


class Rows(NamedTuple):
    """It holds a batch of inputs, and the pass that each of its rows is for."""

    passes: list[Pass]
    inputs: Any

    def part(self, rows: slice) -> "Rows":
        return Rows(self.passes[rows], of_samples(self.inputs, rows))


def full_batches(parts: Iterable[Rows], size: int) -> Iterator[Rows]:
    """Join parts of one shape. Only the last batch of each shape has fewer than `size` rows."""
    waiting: dict[tuple[Any, ...], list[Rows]] = defaultdict(list)
    for part in parts:
        shape = tuple(tensor.shape[1:] for tensor in tensors_in(part.inputs))
        waiting[shape].append(part)
        while sum(len(rows.passes) for rows in waiting[shape]) >= size:
            joined = _joined(waiting.pop(shape))
            if len(joined.passes) > size:
                waiting[shape].append(joined.part(slice(size, None)))
            yield joined.part(slice(size))
    yield from (_joined(rest) for rest in waiting.values() if rest)


def _joined(parts: list[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    passes = [one_pass for part in parts for one_pass in part.passes]
    return Rows(passes, as_one_batch([part.inputs for part in parts]))
