"""How much of the difference between two samples' outputs rests on what is marked, and how much on the rest."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from faithfulness_tests.annotations.annotation import Annotation
from faithfulness_tests.annotations.marking import Marked
from faithfulness_tests.annotations.splicing import Masker
from faithfulness_tests.criteria.measurement import measurement
from faithfulness_tests.criteria.needs import Annotated
from faithfulness_tests.criteria.reasons.pairs import (
    Pair,
    at_random,
    blocks_of,
    contrasting,
    mixer_for,
    outputs_of,
    with_outputs,
)
from faithfulness_tests.data.inputs import tensors_in
from faithfulness_tests.engine.engine import Engine
from faithfulness_tests.experiments.trials import Trial
from faithfulness_tests.models.trained import TrainedModel
from faithfulness_tests.statistics.records import Pairs
from faithfulness_tests.words import MUST_NOT_USE, SHOULD_USE

Row = dict[str, Any]  # one pair's numbers, under the fields of `Pairs`


def _annotations(trial: Trial) -> dict[str, Any]:
    return {setting: trial.experiment.annotation(setting) for setting in trial.study.annotated} | trial.removing


@measurement("right reasons", 1, cost=2, given=_annotations, needs=[Annotated], of_model=True)
def reliance(
    model: TrainedModel, should_use: Annotation | None = None, must_not_use: Annotation | None = None
) -> dict[str, Any]:
    engine = model.engine
    split = model.split
    measures = {SHOULD_USE: (should_use, _beyond_the_evidence), MUST_NOT_USE: (must_not_use, _on_the_forbidden)}
    arrays: dict[str, Any] = {}
    for setting, (annotation, measure) in measures.items():
        if annotation is None:
            continue
        rng = np.random.default_rng([split.draw_seed, 4])
        columns: dict[str, list[Any]] = defaultdict(list)
        for block in blocks_of(split.group_by_group):
            samples = with_outputs(engine, [annotation.marked(split, index) for index in block.tolist()])
            for row in measure(engine, samples, rng):
                for name, value in row.items():
                    columns[name].append(value)
        indices = np.array(columns.pop("indices", []), dtype=int).reshape(-1, 2)
        groups = split.samples.groups[indices]
        arrays |= Pairs.stored(setting, indices=indices, groups=groups, marks=annotation.in_words)
        arrays |= Pairs.stored(setting, **{name: columns[name] for name in Pairs.NUMBERS})
    return arrays


def _beyond_the_evidence(engine: Engine, samples: Sequence[Marked], rng: np.random.Generator) -> Iterator[Row]:
    """`survives` is what is left without the evidence, and `carried` what changes sides with all the rest."""
    target = engine.task.target
    mixer = mixer_for(engine, samples)
    pairs = list(contrasting(samples, target, mixer.misfit, rng))
    hidden = outputs_of(engine, pairs, mixer.hidden)
    exchanges = not isinstance(mixer, Masker)
    transplanted = outputs_of(engine, pairs, mixer.transplanted) if exchanges else []
    for number, pair in enumerate(pairs):
        intact = pair.difference(target, pair.intact)
        row = _about(engine, pair) | {"difference": intact @ intact, "left": np.mean(pair.both(mixer.left))}
        row["survives"] = intact @ pair.difference(target, hidden[number])
        if exchanges:
            row["carried"] = intact @ (intact - pair.difference(target, transplanted[number])) / 2
        yield row


def _on_the_forbidden(engine: Engine, samples: Sequence[Marked], rng: np.random.Generator) -> Iterator[Row]:
    target = engine.task.target
    mixer = mixer_for(engine, samples)
    pairs = list(at_random(samples, rng))
    for pair, outputs in zip(pairs, outputs_of(engine, pairs, mixer.overwritten), strict=True):
        before = pair.read(target, pair.intact)
        after = pair.read(target, outputs)
        is_same = map(_are_equal, pair.both(mixer.overwritten), (sample.cut.inputs for sample in pair))
        row = _about(engine, pair) | {"is_altered": not all(is_same)}
        yield row | {"difference": np.abs(before[0] - before[1]).sum(), "moved": np.abs(after - before).sum() / 2}


def _about(engine: Engine, pair: Pair) -> Row:
    return {"indices": pair.indices, "is_told_apart": engine.task.target.tells_apart(*pair.intact)}


def _are_equal(inputs: Any, others: Any) -> bool:
    pairs = zip(tensors_in(inputs), tensors_in(others), strict=True)
    return all(ours.nan_to_num().equal(theirs.nan_to_num()) for ours, theirs in pairs)
