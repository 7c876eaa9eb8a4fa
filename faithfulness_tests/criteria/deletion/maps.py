"""The maps that deletion scores, with a number per feature: a site's, an explainer's, and that explainer's controls."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.criteria.deletion.intact import classes_of, cuts_of, with_other_classes
from faithfulness_tests.criteria.measurement import measurement
from faithfulness_tests.criteria.reliance import rows_read
from faithfulness_tests.engine.agreeing import unlearned
from faithfulness_tests.engine.engine import Engine
from faithfulness_tests.explainers.explainer import Explainer
from faithfulness_tests.features.features import OVER_A_GRID, Cut, inputs_of
from faithfulness_tests.models.trained import Batch, TrainedModel
from faithfulness_tests.sites.lending import hooked
from faithfulness_tests.sites.places import Places, on_features, on_input
from faithfulness_tests.store.store import Arrays
from faithfulness_tests.words import ATTRIBUTION

SIZE = "size"  # in place of a mask's name: an explainer's map without its signs
of_an_explainer = measurement("explainer maps", 6)


class Maps:
    """`values` has a number per feature, by mask and sample. `axes` tell how each mask cuts the input."""

    def __init__(self, *pieces: Arrays) -> None:
        self.values: dict[str, dict[int, np.ndarray]] = defaultdict(dict)
        self.axes: dict[str, int] = {}
        for piece in pieces:
            for name, array in piece.items():
                field, _, rest = name.partition("/")
                if field == "saliency":
                    mask, _, index = rest.rpartition("/")
                    self.values[mask][int(index)] = array
                elif field == "axis" and all(name in other for other in pieces):
                    self.axes[rest] = int(array)

    def stored(self) -> dict[str, Any]:
        arrays: dict[str, Any] = {}
        for mask, by_sample in self.values.items():
            arrays |= {f"saliency/{mask}/{index}": values for index, values in by_sample.items()}
        return arrays | {f"axis/{mask}": axis for mask, axis in self.axes.items()}


@measurement("saliency", 2)
def site_maps(model: TrainedModel, measured: np.ndarray) -> dict[str, Any]:
    maps = Maps()
    unplaced = set()
    for batch in model.batches(measured):
        for kind in batch.masks:
            placement = placed(model, batch, kind)
            if not placement:
                unplaced.add(kind)
                continue
            places, batch_weights = placement
            maps.axes[kind] = OVER_A_GRID if places.grid else places.axes[0]
            cuts = model.split.cut(batch.indices, batch.inputs, maps.axes[kind])
            for cut, weights in zip(cuts, batch_weights, strict=True):
                per_place = on_features(cut, places, weights)
                if per_place is None:
                    unplaced.add(kind)
                else:
                    maps.values[kind][cut.index] = cut.pooled(per_place)
    # A gate's channels may match a few samples' length by chance, so a mask has places in all samples or in none.
    maps.axes = {kind: axis for kind, axis in maps.axes.items() if kind not in unplaced}
    return maps.stored()


def placed(model: TrainedModel, batch: Batch, kind: str) -> tuple[Places, Tensor] | None:
    """Return a mask's places and its weights as they lie on the input, or None if its cells are no places in it."""
    mask = batch.masks[kind].on_one_grid()
    places = model.engine.places_of(kind, mask, batch.inputs)
    if not places:
        return None
    return places, on_input(mask, places, rows_read(model, batch, kind), batch.values.shape)


@of_an_explainer
def explainer_maps(
    model: TrainedModel,
    measured: np.ndarray,
    intact: Arrays,
    first_intact: Sequence[Arrays] = (),
    method: Any = None,
) -> dict[str, Any]:
    """`range` has the maps' least and greatest value, before pooling. `sums` are those of a method that must add up.

    With `first_intact`, each removal's effect on the other class is cached too.
    """
    explainer = model.explainer or Explainer.of(method)
    maps = Maps()
    extremes: list[float] = []
    sums: list[list[float]] = []
    passes = 0.0
    remarks: set[str] = set()

    for cuts in _batches(model.engine, explainer, measured, intact, first_intact):
        classes = torch.tensor(classes_of(model.task.target, cuts), device=model.split.device)
        mask = model.engine.maps(explainer, cuts, classes)
        assert mask.accounts
        maps.values[ATTRIBUTION] |= _pooled(cuts, mask.values)
        maps.values[SIZE] |= _pooled(cuts, mask.values.abs())
        maps.axes[ATTRIBUTION] = cuts[0].axis
        extremes += [float(mask.values.min()), float(mask.values.max())]
        sums += mask.accounts.sums
        passes += mask.accounts.passes
        remarks |= {explainer.remark_on(model.split, cut) for cut in cuts} - {""}
    accounts: dict[str, Any] = {"range": [min(extremes), max(extremes)], "passes": passes}
    if remarks:
        accounts["remark"] = " ".join(sorted(remarks))
    if sums:
        accounts["sums"] = sums
    return maps.stored() | accounts | model.layer_read()


