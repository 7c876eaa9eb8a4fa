"""A few samples for the report's viewer: each with its saliency and a control, and what the model makes of both."""

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from faithfulness_tests.data.inputs import as_array, of_samples
from faithfulness_tests.experiments.trials import Trial
from faithfulness_tests.measurements.deletion_scores import counts_removed, ranking
from faithfulness_tests.measurements.feature_saliency import placed
from faithfulness_tests.measurements.measurement import measurement
from faithfulness_tests.models.trained import Batch, TrainedModel
from faithfulness_tests.problems import NotApplicable
from faithfulness_tests.saliency.masks import permuted
from faithfulness_tests.saliency.places import enlarged
from faithfulness_tests.saliency.removals import outputs_without
from faithfulness_tests.statistics.words import ATTRIBUTION
from faithfulness_tests.store.recipes import key_of

FINEST_MAP = 56  # cells along a side
SHARE_REMOVED = 0.3


def _what_is_shown(trial: Trial) -> dict[str, Any]:
    task, samples, shown = trial.study.task, trial.split.samples, trial.split.test.tolist()
    wording = [[samples.names and samples.names[k], samples.credits.get(k, "")] for k in shown]
    wording += [[repr(samples.classes), repr(task.words)]]
    return {"picture": task.picture, "wording": key_of({"wording": wording})} | trial.removing


@measurement("examples", 1, cost=0.2, given=_what_is_shown)
def examples(model: TrainedModel, indices: np.ndarray) -> dict[str, Any]:
    """`described` is JSON, in which a name stands for each array."""
    arrays: dict[str, Any] = {}

    def kept(values: np.ndarray) -> str:
        arrays[name := f"array {len(arrays)}"] = values
        return name

    samples, task, described = model.split.samples, model.task, []
    for index in indices.tolist():
        batch = next(model.batches(np.array([index])))
        pictures, target = task.pictures(model.split, batch.inputs), of_samples(batch.targets, slice(1))
        panels = _of_explainer(model, batch) if model.explainer else _of_sites(model, batch)
        for panel in panels.values():
            panel["maps"] = {kind: [form, kept(values)] for kind, (form, values) in panel["maps"].items()}
        described.append({
            "index": index,
            "name": model.split.name_of(index),
            "credit": samples.credits.get(index, ""),
            "pictures": None if pictures is None else kept(pictures),
            "words": samples.words(index),
            "target": task.target.label_in_words(samples, target[0] if isinstance(target, Tensor) else target),
            "correction": task.target.correction(target[0]) if isinstance(target, Tensor) else None,
            "panels": panels,
        })  # fmt: skip
    return arrays | {"described": json.dumps(described)}


def _of_sites(model: TrainedModel, batch: Batch) -> dict[str, Any]:
    generator = model.generator()
    shuffled = {kind: permuted(mask, generator) for kind, mask in batch.masks.items()}
    control = replace(batch, masks=shuffled, outputs=model.predict(batch.inputs, shuffled)[0])
    shown = {"own": ("its own mask", batch), "control": ("its mask shuffled, as a control", control)}
    return {role: _panel(model, each, title) for role, (title, each) in shown.items()}


def _of_explainer(model: TrainedModel, batch: Batch) -> dict[str, Any]:
    """No map can be imposed, so each is shown with what deleting its highest features does."""
    mask, [sample] = batch.masks[ATTRIBUTION], model.split.cut(batch.indices, batch.inputs)
    control, title = permuted(mask, model.generator()), "the map shuffled, as a control"
    for name, blind in list(sample.features.blind_maps.items())[:1]:
        control, title = (
            mask.holding(blind(sample).view_as(mask.values).to(mask.values.device)),
            f"{name}, as a control",
        )
    panels = {}
    for role, (name, each) in {"own": ("its map", mask), "control": (title, control)}.items():
        panels[role] = _panel(model, replace(batch, masks={ATTRIBUTION: each}), name)
        highest = ranking(sample.pooled(each.values), model.split.draw_seed, sample.index)
        chosen = highest[: counts_removed(sample.count, [SHARE_REMOVED])[0]]
        with suppress(NotApplicable):
            [[reduced]] = outputs_without(model, [(sample, [chosen])])
            panels[role]["results"].append(_result(model, batch, f"without the top {SHARE_REMOVED:.0%}", reduced))
    return panels


def _panel(model: TrainedModel, batch: Batch, title: str) -> dict[str, Any]:
    maps = {kind: _shown(model, batch, kind) for kind in batch.masks}
    return {"title": title, "maps": maps, "results": [_result(model, batch, "", batch.outputs[0])]}


def _shown(model: TrainedModel, batch: Batch, kind: str) -> tuple[str, np.ndarray]:
    """Its form, which is "grid", "words", "places" or "cells", and its values."""
    if not (found := placed(model, batch, kind)):
        layer = batch.masks[kind].by_layer()[-1]
        return "cells", as_array(layer.values[0].mean(0))
    places, weights = found
    if places.grid:
        size = tuple(min(side, FINEST_MAP) for side in places.grid)
        return "grid", as_array(enlarged(weights, size)[0]).astype(np.float32)
    if model.split.samples.words(batch.indices[0]):
        return "words", model.split.cut(batch.indices, batch.inputs)[0].pooled(weights[0], flat_as_zero=False)
    return "places", as_array(weights[0])


def _result(model: TrainedModel, batch: Batch, condition: str, output: Tensor) -> dict[str, Any]:
    error = float(batch.error(output[None])[0])
    return {
        "condition": condition,
        "output": model.task.target.output_in_words(model.split.samples, output),
        "error": "" if np.isnan(error) else model.task.words.amount(error),
        "correction": model.task.target.correction(output),
    }
