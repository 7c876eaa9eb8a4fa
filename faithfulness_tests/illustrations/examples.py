"""A few samples for the report's viewer: each with its saliency and its controls, and what the model makes of them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.criteria.deletion.intact import count_of_scores, known_outputs, with_other_classes
from faithfulness_tests.criteria.deletion.maps import Maps, placed
from faithfulness_tests.criteria.deletion.scoring import by_salience, counts_removed
from faithfulness_tests.criteria.measurement import measurement
from faithfulness_tests.data.inputs import as_array, of_samples, resized
from faithfulness_tests.engine.agreeing import unlearned
from faithfulness_tests.engine.engine import Engine
from faithfulness_tests.experiments.trials import Trial
from faithfulness_tests.explainers.explainer import as_mask
from faithfulness_tests.features.features import FINEST_MAP, OVER_A_GRID, Cut, View
from faithfulness_tests.features.removals import Removals, without
from faithfulness_tests.models.trained import Batch, TrainedModel
from faithfulness_tests.problems import NotApplicable
from faithfulness_tests.sites.masks import CONTROLS, Mask
from faithfulness_tests.sites.places import on_features
from faithfulness_tests.store.recipes import key_of
from faithfulness_tests.store.store import Arrays
from faithfulness_tests.words import ANOTHER_SAMPLE, ATTRIBUTION, OTHER_CLASS, RANDOM, SCRAMBLED

SHARE_REMOVED = 0.3
BySample = dict[int, np.ndarray]  # a number per feature
Panel = dict[str, Any]  # a control's has the `control` and `mask` that its comparisons have


class Reduction(NamedTuple):
    """It is a sample without some features. What the model makes of it belongs among one panel's `results`."""

    batch: Batch
    removal: Removals
    condition: str
    results: list[dict[str, Any]]

    @property
    def name(self) -> tuple[int, bytes]:
        return self.removal.cut.index, self.removal.keep.tobytes()


def what_is_shown(trial: Trial) -> dict[str, Any]:
    task = trial.study.task
    samples = trial.split.samples
    shown = trial.split.test.tolist()
    wording = [[samples.names and samples.names[index], samples.credits.get(index, "")] for index in shown]
    wording += [[repr(samples.classes), repr(task.words)]]
    return {"picture": task.picture, "wording": key_of({"wording": wording})} | trial.removing


@measurement("examples", 6, cost=0.2, given=what_is_shown)
def examples(
    model: TrainedModel,
    indices: np.ndarray,
    with_controls: Sequence[int] = (),
    dear: Sequence[str] = (),
    first_intact: Sequence[Arrays] = (),
    own_maps: Sequence[Arrays] = (),
    scrambled_maps: Sequence[Arrays] = (),
    other_class_maps: Sequence[Arrays] = (),
    known: Mapping[str, Any] = {},
) -> dict[str, Any]:
    """`described` is JSON, in which a name stands for each array. `dear` are the controls that run an explainer.

    The other inputs are what measuring has stored. A map or an output that is among them isn't made again.
    """
    arrays: dict[str, Any] = {}

    def kept(values: np.ndarray) -> str:
        name = f"array {len(arrays)}"
        arrays[name] = values
        return name

    samples = model.split.samples
    task = model.task
    described: list[dict[str, Any]] = []
    own = Maps(*own_maps).values[ATTRIBUTION]
    stored = {SCRAMBLED: scrambled_maps, OTHER_CLASS: other_class_maps}
    dear_maps = {control: Maps(*stored[control]).values[ATTRIBUTION] for control in dear}
    outputs = known_outputs(known)
    batches = [_batch_of(model, index, own, outputs) for index in indices.tolist()]
    reductions: list[Reduction] = []
    for index, batch in zip(indices.tolist(), batches, strict=True):
        label = None if task.is_unlabelled(batch.targets) else of_samples(batch.targets, slice(1))
        if isinstance(label, Tensor):
            label = label[0]
        if model.explainer:
            panel_of = partial(_of_map, model, batch, reductions)
            own_panel = panel_of(batch.masks[ATTRIBUTION], "its map", _explained_class(model, batch))
            other_batches = [other for other in batches if other is not batch]
            control_maps = _of_explainer(model, batch, other_batches, dear_maps, first_intact)
            controls: Iterator[Panel] = (
                panel_of(mask, name, about) | {"control": name, "mask": ATTRIBUTION}
                for name, mask, about in control_maps
            )
        else:
            own_panel = _panel(model, batch, "its own mask")
            controls = _of_sites(model, batch)
        described.append({
            "index": index,
            "name": model.split.name_of(index),
            "credit": samples.credits.get(index, ""),
            "pictures": model.split.pictures(batch.inputs),
            "words": samples.words(index),
            "target": "" if label is None else task.scorer.label_in_words(samples, label),
            "correction": task.scorer.correction(label) if isinstance(label, Tensor) else None,
            "own": own_panel,
            "controls": list(controls) if index in with_controls else [],
        })  # fmt: skip
    with suppress(NotApplicable):
        _add_results(model, reductions)
    text = json.dumps(described, default=kept)
    return arrays | {"described": text}


