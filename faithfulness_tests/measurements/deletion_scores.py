"""The symmetric relevance gain (Blücher, Vielhaben and Strodthoff, 2024) of one map, on some samples."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.measurements.feature_saliency import features_of
from faithfulness_tests.measurements.trained import TrainedModel
from faithfulness_tests.saliency.features import Features
from faithfulness_tests.saliency.gradients import plainly
from faithfulness_tests.saliency.inputs import as_one_batch, main_input, of_samples, tensors_in
from faithfulness_tests.saliency.repeatable import same_draws

SHARES = (0.1, 0.3, 0.5)
Arrays = Mapping[str, np.ndarray]


def measure_outputs(model: TrainedModel, measured: np.ndarray) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for indices in model.split.batches(measured):
        outputs = outputs_for(model, [model.split.load(indices)[0]], len(indices))
        result |= {str(index): output.cpu().numpy() for index, output in zip(indices, outputs, strict=True)}
    return result


def measure_scores(
    model: TrainedModel,
    measured: np.ndarray,
    originals: Arrays,
    axis: int,
    removal: str,
    blind: str | None = None,
    saliency: Arrays | None = None,
    mask: str = "",
    of_another: bool = False,
    remove: object = None,  # the task's own, which is given only to be part of the key
) -> dict[str, Any]:
    """Of the task's blind map of that name, or else of a mask's `saliency`: each sample's own, or another's."""
    split, task = model.split, model.task
    # Drawn samples lie group by group, so those half a piece apart belong to different groups.
    sources = dict(zip(measured, np.roll(measured, len(measured) // 2) if of_another else measured, strict=True))

    def values(index: int, inputs: Any, features: Features) -> np.ndarray:
        if blind and (blind_map := task.blind_maps(features)[blind]):
            return features.pooled(blind_map(split.samples, index, main_input(inputs)[0]))
        assert saliency
        found = saliency[f"saliency/{mask}/{sources[index]}"]
        return found[np.arange(features.count) * len(found) // features.count]

    scores: dict[int, float] = {}
    for indices in split.batches(measured):
        scores |= _scores(model, indices, originals, axis, removal, values)
    return {"scores": [scores[index] for index in measured]}


def counts_removed(features: int, shares: Sequence[float] = SHARES) -> list[int]:
    """At least one feature goes, and one stays."""
    return [min(max(round(share * features), 1), features - 1) for share in shares]


def ranking(values: np.ndarray, seed: int, index: int) -> np.ndarray:
    """From the highest feature to the lowest. Ties fall at random, and alike for every map of one sample."""
    shuffled = np.random.default_rng([seed, index]).permutation(len(values))
    return shuffled[np.argsort(-values[shuffled], kind="stable")]


@torch.no_grad()
def outputs_for(model: TrainedModel, batches: Sequence[Any], most: int) -> list[Tensor]:
    """Each sample's output. Batches of one shape are run together, up to `most` at a time."""
    by_shape: dict[str, list[int]] = defaultdict(list)
    for number, inputs in enumerate(batches):
        by_shape[repr([tensor.shape for tensor in tensors_in(inputs)])].append(number)
    found: dict[int, Sequence[Tensor]] = {}
    for numbers in by_shape.values():
        for together in np.array_split(numbers, -(-len(numbers) // most)):
            with plainly(), same_draws(model.split.draw_seed, model.split.device):
                outputs = model.forward(as_one_batch([batches[number] for number in together])).float()
            if not outputs.isfinite().all():
                raise FloatingPointError("The model returns NaN or infinity when parts of its input are removed.")
            found |= dict(zip(together, outputs.chunk(len(together)), strict=True))
    return [output for number in range(len(batches)) for output in found[number]]


def _scores(
    model: TrainedModel,
    indices: np.ndarray,
    originals: Arrays,
    axis: int,
    removal: str,
    values: Callable[[int, Any, Features], np.ndarray],
) -> dict[int, float]:
    split, batch = model.split, model.split.load(indices)[0]
    reduced: list[Any] = []
    terms: list[tuple[int, float]] = []  # whose each reduced input is, and its weight in that sample's score
    for row, index in enumerate(indices):
        inputs = of_samples(batch, slice(row, row + 1))
        features = features_of(split, index, inputs, axis)
        order = ranking(values(index, inputs, features), split.draw_seed, index)
        counts, repeats = np.unique(
            [count for count in counts_removed(features.count) if count > 0], return_counts=True
        )
        places = [features.places(ranked[:count]) for count in counts for ranked in (order, order[::-1])]
        reduced += model.task.without(split.samples, inputs, features, places, removal)
        terms += [(index, sign * repeat / len(SHARES)) for repeat in repeats for sign in (1, -1)]
    scores = dict.fromkeys(indices, 0.0)
    for (index, weight), output in zip(
        terms, outputs_for(model, reduced, split.samples.batch_size(indices)), strict=True
    ):
        original = torch.from_numpy(originals[str(index)]).to(output)
        scores[index] += weight * float(model.task.change_by_deletion(output[None], original[None])[0])
    return scores
