"""The attribution methods. Each takes (model, images, labels) and returns a signed map per image.

Each leaves the model as it found it. Captum and zennit load only when a method runs.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from faithfulness_tests.data.repeatable import same_draws
from faithfulness_tests.features.features import PATCHES, Features
from faithfulness_tests.problems import NotApplicable
from faithfulness_tests.saliency.attention_maps import attention, rollout
from faithfulness_tests.saliency.feature_maps import tapped
from faithfulness_tests.saliency.gradients import prepared
from faithfulness_tests.saliency.relevance import propagate

Method = Callable[[nn.Module, Tensor, Tensor], Any]
INTEGRATION_STEPS = 32
SHAP_ORDERS = 4
LIME_SAMPLES = 160
FORWARD_BATCH, FORWARD_VALUES, BACKWARD_VALUES = 160, 2**21, 2**19  # the most in one pass
DRAWS_SEED = 0  # fixed, so that a map doesn't depend on what else was explained


def grad_cam(model: nn.Module, images: Tensor, labels: Tensor, layer: str | None = None) -> Tensor:
    from captum.attr import LayerGradCam

    with prepared(model):
        maps = LayerGradCam(*tapped(model, images, layer)).attribute(_watched(images), labels, relu_attributions=True)
    return _enlarged(maps, images)


def cam(model: nn.Module, images: Tensor, labels: Tensor, layer: str | None = None) -> Tensor:
    """Rectified like Grad-CAM, since the score takes magnitudes and would count evidence against as salient."""
    from captum.attr import LayerActivation

    with prepared(model):
        maps = LayerActivation(*tapped(model, images, layer)).attribute(_watched(images)).detach()
        logits, pooled = model(images), maps.mean((2, 3))
        for head in model.modules():
            fits = isinstance(head, nn.Linear) and head.weight.shape == (logits.shape[1], pooled.shape[1])
            if fits and isinstance(head, nn.Linear) and torch.allclose(head(pooled), logits, rtol=1e-3, atol=1e-4):
                return _enlarged(F.relu((head.weight[labels, :, None, None] * maps).sum(1, keepdim=True)), images)
    raise NotApplicable("CAM needs global average pooling and then one linear layer, which this network lacks.")


def gradients(model: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    from captum.attr import Saliency

    with prepared(model):
        return Saliency(model).attribute(_watched(images), labels, abs=False)


def gradient_x_input(model: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    return gradients(model, images, labels) * images


def integrated_gradients(model: nn.Module, images: Tensor, labels: Tensor, steps: int = INTEGRATION_STEPS) -> Tensor:
    """From a black image."""
    from captum.attr import IntegratedGradients

    batch = max(_forward_batch(images, BACKWARD_VALUES), len(images))
    with prepared(model):
        return IntegratedGradients(model).attribute(images, target=labels, n_steps=steps, internal_batch_size=batch)


def shap(model: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    """Shapley values of the patches against black, from sampled orders that all images share."""
    from captum.attr import ShapleyValueSampling

    with same_draws(DRAWS_SEED, images.device), prepared(model):
        return ShapleyValueSampling(model).attribute(
            images,
            target=labels,
            feature_mask=_patches(images),
            n_samples=SHAP_ORDERS,
            perturbations_per_eval=max(1, _forward_batch(images) // len(images)),
        )


@torch.no_grad()
def lime(model: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    """A ridge regression over random sets of patches, weighted towards sets that keep more of the image.

    All images share the sets, so one regression serves them. Captum's loop over samples costs more than the network.
    """
    from sklearn.linear_model import Ridge

    patches = _patches(images)[0]
    with same_draws(DRAWS_SEED, images.device):
        kept = torch.randint(2, (LIME_SAMPLES, int(patches.max()) + 1))

    def scores(image: Tensor, label: Tensor) -> Tensor:
        parts = kept.to(images).split(_forward_batch(images))
        return torch.cat([model(image * switches[:, patches])[:, label] for switches in parts])

    with prepared(model):
        logits = torch.stack([scores(image, label) for image, label in zip(images, labels, strict=True)], 1)
    nearness = torch.exp(-((1 - kept.double().mean(1)) ** 2) / 0.5)
    ridge = Ridge(alpha=0.01).fit(kept.double().numpy(), logits.double().cpu().numpy(), nearness.numpy())
    return torch.from_numpy(ridge.coef_).to(images).reshape(len(images), -1)[:, patches]


def lrp(model: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    with prepared(model):
        return propagate(model, images, labels)


METHODS: dict[str, Method] = {
    "grad-cam": grad_cam,
    "cam": cam,
    "gradients": gradients,
    "integrated-gradients": integrated_gradients,
    "gradient-x-input": gradient_x_input,
    "shap": shap,
    "lime": lime,
    "lrp": lrp,
    "attention": attention,
    "rollout": rollout,
}
BY_LAYER = ("grad-cam", "cam")
OF_ATTENTION = ("attention", "rollout")
FROM_A_BASELINE = ("integrated-gradients", "shap", "lime")


def _watched(images: Tensor) -> Tensor:
    return images.detach().clone().requires_grad_()


def _enlarged(maps: Tensor, images: Tensor) -> Tensor:
    return F.interpolate(maps, images.shape[2:], mode="bilinear")


def _forward_batch(images: Tensor, values: int = FORWARD_VALUES) -> int:
    return max(1, min(FORWARD_BATCH, values // images[0].numel()))


def _patches(images: Tensor) -> Tensor:
    """Each value's patch. An input that is no image is cut along its first axis."""
    if images.ndim != 4:
        steps = images.shape[1]
        ids = torch.arange(steps, device=images.device) * min(PATCHES**2, steps) // steps
        return ids.view(1, -1, *[1] * (images.ndim - 2)).expand_as(images[:1])
    return Features.patches(images.shape[1:]).ids[None].to(images.device)
