"""Choosing pairs of samples, and running the inputs that are made of them."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from faithfulness_tests.annotations.marking import Marked
from faithfulness_tests.annotations.mixing import Mixer
from faithfulness_tests.annotations.splicing import Masker, Splicer
from faithfulness_tests.data.inputs import as_array
from faithfulness_tests.engine.engine import Engine
from faithfulness_tests.features.words import Words
from faithfulness_tests.targets.target import Target

AT_ONCE = 64  # samples, among which partners are chosen. All of a data set may not fit in memory
CANDIDATES = 24  # for each sample
MOST_USES = 3  # of one sample as a partner, so that no few decide the verdict
SHOWN = 2  # pairs
APART = 0.5  # of a sample's mean squared difference from its candidates, which its partner's must reach


class Pair(NamedTuple):
    """Both have their `intact` outputs."""

    first: Marked
    second: Marked

    @property
    def indices(self) -> list[int]:
        return [int(self.first.cut.index), int(self.second.cut.index)]

    @property
    def intact(self) -> tuple[Tensor, Tensor]:
        assert self.first.cut.intact is not None and self.second.cut.intact is not None
        return self.first.cut.intact, self.second.cut.intact

    def both(self, make: Callable[[Marked, Marked], Any]) -> list[Any]:
        return [make(self.first, self.second), make(self.second, self.first)]

    def read(self, target: Target, outputs: Sequence[Tensor]) -> np.ndarray:
        """Turn an output for each of the two into numbers that can be subtracted: [2, numbers].

        If the target depends on a sample's intact outputs, each output is asked both samples' questions.
        """
        first, second = self.intact
        asks_both = target.reads_intact and first.shape == second.shape
        readings = []
        for output, intact in zip(outputs, self.intact, strict=True):
            questions = self.intact if asks_both else [intact]
            readings.append(np.stack([as_array(target.compared(output, question)) for question in questions]))
        shared = tuple(map(slice, np.minimum(readings[0].shape, readings[1].shape)))
        return np.nan_to_num(np.stack([reading[shared].ravel() for reading in readings]))

    def difference(self, target: Target, outputs: Sequence[Tensor]) -> np.ndarray:
        first, second = self.read(target, outputs)
        return first - second


def blocks_of(group_by_group: np.ndarray) -> list[np.ndarray]:
    """Every n-th sample is taken, so that each block has many groups."""
    count = -(-len(group_by_group) // AT_ONCE)
    return [group_by_group[start::count] for start in range(count)]


def with_outputs(engine: Engine, samples: Sequence[Marked]) -> list[Marked]:
    outputs = engine.outputs_for(marked.cut.inputs for marked in samples)
    pairs = zip(samples, outputs, strict=True)
    return [marked._replace(cut=replace(marked.cut, intact=output)) for marked, output in pairs]


def mixer_for(engine: Engine, samples: Sequence[Marked]) -> Mixer:
    if not isinstance(samples[0].cut.features, Words):
        return Mixer(engine.blank)
    cuts = [marked.cut for marked in samples]
    shapes = [(cut.intact.shape, len(cut.values)) for cut in cuts if cut.intact is not None]
    is_per_token = all(shape[1:2] == (tokens,) for shape, tokens in shapes)
    is_by_chance = len(set(shapes)) == 1 and len(shapes[0][0]) == 2  # there may be as many classes as tokens
    return Masker(engine.blank) if is_per_token and not is_by_chance else Splicer(engine.blank)


def outputs_of(engine: Engine, pairs: Sequence[Pair], make: Callable[[Marked, Marked], Any]) -> list[list[Tensor]]:
    """Run the input that `make` gives each sample of each pair."""
    outputs = engine.outputs_for(inputs for pair in pairs for inputs in pair.both(make))
    return [outputs[start : start + 2] for start in range(0, len(outputs), 2)]


def contrasting(
    samples: Sequence[Marked], target: Target, misfit: Callable[[Marked, Marked], float], rng: np.random.Generator
) -> Iterator[Pair]:
    """Give each sample the partner that fits it best, among those that the model tells apart from it."""
    uses: Counter[int] = Counter()
    taken: set[frozenset[int]] = set()
    for marked in samples:
        pairs = [pair for pair in _candidates(marked, samples, rng) if target.tells_apart(*pair.intact)]
        sizes = [np.square(pair.difference(target, pair.intact)).sum() for pair in pairs]
        least = APART * np.mean(sizes) if pairs else 0
        free = [
            pair
            for pair, size in zip(pairs, sizes, strict=True)
            if size > least and uses[pair.indices[1]] < MOST_USES and frozenset(pair.indices) not in taken
        ][:CANDIDATES]
        misfits = [misfit(*pair) for pair in free]
        if np.isfinite(min(misfits, default=np.inf)):
            best = free[int(np.argmin(misfits))]
            uses[best.indices[1]] += 1
            taken.add(frozenset(best.indices))
            yield best


def at_random(samples: Sequence[Marked], rng: np.random.Generator) -> Iterator[Pair]:
    uses: Counter[int] = Counter()
    taken: set[frozenset[int]] = set()
    for marked in samples:
        free = [pair for pair in _candidates(marked, samples, rng) if frozenset(pair.indices) not in taken]
        if free:
            least_used = min(free, key=lambda pair: uses[pair.indices[1]])
            uses[least_used.indices[1]] += 1
            taken.add(frozenset(least_used.indices))
            yield least_used


def most_telling(pairs: Sequence[list[int]], amounts: Sequence[float] | np.ndarray) -> list[list[int]]:
    """Pick the few pairs with the largest amounts, to be shown. None shares a sample with another."""
    picked: list[list[int]] = []
    for position in np.argsort(-np.asarray(amounts), kind="stable"):
        if len(picked) < SHOWN and not np.isin(pairs[position], picked).any():
            picked.append(pairs[position])
    return picked


def _candidates(marked: Marked, samples: Sequence[Marked], rng: np.random.Generator) -> list[Pair]:
    """A shortcut may be the same throughout a group, as a hospital's tag is. So a partner is of another group."""
    groups = marked.cut.samples.groups
    others = [samples[position] for position in rng.permutation(len(samples))]
    return [Pair(marked, other) for other in others if groups[other.cut.index] != groups[marked.cut.index]]
