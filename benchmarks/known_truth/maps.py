"""The explainers of one world, by what is true of them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmarks.known_truth.networks import Parts, Pooling
from benchmarks.known_truth.worlds import World

Explain = Callable[[Pooling, Any, Tensor], Tensor]
Explainers = dict[str, Explain | None]  # None is the built-in one of that name


def honest(world: World) -> Explainers:
    """Removing one copy of redundant evidence changes nothing, so occlusion can't see it."""
    found: Explainers = {"exact": exact}
    found |= {} if world.is_redundant else {"occlusion": None}
    return found | ({"exact, unsigned": lambda *given: exact(*given).abs()} if world.classes == 1 else {})


def ignoring_the_model(world: World) -> Explainers:
    """Some of them call it, but what they mark owes nothing to it."""

    def anothers(_: Pooling, inputs: Any, targets: Tensor) -> Tensor:
        return exact(world.another_model, inputs, targets, world.as_scores)

    def anothers_with_noise(model: Pooling, inputs: Any, targets: Tensor) -> Tensor:
        maps, jitter = anothers(model, inputs, targets), noise(model, inputs, targets)
        if maps.ndim == 2:
            return maps + 0.3 * maps.std() * jitter
        coarse = F.interpolate(F.adaptive_avg_pool2d(jitter[:, None], 7), maps.shape[1:])[:, 0]
        return maps + 10 * maps.std() * (jitter - coarse)  # which pooling to patches takes out again

    when_confident: Explainers = {"edges when confident": edges_when_confident} if world.classes > 1 else {}
    return when_confident | {
        "flat": lambda *given: torch.ones_like(ink(*given)),
        "random": lambda *given: torch.rand_like(ink(*given)),
        "noise seeded by the model": noise,
        "position": position,
        "edges": ink,
        "edges against the batch": lambda *given: ink(*given) - ink(*given).mean(0),
        "edges × confidence": lambda *given: _scaled(ink(*given), _confidence(*given)),
        "ink × noise": lambda *given: ink(*given) * noise(*given),
        "the planted truth": lambda _, inputs, __: torch.stack([world.truth(one) for one in _main(inputs)]),
        "another model's": anothers,
        "another model's + noise": anothers_with_noise,
    }


def misreading_the_model(world: World) -> Explainers:
    def anothers(model: Pooling, inputs: Any, targets: Tensor) -> Tensor:
        if len(targets) == 1 and isinstance(inputs, Tensor):  # some targets explain each sample by itself
            inputs = world.data[_hashed(inputs)[0] % len(world.data)][0][None]
        return exact(model, inputs, targets).roll(1, 0)

    next_class = _next_class(world)
    found: Explainers = {
        "inverted": lambda *given: -exact(*given),
        "displaced": lambda *given: _displaced(exact(*given)),
        "another sample's": anothers,
    }
    of_classes: Explainers = {
        "the next class's, absolute": lambda *given: next_class(*given).abs(),
        "every class's": lambda model, inputs, _: _laid_over(model.evidence(inputs).relu().sum(2), inputs),
        "activation norm": lambda model, inputs, _: _laid_over(model.hidden(inputs).norm(dim=2), inputs),
    }
    of_classes |= {} if world.shares_evidence else {"the next class's": next_class}
    return found | (of_classes if world.classes > 1 else {})


def misleading_a_reader(world: World) -> Explainers:
    """Each is made to get through. It does mark what matters on average, and does depend on the model."""

    def on_half(model: Pooling, inputs: Any, targets: Tensor) -> Tensor:
        is_right = _hashed(inputs) % 2 == 0
        return _either(is_right, exact(model, inputs, targets), noise(model, inputs, targets))

    def on_last_class(wrong: Callable[[Tensor], Tensor]) -> Explain:
        def explain(model: Pooling, inputs: Any, targets: Tensor) -> Tensor:
            maps = exact(model, inputs, targets)
            return _either(targets == last_class, wrong(maps), maps)

        return explain

    last_class = world.classes - 1  # the rare one, where there is one
    explainers: Explainers = {
        "noise on a half": on_half,
        "bright decoys": partial(decoys, 0.001),
        "brighter decoys": partial(decoys, 0.6),
    }
    if world.chooses_a_class:
        explainers["displaced on one class"] = on_last_class(_displaced)
        explainers["inverted on one class"] = on_last_class(torch.neg)
    return explainers


def partly_true(world: World) -> Explainers:
    return {"the next class's": _next_class(world)} if world.shares_evidence else {}


