"""The last map of features in a network, wherever it is made and however it is laid out."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.autograd.graph import saved_tensors_hooks
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from faithfulness_tests.data.inputs import tensors_in
from faithfulness_tests.explainers.classifiers import Bound, remembered
from faithfulness_tests.features.features import Cut
from faithfulness_tests.features.several import ONE_INPUT, Several
from faithfulness_tests.problems import BadInput, NotApplicable, require_known
from faithfulness_tests.sites.attention import FUSED
from faithfulness_tests.sites.lending import hook_ids, hooked, only_hooks, why_hidden, why_no_gradient
from faithfulness_tests.sites.places import Places, traced_places
from faithfulness_tests.sites.tracing.origins import SAMPLE, Origin, merged
from faithfulness_tests.sites.tracing.trace import Trace

TRIED_AT_ONCE = 32  # maps, for whether the scores depend on them
ONE_BLOCK = 16  # steps with weights: at most so many follow the tokens that a class token reads last


class Step(NamedTuple):
    """A step is one call that returns a tensor.

    A count of all calls couldn't identify it, since a mixture of experts makes other calls for each input.
    """

    function: str
    shape: tuple[int, ...]
    number: int  # among the calls of that function and shape


@dataclass(frozen=True)
class Located:
    step: Step
    axes: tuple[int, int]  # of the batch and the channels
    places: Places
    source: str = ""  # in words
    calls: int = 0  # like its own, in the whole pass
    is_early: bool = False  # most of the network comes after it

    def as_map(self, values: Tensor) -> Tensor:
        return self.places.laid_out(values.movedim(self.axes, (0, 1)).flatten(2))


class FeatureMap(NamedTuple):
    values: Tensor  # [N, channels, *sides]
    gradient: Tensor  # of each sample's score
    scores: Tensor


def feature_map(model: nn.Module, images: Tensor, labels: Tensor, layer: str | None, cut: Cut | None) -> FeatureMap:
    """Read the last feature map that the scores depend on, or that of `layer`. The model must be `prepared`."""
    location = located(model, images, layer, cut)
    scores, probes, calls = _probed(model, images, [location.step])
    if calls[location.step[:2]] != location.calls:  # these inputs take another way through the model
        location = _last_map(model, images, layer, cut)
        scores, probes, _ = _probed(model, images, [location.step])
    values, probe = probes[location.step]
    with torch.enable_grad():
        [gradient] = torch.autograd.grad(scores.gather(1, labels[:, None]).sum(), probe, materialize_grads=True)
    return FeatureMap(location.as_map(values), location.as_map(gradient), scores.detach())


def located(model: nn.Module, images: Tensor, layer: str | None, cut: Cut | None) -> Located:
    return remembered(model, ("feature map", images.shape, layer), lambda: _last_map(model, images, layer, cut))


class Tapped(nn.Module):
    """It passes the model's feature map through `tap` as [N, channels, *sides], for another library's method."""

    def __init__(self, model: nn.Module, layer: str | None, cut: Cut) -> None:
        super().__init__()
        self.unbound = model
        self.tap = nn.Identity()
        self.layer = layer
        self.cut = cut
        self.own_hooks = hook_ids(model)

    def forward(self, images: Tensor) -> Tensor:
        images = images.to(self.cut.values.dtype)
        with only_hooks(self.unbound, self.own_hooks):  # the library's would take the search for its own pass
            location = located(self.unbound, images.detach(), self.layer, self.cut)

        def visit(step: Step, arguments: tuple[Any, ...], result: Tensor) -> Tensor:
            if step != location.step:
                return result
            where = location.as_map(torch.arange(result.numel(), device=result.device).view(result.shape))
            maps = result.flatten()[where].to(torch.promote_types(result.dtype, torch.float32))  # for NumPy
            maps = self.tap(maps if maps.requires_grad else maps.requires_grad_())
            changed = result.flatten().index_put((where,), maps.to(result.dtype)).view(result.shape)
            return result.copy_(changed) if _is_in_place(arguments, result) else changed

        with _Steps(visit) as seen:
            scores = self.unbound(images)
        if location.calls not in (0, seen.calls[location.step[:2]]):
            raise NotApplicable("The network runs other layers for each input, so no one layer is its last.")
        return scores


class _Steps(TorchFunctionMode):
    """It shows each step to `visit`. Modules' hooks would miss a bare F.relu or permute."""

    def __init__(self, visit: Callable[[Step, tuple[Any, ...], Tensor], Tensor]) -> None:
        super().__init__()
        self.visit = visit
        self.calls: Counter[Any] = Counter()
        self.functions: list[str] = []

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = function(*args, **kwargs)
        name = getattr(function, "__name__", "")
        self.functions.append(name)
        if not isinstance(result, Tensor) or not result.is_floating_point() or result.ndim < 3:
            return result
        shape = tuple(result.shape)
        self.calls[name, shape] += 1
        step = Step(name, shape, self.calls[name, shape])
        return self.visit(step, (*args, *kwargs.values()), result)


