"""Without annotations: is there one place, column or word that decides the model's answer?"""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from faithfulness_tests.annotations.marking import Marked, marked_by, marked_features
from faithfulness_tests.criteria.deletion.maps import SIZE, Maps
from faithfulness_tests.criteria.measurement import measurement
from faithfulness_tests.criteria.reasons.pairs import (
    AT_ONCE,
    Pair,
    at_random,
    mixer_for,
    most_telling,
    outputs_of,
    with_outputs,
)
from faithfulness_tests.engine.engine import Engine
from faithfulness_tests.features.features import Cut
from faithfulness_tests.features.patches import Patches
from faithfulness_tests.models.trained import TrainedModel
from faithfulness_tests.statistics.ratios import Ratio
from faithfulness_tests.store.store import Arrays
from faithfulness_tests.tasks.splits import Split

CANDIDATES = 3
DECIDES = 1 / 4  # of the difference between two outputs, which a place must clearly carry
WORTH_MORE = 0.1  # a place that carries less in the pairs so far is given up
FIRST_LOOK = 16  # samples
MOST_SAMPLES = FIRST_LOOK + 2 * AT_ONCE
Place = int | str  # a feature's number, or a word
Carried = tuple[list[int], float, float]  # a pair's samples, what changes sides, and their whole difference


@measurement("deciding places", 1, of_model=True, given=lambda trial: trial.removing)
def deciding_places(model: TrainedModel, maps: Sequence[Arrays], owners: Sequence[str], alpha: float) -> dict[str, Any]:
    """`owners` names the explainer of each of the `maps`. The groups that choose the candidates don't test them."""
    split = model.split
    choosing = split.group_by_group[: len(split.test) // 2].tolist()
    by_explainer = []
    for owner in dict.fromkeys(owners):
        sizes = Maps(*(piece for piece, name in zip(maps, owners, strict=True) if name == owner)).values[SIZE]
        by_explainer.append({index: sizes[index] for index in choosing if index in sizes})
    cuts = {index: cut_of(split, index) for saliency in by_explainer for index in saliency}
    if not cuts:
        return {"described": "[]"}

    example = Counter(cut.count for cut in cuts.values()).most_common(1)[0][0]
    typical = next(cut for cut in cuts.values() if cut.count == example)
    groups = split.samples.groups
    rest = split.drawn[~np.isin(groups[split.drawn], groups[list(cuts)])]
    if typical.features.are_alike:  # a place is the same only in samples of one size
        rest = rest[split.samples.sizes[rest] == split.samples.sizes[typical.index]]
    candidates = _most_salient(by_explainer, cuts, typical)
    ratios, carried = _tested(model.engine, candidates, rest, alpha / CANDIDATES)

    rows = []
    for place, ratio in ratios.items():
        low = ratio.low(alpha / CANDIDATES)
        if low > DECIDES:
            indices, parts, _ = zip(*carried[place], strict=True)
            row = {"place": place, "name": _in_words(typical, place), "share": ratio.value, "low": low}
            rows.append(row | {"pairs": ratio.pairs, "shown": most_telling(indices, parts)})
    return {"described": json.dumps(sorted(rows, key=lambda row: -row["share"]))}


def cut_of(split: Split, index: int) -> Cut:
    indices = np.array([index])
    return split.cut(indices, split.load(indices)[0])[0]


def marked_at(cut: Cut, place: Place) -> Marked:
    if isinstance(place, str):
        return marked_by(cut, [place], "A word")
    return marked_features(cut, np.arange(cut.count) == place)


def _most_salient(by_explainer: list[dict[int, np.ndarray]], cuts: dict[int, Cut], typical: Cut) -> list[Place]:
    """Each place counts by the explainer that weighs it most, so that a poor explainer can't hide it."""
    best: Counter[Place] = Counter()
    for saliency in by_explainer:
        totals: Counter[Place] = Counter()
        for index, sizes in saliency.items():
            cut = cuts[index]
            places: Sequence[Place] = range(cut.count) if cut.features.are_alike else cut.features.names(cut)
            if len(places) == len(sizes) and sizes.any() and (cut.count == typical.count or not cut.features.are_alike):
                for place, share in zip(places, sizes / sizes.sum(), strict=True):
                    totals[place] += share / len(saliency)
        best |= totals
    return [place for place, _ in best.most_common(CANDIDATES)]


def _tested(
    engine: Engine, candidates: list[Place], rest: np.ndarray, alpha: float
) -> tuple[dict[Place, Ratio], dict[Place, list[Carried]]]:
    """Let pairs exchange each candidate, until it clearly decides or is given up."""
    split = engine.split
    rng = np.random.default_rng([split.draw_seed, 5])
    blocks = np.split(rng.permutation(rest)[:MOST_SAMPLES], [FIRST_LOOK, FIRST_LOOK + AT_ONCE])
    carried: dict[Place, list[Carried]] = {place: [] for place in candidates}
    ratios: dict[Place, Ratio] = {}
    for block in blocks:
        if not candidates or len(block) < 2:
            break
        samples = with_outputs(engine, [Marked(cut_of(split, index), []) for index in block.tolist()])
        pairs = list(at_random(samples, rng))
        for place in candidates:
            marked_pairs = [Pair(*(marked_at(sample.cut, place) for sample in pair)) for pair in pairs]
            carried[place] += _carried(engine, marked_pairs)
            if any(whole for *_, whole in carried[place]):
                indices, parts, wholes = map(np.array, zip(*carried[place], strict=True))
                ratios[place] = Ratio.of(parts, wholes, split.samples.groups[indices])
        promising = [place for place in candidates if place in ratios and ratios[place].value > WORTH_MORE]
        candidates = [place for place in promising if ratios[place].low(alpha / len(blocks)) <= DECIDES]
    return ratios, carried


def _carried(engine: Engine, pairs: list[Pair]) -> list[Carried]:
    target = engine.task.target
    marking = [pair for pair in pairs if not (pair.first.is_empty and pair.second.is_empty)]
    outputs = outputs_of(engine, marking, mixer_for(engine, marking[0]).overwritten) if marking else []
    exchanged = {tuple(pair.indices): output for pair, output in zip(marking, outputs, strict=True)}
    rows = []
    for pair in pairs:
        before = pair.difference(target, pair.intact)
        after = pair.difference(target, exchanged.get(tuple(pair.indices), pair.intact))
        rows.append((pair.indices, float(before @ (before - after) / 2), float(before @ before)))
    return rows


def _in_words(cut: Cut, place: Place) -> str:
    if isinstance(place, str):
        return f"the word “{place}”"
    parts = cut.features.parts_of(cut)
    for part in parts:
        if place < part.count:
            break
        place -= part.count
    features = part.features
    of_input = f" of {features.key!r}" if len(parts) > 1 else ""
    if names := features.names(part):
        return f"the {features.noun} “{names[place]}”"
    if isinstance(features, Patches) and features.axes == 2 and part.count == np.prod(features.counts):
        rows, columns = features.counts
        return f"the patch in row {place // columns + 1} of {rows}, column {place % columns + 1} of {columns}{of_input}"
    return f"{features.noun} {place + 1} of {part.count}{of_input}"
