"""Saliency that is computed after the model has run. It can be read, but not imposed."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from operator import itemgetter
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.graph import saved_tensors_hooks

from faithfulness_tests.data.inputs import describe, each_leaf, each_tensor, tensors_in
from faithfulness_tests.data.samples import KEPT
from faithfulness_tests.discovery import defined_in
from faithfulness_tests.features.features import Cut
from faithfulness_tests.features.several import Several
from faithfulness_tests.problems import BadInput, NotApplicable, require_known
from faithfulness_tests.saliency.classifiers import Bound, as_classifiers
from faithfulness_tests.saliency.embeddings import OverEmbeddings
from faithfulness_tests.saliency.feature_maps import located
from faithfulness_tests.saliency.gradients import borrowed, prepared, why_no_gradient
from faithfulness_tests.saliency.masks import Mask
from faithfulness_tests.saliency.methods import Traits
from faithfulness_tests.saliency.own_outputs import unchanged
from faithfulness_tests.saliency.removals import Runnable


@cache
def built_in() -> dict[str, Any]:
    return {each.traits.name: each for each in defined_in("saliency/methods/*.py") if hasattr(each, "traits")}


@dataclass(frozen=True, eq=False)
class Explainer:
    name: str
    method: Any
    built_in: bool = False
    layer: str | None = None
    steps: int | None = None  # of Integrated Gradients

    @classmethod
    def of(cls, entry: Any) -> "Explainer":
        if isinstance(entry, Explainer):
            return entry
        if isinstance(entry, str):
            name, colon, layer = entry.partition(":")
            known = [name for name, method in built_in().items() if not colon or _takes(method, "layer")]
            require_known("explainer that takes a layer" if colon else "explainer", name, known)
            return cls(entry, built_in()[name], True, layer if colon else None)
        if not (isinstance(entry, tuple) and len(entry) == 2 and isinstance(entry[0], str) and callable(entry[1])):
            raise BadInput(f"{entry!r} is no explainer. Give a built-in name, or (name, function).")
        return cls(*entry)

    @property
    def traits(self) -> Traits:
        return self.method.traits if self.built_in else Traits()

    def explain(self, model: Runnable, inputs: Any, classes: Tensor, cuts: list[Cut], own: Tensor | None) -> Mask:
        """Signed, with a weight per place. `own` are the model's outputs, unless its weights are a control's."""
        sums: list[Tensor] = []
        if self.traits.reads == "inputs":
            maps = self._checked(self.method(model, cuts, classes), cuts)
        else:
            parts = as_classifiers(model, inputs, cuts, own, alone=self.built_in)
            maps = [one for bound, rows in parts for one in self._maps(bound, classes[rows], cuts[rows], sums)]
        weights = torch.stack([one.flatten().to(classes.device) for one in maps])[:, None]
        visible = torch.stack([cut.ids.flatten() != KEPT for cut in cuts])[:, None].to(classes.device)
        grid = (cuts[0].ids.shape[-2], cuts[0].ids.shape[-1]) if cuts[0].features.axes == 2 else None
        mask = Mask(weights * visible, visible[:1] if visible.all() else visible, grid)
        return replace(mask, sums=torch.cat(sums)) if sums else mask

    def layer_read(self, model: Runnable, cut: Cut) -> str:
        """In words. Empty for a method that reads none."""
        if not self.built_in or not _takes(self.method, "layer"):
            return ""
        bound = Bound(model, cut.inputs, cut, own=torch.zeros(0))
        with prepared(bound):
            return located(bound, cut.values[None], self.layer, cut).source

    def _maps(self, bound: Bound, classes: Tensor, cuts: list[Cut], sums: list[Tensor]) -> list[Tensor]:
        if not self.built_in:
            with borrowed(bound.unbound):
                maps = self.method(bound.for_function(), each_tensor(Tensor.clone, bound.inputs), classes.clone())
            return self._checked(maps, cuts)
        cut, intact = cuts[0], cuts[0].features.values(bound.inputs)
        if self.traits.reads == "embeddings" and (why := cut.features.why_no_gradient(cut.inputs)):
            raise NotApplicable(why)
        network: nn.Module = bound
        values = intact
        if not intact.is_floating_point() and self.traits.reads == "embeddings":
            network = OverEmbeddings(bound, intact, cut.features.blank(cut) if self.traits.from_a_baseline else None)
            values = network.own
        with unchanged(network, values, None if bound.own is None else bound.scores(bound.own), lambda: bound(intact)):
            maps = self._computed(network, values, classes, cut)
            if self.traits.adds_up and bound.own is not None:
                sums.append(_sums(network, values, classes, maps))
        if network is not bound and maps.shape == values.shape:
            return self._checked(maps.sum(-1) if self.traits.is_signed else maps.norm(dim=-1), cuts)
        return self._checked(maps if self.traits.is_signed else maps.abs(), cuts)

    def _computed(self, network: nn.Module, values: Tensor, classes: Tensor, cut: Cut) -> Tensor:
        given = {"layer": self.layer, "steps": self.steps, "cut": cut}
        options = {name: value for name, value in given.items() if value and _takes(self.method, name)}
        try:
            return self.method(network, values, classes, **options)
        except RuntimeError as error:
            if "inplace operation" in str(error):  # the model overwrites what its gradient needs
                with saved_tensors_hooks(lambda saved: saved.detach().clone(), lambda saved: saved):
                    return self.method(network, values, classes, **options)
            if re.search("grad|graph|derivative", str(error)) and (why := why_no_gradient(network, values)):
                raise NotApplicable(why) from error
            raise

    def _checked(self, maps: Any, cuts: list[Cut]) -> list[Tensor]:
        """Each sample's weight per place."""
        cut, count = cuts[0], len(cuts)
        given = each_leaf(_as_weights, maps)
        if isinstance(given, dict | tuple) and (own := cut.features.among(given)) is not None:
            given = own  # of a map for each input
        rows = _by_sample(given, count, isinstance(cut.features, Several))
        found = [each.features.per_place(each, row) for each, row in zip(cuts, rows, strict=False)]
        if not found or any(weights is None for weights in found):
            raise BadInput(
                f"The explainer {self.name!r} returns {describe(maps)}. It must return one map per sample: "
                f"{[count, *cut.values.shape]}, as the input, or {[count, *cut.ids.squeeze().shape]}. Or it may give "
                f"each feature a number: {[count, cut.count]}."
            )
        if not all(weights.isfinite().all() for weights in found if weights is not None):
            raise FloatingPointError(f"The map of {self.name!r} holds NaN or infinity.")
        return cast(list[Tensor], found)