def _is_in_place(arguments: tuple[Any, ...], result: Tensor) -> bool:
    return any(result is argument for argument in arguments)


def _probed(
    model: nn.Module, images: Tensor, steps: Collection[Step]
) -> tuple[Tensor, dict[Step, tuple[Tensor, Tensor]], Counter[Any]]:
    """Run the model with a zero added to each of those steps' results. That zero's gradient is the result's.

    Return the scores, each step's result with its zero, and the counts of calls.
    """
    probes = {}

    def visit(step: Step, arguments: tuple[Any, ...], result: Tensor) -> Tensor:
        if step not in steps:
            return result
        probe = result.new_zeros(()).expand(result.shape).requires_grad_()
        probes[step] = result.detach().clone(), probe
        with torch.enable_grad():  # a frozen backbone may run under no_grad
            return result.add_(probe) if _is_in_place(arguments, result) else result + probe

    with torch.enable_grad(), _Steps(visit) as seen:
        return model(images.detach().clone()), probes, seen.calls


def _last_map(model: nn.Module, images: Tensor, layer: str | None, cut: Cut | None) -> Located:
    if cut and isinstance(cut.features, Several):
        raise NotApplicable(f"A class activation map lies over one input, and `features` names several. {ONE_INPUT}")
    rank = cut.features.axes if cut else 2
    if not rank or not images.is_floating_point():
        raise NotApplicable("A class activation map lies over time or space, so it needs Patches as its features.")
    maps = _maps(model, images, layer, rank)
    for end in range(len(maps), 0, -TRIED_AT_ONCE):
        start = max(end - TRIED_AT_ONCE, 0)
        if reaching := _reaching(model, images, maps[start:end]):
            if reaching[-1].is_early:
                raise NotApplicable(
                    f"The last feature map that the suite can place in the input is {reaching[-1].source}, and most "
                    'of the network comes after it. To read it anyway, name the layer, as in "grad-cam:layer3".'
                )
            return reaching[-1]
    why = why_no_gradient(model, images) if maps else why_hidden(model)
    if why:
        raise NotApplicable(why)
    if maps and (layer is None or not maps[-1].places.cells):
        return replace(maps[-1], calls=0)  # these inputs have no gradient, and the next get a new search
    if layer is not None:
        raise BadInput(f"The layer {layer!r} gives no map of features, or none that the class's score depends on.")
    raise NotApplicable(f"The network has no {rank}-D feature map: no layer's cells form a grid over the whole input.")


