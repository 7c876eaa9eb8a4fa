"""A transformer's attention as an explainer: the last layer's, or rolled out through all."""

from collections.abc import Callable, Collection, Sequence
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

Keys = dict[int, Places | None]  # by the number of each attention among the model's calls of any
LONG = 64  # tokens
SHORT = (24, 41)
NO_ATTENTION = (
    "The network has no attention that the suite can read: it calls no scaled_dot_product_attention, no "
    "nn.MultiheadAttention, and no softmax over the last of four axes."
)
IN_WINDOWS = "The last attention has a matrix for each part of a sample, such as a window, and none over all of it."
NO_PLACES = "The last attention's keys don't stand for places all over the input: they are channels, or lie in windows."


@explainer("attention", 3, reads="values", takes_a_class=False)
def attention(model: nn.Module, inputs: Tensor, labels: Tensor, cut: Cut) -> Tensor:
    with prepared(model):
        over_tokens = _of_a_long_text(model, inputs, labels)
        if over_tokens is not None:
            return over_tokens
        keys = keys_of(model, inputs, cut)
        layers, gradients = _layers(model, inputs, labels, [max(keys)])
    return _over(cut, keys[max(keys)], layers[-1].mean(1), gradients[-1])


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
    layers, gradients = _layers(model, tokens, labels, [max(keys)])
    plain = _on_input(keys[max(keys)], layers[-1].mean(1), gradients[-1], tokens.shape)
    lean = last_fused_attention(model, tokens, labels, calls)
    return lean is not None and lean.shape == plain.shape and not difference(lean, plain, model)


@explainer("rollout", 3, reads="values", takes_a_class=False)
def rollout(model: nn.Module, inputs: Tensor, labels: Tensor, cut: Cut) -> Tensor:
    """It follows Abnar and Zuidema (2020). Each layer is averaged with the identity, for its residual connection."""
    with prepared(model):
        keys = _keys_of_one_stack(model, inputs, cut)
        layers, gradients = _layers(model, inputs, labels, keys)
    identity = torch.eye(layers[0].shape[-1], device=inputs.device)
    product = (layers[0].mean(1) + identity) / 2
    for layer in layers[1:]:
        product = ((layer.mean(1) + identity) / 2) @ product
    return _over(cut, keys[max(keys)], product, gradients[-1])


@explainer("gradient-rollout", 2, reads="values")
def gradient_rollout(model: nn.Module, inputs: Tensor, labels: Tensor, cut: Cut) -> Tensor:
    """It follows Chefer, Gur and Wolf (2021). Each layer adds the positive part of its attention × the gradient."""
    with prepared(model):
        keys = _keys_of_one_stack(model, inputs, cut)
        layers, gradients = _layers(model, inputs, labels, keys, all_gradients=True)
    added = torch.zeros_like(layers[0][:, 0])  # their matrix less the identity, which would mark a read token itself
    for layer, gradient in zip(layers, gradients, strict=True):
        relevance = (layer * gradient).clamp_min(0).mean(1)
        added = added + relevance + relevance @ added
    return _over(cut, keys[max(keys)], added, gradients[-1])


def keys_of(model: nn.Module, inputs: Tensor, cut: Cut | None) -> Keys:
    """Find where each attention's keys lie. The last one's must be places.

    One that doesn't depend on the `inputs` is left out, as is that of CLIP's other tower. So are the last ones if
    the scores don't depend on them, as with the pooling head that SigLIP's classifier runs and then ignores.
    """
    if cut and isinstance(cut.features, Several):
        raise NotApplicable(f"Attention lies over one input, and `features` names several. {ONE_INPUT}")

    def traced() -> Keys:
        trace = Trace(inputs)
        counts: dict[int, int] = {}

        def mark(number: int, weights: Tensor) -> Tensor:
            if trace.origin(weights) is None:
                return weights
            counts[number] = len(weights)
            return trace.marked(weights, last_axis(weights), weights.shape[-1])

        with torch.no_grad(), trace:
            _watched(model, trace.values, mark)
        if not counts:
            raise NotApplicable(why_hidden(model) or NO_ATTENTION)
        unused = remembered(model, "unused attentions", lambda: _unused_at_the_end(model, inputs[:1], list(counts)))
        for _ in range(unused):
            counts.popitem()
        if counts[max(counts)] != len(inputs):
            raise NotApplicable(IN_WINDOWS)
        keys: Keys = {}
        for mark_number, (number, rows) in enumerate(counts.items()):
            keys[number] = traced_places(trace.weighed([mark_number]), inputs.shape) if rows == len(inputs) else None
        if not keys[max(keys)]:
            raise NotApplicable(NO_PLACES)
        return keys

    return remembered(model, ("keys", inputs.shape), traced)


@torch.enable_grad()
def _unused_at_the_end(model: nn.Module, inputs: Tensor, numbers: list[int]) -> int:
    """Count the attentions after the last that the scores depend on. If they depend on none, reading says why."""
    for unused, number in enumerate(reversed(numbers)):
        scores = _watched(model, inputs, lambda _, weights: weights.detach().requires_grad_().clone(), [number])
        if scores.requires_grad:
            return unused
    return 0


def _keys_of_one_stack(model: nn.Module, inputs: Tensor, cut: Cut | None) -> Keys:
    def is_one_stack() -> bool:
        given: list[Tensor] = []
        used: list[Tensor] = []

        def keep(_: int, weights: Tensor) -> Tensor:
            given.append(weights)
            used.append(weights.detach().requires_grad_())
            return used[-1].clone()

        with torch.enable_grad():
            if not _watched(model, inputs[:1], keep, keys).requires_grad:
                return True  # reading the layers will say why
            are_square = all(weights.shape[-1] == weights.shape[-2] for weights in given)
            return are_square and all(map(_depends, given[1:], used))

    keys = keys_of(model, inputs, cut)
    if len(set(keys.values())) > 1 or not remembered(model, "one stack", is_one_stack):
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


def _watched(
    model: nn.Module, inputs: Tensor, visit: Callable[[int, Tensor], Tensor], only: Collection[int] | None = None
) -> Tensor:
    """Show each attention's number and weights to `visit`, or `only` those. The others stay fused."""
    numbers = count()

    def listen(call: Call) -> Visit | None:
        if not call.is_attention:
            return None
        number = next(numbers)
        return (lambda weights: visit(number, weights.values)) if only is None or number in only else None

    with Watch(model, (), [listen]):
        return model(inputs)


def _layers(
    model: nn.Module, inputs: Tensor, labels: Tensor, numbers: Collection[int], all_gradients: bool = False
) -> tuple[list[Tensor], list[Tensor]]:
    """Return those layers' weights [N, heads, queries, keys], and the score's gradient in the last one's, or in all."""
    layers: list[Tensor] = []

    def keep(number: int, weights: Tensor) -> Tensor:
        starts = (all_gradients or number == max(numbers)) and not weights.requires_grad
        layers.append(weights.detach().requires_grad_() if starts else weights)
        return layers[-1].clone()

    with torch.enable_grad():
        scores = _watched(model, inputs, keep, numbers).gather(1, labels[:, None])
        if not scores.requires_grad:
            raise NotApplicable(why_no_gradient(model, inputs) or "The scores don't depend on any attention.")
        gradients = torch.autograd.grad(scores.sum(), layers if all_gradients else layers[-1:], materialize_grads=True)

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
