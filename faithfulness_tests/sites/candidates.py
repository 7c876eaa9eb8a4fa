"""The places in a model that could be sites, found by running it once."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from typing import Any

import torch
from torch import Tensor, nn

from faithfulness_tests.data.inputs import Forward, each_tensor, largest
from faithfulness_tests.sites.calls import Call, Visit, Watch, Weights
from faithfulness_tests.sites.lending import hooked, plainly
from faithfulness_tests.sites.masks import is_one
from faithfulness_tests.sites.names import ATTENTION, COMPILED, named_modules

GATES = ("softmax", "sigmoid", "hardsigmoid", "softplus", "gumbel_softmax")
FEW_CHANNELS = 4  # of a map in which one channel may be a confidence
MOST_NEAREST = 5


@dataclass(frozen=True)
class Candidate:
    kind: str  # a name that suits the mask
    name: str
    shapes: tuple[tuple[int, ...], ...]  # of each call

    @property
    def as_argument(self) -> str:
        return "{" + _double_quoted(self.kind) + ": " + _double_quoted(self.name) + "}"

    @property
    def shape(self) -> str:
        texts = []
        for shape, calls in Counter(self.shapes).items():
            times = f" × {calls}" if calls > 1 else ""
            texts.append(f"{list(shape)}{times}")
        return ", ".join(texts)


def candidates(model: nn.Module, inputs: Any, count: int, forward: Forward) -> list[Candidate]:
    """List the possible sites in the order in which they run.

    After them come each repeated layer's last run, and the patterns that join several sites.
    """
    names = {module: name for name, module in named_modules(model).items() if COMPILED not in name}
    seen: dict[str, list[Weights]] = defaultdict(list)
    by_tensor: dict[int, tuple[str, Tensor]] = {}  # holds each tensor, so that no id is used twice

    def listen(call: Call) -> Visit:
        def visit(weights: Weights) -> Tensor:
            module = call.running[-1]
            if isinstance(module, nn.Softmax) and weights.is_attention:
                module = call.running[-2]
            function = ATTENTION if weights.is_attention else call.function
            name = f"{names.get(module, '')}:{function}#{call.number}"
            seen[name].append(weights)
            by_tensor[id(weights.values)] = name, weights.values
            return weights.values

        return visit

    def leave(module: nn.Module, _: Any, output: Any) -> None:
        for suffix, values in _parts(output):
            name = names[module] + suffix
            earlier_name = by_tensor[id(values)][0] if id(values) in by_tensor else ""
            if _is_map_of_few_channels(values) and ":" not in earlier_name:
                for channel in range(values.shape[1]):
                    index = f"[:, {channel}:{channel + 1}]"
                    seen.pop(earlier_name + index, None)  # the outer module's name is enough
                    seen[name + index].append(Weights(values[:, :1]))
                by_tensor[id(values)] = name, values
            elif not earlier_name and _is_weights(values):
                seen[name].append(Weights(values))
                by_tensor[id(values)] = name, values

    inner = [module for module, name in names.items() if name and not isinstance(module, nn.MultiheadAttention)]
    with torch.no_grad(), plainly(), hooked(inner, leave), Watch(model, GATES, [listen]).within([model]):
        forward(model, each_tensor(Tensor.clone, inputs))

    input_shape = largest(inputs).shape
    sites: list[Candidate] = []
    for name, calls in seen.items():
        has_several_cells = sum(call.values.numel() for call in calls) > count
        if has_several_cells and all(call.splits_among(count) for call in calls):
            shapes = tuple(tuple(call.values.shape) for call in calls)
            sites.append(Candidate(_kind(calls, count, input_shape), _without_lone_number(name, seen), shapes))
    repeated = [site for site in sites if site.kind == ATTENTION and len(site.shapes) > 1]
    last_runs = [replace(site, name=f"{site.name}@{len(site.shapes)}", shapes=site.shapes[-1:]) for site in repeated]
    return sites + last_runs + list(_patterns(sites))


def nearest(found: list[Candidate], name: str) -> list[Candidate]:
    return sorted(found, key=lambda site: -SequenceMatcher(None, name, site.name).ratio())[:MOST_NEAREST]


def _double_quoted(text: str) -> str:
    escaped = repr(text)[1:-1].replace('"', '\\"')
    return f'"{escaped}"'


def _parts(output: Any) -> Iterator[tuple[str, Tensor]]:
    if isinstance(output, Tensor):
        yield "", output
    elif isinstance(output, tuple | list | Mapping):
        indexed_parts = output.items() if isinstance(output, Mapping) else enumerate(output)
        for index, part in indexed_parts:
            if isinstance(part, Tensor):
                yield f"[{index!r}]", part


def _is_weights(values: Tensor) -> bool:
    """Accept only what has one channel or sums to 1, or else every ReLU's output would count."""
    if not values.is_floating_point() or values.ndim < 1 or not values.numel() or values.min() < 0:
        return False
    return values.ndim < 2 or 1 in values.shape[1:3] or is_one(values.float().sum(-1))


def _is_map_of_few_channels(values: Tensor) -> bool:
    is_map = values.ndim == 4 and values.is_floating_point() and min(values.shape[2:]) > 1
    return is_map and 1 < values.shape[1] <= FEW_CHANNELS and bool(values.min() >= 0)


def _kind(calls: list[Weights], count: int, shape: torch.Size) -> str:
    sides = calls[0].values.shape
    is_video = len(shape) == 5 and shape[2] == 3
    if is_video:
        frames = shape[1]
        if calls[0].values.numel() // count in (frames, frames**2) and frames in sides:
            return "temporal"
    if calls[0].is_attention:
        return ATTENTION
    return "spatial" if len(sides) >= 4 and min(sides[-2:]) > 1 else "weights"


def _without_lone_number(name: str, seen: Mapping[str, Any]) -> str:
    stem = name.removesuffix("#1")
    return name if f"{stem}#2" in seen else stem


def _patterns(sites: list[Candidate]) -> Iterator[Candidate]:
    alike: dict[tuple[str, str], list[Candidate]] = defaultdict(list)
    for site in sites:
        path, rest = re.split(r"(?=[:\[]|$)", site.name, maxsplit=1)
        pattern = re.sub(r"\d+(?=\.)", "*", path) + rest
        alike[site.kind, pattern].append(site)
    for (_, pattern), members in alike.items():
        if len(members) > 1:
            shapes = tuple(shape for member in members for shape in member.shapes)
            yield replace(members[0], name=pattern, shapes=shapes)
