"""A transformer's attention as an explainer: the last layer's, or rolled out through all."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count

import torch
from torch import Tensor, nn

from faithfulness_tests.explainers.classifiers import Bound, remembered
from faithfulness_tests.explainers.methods import explainer
from faithfulness_tests.explainers.methods.long_texts import count_of_fused, last_fused_attention
from faithfulness_tests.explainers.own_outputs import difference
from faithfulness_tests.features.features import Cut
from faithfulness_tests.features.several import ONE_INPUT, Several
from faithfulness_tests.problems import NotApplicable
from faithfulness_tests.sites.calls import Call, Visit, Watch
from faithfulness_tests.sites.lending import prepared, why_hidden, why_no_gradient
from faithfulness_tests.sites.masks import Mask
from faithfulness_tests.sites.places import Places, on_features, on_input, traced_places
from faithfulness_tests.sites.tracing.trace import Trace, last_axis

LONG = 64  # tokens
SHORT = (24, 41)
NO_ATTENTION = (
    "The network has no attention that the suite can read: it calls no scaled_dot_product_attention, no "
    "nn.MultiheadAttention, and no softmax over the last of four axes."
)
IN_WINDOWS = "The last attention has a matrix for each part of a sample, such as a window, and none over all of it."
NO_PLACES = "The last attention's keys don't stand for places all over the input: they are channels, or lie in windows."


@explainer("attention", 2, reads="values", takes_a_class=False)
def attention(model: nn.Module, inputs: Tensor, labels: Tensor, cut: Cut) -> Tensor:
    with prepared(model):
        over_tokens = _of_a_long_text(model, inputs, labels)
        if over_tokens is not None:
            return over_tokens
        keys = keys_of(model, inputs, cut)
        layers, gradients = _layers(model, inputs, labels, first=len(keys) - 1, only_those=True)
    return _over(cut, keys[-1], layers[-1].mean(1), gradients[-1])


def _of_a_long_text(model: nn.Module, tokens: Tensor, labels: Tensor) -> Tensor | None:
    """Take the lean way, if it gives the plain way's maps of two short texts. No further length needs tracing then."""
    is_a_long_text = not tokens.is_floating_point() and tokens.ndim == 2 and tokens.shape[1] > LONG
    if not is_a_long_text or not isinstance(model, Bound) or isinstance(model.cut.features, Several):
        return None

    def checked_calls() -> int:
        with suppress(Exception):  # a model need not take a text that is cut short
            calls = count_of_fused(model.cut_to(SHORT[0]), tokens[:, : SHORT[0]])
            if calls and all(_ways_agree(model.cut_to(length), tokens[:, :length], labels, calls) for length in SHORT):
                return calls
        return 0

    calls = remembered(model, "fused attentions", checked_calls)
    return last_fused_attention(model, tokens, labels, calls) if calls else None


def _ways_agree(model: Bound, tokens: Tensor, labels: Tensor, calls: int) -> bool:
    keys = keys_of(model, tokens, None)
    layers, gradients = _layers(model, tokens, labels, first=len(keys) - 1, only_those=True)
    plain = _on_input(keys[-1], layers[-1].mean(1), gradients[-1], tokens.shape)
    lean = last_fused_attention(model, tokens, labels, calls)
    return lean is not None and lean.shape == plain.shape and not difference(lean, plain, model)


@explainer("rollout", 2, reads="values", takes_a_class=False)
def rollout(model: nn.Module, inputs: Tensor, labels: Tensor, cut: Cut) -> Tensor:
    """It follows Abnar and Zuidema (2020). Each layer is averaged with the identity, for its residual connection."""
    with prepared(model):
        keys = _keys_of_one_stack(model, inputs, cut)
        layers, gradients = _layers(model, inputs, labels, first=len(keys) - 1)
    identity = torch.eye(layers[0].shape[-1], device=inputs.device)
    product = (layers[0].mean(1) + identity) / 2
    for layer in layers[1:]:
        product = ((layer.mean(1) + identity) / 2) @ product
    return _over(cut, keys[-1], product, gradients[-1])


@explainer("gradient-rollout", 1, reads="values")
def gradient_rollout(model: nn.Module, inputs: Tensor, labels: Tensor, cut: Cut) -> Tensor:
    """It follows Chefer, Gur and Wolf (2021). Each layer adds the positive part of its attention × the gradient."""
    with prepared(model):
        keys = _keys_of_one_stack(model, inputs, cut)
        layers, gradients = _layers(model, inputs, labels, first=0)
    added = torch.zeros_like(layers[0][:, 0])  # their matrix less the identity, which would mark a read token itself
    for layer, gradient in zip(layers, gradients, strict=True):
        relevance = (layer * gradient).clamp_min(0).mean(1)
        added = added + relevance + relevance @ added
    return _over(cut, keys[-1], added, gradients[-1])