def _batch_of(model: TrainedModel, index: int, stored: BySample, outputs: Mapping[int, np.ndarray]) -> Batch:
    split = model.split
    indices = np.array([index])
    if not model.explainer:
        return next(model.batches(indices))
    inputs, targets = split.load(indices)
    if index in outputs:
        intact = torch.from_numpy(outputs[index][None]).to(split.device)
    else:
        intact, _ = TrainedModel(model.engine).predict(inputs)
    if index in stored:
        [cut] = split.cut(indices, inputs)
        masks = {ATTRIBUTION: as_mask([cut.spread(stored[index])], [cut], split.device)}
    else:
        masks = model.explain(inputs, model.task.target.chosen(intact, targets), intact, indices)
    return Batch(split, indices, inputs, targets, intact, masks)


def _of_sites(model: TrainedModel, batch: Batch) -> Iterator[Panel]:
    """One mask is replaced at a time, as in WP1."""
    generator = model.generator()
    for kind, mask in batch.masks.items():
        for name, control in CONTROLS.items():
            masks = batch.masks | {kind: control(mask, generator)}
            panel = _panel(model, replace(batch, masks=masks), f"a {name} {kind} mask")
            result = _result(model, batch, "", model.predict(batch.inputs, masks)[0][0])
            yield panel | {"results": [result], "control": name, "mask": kind}


def _of_explainer(
    model: TrainedModel, batch: Batch, others: list[Batch], dear: dict[str, BySample], first_intact: Sequence[Arrays]
) -> Iterator[tuple[str, Mask, str]]:
    """Yield each control's name, its map, and the class that it is about."""
    mask = batch.masks[ATTRIBUTION]
    [cut] = model.split.cut(batch.indices, batch.inputs)
    cut = replace(cut, intact=batch.outputs)
    target = model.task.target

    def like_own(weights: Tensor) -> Mask:
        return mask.holding(weights.reshape(mask.values.shape).to(mask.values))

    def asked_again(engine: Engine, classes: Tensor) -> Mask:
        assert model.explainer
        return engine.maps(model.explainer, [cut], classes, is_control=True)

    noise = np.random.default_rng([model.split.draw_seed, cut.index]).random(cut.count)
    control_maps = {name: like_own(blind(cut)) for name, blind in cut.features.blind_maps(cut.samples).items()}
    control_maps[RANDOM] = like_own(cut.spread(noise))
    other_maps = [other_batch.masks[ATTRIBUTION] for other_batch in others]
    alike = [other_map for other_map in other_maps if other_map.values.shape == mask.values.shape]
    if alike and cut.features.are_alike:
        control_maps[ANOTHER_SAMPLE] = alike[0]
    chosen = target.chosen(batch.outputs)
    count = count_of_scores(target, batch.outputs[0])
    about: dict[str, str] = {}
    for control, by_sample in dear.items():
        if cut.index in by_sample:
            control_maps[control] = like_own(cut.spread(by_sample[cut.index]))
    if SCRAMBLED in dear and SCRAMBLED not in control_maps:  # a control that fails is the verdict's to report
        assert model.explainer
        seed = [*model.split.entropy, cut.index]
        with suppress(Exception), unlearned(model.engine, model.explainer, batch.inputs, seed) as (scrambled, _):
            control_maps[SCRAMBLED] = asked_again(scrambled, chosen)
    if OTHER_CLASS in dear and count > 1:
        [with_other] = with_other_classes(model.split, [cut], first_intact)
        assert with_other.other_class is not None
        about[OTHER_CLASS] = target.class_in_words(model.split.samples, with_other.other_class)
        if OTHER_CLASS not in control_maps:
            with suppress(Exception):
                control_maps[OTHER_CLASS] = asked_again(model.engine, chosen.new_tensor([with_other.other_class]))
    for name, control_map in control_maps.items():
        yield name, control_map, about.get(name, "")