def _batches(
    engine: Engine, explainer: Explainer, measured: np.ndarray, intact: Arrays, first_intact: Sequence[Arrays]
) -> Iterator[list[Cut]]:
    """Yield the samples that are explained together. With `first_intact`, each has its other class."""
    batches: Iterable[list[Cut]] = (cuts_of(engine.split, indices, intact) for indices in engine.batches(measured))
    if engine.mixes_lengths(explainer):
        batches = [list(chain.from_iterable(batches))]
    for cuts in batches:
        yield with_other_classes(engine.split, cuts, first_intact) if first_intact else cuts


@of_an_explainer
def other_class_maps(
    model: TrainedModel, measured: np.ndarray, intact: Arrays, first_intact: Sequence[Arrays]
) -> dict[str, Any]:
    assert model.explainer
    maps = Maps()
    for cuts in _batches(model.engine, model.explainer, measured, intact, first_intact):
        classes: list[Any] = [cut.other_class for cut in cuts]
        maps.values[ATTRIBUTION] |= _or_blank(model.engine, model.explainer, cuts, classes)
    return maps.stored()


@of_an_explainer
def unlearned_maps(
    model: TrainedModel,
    measured: np.ndarray,
    intact: Arrays,
    true_maps: Arrays,
    other: TrainedModel | None,
    method: Any = None,
) -> dict[str, Any]:
    """Explain the `other` model, or else scrambled weights, for the true model's classes.

    Each sample meets scrambled weights of its own, so that its score is independent of the others'.
    """
    explainer = model.explainer or Explainer.of(method)
    maps = Maps()
    calls_model = False
    agrees = True
    other_engine = other.engine if other else None
    for indices in model.engine.batches(measured):
        cuts = cuts_of(model.split, indices, intact)
        classes = classes_of(model.task.target, cuts)
        calls, is_separable = _habits(model.engine, explainer, cuts[-1], classes[-1], true_maps)
        calls_model |= calls
        goes_alone = is_separable and not (other and explainer.built_in)
        for rows in [slice(row, row + 1) for row in range(len(indices))] if goes_alone else [slice(None)]:
            seed = [*model.split.entropy, indices[rows][0]]
            with unlearned(model.engine, explainer, inputs_of(cuts[rows]), seed, other_engine) as (engine, is_shifted):
                agrees &= is_shifted
                maps.values[ATTRIBUTION] |= _or_blank(engine, explainer, cuts[rows], classes[rows])
    if explainer.is_users_function:  # which may hide its map from a model that it can tell is unlearned
        maps.values[ATTRIBUTION] = {index: row for index, row in maps.values[ATTRIBUTION].items() if np.ptp(row)}
    has_weights = bool(other or model.engine.scrambler.parameters)
    return maps.stored() | {"has_weights": has_weights, "calls_model": calls_model, "agrees": agrees}


def _habits(engine: Engine, explainer: Explainer, cut: Cut, chosen: int, true_maps: Arrays) -> tuple[bool, bool]:
    """Tell whether the explainer calls its model, and whether it gives a sample the same map alone as in a batch.

    If it doesn't, explaining each sample alone would change the map, and that would pass for the weights' doing.
    """
    if explainer.built_in or "skipped" in true_maps:
        return True, True
    modules = list(engine.model.modules())
    called = [module for module in modules if isinstance(module, torch.jit.ScriptModule)]  # no hook would tell
    in_batch = Maps(true_maps).values[ATTRIBUTION][cut.index]
    with hooked(modules, before=lambda module, _: called.append(module)):
        try:
            alone = _or_blank(engine, explainer, [cut], [chosen])[cut.index]
            is_separable = np.allclose(alone, in_batch, atol=1e-3 * np.abs(in_batch).max(initial=0))
        except Exception:  # it needs a batch
            is_separable = False
    return bool(called), is_separable


def _or_blank(engine: Engine, explainer: Explainer, cuts: list[Cut], classes: list[int]) -> dict[int, np.ndarray]:
    """A control's map that holds NaN marks nothing: many methods divide by the largest value of one that is blank."""
    try:
        mask = engine.maps(explainer, cuts, torch.tensor(classes, device=engine.split.device), is_control=True)
        return _pooled(cuts, mask.values)
    except FloatingPointError:
        if len(cuts) == 1:
            return {cuts[0].index: np.zeros(cuts[0].count)}
    maps: dict[int, np.ndarray] = {}
    for cut, chosen in zip(cuts, classes, strict=True):
        maps |= _or_blank(engine, explainer, [cut], [chosen])
    return maps


def _pooled(cuts: list[Cut], batch_weights: Tensor) -> dict[int, np.ndarray]:
    pairs = zip(cuts, batch_weights, strict=True)
    return {cut.index: cut.pooled(weights[..., : cut.ids.numel()]) for cut, weights in pairs}
