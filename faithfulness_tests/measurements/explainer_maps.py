"""An explainer's maps, pooled to features: its own, and those that it gives when one of its arguments changes.

Each result has the form of `measure_saliency`.
"""

from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.data.inputs import of_samples
from faithfulness_tests.measurements.cascade import Scrambler
from faithfulness_tests.measurements.targets import originals_of, other_class, predictions_in
from faithfulness_tests.models.trained import TrainedModel
from faithfulness_tests.saliency.removals import cut, explained_axis
from faithfulness_tests.statistics.words import ATTRIBUTION
from faithfulness_tests.store.store import Arrays

MAP = f"saliency/{ATTRIBUTION}/"  # before a sample's index


def measure_maps(model: TrainedModel, measured: np.ndarray, originals: Arrays) -> dict[str, Any]:
    """`range` has their least and greatest value, before pooling."""
    result: dict[str, Any] = {}
    extremes: list[float] = []
    for indices in model.split.batches(measured, model.max_batch):
        inputs = model.split.load(indices)[0]
        values = _explained(model, indices, inputs, _predicted(originals, indices))
        result |= _pooled(model, indices, inputs, values) | {f"axis/{ATTRIBUTION}": explained_axis(inputs)}
        extremes += [float(values.min()), float(values.max())]
    return result | {"range": [min(extremes), max(extremes)]} | model.layer_read()


def measure_retrained_maps(model: TrainedModel, measured: np.ndarray, originals: Arrays) -> dict[str, Any]:
    """Of another model, for the targets that the first one's `originals` give."""
    result: dict[str, Any] = {}
    for indices in model.split.batches(measured, model.max_batch):
        result |= _control_maps(model, indices, model.split.load(indices)[0], _predicted(originals, indices))
    return result


def measure_other_class_maps(
    model: TrainedModel, measured: np.ndarray, originals: Arrays, **first_outputs: Arrays
) -> dict[str, Any]:
    split, predictions = model.split, predictions_in(first_outputs.values())
    result: dict[str, Any] = {}
    for indices in split.batches(measured, model.max_batch):
        outputs = zip(originals_of(originals, indices), indices, strict=True)
        others = [other_class(output, predictions, split.draw_seed, index) for output, index in outputs]
        result |= _control_maps(model, indices, split.load(indices)[0], others)
    return result


def measure_scrambled_maps(
    model: TrainedModel, measured: np.ndarray, originals: Arrays, saliency: Arrays
) -> dict[str, Any]:
    """Each sample meets weights of its own, so that its score is independent of the others'."""
    split, scrambler = model.split, Scrambler(model.model, model.generator())
    result: dict[str, Any] = {"has_weights": bool(scrambler.parameters), "calls_model": False}
    for indices in split.batches(measured, model.max_batch):
        inputs, targets = split.load(indices)[0], _predicted(originals, indices)
        calls_model, is_separable = _habits(model, indices, inputs, targets, saliency)
        result["calls_model"] |= calls_model
        for rows in [slice(row, row + 1) for row in range(len(indices))] if is_separable else [slice(len(indices))]:
            with scrambler.scrambled([*split.entropy, indices[rows.start or 0]]):
                result |= _control_maps(model, indices[rows], of_samples(inputs, rows), targets[rows])
    return result


def _habits(
    model: TrainedModel, indices: np.ndarray, inputs: Any, targets: list[int], saliency: Arrays
) -> tuple[bool, bool]:
    """Whether the explainer calls its model, and whether it gives a sample alone the map that it gives it in a batch.

    If it doesn't, explaining each sample alone would change the map, and that would pass for the weights' doing.
    """
    assert model.explainer
    if model.explainer.built_in or "skipped" in saliency:
        return True, True
    modules, last = list(model.model.modules()), slice(len(indices) - 1, len(indices))
    hookable = [module for module in modules if not isinstance(module, torch.jit.ScriptModule)]
    calls: list[None] = []
    with ExitStack() as hooks:
        for module in hookable:
            hooks.enter_context(module.register_forward_pre_hook(lambda *_: calls.append(None)))
        try:
            [(name, alone)] = _control_maps(model, indices[last], of_samples(inputs, last), targets[last]).items()
            is_separable = np.allclose(alone, saliency[name], atol=1e-3 * np.abs(saliency[name]).max(initial=0))
        except Exception:  # it needs a batch
            is_separable = False
    return bool(calls) or hookable != modules, is_separable


def _control_maps(model: TrainedModel, indices: np.ndarray, inputs: Any, targets: list[int]) -> dict[str, Any]:
    """One that holds NaN marks nothing: many methods divide by the largest value of a map that is blank."""
    try:
        return _pooled(model, indices, inputs, _explained(model, indices, inputs, targets))
    except FloatingPointError:
        cuts = cut(model.split, indices, inputs, explained_axis(inputs))
    if len(cuts) == 1:
        return {f"{MAP}{indices[0]}": np.zeros(cuts[0].features.count)}
    result: dict[str, Any] = {}
    for sample, target in zip(cuts, targets, strict=True):
        result |= _control_maps(model, np.array([sample.index]), sample.inputs, [target])
    return result


def _predicted(originals: Arrays, indices: np.ndarray) -> list[int]:
    return [int(output.argmax()) for output in originals_of(originals, indices)]


def _explained(model: TrainedModel, indices: np.ndarray, inputs: Any, targets: list[int]) -> Tensor:
    return model.explain(inputs, torch.tensor(targets, device=model.split.device), indices)[ATTRIBUTION].values


def _pooled(model: TrainedModel, indices: np.ndarray, inputs: Any, values: Tensor) -> dict[str, Any]:
    cuts = cut(model.split, indices, inputs, explained_axis(inputs))
    return {f"{MAP}{sample.index}": sample.features.pooled(own) for sample, own in zip(cuts, values, strict=True)}
