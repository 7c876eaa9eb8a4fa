"""The attribution methods. Each leaves the model as it found it. Captum loads only when a method runs."""

from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from faithfulness_tests.data.inputs import resized
from faithfulness_tests.features.features import Cut
from faithfulness_tests.problems import BadInput, NotApplicable
from faithfulness_tests.saliency.classifiers import scores_of
from faithfulness_tests.saliency.feature_maps import feature_map
from faithfulness_tests.saliency.gradients import prepared
from faithfulness_tests.saliency.methods import explainer
from faithfulness_tests.saliency.own_outputs import difference
from faithfulness_tests.saliency.removals import Runnable, falls, outputs_for, without_each_feature
from faithfulness_tests.store.seeds import same_draws

INTEGRATION_STEPS = 32
SHAP_ORDERS = 4
LIME_SAMPLES = 160
FORWARD_BATCH, FORWARD_VALUES, BACKWARD_VALUES = 160, 2**21, 2**19  # the most in one pass
DRAWS_SEED = 0  # fixed, so that a map doesn't depend on what else was explained


@explainer("grad-cam", 3, reads="values")
def grad_cam(model: nn.Module, images: Tensor, labels: Tensor, layer: str | None = None, cut: Any = None) -> Tensor:
    with prepared(model):
        maps, gradient, _ = feature_map(model, images, labels, layer, cut)
    weights = gradient.float().mean(list(range(2, maps.ndim)), keepdim=True)
    return _enlarged(F.relu((weights * maps).sum(1, keepdim=True)), images)


@explainer("cam", 2, reads="values")
def cam(model: nn.Module, images: Tensor, labels: Tensor, layer: str | None = None, cut: Any = None) -> Tensor:
    """Rectified like Grad-CAM, since the score takes magnitudes and would count evidence against as salient."""
    with prepared(model):
        maps, _, scores = feature_map(model, images, labels, layer, cut)
        for head in (module for module in model.modules() if isinstance(module, nn.Linear)):
            if head.in_features == maps.shape[1] and (weights := _class_weights(model, head, maps, scores, labels)):
                return _enlarged(F.relu(torch.einsum("nc,nc...->n...", weights[0], maps))[:, None], images)
    raise NotApplicable("CAM needs a network that ends in global average pooling and then one linear layer.")


def _class_weights(model: nn.Module, head: nn.Linear, maps: Tensor, scores: Tensor, labels: Tensor) -> list[Tensor]:
    """Those of each channel, if `head` gives the scores from the pooled maps."""
    pooled = maps.flatten(2).mean(2).requires_grad_()
    with torch.enable_grad(), suppress(BadInput):  # as when the target can't read another layer's outputs
        found = scores_of(model)(head(pooled))
        if found.shape == scores.shape and not difference(found, scores, head):
            return list(torch.autograd.grad(found.gather(1, labels[:, None]).sum(), pooled))
    return []


@explainer("gradients", 2, library="captum", is_signed=False)
def gradients(model: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    from captum.attr import Saliency

    with prepared(model):
        return Saliency(model).attribute(_watched(images), labels, abs=False)


@explainer("gradient-x-input", 2, library="captum")
def gradient_x_input(model: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    return gradients(model, images, labels) * images


@explainer("integrated-gradients", 2, library="captum", from_a_baseline=True, adds_up=True)
def integrated_gradients(model: nn.Module, images: Tensor, labels: Tensor, steps: int = INTEGRATION_STEPS) -> Tensor:
    """From a black image."""
    from captum.attr import IntegratedGradients

    batch = max(_forward_batch(images, BACKWARD_VALUES), len(images))
    with prepared(model):
        return IntegratedGradients(model).attribute(images, target=labels, n_steps=steps, internal_batch_size=batch)


@explainer("shap", 2, library="captum", by_removal=True, from_a_baseline=True, cost=4)
def shap(model: nn.Module, images: Tensor, labels: Tensor, cut: Cut) -> Tensor:
    """Shapley values of the features against black, from sampled orders that all images share."""
    from captum.attr import ShapleyValueSampling

    with same_draws(DRAWS_SEED, images.device), prepared(model):
        return ShapleyValueSampling(lambda kept, given: model(_keeping(kept, given, cut))).attribute(
            images.new_ones(len(images), cut.count),
            target=labels,
            additional_forward_args=(images,),
            n_samples=SHAP_ORDERS,
            perturbations_per_eval=max(1, _forward_batch(images) // len(images)),
        )


@explainer("lime", 2, library="scikit-learn", by_removal=True, from_a_baseline=True, cost=4)
@torch.no_grad()
def lime(model: nn.Module, images: Tensor, labels: Tensor, cut: Cut) -> Tensor:
    """A ridge regression over random sets of features, weighted towards sets that keep more of the image.

    All images share the sets, so one regression serves them. Captum's loop over samples costs more than the network.
    """
    from sklearn.linear_model import Ridge

    with same_draws(DRAWS_SEED, images.device):
        kept = torch.randint(2, (LIME_SAMPLES, cut.count))

    def scores(image: Tensor, label: Tensor) -> Tensor:
        parts = kept.to(images).split(_forward_batch(images))
        return torch.cat([model(_keeping(switches, image[None], cut))[:, label] for switches in parts])

    with prepared(model):
        logits = torch.stack([scores(image, label) for image, label in zip(images, labels, strict=True)], 1)
    nearness = torch.exp(-((1 - kept.double().mean(1)) ** 2) / 0.5)
    ridge = Ridge(alpha=0.01).fit(kept.double().numpy(), logits.double().cpu().numpy(), nearness.numpy())
    return torch.from_numpy(ridge.coef_).to(images).reshape(len(images), -1)


def _watched(images: Tensor) -> Tensor:
    return images.detach().clone().requires_grad_()


def _enlarged(maps: Tensor, images: Tensor) -> Tensor:
    return resized(maps, images.shape[2 - maps.ndim :], smoothly=True)


def _forward_batch(images: Tensor, values: int = FORWARD_VALUES) -> int:
    return max(1, min(FORWARD_BATCH, values // images[0].numel()))


def _keeping(kept: Tensor, images: Tensor, cut: Cut) -> Tensor:
    """`kept` [N, features] is 1 or 0. Places that are in no feature stay."""
    switches = F.pad(kept, (0, 1), value=1)[:, cut.ids.to(kept.device)]
    return images * switches.view(*switches.shape, *[1] * (images.ndim - switches.ndim))


@explainer("occlusion", 1, reads="inputs", by_removal=True, cost=4)
def occlusion(model: Runnable, cuts: list[Cut], classes: Tensor) -> list[np.ndarray]:
    """How far the evidence for each sample's class falls without each feature."""
    before = outputs_for(model, [cut.inputs for cut in cuts], len(cuts))
    rows = zip(without_each_feature(model, cuts, before), before, classes.tolist(), strict=True)
    return [falls(model.task.target, *row, cut.intact) for row, cut in zip(rows, cuts, strict=True)]
