"""A transformer's attention as an explainer: the last layer's, or rolled out through all (Abnar and Zuidema, 2020)."""

from functools import reduce

import torch
from torch import Tensor, nn

from faithfulness_tests.features.features import Cut
from faithfulness_tests.features.several import ONE_INPUT, Several
from faithfulness_tests.problems import NotApplicable
from faithfulness_tests.saliency.calls import Call, Visit, Watch, Weights
from faithfulness_tests.saliency.gradients import prepared
from faithfulness_tests.saliency.masks import Mask
from faithfulness_tests.saliency.methods import explainer
from faithfulness_tests.saliency.places import on_features, on_input, places_of


@explainer("attention", 1, reads="values", takes_a_class=False)
def attention(model: nn.Module, inputs: Tensor, labels: Tensor, cut: Cut) -> Tensor:
    layers, rows = _layers(model, inputs, labels)
    return _over(cut, layers[-1], rows)


@explainer("rollout", 1, reads="values", takes_a_class=False)
def rollout(model: nn.Module, inputs: Tensor, labels: Tensor, cut: Cut) -> Tensor:
    """Each layer is averaged with the identity, which stands for its residual connection."""
    layers, rows = _layers(model, inputs, labels)
    if len({layer.shape for layer in layers} | {layers[0].mT.shape}) > 1:
        raise NotApplicable("Rollout needs self-attention over the same tokens in every layer.")
    identity = torch.eye(layers[0].shape[1], device=inputs.device)
    return _over(cut, reduce(lambda below, layer: layer @ below, [(each + identity) / 2 for each in layers]), rows)


def _layers(model: nn.Module, inputs: Tensor, labels: Tensor) -> tuple[list[Tensor], Tensor]:
    """Each layer's mean head [N, queries, keys], and the last one's rows that the class's score depends on."""
    layers: list[Tensor] = []

    def keep(weights: Weights) -> Tensor:
        layers.append(weights.values.detach().requires_grad_())
        return layers[-1].clone()

    def listen(call: Call) -> Visit | None:
        return keep if call.is_attention else None

    with prepared(model), torch.enable_grad():
        with Watch(model, (), [listen]):
            scores = model(inputs).gather(1, labels[:, None])
        if not layers or len(layers[-1]) != len(inputs) or not scores.requires_grad:
            raise NotApplicable("The network has no attention over the whole input.")
        gradient = torch.autograd.grad(scores.sum(), layers[-1], materialize_grads=True)[0]

    def heads(values: Tensor) -> Tensor:
        return values.detach().reshape(len(values), -1, *values.shape[-2:])

    return [heads(layer).mean(1) for layer in layers], (heads(gradient) != 0).any(3).any(1)


def _over(cut: Cut, weights: Tensor, rows: Tensor) -> Tensor:
    if isinstance(cut.features, Several):
        raise NotApplicable(f"Attention lies over one input, and `features` names several. {ONE_INPUT}")
    mask, shape = Mask.of(weights), (len(weights), *cut.values.shape)
    places = places_of(mask, shape, len(shape) != 4, cut.features.axes)
    is_over_features = places and (places.grid is None or cut.features.axes == 2)
    maps = [on_features(cut, places, own) for own in on_input(mask, places, rows, shape)] if places else []
    if not is_over_features or maps[0] is None:
        raise NotApplicable(
            f"The suite can't tell which features the last attention's {weights.shape[-1]} keys stand for, in an input "
            f"of shape {list(cut.values.shape)}."
        )
    return torch.stack([own for own in maps if own is not None])