def _explained_class(model: TrainedModel, batch: Batch) -> str:
    assert model.explainer
    target = model.task.target
    name = target.class_in_words(model.split.samples, int(target.chosen(batch.outputs, batch.targets)))
    return name if model.explainer.traits.takes_a_class or not name else f"no class, but it is scored for {name}"


def _of_map(
    model: TrainedModel, batch: Batch, reductions: list[Reduction], mask: Mask, title: str, about: str
) -> Panel:
    """No map can be imposed, so each is shown with what removing its highest features does, and its lowest.

    Those are added to `reductions`, which run together in the end.
    """
    panel = _panel(model, replace(batch, masks={ATTRIBUTION: mask}), title)
    [cut] = model.split.cut(batch.indices, batch.inputs)
    count, removed = _removed(cut)
    order = by_salience(cut.pooled(mask.values), model.split.draw_seed, cut.index)
    for end, gone in {"top": order[:count], "bottom": order[-count:]}.items():
        reductions.append(Reduction(batch, without(cut, gone), f"without the {end} {removed}", panel["results"]))
    return panel | {"about": about}


def _add_results(model: TrainedModel, reductions: list[Reduction]) -> None:
    """Maps often agree on what to remove, and that runs once."""
    distinct = {reduction.name: reduction.removal for reduction in reductions}
    if not distinct:
        return
    outputs = dict(zip(distinct, model.engine.outputs(list(distinct.values())), strict=True))
    for reduction in reductions:
        [output] = outputs[reduction.name].to(reduction.batch.outputs)
        reduction.results.append(_result(model, reduction.batch, reduction.condition, output))


def _removed(cut: Cut) -> tuple[int, str]:
    if cut.features.are_few:
        return 1, cut.features.noun
    return counts_removed(cut.count, [SHARE_REMOVED])[0], f"{SHARE_REMOVED:.0%}"


def _panel(model: TrainedModel, batch: Batch, title: str) -> Panel:
    maps: list[View] = []
    for kind in batch.masks:
        maps += [view | {"mask": kind} for view in _views(model, batch, kind)]
    captions = model.split.samples.captions(int(batch.indices[0]))
    results = [_result(model, batch, "", batch.outputs[0])]
    return {"title": title, "maps": maps, "results": results, "captions": captions, "about": ""}


def _views(model: TrainedModel, batch: Batch, kind: str) -> list[View]:
    outline = model.task.target.outline(batch.outputs)
    if outline is not None:
        outline = outline[0]
    mask = batch.masks[kind]
    if model.explainer:
        [cut] = model.split.cut(batch.indices, batch.inputs)
        return cut.features.views(cut, mask.values.reshape(cut.ids.shape), outline)
    placement = placed(model, batch, kind)
    if not placement:
        return [{"form": "cells", "values": as_array(mask.by_layer()[-1].values[0].mean(0))}]
    places, [weights] = placement
    axis = OVER_A_GRID if places.grid else places.axes[0]
    [cut] = model.split.cut(batch.indices, batch.inputs, axis)
    per_place = on_features(cut, places, weights)
    if per_place is None:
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
