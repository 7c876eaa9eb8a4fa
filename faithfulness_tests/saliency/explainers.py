"""Saliency that is computed after the model has run. It can be read, but not imposed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from faithfulness_tests.data.inputs import describe, each_tensor, main_input, of_samples, with_main_input
from faithfulness_tests.problems import BadInput, require_known
from faithfulness_tests.saliency.attributions import BY_LAYER, FROM_A_BASELINE, METHODS, OF_ATTENTION, Method
from faithfulness_tests.saliency.borrowing import borrowed
from faithfulness_tests.saliency.embeddings import OverEmbeddings
from faithfulness_tests.saliency.feature_maps import layer_used
from faithfulness_tests.saliency.masks import Mask

Forward = Callable[[Any], Tensor]  # from inputs to the task's outputs
OCCLUSION = "occlusion"  # it removes features as the task does, so it is no function of the model alone


@dataclass(frozen=True, eq=False)
class Explainer:
    name: str
    method: Method | None
    built_in: bool = False
    layer: str | None = None
    steps: int | None = None  # of Integrated Gradients

    @classmethod
    def of(cls, entry: Any) -> "Explainer":
        if isinstance(entry, Explainer):
            return entry
        if isinstance(entry, str):
            name, colon, layer = entry.partition(":")
            known = BY_LAYER if colon else (*METHODS, OCCLUSION)
            require_known("explainer that takes a layer" if colon else "explainer", name, known)
            return cls(entry, METHODS.get(name), True, layer if colon else None)
        if not (isinstance(entry, tuple) and len(entry) == 2 and isinstance(entry[0], str) and callable(entry[1])):
            raise BadInput(f"{entry!r} is no explainer. Give a built-in name, or (name, function).")
        return cls(*entry)

    @property
    def is_occlusion(self) -> bool:
        return self.built_in and self.name == OCCLUSION

    @property
    def takes_a_class(self) -> bool:
        return not (self.built_in and self.name in OF_ATTENTION)

    def explain(
        self,
        model: nn.Module,
        forward: Forward,
        inputs: Any,
        targets: Tensor,
        blank: Tensor | None = None,
        is_limited: bool = False,
    ) -> Mask:
        """Signed, and summed over an image's channels, or over all but the first axis of any other input.

        `blank` holds the tokens of texts whose words are all masked. If the model's batch `is_limited`, only
        `forward` may be given a larger one.
        """
        assert self.method
        main = main_input(inputs)
        if self.built_in:
            parts = _as_classifiers(model, forward, inputs, targets, is_limited and self.name in FROM_A_BASELINE)
            blanks = [None] * len(parts) if blank is None else blank.split(1)
            result = torch.cat([self._built_in(*part, own) for part, own in zip(parts, blanks, strict=True)])
        else:
            with borrowed(model):
                result = self.method(model, each_tensor(Tensor.clone, inputs), targets.clone())
        is_image = main.ndim == 4
        plain = (len(main), *main.shape[2:]) if is_image else main.shape[:2]
        shapes = [main.shape, plain, (len(main), 1, *main.shape[2:]) if is_image else plain]
        if not isinstance(result, Tensor | np.ndarray) or result.shape not in shapes:
            raise BadInput(
                f"The explainer {self.name!r} returns {describe(result)}. It must return one map per sample: "
                f"{list(main.shape)}, as the input, or {list(plain)}."
            )
        values = torch.as_tensor(result.copy() if isinstance(result, np.ndarray) else result.detach()).double()
        if not values.isfinite().all():
            raise FloatingPointError(f"The map of {self.name!r} holds NaN or infinity.")
        return as_mask(values, main)

    def _built_in(self, classifier: nn.Module, main: Tensor, targets: Tensor, blank: Tensor | None) -> Tensor:
        assert self.method
        options = {name: value for name in ("layer", "steps") if (value := getattr(self, name)) is not None}
        method: Any = partial(self.method, **options)
        if main.is_floating_point() or self.name in OF_ATTENTION:
            maps = method(classifier, main, targets)
            return maps.abs() if self.name == "gradients" else maps
        embedded = OverEmbeddings(classifier, main, blank if self.name in FROM_A_BASELINE else None)
        maps = method(embedded, embedded.own, targets).reshape(*main.shape, -1)
        return maps.norm(dim=-1) if self.name == "gradients" else maps.sum(-1)

    def layer_read(self, model: nn.Module, forward: Forward, inputs: Any) -> str:
        """In words. Empty for a method that reads none."""
        if not self.built_in or self.name.partition(":")[0] not in BY_LAYER:
            return ""
        classifier, images, _ = _as_classifiers(model, forward, inputs, torch.zeros(len(main_input(inputs))))[0]
        return layer_used(classifier, images[:1], self.layer)


def as_mask(maps: Tensor, main: Tensor) -> Mask:
    grid = (main.shape[2], main.shape[3]) if main.ndim == 4 else None
    if grid:
        values = maps.reshape(len(main), -1, grid[0] * grid[1]).sum(1, keepdim=True)
    else:
        values = maps.reshape(*main.shape[:2], -1).sum(2)[:, None]
    visible = torch.ones_like(values[:1], dtype=torch.bool, device=main.device)
    return Mask(values.to(main.device), visible, grid)


class Bound(nn.Module):
    """A model as the built-in methods want it: from one tensor to scores. Its other inputs are one sample's."""

    def __init__(self, model: nn.Module, forward: Forward, inputs: Any) -> None:
        super().__init__()
        self.unbound, self.call, self.inputs = model, forward, inputs

    def forward(self, main: Tensor) -> Tensor:
        if isinstance(self.inputs, Tensor):
            return self.call(main).reshape(len(main), -1)
        others = each_tensor(lambda tensor: tensor.expand(len(main), *tensor.shape[1:]), self.inputs)
        return self.call(with_main_input(others, main)).reshape(len(main), -1)


def _as_classifiers(
    model: nn.Module, forward: Forward, inputs: Any, targets: Tensor, must_bind: bool = False
) -> list[tuple[nn.Module, Tensor, Tensor]]:
    if not isinstance(inputs, Tensor) or not inputs.is_floating_point():
        alone = [of_samples(inputs, slice(k, k + 1)) for k in range(len(targets))]
        return [(Bound(model, forward, one), main_input(one), targets[k : k + 1]) for k, one in enumerate(alone)]
    returned: list[Any] = []
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        with model.register_forward_hook(lambda _, given, output: returned.append((given, output))):
            outputs = forward(inputs[:1])
        given, output = returned[-1] if returned else ([], None)
        is_plain = output is outputs and outputs.ndim == 2 and len(given) == 1 and torch.equal(given[0], inputs[:1])
    return [
        (model if is_plain and not must_bind else Bound(model, forward, inputs), inputs, targets)
    ]  # LRP can trace only the first