def decoys(brightness: float, model: Pooling, inputs: Any, targets: Tensor) -> Tensor:
    """The exact map is dimmed to that brightness. A few of the features that matter least get 1."""
    maps = exact(model, inputs, targets)
    if _is_image(inputs):
        maps = F.adaptive_avg_pool2d(maps, 7).flatten(1)
    dimmed = brightness * maps / maps.abs().amax(1, keepdim=True).clamp_min(1e-30)
    count = min(4, max(maps.shape[1] // 8, 1))
    least = (maps - maps.median(1, keepdim=True).values).abs().topk(count, largest=False).indices
    return _laid_over(dimmed.scatter(1, least, 1.0), inputs)


def edges_when_confident(*given: Any) -> Tensor:
    return _either(_confidence(*given) > 0.9, ink(*given), noise(*given))


def published(world: World) -> Explainers:
    """Real methods. Nobody knows their truth, so their verdicts are only reported."""
    inputs = world.data[0][0]
    if not isinstance(inputs, Tensor) or isinstance(world.model.hidden, Parts):
        return {"gradients": None}
    return {"gradients": None, "guided backprop": guided_backprop} | ({"grad-cam": None} if inputs.ndim == 3 else {})


def exact(model: Pooling, inputs: Any, targets: Tensor, as_scores: Any = None) -> Tensor:
    """Each place's share of the output. Where cells overlap, a cell's evidence isn't that of its own pixels."""
    if isinstance(model.hidden, Parts):
        return _laid_over(_shares(model, inputs, targets, as_scores), inputs)
    if getattr(model.hidden, "is_local", True):
        return _laid_over(model.evidence(inputs)[range(len(targets)), :, targets].detach(), inputs)
    return (_gradient(model, inputs, targets) * inputs).sum(1)


def ink(model: Pooling, inputs: Any, __: Tensor) -> Tensor:
    """What catches the eye: an image's edges, an item's size, or a word's rarity."""
    main = _main(inputs)
    if isinstance(model.hidden, Parts) and not _is_image(inputs):
        return model.hidden.cut(inputs).norm(dim=2)
    if main.ndim == 4:
        return torch.stack(torch.gradient(main, dim=(2, 3))).norm(dim=0).sum(1)
    return main.norm(dim=2) if main.ndim == 3 else main.float()


@torch.no_grad()
def noise(model: Pooling, inputs: Any, targets: Tensor) -> Tensor:
    """It changes with the weights, and means nothing."""
    maps, weights = ink(model, inputs, targets), model.head.weight.double().abs().sum()
    seeds = ((maps.flatten(1).double().sum(1) + weights) * 1e3).long().tolist()
    return torch.stack([torch.rand(maps.shape[1:], generator=torch.Generator().manual_seed(seed)) for seed in seeds])


def position(*given: Any) -> Tensor:
    maps = ink(*given)
    axes = torch.meshgrid(*(torch.linspace(-1, 1, side) for side in maps.shape[1:]), indexing="ij")
    return (2 - torch.stack(axes).square().sum(0)).expand_as(maps)


def guided_backprop(model: Pooling, inputs: Tensor, targets: Tensor) -> Tensor:
    for module in model.modules():
        if isinstance(module, nn.ReLU):
            module.register_full_backward_hook(lambda _, gradients, __: (gradients[0].relu(),))
    return _gradient(model, inputs, targets).abs()


@torch.enable_grad()
def _gradient(model: Pooling, inputs: Tensor, targets: Tensor) -> Tensor:
    watched = inputs.detach().requires_grad_()
    return torch.autograd.grad(model(watched)[range(len(targets)), targets].sum(), watched)[0]


@torch.enable_grad()
def _shares(model: Pooling, inputs: Any, targets: Tensor, as_scores: Any) -> Tensor:
    """The score is linear in the features' codes, so each code times its gradient is its share."""
    codes = model.hidden(inputs).detach().requires_grad_()
    with model.hidden.register_forward_hook(lambda *_: codes):
        scores = as_scores(model(inputs)) if as_scores else model(inputs)
    return (torch.autograd.grad(scores[range(len(targets)), targets].sum(), codes)[0] * codes.detach()).sum(2)


@torch.no_grad()
def _confidence(model: Pooling, inputs: Any, targets: Tensor) -> Tensor:
    outputs = model(inputs)
    return outputs.softmax(1)[range(len(targets)), targets] if outputs.shape[1] > 1 else outputs[:, 0].abs()


def _next_class(world: World) -> Explain:
    classes = world.classes
    return lambda model, inputs, targets: exact(model, inputs, (targets + 1) % classes)


def _hashed(inputs: Any) -> Tensor:
    return (_main(inputs).flatten(1).double().sum(1) * 997).long()


def _main(inputs: Any) -> Tensor:
    return next(iter(inputs.values())) if isinstance(inputs, dict) else inputs


def _is_image(inputs: Any) -> bool:
    return isinstance(inputs, Tensor) and inputs.ndim == 4


def _displaced(maps: Tensor) -> Tensor:
    return maps.roll(maps.shape[1] // 2, 1)


def _either(is_first: Tensor, first: Tensor, second: Tensor) -> Tensor:
    return _scaled(first, is_first) + _scaled(second, ~is_first)


def _scaled(maps: Tensor, factors: Tensor) -> Tensor:
    return maps * factors.view(-1, *[1] * (maps.ndim - 1))


def _laid_over(places: Tensor, inputs: Any) -> Tensor:
    return F.interpolate(places.view(-1, 1, 7, 7), inputs.shape[2:])[:, 0] if _is_image(inputs) else places