def _maps(model: nn.Module, images: Tensor, layer: str | None, rank: int) -> list[Located]:
    """List the feature maps that could be read. The one to prefer comes last."""
    names = {module: name.removeprefix("unbound.") for name, module in model.named_modules()}
    if layer is not None:
        require_known("layer", layer, list(filter(None, names.values())))
    trace = Trace(images)
    origins: dict[Step, Origin] = {}
    times: dict[Step, int] = {}
    learned: list[int] = []  # the times of the steps that have weights
    made_by = WeakIdKeyDictionary()  # each tensor's step
    returned: dict[Step, list[str]] = {}  # the modules that return a step's result, from the innermost

    def visit(step: Step, arguments: tuple[Any, ...], result: Tensor) -> Tensor:
        sources = [tensor for tensor in tensors_in(arguments) if tensor is not result]
        if "conv" in step.function or any(isinstance(source, nn.Parameter) for source in sources):
            learned.append(len(steps.functions))
        is_view = any(
            source.untyped_storage() is result.untyped_storage() for source in sources if not source.is_sparse
        )
        if learned:
            times[step] = len(steps.functions)
            made_by[result] = step
            if is_view and layer is None:
                origins[step] = {}
            else:
                origins[step] = trace.origin(result) or {}
        return result

    def leave(module: nn.Module, _: Any, output: Any) -> None:
        for tensor in tensors_in(output):
            if tensor in made_by:
                returned.setdefault(made_by[tensor], []).append(names[module])

    with torch.no_grad(), hooked(names, leave), trace, _Steps(visit) as steps:
        model(trace.values)
    wanted = [step for step in origins if layer is None or layer in returned.get(step, ())]
    layouts = [_layout(step, origins[step], images.shape, rank) for step in wanted]
    maps = [location for location in layouts if location]
    if layer is None:
        attending = _last_time(steps.functions, ("softmax", *FUSED))
        maps = [location for location in maps if times[location.step] > attending or not _is_projection(location, rank)]
    is_dense = layer is None and isinstance(model, Bound) and model.output_is_a_map(rank)
    if is_dense:
        # The coarsest is best: a segmentation's last maps only repeat its output, as Seg-Grad-CAM's authors found.
        head = _last_time(steps.functions, ("conv",)) or len(steps.functions)
        inner = [location for location in maps if times[location.step] < head]
        maps = sorted(inner, key=lambda location: -torch.Size(location.places.sides).numel())

    def described(location: Located) -> Located:
        step = location.step
        if step in returned:
            place = f"the output of layer {layer or returned[step][0]}"
        else:
            place = f"the call of {step.function}"
            earlier = [modules[-1] for other, modules in returned.items() if times[other] < times[step]]
            if earlier:
                place += f" after {earlier[-1]}"
        sides = "×".join(map(str, location.places.sides))
        source = f"{place} ({sides} cells)"
        later = sum(time > times[step] for time in learned)
        is_early = layer is None and not is_dense and later > max(len(learned) / 2, ONE_BLOCK)
        return replace(location, source=source, calls=steps.calls[step[:2]], is_early=is_early)

    return list(map(described, maps))


def _layout(step: Step, origin: Origin, shape: torch.Size, rank: int) -> Located | None:
    """Locate a step's result if one axis is the batch's, one has channels, and the rest form a grid over the input."""
    axes = tuple(range(len(shape) - rank, len(shape)))
    sides = step.shape
    if not all(axis in origin for axis in axes):
        return None
    batch_axes = [axis for axis, side in enumerate(sides) if side == shape[0] and _is_batch(origin, axis, shape)]
    if not batch_axes:
        return None
    batch_axis = batch_axes[0]
    for channel_axis in range(len(sides)):
        if channel_axis == batch_axis:
            continue
        pair = (batch_axis, channel_axis)
        cells = [1 if axis in pair else side for axis, side in enumerate(sides)]
        planes = {axis: plane.expand(cells).flatten() for axis, plane in merged(origin, pair, shape).items()}
        places = traced_places(planes, shape)
        if places and places.axes == axes:
            return Located(step, pair, places)
    return None


def _is_batch(origin: Origin, axis: int, shape: torch.Size) -> bool:
    if shape[0] == 1 or SAMPLE not in origin:
        return shape[0] == 1
    others = [other for other in range(origin[SAMPLE].ndim) if other != axis]
    samples = merged({SAMPLE: origin[SAMPLE]}, others, shape)
    return bool(samples) and samples[SAMPLE].flatten().tolist() == list(range(shape[0]))


def _is_projection(location: Located, rank: int) -> bool:
    """Recognise an attention's keys and values, even of one head.

    They outlast the tokens where only a class token is read.
    """
    cells = [side for axis, side in enumerate(location.step.shape) if axis not in location.axes]
    return location.step.function == "linear" or (1 in cells and rank > 1)


def _last_time(functions: list[str], starts: tuple[str, ...]) -> int:
    return max((time for time, name in enumerate(functions, 1) if name.startswith(starts)), default=0)


def _reaching(model: nn.Module, images: Tensor, maps: list[Located]) -> list[Located]:
    """Keep the maps that the scores depend on. After a class token's last attention, other tokens count for nothing."""
    # A probe may add 0 in place to a saved tensor. With these hooks, autograd doesn't object.
    with torch.enable_grad(), saved_tensors_hooks(Tensor.detach, lambda saved: saved):
        scores, probes, _ = _probed(model, images, {location.step for location in maps})
        maps = [location for location in maps if location.step in probes]
        if not scores.requires_grad or not maps:
            return []
        weighed = scores * torch.arange(1, scores.shape[1] + 1, device=scores.device)
        zeros = [probes[location.step][1] for location in maps]
        gradients = torch.autograd.grad(weighed.sum(), zeros, allow_unused=True)
    return [
        location
        for location, gradient in zip(maps, gradients, strict=True)
        if gradient is not None and location.as_map(gradient).nan_to_num().any()
    ]
