"""Reading and replacing a model's masks while it runs."""

import copy
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from faithfulness_tests.data.inputs import Forward, call, describe, each_tensor, largest
from faithfulness_tests.features.features import Features
from faithfulness_tests.features.unstated import Unstated
from faithfulness_tests.sites import layouts
from faithfulness_tests.sites.calls import Call, Visit, Watch, Weights
from faithfulness_tests.sites.lending import plainly, whole_graph
from faithfulness_tests.sites.masks import Mask
from faithfulness_tests.sites.names import ATTENTION, Site

Masks = Mapping[str, Mask]
OnRead = Callable[[Weights], Tensor]  # gives the values to go on with


class NotImposed(RuntimeError):
    """The model ran without all of a mask that it was given, so its output says nothing about that mask."""


def run(
    model: nn.Module,
    sites: Sequence[Site],
    inputs: Any,
    count: int,
    imposed: Masks,
    forward: Forward = call,
    on_site: Callable[[], object] = lambda: None,
    features: Features = Unstated(),  # noqa: B008
    on_read: OnRead = lambda weights: weights.values,
) -> tuple[Any, dict[str, Mask]]:
    """Run `count` samples with `imposed` in place of the model's masks. Return its result, and its other masks."""
    taps = [
        _Tap(site, form_of(site.kind, features), count, inputs, imposed.get(site.kind), on_site, on_read)
        for site in sites
    ]
    function_sites = [site for site in sites if site.function]
    watch = Watch(model, {str(site.function) for site in function_sites}, [tap.listen for tap in taps])
    with ExitStack() as hooks:
        hooks.enter_context(whole_graph(model) if torch.is_grad_enabled() else plainly())
        for tap in taps:
            if not tap.site.function:
                for module in tap.site.modules:
                    hooks.enter_context(module.register_forward_hook(tap.hook(watch)))
        if function_sites or any(tap.form != "spatial" and tap.remaining is None for tap in taps):
            hooks.enter_context(watch.within(module for site in function_sites for module in site.modules))
        returned = forward(model, each_tensor(Tensor.clone, inputs))  # the model may change them in place
    for tap in taps:
        tap.require_all_taken()
    return returned, {tap.site.kind: tap.mask() for tap in taps if tap.remaining is None}


def form_of(kind: str, features: Features) -> str:
    """The names "spatial" and "temporal" say how a mask lies over frames, which a signal or a volume hasn't."""
    return kind if features.axes in (0, 2) or (features.axes, kind) == (3, "spatial") else ""


class _Tap:
    """A tap serves one site in one pass. However the site splits its mask among calls, each takes the next values."""

    def __init__(
        self,
        site: Site,
        form: str,
        count: int,
        inputs: Any,
        imposed: Mask | None,
        on_site: Callable[[], object],
        on_read: OnRead,
    ) -> None:
        self.site = site
        self.form = form
        self.count = count
        self.on_site = on_site
        self.frames = largest(inputs).shape[1] if form == "temporal" else 0
        self.on_read = on_read
        self.runs = 0
        self.calls: list[Weights] = []
        self.remaining = None if imposed is None else layouts.as_stream(imposed)

    def listen(self, call: Call) -> Visit | None:
        site = self.site
        if site.function == ATTENTION:
            is_ours = call.is_attention and not site.modules.isdisjoint(call.running)
        else:
            is_ours = call.function == site.function and call.running[-1] in site.modules
        if not is_ours or site.number not in (None, call.number):
            return None
        self.runs += 1
        if site.run not in (None, self.runs):
            return None
        if site.indices:
            return lambda weights: self._within(weights.values, site.indices, Weights)
        return self._visit

    def hook(self, watch: Watch) -> Callable[..., Any]:
        known = Weights if self.form == "spatial" or self.remaining is not None else watch.behind
        return lambda module, args, output: self._within(output, self.site.indices, known)

    def require_all_taken(self) -> None:
        if self.remaining is not None and self.remaining.numel():
            raise NotImposed(
                f"{self.site} was given a mask, but the model ran without {'all of ' if self.calls else ''}it. It must "
                "call the site in every pass, and in training as in eval mode."
            )

    def mask(self) -> Mask:
        shapes = layouts.SHAPES.get(self.form, layouts.ANY_OTHER)
        if not self.calls and self.site.function:
            raise self.site.is_wrong("never runs: no such function is called in that module's own `forward`.")
        if not self.calls:
            raise self.site.is_wrong(
                "never runs. Name a submodule that the model calls, as module(x) and not "
                f"module.forward(x), and that returns {shapes}."
            )
        mask = layouts.as_mask(self.form, self.calls, self.count, self.frames)
        if mask is None:
            given_shapes = ", ".join(dict.fromkeys(str(list(call.values.shape)) for call in self.calls))
            frames = f" of T={self.frames} frames" if self.frames else ""
            raise self.site.is_wrong(
                f"gives shape {given_shapes} in {len(self.calls)} call(s), for N={self.count} samples{frames}. "
                f"The shapes allowed: {shapes}."
            )
        if len(self.calls) > 1:
            return mask
        return replace(mask, sides=tuple(self.calls[0].values.shape[1:]))

    def _within(self, whole: Any, indices: Sequence[Any], known: Callable[[Tensor], Weights]) -> Any:
        """Visit the part of `whole` at `indices`, and return `whole` with the result in that part's place."""
        if not indices:
            if not isinstance(whole, Tensor):
                hint = ""
                if isinstance(whole, tuple | list | Mapping):
                    hint = f" Name the element that is the mask, as in '{self.site.name}[1]'."
                raise self.site.is_wrong(f"returns {describe(whole)}, not a tensor.{hint}")
            return self._visit(known(whole))
        index = indices[0]
        try:
            if isinstance(whole, Tensor) == isinstance(index, int | str):  # of a tensor, [1] would be a sample
                raise IndexError
            if isinstance(whole, Mapping) and index not in whole:
                index = list(whole)[index]
            part = whole[index]
            if isinstance(part, Tensor) and not part.numel():
                raise IndexError
        except (LookupError, TypeError):
            lacking = f"element {indices[0]}" if isinstance(indices[0], int | str) else "such slice"
            raise self.site.is_wrong(f"returns {describe(whole)}, which has no {lacking}.") from None
        visited = self._within(part, indices[1:], known)
        if visited is part:
            return whole
        return _with_part(whole, index, visited)

    def _visit(self, weights: Weights) -> Tensor:
        self.on_site()
        learned = weights.values
        if self.remaining is None:
            self.calls.append(replace(weights, values=learned.clone()))  # the model may go on to change it in place
            return self.on_read(weights)
        self.calls.append(Weights(learned.new_empty(0)))
        width = learned.numel() // self.count
        if width > self.remaining.shape[1]:
            raise NotImposed(f"{self.site} runs more often, or on more cells, than when its mask was read.")
        taken = self.remaining[:, :width]
        self.remaining = self.remaining[:, width:]
        return taken.to(learned.dtype).clone(memory_format=torch.contiguous_format).view(learned.shape)


def _with_part(whole: Any, index: Any, part: Any) -> Any:
    """Return a copy of a tensor or a container, with `part` at `index`."""
    if isinstance(whole, tuple):
        elements = list(whole)
        elements[index] = part
        rebuild = getattr(type(whole), "_make", type(whole))  # a named tuple is built by `_make`
        return rebuild(elements)
    changed = whole.clone() if isinstance(whole, Tensor) else copy.copy(whole)
    changed[index] = part
    return changed
