"""Filling batches from inputs that come a few at a time, and in several shapes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from faithfulness_tests.data.devices import Room
from faithfulness_tests.data.inputs import PADDING, as_one_batch, of_samples, tensors_in
from faithfulness_tests.engine.prefixes import PREFIX, SharedPrefix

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


def padded_batches(parts: Iterable[Rows], room: Room, fills: Mapping[str, int]) -> Iterator[Rows]:
    """Join texts of similar lengths, so that little is padding. `fills` pad the inputs that 0 doesn't."""
    batch: list[Rows] = []
    real_tokens = 0
    for text in sorted(_singly(parts), key=_length):
        length = _length(text)
        padding = len(batch) * length - real_tokens
        is_full = len(batch) == room.rows or (len(batch) + 1) * length > room.tokens or padding > room.padding
        if batch and is_full:
            yield _padded(batch, fills)
            batch = []
            real_tokens = 0
        batch.append(text)
        real_tokens += length
    if batch:
        yield _padded(batch, fills)


def by_shared_prefix(parts: Iterable[Rows]) -> Iterator[Rows]:
    """Yield one prompt at a time, in the order of their tokens. Each then shares the most with the one before it."""
    prefix = SharedPrefix()
    for prompt in sorted(_singly(parts), key=lambda prompt: prompt.inputs["input_ids"][0].tolist()):
        yield Rows(prompt.passes, prompt.inputs | {PREFIX: prefix})


def _singly(parts: Iterable[Rows]) -> list[Rows]:
    return [part.part(slice(row, row + 1)) for part in parts for row in range(len(part.passes))]


def _length(text: Rows) -> int:
    return text.inputs[PADDING].shape[1]


def _padded(texts: list[Rows], fills: Mapping[str, int]) -> Rows:
    inputs: dict[str, Any] = {}
    for name in texts[0].inputs:
        rows = [text.inputs[name][0] for text in texts]
        is_tensor = isinstance(rows[0], Tensor)
        inputs[name] = pad_sequence(rows, batch_first=True, padding_value=fills.get(name, 0)) if is_tensor else rows
    return Rows([text.passes[0] for text in texts], inputs)


def _joined(parts: list[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    passes = [one_pass for part in parts for one_pass in part.passes]
    return Rows(passes, as_one_batch([part.inputs for part in parts]))
