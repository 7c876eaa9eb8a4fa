"""Saliency that is computed after the model has run. It can be read, but not imposed."""

import inspect
import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from operator import itemgetter
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.graph import saved_tensors_hooks
from torch.nn.utils.rnn import pad_sequence

from faithfulness_tests.data.inputs import describe, each_leaf, each_tensor, precise, tensors_in
from faithfulness_tests.data.samples import KEPT
from faithfulness_tests.discovery import defined_in
from faithfulness_tests.explainers.classifiers import Bound, as_classifiers
from faithfulness_tests.explainers.embeddings import OverEmbeddings
from faithfulness_tests.explainers.feature_maps import located
from faithfulness_tests.explainers.given_maps import GivenMaps
from faithfulness_tests.explainers.libraries import as_method, is_of_a_library, require_unbound
from faithfulness_tests.explainers.methods import Runner, Traits
from faithfulness_tests.explainers.opaque import Opaque
from faithfulness_tests.explainers.own_outputs import difference, unchanged
from faithfulness_tests.features.features import Cut
from faithfulness_tests.features.several import Several
from faithfulness_tests.problems import BadInput, NotApplicable, require_known
from faithfulness_tests.sites.lending import borrowed, hooked, prepared, why_no_gradient
from faithfulness_tests.sites.masks import Accounts, Mask
from faithfulness_tests.tasks.splits import Split
from faithfulness_tests.tasks.task import Task

FEWEST_PADDED = 4  # texts in a batch: with fewer, checking one of them would cost more than the batch saves


