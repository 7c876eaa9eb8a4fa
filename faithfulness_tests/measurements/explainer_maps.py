"""An explainer's maps, pooled to features: its own, and those that it gives when one of its arguments changes."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.data.inputs import as_one_batch
from faithfulness_tests.features.features import Cut
from faithfulness_tests.measurements.cascade import scrambler_of
from faithfulness_tests.measurements.feature_saliency import Saliency
from faithfulness_tests.measurements.measurement import measurement
from faithfulness_tests.measurements.outputs import classes_of, originals_of, other_classes_of
from faithfulness_tests.models.trained import TrainedModel
from faithfulness_tests.saliency.gradients import hooked
from faithfulness_tests.saliency.masks import Mask
from faithfulness_tests.statistics.words import ATTRIBUTION
from faithfulness_tests.store.store import Arrays

of_maps = measurement("explainer maps", 2)


@of_maps
def own_maps(model: TrainedModel, measured: np.ndarray, originals: Arrays) -> dict[str, Any]:
    """`range` has their least and greatest value, before pooling. `sums` are those of a method that must add up."""
    result, extremes, sums, passes = Saliency(), list[float](), list[list[float]](), 0.0
    for indices in model.split.batches(measured, model.max_batch):
        cuts = _cuts(model, indices, originals)
        mask = _explained(model, cuts, classes_of(model, originals, indices), is_control=False)
        result.values[ATTRIBUTION] |= _pooled(cuts, mask.values)
        result.axes[ATTRIBUTION] = model.task.features.axis(cuts[0].inputs)
        extremes += [float(mask.values.min()), float(mask.values.max())]
        assert mask.accounts
        sums, passes = sums + mask.accounts.sums, passes + mask.accounts.passes
    found = {"range": [min(extremes), max(extremes)], "passes": passes} | ({"sums": sums} if sums else {})
    return result.stored() | found | model.layer_read()


@of_maps
def control_maps(
    model: TrainedModel, measured: np.ndarray, originals: Arrays, first_outputs: list[Arrays] | None = None
) -> dict[str, Any]:
    """Of another model, for the classes that the first one's `originals` give. With `first_outputs`, for others."""
    result = Saliency()
    for indices in model.split.batches(measured, model.max_batch):
        classes = classes_of(model, originals, indices)
        classes = other_classes_of(model, originals, indices, first_outputs) if first_outputs else classes
        result.values[ATTRIBUTION] |= _or_blank(model, _cuts(model, indices, originals), classes)
    return result.stored()


@of_maps
def scrambled_maps(model: TrainedModel, measured: np.ndarray, originals: Arrays, saliency: Arrays) -> dict[str, Any]:
    """Each sample meets weights of its own, so that its score is independent of the others'."""
    split, scrambler = model.split, scrambler_of(model)
    result, calls_model = Saliency(), False
    for indices in split.batches(measured, model.max_batch):
        cuts, classes = _cuts(model, indices, originals), classes_of(model, originals, indices)
        calls, is_separable = _habits(model, cuts[-1], classes[-1], saliency)
        calls_model |= calls
        for rows in [slice(row, row + 1) for row in range(len(indices))] if is_separable else [slice(None)]:
            with scrambler.scrambled([*split.entropy, indices[rows][0]]):
                result.values[ATTRIBUTION] |= _or_blank(model, cuts[rows], classes[rows])
    return result.stored() | {"has_weights": bool(scrambler.parameters), "calls_model": calls_model}


def _habits(model: TrainedModel, cut: Cut, chosen: int, saliency: Arrays) -> tuple[bool, bool]:
    """Whether the explainer calls its model, and whether it gives a sample alone the map that it gives it in a batch.

    If it doesn't, explaining each sample alone would change the map, and that would pass for the weights' doing.
    """
    assert model.explainer
    if model.explainer.built_in or "skipped" in saliency:
        return True, True
    calls = [each for each in model.model.modules() if isinstance(each, torch.jit.ScriptModule)]  # no hook would tell
    with hooked(model.model.modules(), before=lambda module, _: calls.append(module)):
        try:
            alone, own = _or_blank(model, [cut], [chosen])[cut.index], Saliency(saliency).values[ATTRIBUTION][cut.index]
            is_separable = np.allclose(alone, own, atol=1e-3 * np.abs(own).max(initial=0))
        except Exception:  # it needs a batch
            is_separable = False
    return bool(calls), is_separable


def _or_blank(model: TrainedModel, cuts: list[Cut], classes: list[int]) -> dict[int, np.ndarray]:
    """A control's map that holds NaN marks nothing: many methods divide by the largest value of one that is blank."""
    try:
        return _pooled(cuts, _explained(model, cuts, classes, is_control=True).values)
    except FloatingPointError:
        if len(cuts) == 1:
            return {cuts[0].index: np.zeros(cuts[0].count)}
    return {cut.index: _or_blank(model, [cut], [own])[cut.index] for cut, own in zip(cuts, classes, strict=True)}


def _explained(model: TrainedModel, cuts: list[Cut], classes: list[int], is_control: bool) -> Mask:
    inputs, indices = as_one_batch([cut.inputs for cut in cuts]), np.array([cut.index for cut in cuts])
    intact, device = torch.cat([cut.intact for cut in cuts if cut.intact is not None]), model.split.device
    chosen = torch.tensor(classes, device=device)
    return model.explain(inputs, chosen, intact.to(device), indices, is_control=is_control)[ATTRIBUTION]


def _cuts(model: TrainedModel, indices: np.ndarray, originals: Arrays) -> list[Cut]:
    pairs = zip(model.split.cut(indices, model.split.load(indices)[0]), originals_of(originals, indices), strict=True)
    return [replace(cut, intact=output[None]) for cut, output in pairs]


def _pooled(cuts: list[Cut], values: Tensor) -> dict[int, np.ndarray]:
    return {cut.index: cut.pooled(own) for cut, own in zip(cuts, values, strict=True)}