def keys_of(model: nn.Module, inputs: Tensor, cut: Cut | None) -> list[Places | None]:
    """Find where each attention's keys lie. The last one's must be places."""
    if cut and isinstance(cut.features, Several):
        raise NotApplicable(f"Attention lies over one input, and `features` names several. {ONE_INPUT}")

    def traced() -> list[Places | None]:
        trace = Trace(inputs)
        counts: list[int] = []

        def mark(weights: Tensor) -> Tensor:
            counts.append(len(weights))
            return trace.marked(weights, last_axis(weights), weights.shape[-1])

        with torch.no_grad(), trace:
            _watched(model, trace.values, mark)
        if not counts:
            raise NotApplicable(why_hidden(model) or NO_ATTENTION)
        if counts[-1] != len(inputs):
            raise NotApplicable(IN_WINDOWS)
        keys = [traced_places(trace.weighed([number]), inputs.shape) for number in range(len(counts))]
        if not keys[-1]:
            raise NotApplicable(NO_PLACES)
        return [places if count == len(inputs) else None for places, count in zip(keys, counts, strict=True)]

    return remembered(model, ("keys", inputs.shape), traced)


def _keys_of_one_stack(model: nn.Module, inputs: Tensor, cut: Cut | None) -> list[Places | None]:
    def is_one_stack() -> bool:
        given: list[Tensor] = []
        used: list[Tensor] = []

        def keep(weights: Tensor) -> Tensor:
            given.append(weights)
            used.append(weights.detach().requires_grad_())
            return used[-1].clone()

        with torch.enable_grad():
            if not _watched(model, inputs[:1], keep).requires_grad:
                return True  # reading the layers will say why
            are_square = all(weights.shape[-1] == weights.shape[-2] for weights in given)
            return are_square and all(map(_depends, given[1:], used))

    keys = keys_of(model, inputs, cut)
    if len(set(keys)) > 1 or not remembered(model, "one stack", is_one_stack):
        raise NotApplicable(
            "Rollout needs one stack of self-attention over the same tokens. Here the layers differ in their tokens, "
            "have other keys than queries, or form several stacks, as an encoder and a decoder do."
        )
    return keys


def _depends(above: Tensor, below: Tensor) -> bool:
    if not above.requires_grad:
        return False
    gradients = torch.autograd.grad(above.sum(), below, retain_graph=True, allow_unused=True)
    return any(gradient is not None for gradient in gradients)


def _watched(model: nn.Module, inputs: Tensor, visit: Callable[[Tensor], Tensor]) -> Tensor:
    def listen(call: Call) -> Visit | None:
        if not call.is_attention:
            return None
        return lambda weights: visit(weights.values)

    with Watch(model, (), [listen]):
        return model(inputs)


def _layers(
    model: nn.Module, inputs: Tensor, labels: Tensor, first: int, only_those: bool = False
) -> tuple[list[Tensor], list[Tensor]]:
    """Return each layer's weights [N, heads, queries, keys], and the score's gradient in those from the `first` on.

    With `only_those`, the earlier layers' weights aren't kept.
    """
    layers: list[Tensor] = []
    numbers = count()

    def keep(weights: Tensor) -> Tensor:
        is_early = next(numbers) < first
        if is_early and only_those:
            return weights
        starts = not is_early and not weights.requires_grad
        layers.append(weights.detach().requires_grad_() if starts else weights)
        return layers[-1].clone()

    with torch.enable_grad():
        scores = _watched(model, inputs, keep).gather(1, labels[:, None])
        if not scores.requires_grad:
            raise NotApplicable(why_no_gradient(model, inputs) or "The scores don't depend on any attention.")
        gradients = torch.autograd.grad(scores.sum(), layers if only_those else layers[first:], materialize_grads=True)

    def heads(values: Tensor) -> Tensor:
        return values.detach().float().reshape(len(values), -1, *values.shape[-2:])

    return list(map(heads, layers)), list(map(heads, gradients))


def _on_input(places: Places | None, weights: Tensor, gradient: Tensor, shape: Sequence[int]) -> Tensor:
    """Lay the weights over the input. Only the rows count that the last attention's `gradient` reaches."""
    assert places
    rows = (gradient != 0).any(3).any(1)
    return on_input(Mask.of(weights), places, rows, shape)


def _over(cut: Cut, places: Places | None, weights: Tensor, gradient: Tensor) -> Tensor:
    """Lay the weights over the features."""
    assert places
    laid_out = _on_input(places, weights, gradient, (len(weights), *cut.values.shape))
    placed = [on_features(cut, places, sample_weights) for sample_weights in laid_out]
    maps = [sample_map for sample_map in placed if sample_map is not None]
    if not maps:
        raise NotApplicable(
            f"The last attention's keys lie along other axes of the input, {list(cut.values.shape)}, than its features."
        )
    return torch.stack(maps)