@cache
def built_in() -> dict[str, Any]:
    return {method.traits.name: method for method in defined_in("explainers/methods/*.py") if hasattr(method, "traits")}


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
        is_named = isinstance(entry, tuple) and len(entry) == 2 and isinstance(entry[0], str)
        require_unbound(*(entry if is_named else ("mine", entry)))
        if not is_named or not callable(entry[1]):
            raise BadInput(f"{entry!r} is no explainer. Give a built-in name, (name, function) or (name, class).")
        if is_of_a_library(entry[1]):
            as_method(*entry)  # it may need an option that only the user can choose
        return cls(*entry)

    @property
    def function(self) -> Any:
        return as_method(self.name, self.method) if is_of_a_library(self.method) else self.method

    @property
    def is_users_function(self) -> bool:
        """A user's function takes the model and the inputs as they are. All other methods have traits."""
        return not (self.built_in or is_of_a_library(self.method) or isinstance(self.method, GivenMaps))

    @property
    def is_occlusion(self) -> bool:
        return self.built_in and self.name == "occlusion"

    @property
    def takes_shortcuts(self) -> bool:
        """A method that may read the model's layers must find them laid out as the model has them."""
        return self.traits.reads == "inputs" or (self.built_in and self.traits.reads == "embeddings")

    @property
    def traits(self) -> Traits:
        return Traits() if self.is_users_function else self.function.traits

    def explain(self, engine: Runner, classes: Tensor, cuts: list[Cut], own: Tensor | None) -> Mask:
        """Make signed maps, with a weight per place. `own` are the model's outputs, unless it is a control."""
        accounts = Accounts()
        if self.traits.reads == "inputs":
            maps = self._checked(self.function(engine, cuts, classes), cuts)
        elif isinstance(engine.model, Opaque) and not self.is_users_function:
            raise NotApplicable(f"{engine.model.why_not('gradients or layers')} Use `occlusion`, `lime` or `shap`.")
        else:
            has_own_baseline = self.traits.from_a_baseline and not engine.task.follows_its_paper
            parts = as_classifiers(engine, cuts, own, alone=not self.is_users_function, singly=has_own_baseline)
            padded = self._padded_maps(engine, classes, cuts, own)
            accounts.passes += len(padded)
            maps = []
            for bound, rows in parts:
                if rows.start in padded:
                    maps.append(padded[rows.start])
                else:
                    maps += self._maps(engine, bound, classes[rows], cuts[rows], accounts)
        accounts.passes += len(engine.asked)
        return as_mask(maps, cuts, classes.device, accounts)

    def remark_on(self, split: Split, cut: Cut) -> str:
        """Say what a reader must know about how this sample's map was read. The text may be empty."""
        return self.method.remark_on(split, cut) if isinstance(self.method, GivenMaps) else ""

    def layer_read(self, engine: Runner, cut: Cut) -> str:
        """Say in words which layer the method reads. The text is empty for a method that reads none."""
        is_of_tokens = not cut.values.is_floating_point() and self.traits.reads == "embeddings"
        if self.is_users_function or not _takes(self.function, "layer") or is_of_tokens:
            return ""
        bound = Bound(engine, cut.inputs, cut, own=torch.zeros(0))
        with prepared(bound):
            return located(bound, cut.values[None], self.layer, cut).source

    def _padded_maps(self, engine: Runner, classes: Tensor, cuts: list[Cut], own: Tensor | None) -> dict[int, Tensor]:
        """Return the maps that padded batches give, by row. A batch's most padded text must get its map alone too."""
        if not self.traits.keeps_rows or engine.task.target.reads_intact:
            return {}

        def maps_of(rows: list[int], inputs: Any) -> list[Tensor]:
            bound = Bound(engine, inputs, replace(cuts[rows[-1]], inputs=inputs), None if own is None else own[rows])
            return self._maps(engine, bound, classes[rows], [cuts[row] for row in rows], Accounts())

        by_row: dict[int, Tensor] = {}
        for rows, inputs in engine.padded(cuts):
            if len(rows) < FEWEST_PADDED:
                continue
            with suppress(Exception):  # a fault of the plain way shows when each is explained alone
                together = maps_of(rows, inputs)
                [alone] = maps_of(rows[:1], cuts[rows[0]].inputs)
                largest = alone.abs().max()
                if largest > 0 and not difference(together[0] / largest, alone / largest, engine.model):
                    by_row.update(zip(rows, together, strict=True))
        return by_row

    def _maps(self, engine: Runner, bound: Bound, classes: Tensor, cuts: list[Cut], accounts: Accounts) -> list[Tensor]:
        if self.is_users_function:
            return self._users_maps(bound, classes, cuts, accounts)
        cut = cuts[0]
        intact = cut.features.values(bound.inputs)
        if self.traits.reads == "embeddings":
            why = cut.features.why_no_gradient(cut.inputs)
            if why:
                raise NotApplicable(why)
        network: nn.Module = bound
        values = intact
        blank = engine.blank(cut) if self.traits.from_a_baseline else None
        if not intact.is_floating_point() and self.traits.reads == "embeddings":
            network = OverEmbeddings(bound, intact, blank)
            values = network.own
        elif blank is not None:
            network, values = bound.starting_from(blank)
        own_scores = None if bound.own is None or self.traits.ablates_a_layer else bound.scores(bound.own)
        with unchanged(network, values, own_scores, lambda: bound(intact), bound.target.least_scale):
            before = bound.lasting.passes
            maps = self._computed(network, values, classes, cut, engine.task)
            accounts.passes += max(bound.lasting.passes - before, len(cuts))  # LRP runs a rewritten model
            if self.traits.adds_up and bound.own is not None:
                accounts.sums += _sums(network, values, classes, maps).tolist()
        if isinstance(network, OverEmbeddings) and maps.shape == values.shape:
            by_token = maps.sum(-1) if self.traits.is_signed else maps.norm(dim=-1)
            return self._checked(_unpadded(by_token, cuts), cuts)
        if maps.shape == values.shape:
            maps = maps.where(~values.isnan(), 0)  # a missing value times its gradient
        return self._checked(maps if self.traits.is_signed else maps.abs(), cuts)

    def _users_maps(self, bound: Bound, classes: Tensor, cuts: list[Cut], accounts: Accounts) -> list[Tensor]:
        model = bound.for_function()
        batch_sizes: list[int] = []

        def count(_: nn.Module, arguments: Any, named: Any, __: Any) -> None:
            tensors = tensors_in([arguments, named])
            if tensors and tensors[0].ndim:
                batch_sizes.append(len(tensors[0]))

        with borrowed(bound.unbound), hooked([bound.unbound], count, with_kwargs=True):
            maps = self.method(model, each_tensor(Tensor.clone, bound.inputs), classes.clone())
        accounts.passes += sum(batch_sizes) or math.nan  # it may have called only the model's parts
        return self._checked(maps, cuts)

    def _computed(self, network: nn.Module, values: Tensor, classes: Tensor, cut: Cut, task: Task) -> Tensor:
        given = {"layer": self.layer, "steps": self.steps, "cut": cut, "task": task}
        options = {name: value for name, value in given.items() if value and _takes(self.function, name)}
        try:
            return self.function(network, values, classes, **options)
        except RuntimeError as error:
            if "inplace operation" in str(error):  # the model overwrites what its gradient needs
                with saved_tensors_hooks(lambda saved: saved.detach().clone(), lambda saved: saved):
                    return self.function(network, values, classes, **options)
            if re.search("grad|graph|derivative", str(error)):
                why = why_no_gradient(network, values)
                if why:
                    raise NotApplicable(why) from error
            raise

    def _checked(self, maps: Any, cuts: list[Cut]) -> list[Tensor]:
        """Turn what the method returned into each sample's weight per place, or say what is wrong with it."""
        cut = cuts[0]
        count = len(cuts)
        given = each_leaf(_as_weights, maps)
        if isinstance(given, dict | tuple):  # there may be a map for each input
            of_cut_input = cut.features.among(given)
            if of_cut_input is not None:
                given = of_cut_input
        rows = _by_sample(given, count, isinstance(cut.features, Several))
        per_place = [sample.features.per_place(sample, row) for sample, row in zip(cuts, rows, strict=False)]
        if not per_place or any(weights is None for weights in per_place):
            raise BadInput(
                f"The explainer {self.name!r} returns {describe(maps)}. It must return one map per sample: "
                f"{[count, *cut.values.shape]}, as the input, or {[count, *cut.ids.squeeze().shape]}. Or it may give "
                f"each feature a number: {[count, cut.count]}."
            )
        if not all(weights.isfinite().all() for weights in per_place if weights is not None):
            raise FloatingPointError(f"The map of {self.name!r} holds NaN or infinity.")
        return cast(list[Tensor], per_place)


