"""The seven attribution methods. Each takes (model, images, labels) and returns a signed map per image.

Each works on a copy of the model, so no hook can stay on it. Captum and zennit load only when a method runs.
"""

import copy
import itertools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from faithfulness_tests.probes.digits.relevance import NotApplicable, propagate

Method = Callable[[nn.Module, Tensor, Tensor], Any]
PATCH = 4  # SHAP and LIME switch squares of this side on and off
INTEGRATION_STEPS = 32
SHAP_ORDERS = 4
LIME_SAMPLES = 160
FORWARD_BATCH = 160


def grad_cam(model: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    from captum.attr import LayerGradCam

    model = _copy(model)
    tap = _tap_last_map(model, images)
    return _enlarged(LayerGradCam(model, tap).attribute(_watched(images), labels, relu_attributions=True), images)


def cam(model: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    """Rectified like Grad-CAM, since the score takes magnitudes and would count evidence against as salient."""
    from captum.attr import LayerActivation

    model = _copy(model)
    maps = LayerActivation(model, _tap_last_map(model, images)).attribute(images)
    with torch.no_grad():
        logits, pooled = model(images), maps.mean((2, 3))
        for head in model.modules():
            fits = isinstance(head, nn.Linear) and head.weight.shape == (logits.shape[1], pooled.shape[1])
            if fits and isinstance(head, nn.Linear) and torch.allclose(head(pooled), logits, rtol=1e-3, atol=1e-4):
                return _enlarged(F.relu((head.weight[labels, :, None, None] * maps).sum(1, keepdim=True)), images)
    raise NotApplicable("CAM needs global average pooling and then one linear layer, which this network lacks.")


def gradients(model: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    from captum.attr import Saliency

    return Saliency(_copy(model)).attribute(_watched(images), labels, abs=False)


def integrated_gradients(model: nn.Module, images: Tensor, labels: Tensor, steps: int = INTEGRATION_STEPS) -> Tensor:
    """From a black image."""
    from captum.attr import IntegratedGradients

    batch = max(FORWARD_BATCH, len(images))
    return IntegratedGradients(_copy(model)).attribute(images, target=labels, n_steps=steps, internal_batch_size=batch)


def shap(model: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    """Shapley values of the patches against black, from sampled orders that all images share."""
    from captum.attr import ShapleyValueSampling

    with _fixed_draws():
        return ShapleyValueSampling(_copy(model)).attribute(
            images,
            target=labels,
            feature_mask=_patches(images),
            n_samples=SHAP_ORDERS,
            perturbations_per_eval=max(1, FORWARD_BATCH // len(images)),
        )


@torch.no_grad()
def lime(model: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    """A ridge regression over random sets of patches, weighted towards sets that keep more of the image.

    All images share the sets, so one regression serves them. Captum's loop over samples costs more than the network.
    """
    from sklearn.linear_model import Ridge

    model, patches = _copy(model), _patches(images)[0]
    with _fixed_draws():
        kept = torch.randint(2, (LIME_SAMPLES, int(patches.max()) + 1))
    switches = kept.to(images)[:, patches]  # [samples, 1, H, W]
    logits = torch.stack([model(image * switches)[:, label] for image, label in zip(images, labels, strict=True)], 1)
    nearness = torch.exp(-((1 - kept.double().mean(1)) ** 2) / 0.5)
    ridge = Ridge(alpha=0.01).fit(kept.double().numpy(), logits.double().cpu().numpy(), nearness.numpy())
    return torch.from_numpy(ridge.coef_).to(images).reshape(len(images), -1)[:, patches]


def lrp(model: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    return propagate(_copy(model), images, labels)


METHODS: dict[str, Method] = {
    "grad-cam": grad_cam,
    "cam": cam,
    "gradients": gradients,
    "integrated-gradients": integrated_gradients,
    "shap": shap,
    "lime": lime,
    "lrp": lrp,
}


def _copy(model: nn.Module) -> nn.Module:
    """In eval mode, and without in-place modules, which would overwrite what a hook has just seen."""
    model = copy.deepcopy(model).eval()
    for module in model.modules():
        if hasattr(module, "inplace"):
            module.inplace = False  # type: ignore[assignment]
    return model


def _tap_last_map(model: nn.Module, images: Tensor) -> nn.Module:
    """A module through which only the last feature map flows, even if the module that makes it runs twice."""
    calls: list[tuple[nn.Module, bool]] = []

    def record(module: nn.Module, _: Any, output: Any) -> None:
        calls.append((module, isinstance(output, Tensor) and output.ndim == 4 and min(output.shape[2:]) > 1))

    with ExitStack() as hooks, torch.no_grad():
        for module in model.modules():
            hooks.enter_context(module.register_forward_hook(record))
        model(images[:1])
    last = max((position for position, (_, is_map) in enumerate(calls) if is_map), default=None)
    if last is None:
        raise NotApplicable("The network has no feature map for a class activation map.")
    source, tap = calls[last][0], nn.Identity()
    turns = itertools.cycle([position == last for position, (module, _) in enumerate(calls) if module is source])
    source.register_forward_hook(lambda _, __, output: tap(output) if next(turns) else None)
    return tap


def _watched(images: Tensor) -> Tensor:
    return images.detach().clone().requires_grad_()


def _enlarged(maps: Tensor, images: Tensor) -> Tensor:
    return F.interpolate(maps, images.shape[2:], mode="bilinear")


def _patches(images: Tensor) -> Tensor:
    rows, columns = (torch.arange(side, device=images.device) // PATCH for side in images.shape[2:])
    return (rows[:, None] * (columns[-1] + 1) + columns)[None, None]


@contextmanager
def _fixed_draws() -> Iterator[None]:
    """So that a map doesn't depend on what else was explained."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield
