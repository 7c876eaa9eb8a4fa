"""The attribution methods. Each leaves the model as it found it. Captum loads only when a method runs."""

from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from faithfulness_tests.data.devices import room_on
from faithfulness_tests.data.inputs import resized
from faithfulness_tests.explainers.classifiers import scores_of
from faithfulness_tests.explainers.feature_maps import feature_map
from faithfulness_tests.explainers.methods import explainer
from faithfulness_tests.explainers.own_outputs import difference
from faithfulness_tests.problems import BadInput, NotApplicable
from faithfulness_tests.sites.lending import prepared

NOISY_COPIES = 25
NOISE = 0.15  # of the values' range, as the standard deviation
MOST_ROWS = 160  # in one backward pass
MOST_VALUES = 2**19


@explainer("grad-cam", 3, reads="values")
def grad_cam(model: nn.Module, images: Tensor, labels: Tensor, layer: str | None = None, cut: Any = None) -> Tensor:
    with prepared(model):
        maps, gradient, _ = feature_map(model, images, labels, layer, cut)
    weights = gradient.float().mean(list(range(2, maps.ndim)), keepdim=True)
    return _enlarged(F.relu((weights * maps).sum(1, keepdim=True)), images)


@explainer("cam", 2, reads="values")
def cam(model: nn.Module, images: Tensor, labels: Tensor, layer: str | None = None, cut: Any = None) -> Tensor:
    """It is rectified like Grad-CAM, since the score takes magnitudes and would count evidence against as salient."""
    with prepared(model):
        maps, _, scores = feature_map(model, images, labels, layer, cut)
        for head in model.modules():
            if not isinstance(head, nn.Linear) or head.in_features != maps.shape[1]:
                continue
            if weights := _class_weights(model, head, maps, scores, labels):
                activation = F.relu(torch.einsum("nc,nc...->n...", weights[0], maps))
                return _enlarged(activation[:, None], images)
    raise NotApplicable("CAM needs a network that ends in global average pooling and then one linear layer.")


def _class_weights(model: nn.Module, head: nn.Linear, maps: Tensor, scores: Tensor, labels: Tensor) -> list[Tensor]:
    """Return the channels' weights in a list, which is empty unless `head` gives the scores from the pooled maps."""
    pooled = maps.flatten(2).mean(2).requires_grad_()
    with torch.enable_grad(), suppress(BadInput):  # as when the target can't read another layer's outputs
        head_scores = scores_of(model)(head(pooled))
        if head_scores.shape == scores.shape and not difference(head_scores, scores, head):
            return list(torch.autograd.grad(head_scores.gather(1, labels[:, None]).sum(), pooled))
    return []


@explainer("gradients", 2, library="captum", is_signed=False, keeps_rows=True)
def gradients(model: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    from captum.attr import Saliency

    with prepared(model):
        return Saliency(model).attribute(_watched(images), labels, abs=False)


@explainer("smoothgrad", 1, library="captum", is_signed=False, passes=3 * NOISY_COPIES)
def smoothgrad(model: nn.Module, images: Tensor, labels: Tensor, cut: Any = None) -> Tensor:
    """It follows Smilkov et al. (2017): the mean gradient over noisy copies. All samples meet the same draws."""
    ranges = cut and cut.features.ranges(cut)
    if ranges is None or not cut.values.is_floating_point():
        flat = images.flatten(1)
        ranges = (flat.amax(1) - flat.amin(1)).view(-1, *[1] * (images.ndim - 1))
    draws = torch.randn(NOISY_COPIES, 1, *images.shape[1:], generator=torch.Generator().manual_seed(0))
    total = torch.zeros_like(images)
    for chunk in draws.to(images).split(max(fitting_rows(images) // len(images), 1)):
        noisy = (images + NOISE * ranges * chunk).flatten(0, 1)
        total += gradients(model, noisy, labels.repeat(len(chunk))).view(-1, *images.shape).sum(0)
    return total / NOISY_COPIES


@explainer("gradient-x-input", 2, library="captum", keeps_rows=True)
def gradient_x_input(model: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    return gradients(model, images, labels) * images


def fitting_rows(images: Tensor) -> int:
    """Count the rows like these that one backward pass takes."""
    return room_on(images.device, min(MOST_ROWS, MOST_VALUES // images[0].numel())).rows


def _watched(images: Tensor) -> Tensor:
    return images.detach().clone().requires_grad_()


def _enlarged(maps: Tensor, images: Tensor) -> Tensor:
    return resized(maps, images.shape[2 - maps.ndim :], smoothly=True)
