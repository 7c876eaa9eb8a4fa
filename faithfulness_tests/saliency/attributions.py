"""The seven attribution methods. Each takes (model, images, labels) and returns a signed map per image.

Each leaves the model as it found it. Captum and zennit load only when a method runs.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from faithfulness_tests.saliency.borrowing import borrowed
from faithfulness_tests.saliency.feature_maps import tapped
from faithfulness_tests.saliency.gradients import whole_graph
from faithfulness_tests.saliency.relevance import NotApplicable, propagate
from faithfulness_tests.saliency.repeatable import same_draws

Method = Callable[[nn.Module, Tensor, Tensor], Any]
PATCHES = 7  # along each side: SHAP and LIME switch them on and off
INTEGRATION_STEPS = 32
SHAP_ORDERS = 4
LIME_SAMPLES = 160
FORWARD_BATCH, FORWARD_VALUES = 160, 2**21  # the most in one pass
DRAWS_SEED = 0  # fixed, so that a map doesn't depend on what else was explained


def grad_cam(model: nn.Module, images: Tensor, labels: Tensor, layer: str | None = None) -> Tensor:
    from captum.attr import LayerGradCam

    with _prepared(model):
        maps = LayerGradCam(*tapped(model, images, layer)).attribute(_watched(images), labels, relu_attributions=True)
    return _enlarged(maps, images)


def cam(model: nn.Module, images: Tensor, labels: Tensor, layer: str | None = None) -> Tensor:
    """Rectified like Grad-CAM, since the score takes magnitudes and would count evidence against as salient."""
    from captum.attr import LayerActivation

    with _prepared(model):
        maps = LayerActivation(*tapped(model, images, layer)).attribute(_watched(images)).detach()
        logits, pooled = model(images), maps.mean((2, 3))
        for head in model.modules():
            fits = isinstance(head, nn.Linear) and head.weight.shape == (logits.shape[1], pooled.shape[1])
            if fits and isinstance(head, nn.Linear) and torch.allclose(head(pooled), logits, rtol=1e-3, atol=1e-4):
                return _enlarged(F.relu((head.weight[labels, :, None, None] * maps).sum(1, keepdim=True)), images)
    raise NotApplicable("CAM needs global average pooling and then one linear layer, which this network lacks.")


def gradients(model: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    from captum.attr import Saliency

    with _prepared(model):
        return Saliency(model).attribute(_watched(images), labels, abs=False)


def integrated_gradients(model: nn.Module, images: Tensor, labels: Tensor, steps: int = INTEGRATION_STEPS) -> Tensor:
    """From a black image."""
    from captum.attr import IntegratedGradients

    batch = max(_forward_batch(images), len(images))
    with _prepared(model):
        return IntegratedGradients(model).attribute(images, target=labels, n_steps=steps, internal_batch_size=batch)


def shap(model: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    """Shapley values of the patches against black, from sampled orders that all images share."""
    from captum.attr import ShapleyValueSampling

    with same_draws(DRAWS_SEED, images.device), _prepared(model):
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

    with _prepared(model):
        logits = torch.stack([scores(image, label) for image, label in zip(images, labels, strict=True)], 1)
    nearness = torch.exp(-((1 - kept.double().mean(1)) ** 2) / 0.5)
    ridge = Ridge(alpha=0.01).fit(kept.double().numpy(), logits.double().cpu().numpy(), nearness.numpy())
    return torch.from_numpy(ridge.coef_).to(images).reshape(len(images), -1)[:, patches]


def lrp(model: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    with _prepared(model):
        return propagate(model, images, labels)


METHODS: dict[str, Method] = {
    "grad-cam": grad_cam,
    "cam": cam,
    "gradients": gradients,
    "integrated-gradients": integrated_gradients,
    "shap": shap,
    "lime": lime,
    "lrp": lrp,
}
BY_LAYER = ("grad-cam", "cam")


@contextmanager
def _prepared(model: nn.Module) -> Iterator[None]:
    """In eval mode, and without in-place modules, which would overwrite what a hook has just seen."""
    with borrowed(model), whole_graph(model.eval()):
        for module in model.modules():
            if hasattr(module, "inplace"):
                module.inplace = False  # type: ignore[assignment]
        yield


def _watched(images: Tensor) -> Tensor:
    return images.detach().clone().requires_grad_()


def _enlarged(maps: Tensor, images: Tensor) -> Tensor:
    return F.interpolate(maps, images.shape[2:], mode="bilinear")


def _forward_batch(images: Tensor) -> int:
    return max(1, min(FORWARD_BATCH, FORWARD_VALUES // images[0].numel()))


def _patches(images: Tensor) -> Tensor:
    """Each value's patch. An input that is no image is cut along its first axis."""

    def cut(side: int, parts: int) -> Tensor:
        return torch.arange(side, device=images.device) * min(parts, side) // side

    if images.ndim != 4:
        return cut(images.shape[1], PATCHES**2).view(1, -1, *[1] * (images.ndim - 2)).expand_as(images[:1])
    rows, columns = (cut(side, PATCHES) for side in images.shape[2:])
    return (rows[:, None] * (columns[-1] + 1) + columns)[None, None]
