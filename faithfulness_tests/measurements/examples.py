"""A few samples for the report's viewer: each with its saliency and a control, and what the model makes of both."""

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from faithfulness_tests.data.inputs import as_array, of_samples, resized
from faithfulness_tests.experiments.trials import Trial
from faithfulness_tests.features.features import FINEST_MAP, OVER_A_GRID, View
from faithfulness_tests.measurements.deletion_scores import counts_removed, ranking
from faithfulness_tests.measurements.feature_saliency import placed
from faithfulness_tests.measurements.measurement import measurement
from faithfulness_tests.models.trained import Batch, TrainedModel
from faithfulness_tests.problems import NotApplicable
from faithfulness_tests.saliency.masks import permuted
from faithfulness_tests.saliency.places import on_features
from faithfulness_tests.saliency.removals import outputs_without
from faithfulness_tests.statistics.words import ATTRIBUTION
from faithfulness_tests.store.recipes import key_of

SHARE_REMOVED = 0.3


def _what_is_shown(trial: Trial) -> dict[str, Any]:
    task, samples, shown = trial.study.task, trial.split.samples, trial.split.test.tolist()
    wording = [[samples.names and samples.names[k], samples.credits.get(k, "")] for k in shown]
    wording += [[repr(samples.classes), repr(task.words)]]
    return {"picture": task.picture, "wording": key_of({"wording": wording})} | trial.removing


@measurement("examples", 3, cost=0.2, given=_what_is_shown)
def examples(model: TrainedModel, indices: np.ndarray) -> dict[str, Any]:
    """`described` is JSON, in which a name stands for each array."""
    arrays: dict[str, Any] = {}

    def kept(values: np.ndarray) -> str:
        arrays[name := f"array {len(arrays)}"] = values
        return name

    samples, task, described = model.split.samples, model.task, []
    for index in indices.tolist():
        batch = next(model.batches(np.array([index])))
        label = None if task.is_unlabelled(batch.targets) else of_samples(batch.targets, slice(1))
        label = label[0] if isinstance(label, Tensor) else label
        described.append({
            "index": index,
            "name": model.split.name_of(index),
            "credit": samples.credits.get(index, ""),
            "pictures": model.split.pictures(batch.inputs),
            "words": samples.words(index),
            "target": "" if label is None else task.scorer.label_in_words(samples, label),
            "correction": task.scorer.correction(label) if isinstance(label, Tensor) else None,
            "panels": _of_explainer(model, batch) if model.explainer else _of_sites(model, batch),
        })  # fmt: skip
    text = json.dumps(described, default=kept)
    return arrays | {"described": text}


def _of_sites(model: TrainedModel, batch: Batch) -> dict[str, Any]:
    generator = model.generator()
    shuffled = {kind: permuted(mask, generator) for kind, mask in batch.masks.items()}
    control = _panel(model, replace(batch, masks=shuffled), "its mask shuffled, as a control")
    control["results"] = [_result(model, batch, "", model.predict(batch.inputs, shuffled)[0][0])]
    return {"own": _panel(model, batch, "its own mask"), "control": control}


def _of_explainer(model: TrainedModel, batch: Batch) -> dict[str, Any]:
    """No map can be imposed, so each is shown with what deleting its highest features does."""
    mask, [sample] = batch.masks[ATTRIBUTION], model.split.cut(batch.indices, batch.inputs)
    control, title = permuted(mask, model.generator()), "the map shuffled, as a control"
    for name, blind in list(sample.features.blind_maps(sample.samples).items())[:1]:
        control, title = mask.holding(blind(sample).reshape(mask.values.shape).to(mask.values)), f"{name}, as a control"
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
    maps = [view | {"mask": kind} for kind in batch.masks for view in _views(model, batch, kind)]
    return {"title": title, "maps": maps, "results": [_result(model, batch, "", batch.outputs[0])]}


def _views(model: TrainedModel, batch: Batch, kind: str) -> list[View]:
    outline = model.task.target.outline(batch.outputs)
    outline, mask = None if outline is None else outline[0], batch.masks[kind]
    if model.explainer:
        [cut] = model.split.cut(batch.indices, batch.inputs)
        return cut.features.views(cut, mask.values.reshape(cut.ids.shape), outline)
    if not (found := placed(model, batch, kind)):
        return [{"form": "cells", "values": as_array(mask.by_layer()[-1].values[0].mean(0))}]
    places, [weights] = found
    [cut] = model.split.cut(batch.indices, batch.inputs, OVER_A_GRID if places.grid else places.axes[0])
    if (per_place := on_features(cut, places, weights)) is None:
        return [{"form": "places", "values": as_array(weights.flatten())}]
    views = cut.features.views(cut, per_place, outline)
    if views[0]["form"] == "grid" and places.grid and not places.depth:  # its own cells, which may not divide evenly
        views[0]["values"] = as_array(resized(weights, [min(side, FINEST_MAP) for side in places.grid]))
    return views


def _result(model: TrainedModel, batch: Batch, condition: str, output: Tensor) -> dict[str, Any]:
    error = float(batch.error(output[None])[0])
    return {
        "condition": condition,
        "output": model.task.target.output_in_words(model.split.samples, output, batch.outputs[0]),
        "error": "" if np.isnan(error) else model.task.words.amount(error),
        "correction": model.task.scorer.correction(output),
    }