@torch.no_grad()
def _sums(network: nn.Module, values: Tensor, classes: Tensor, maps: Tensor) -> Tensor:
    """[N, 2]: what each map adds up to, and the change in the score that it should."""
    blank, intact = (network(each).gather(1, classes[:, None])[:, 0].double() for each in (values * 0, values))
    return torch.stack([maps.double().flatten(1).sum(1), intact - blank], 1)


def _as_weights(leaf: Any) -> Any:
    leaf = torch.from_numpy(leaf.copy()) if isinstance(leaf, np.ndarray) else leaf
    return leaf.detach().double() if isinstance(leaf, Tensor) else leaf


def _by_sample(maps: Any, count: int, are_several: bool) -> list[Any]:
    """Nothing, if there isn't a map for each sample. Captum gives a tuple, even for one input."""
    maps = maps[0] if isinstance(maps, tuple) and len(maps) == 1 else maps
    if isinstance(maps, list) and len(maps) == count and all(isinstance(own, Tensor) and own.ndim == 1 for own in maps):
        return maps
    if (isinstance(maps, Tensor) or are_several) and {each.shape[:1] for each in tensors_in(maps)} == {(count,)}:
        return [each_tensor(itemgetter(row), maps) for row in range(count)]
    return []


def _takes(method: Callable[..., Any], name: str) -> bool:
    return name in inspect.signature(method).parameters
