"""Saliency that is computed after the model has run. It can be read, but not imposed."""

import inspect
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from faithfulness_tests.data.inputs import describe, each_tensor
from faithfulness_tests.data.samples import KEPT
from faithfulness_tests.discovery import defined_in
from faithfulness_tests.features.features import Cut
from faithfulness_tests.problems import BadInput, require_known
from faithfulness_tests.saliency.embeddings import OverEmbeddings
from faithfulness_tests.saliency.feature_maps import layer_used
from faithfulness_tests.saliency.gradients import borrowed
from faithfulness_tests.saliency.masks import Mask
from faithfulness_tests.saliency.methods import Traits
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

    def explain(self, model: Runnable, inputs: Any, classes: Tensor, cuts: list[Cut]) -> Mask:
        """Signed, with a weight per place."""
        values = model.task.features.values(inputs)
        if self.traits.reads == "inputs":
            maps = torch.stack(list(map(Cut.spread, cuts, self.method(model, cuts, classes))))
        elif self.built_in:
            must_bind = self.traits.from_a_baseline and model.max_batch < sys.maxsize
            parts = _as_classifiers(model, inputs, cuts, must_bind)
            maps = torch.cat(
                [self._built_in(module, values[rows], classes[rows], cuts[rows]) for module, rows in parts]
            )
        else:
            with borrowed(model.model):
                maps = self.method(model.model, each_tensor(Tensor.clone, inputs), classes.clone())
        weights = self._per_place(maps, values, cuts[0].ids.shape).to(values.device)
        visible = torch.stack([cut.ids.flatten() != KEPT for cut in cuts])[:, None].to(values.device)
        grid = (values.shape[2], values.shape[3]) if values.ndim == 4 else None
        return Mask(weights * visible, visible[:1] if visible.all() else visible, grid)

    def layer_read(self, model: Runnable, cut: Cut) -> str:
        """In words. Empty for a method that reads none."""
        if not self.built_in or not _takes(self.method, "layer"):
            return ""
        return layer_used(next(_as_classifiers(model, cut.inputs, [cut]))[0], cut.values[None], self.layer)

    def _built_in(self, classifier: nn.Module, values: Tensor, classes: Tensor, cuts: list[Cut]) -> Tensor:
        options: dict[str, Any] = {name: value for name in ("layer", "steps") if (value := getattr(self, name))}
        is_embedded = not values.is_floating_point() and self.traits.reads == "embeddings"
        if is_embedded:
            blank = cuts[0].samples.blank_tokens(cuts[0].inputs) if self.traits.from_a_baseline else None
            classifier = OverEmbeddings(classifier, values, blank)
        given = classifier.own if isinstance(classifier, OverEmbeddings) else values
        if _takes(self.method, "cut"):
            by_feature = self.method(classifier, given, classes, cut=cuts[0]).cpu().numpy()
            return torch.stack(list(map(Cut.spread, cuts, by_feature)))
        maps = self.method(classifier, given, classes, **options)
        if is_embedded:
            maps = maps.reshape(*values.shape, -1)
            return maps.sum(-1) if self.traits.is_signed else maps.norm(dim=-1)
        return maps if self.traits.is_signed else maps.abs()

    def _per_place(self, maps: Any, values: Tensor, places: torch.Size) -> Tensor:
        """[N, 1, places], summed over the rest, such as an image's channels."""
        count = len(values)
        plain = (count, *values.shape[2:]) if values.ndim == 4 else values.shape[:2]
        if not isinstance(maps, Tensor | np.ndarray) or maps.shape not in (values.shape, plain, (count, *places)):
            raise BadInput(
                f"The explainer {self.name!r} returns {describe(maps)}. It must return one map per sample: "
                f"{list(values.shape)}, as the input, or {list(plain)}."
            )
        weights = torch.as_tensor(maps.copy() if isinstance(maps, np.ndarray) else maps.detach()).double()
        if not weights.isfinite().all():
            raise FloatingPointError(f"The map of {self.name!r} holds NaN or infinity.")
        return (weights.sum_to_size(count, *places) if weights.shape == values.shape else weights).reshape(count, 1, -1)


class Bound(nn.Module):
    """A model as the built-in methods want it: from one tensor to scores. Its other inputs are those of `cut`."""

    def __init__(self, model: Runnable, cut: Cut) -> None:
        super().__init__()
        self.unbound, self.call, self.cut = model.model, model.forward, cut

    def forward(self, values: Tensor) -> Tensor:
        others = each_tensor(lambda tensor: tensor.expand(len(values), *tensor.shape[1:]), self.cut.inputs)
        return self.call(self.cut.features.with_values(others, values)).reshape(len(values), -1)


def _as_classifiers(
    model: Runnable, inputs: Any, cuts: list[Cut], must_bind: bool = False
) -> Iterator[tuple[nn.Module, slice]]:
    """Each with the samples that it serves. A model that needs no binding is given as it is, which LRP can trace."""
    if not isinstance(inputs, Tensor) or not inputs.is_floating_point():
        yield from ((Bound(model, cut), slice(row, row + 1)) for row, cut in enumerate(cuts))
        return
    returned: list[Any] = []
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        with model.model.register_forward_hook(lambda _, given, output: returned.append((given, output))):
            outputs = model.forward(inputs[:1])
        given, output = returned[-1] if returned else ([], None)
        is_plain = output is outputs and outputs.ndim == 2 and len(given) == 1 and torch.equal(given[0], inputs[:1])
    yield model.model if is_plain and not must_bind else Bound(model, cuts[0]), slice(None)


def _takes(method: Callable[..., Any], name: str) -> bool:
    return name in inspect.signature(method).parameters