def as_mask(maps: list[Tensor], cuts: list[Cut], device: torch.device, accounts: Accounts | None = None) -> Mask:
    """Join the samples' maps, which have a weight per place. A shorter text's ends in places that aren't visible."""
    weights = precise(pad_sequence([sample_map.flatten() for sample_map in maps], batch_first=True), device)[:, None]
    visible = pad_sequence([cut.ids.flatten() != KEPT for cut in cuts], batch_first=True)[:, None].to(device)
    grid = (cuts[0].ids.shape[-2], cuts[0].ids.shape[-1]) if cuts[0].features.axes == 2 else None
    return Mask(weights * visible, visible[:1] if visible.all() else visible, grid, accounts=accounts)


@torch.no_grad()
def _sums(network: nn.Module, values: Tensor, classes: Tensor, maps: Tensor) -> Tensor:
    """Return [N, 2]: what each map adds up to, and the change in the score that it should add up to."""
    scores = network(torch.cat([values * 0, values])).gather(1, classes.repeat(2)[:, None])
    blank, intact = precise(scores[:, 0]).chunk(2)
    return torch.stack([precise(maps).flatten(1).sum(1), intact - blank], 1)


def _unpadded(maps: Tensor, cuts: list[Cut]) -> Tensor | list[Tensor]:
    lengths = [len(cut.values) for cut in cuts]
    return maps if len(set(lengths)) == 1 else [row[:length] for row, length in zip(maps, lengths, strict=True)]


def _as_weights(leaf: Any) -> Any:
    if isinstance(leaf, np.ndarray):
        leaf = torch.from_numpy(leaf.copy())
    return precise(leaf.detach()) if isinstance(leaf, Tensor) else leaf


def _by_sample(maps: Any, count: int, are_several: bool) -> list[Any]:
    """Split the maps by sample. The list is empty if there isn't a map for each."""
    if isinstance(maps, tuple) and len(maps) == 1:  # Captum gives a tuple, even for one input
        maps = maps[0]
    if isinstance(maps, list):
        if all(isinstance(row, list) and not tensors_in(row) for row in maps):
            with suppress(TypeError, ValueError):
                maps = [torch.tensor(row, dtype=torch.double) for row in maps]
        if len(maps) == count and all(isinstance(row, Tensor) and row.ndim == 1 for row in maps):
            return maps
    if isinstance(maps, Tensor) or are_several:
        lengths = {tensor.shape[:1] for tensor in tensors_in(maps)}
        if lengths == {(count,)}:
            return [each_tensor(itemgetter(row), maps) for row in range(count)]
    return []


def _takes(method: Callable[..., Any], name: str) -> bool:
    return name in inspect.signature(method).parameters
