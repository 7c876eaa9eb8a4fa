"""The places in a model that could be sites, found by running it once."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import partial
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
        return (
            "{" + ": ".join('"' + repr(text)[1:-1].replace('"', '\\"') + '"' for text in (self.kind, self.name)) + "}"
        )

    @property
    def shape(self) -> str:
        shapes = Counter(self.shapes).items()
        return ", ".join(f"{list(shape)}{f' × {calls}' if calls > 1 else ''}" for shape, calls in shapes)


def candidates(model: nn.Module, inputs: Any, count: int, forward: Forward) -> list[Candidate]:
    """In the order in which they run. Then come a repeated layer's last run, and the patterns that join several."""
    names = {module: name for name, module in named_modules(model).items() if COMPILED not in name}
    seen: dict[str, list[Weights]] = defaultdict(list)
    by_tensor: dict[int, tuple[str, Tensor]] = {}  # holds each tensor, so that no id is used twice

    def listen(call: Call) -> Visit:
        def visit(weights: Weights) -> Tensor:
            module = call.running[-2 if isinstance(call.running[-1], nn.Softmax) and weights.is_attention else -1]
            function = ATTENTION if weights.is_attention else call.function
            name = f"{names.get(module, '')}:{function}#{call.number}"
            seen[name].append(weights)
            by_tensor[id(weights.values)] = name, weights.values
            return weights.values

        return visit

    def leave(module: nn.Module, _: Any, output: Any) -> None:
        for suffix, values in _parts(output):
            earlier = by_tensor.get(id(values), ("",))[0]
            if _is_map_of_few_channels(values) and ":" not in earlier:
                for channel in range(values.shape[1]):
                    seen.pop(f"{earlier}[:, {channel}:{channel + 1}]", None)  # the outer module's name is enough
                    seen[f"{names[module]}{suffix}[:, {channel}:{channel + 1}]"].append(Weights(values[:, :1]))
                by_tensor[id(values)] = names[module] + suffix, values
            elif not earlier and _is_weights(values):
                seen[names[module] + suffix].append(Weights(values))
                by_tensor[id(values)] = names[module] + suffix, values

    inner = [module for module, name in names.items() if name and not isinstance(module, nn.MultiheadAttention)]
    with torch.no_grad(), plainly(), hooked(inner, leave), Watch(model, GATES, [listen]).within([model]):
        forward(model, each_tensor(Tensor.clone, inputs))
    kind = partial(_kind, count=count, shape=largest(inputs).shape)
    found = [
        Candidate(kind(calls), _without_lone_number(name, seen), tuple(tuple(call.values.shape) for call in calls))
        for name, calls in seen.items()
        if sum(call.values.numel() for call in calls) > count
        and all((*call.values.shape, 1)[0] % count == 0 for call in calls)
    ]
    repeated = [each for each in found if each.kind == ATTENTION and len(each.shapes) > 1]
    last_runs = [replace(each, name=f"{each.name}@{len(each.shapes)}", shapes=each.shapes[-1:]) for each in repeated]
    return found + last_runs + list(_patterns(found))


def nearest(found: list[Candidate], name: str) -> list[Candidate]:
    return sorted(found, key=lambda each: -SequenceMatcher(None, name, each.name).ratio())[:MOST_NEAREST]


def _parts(output: Any) -> Iterator[tuple[str, Tensor]]:
    if isinstance(output, Tensor):
        yield "", output
    elif isinstance(output, tuple | list | Mapping):
        for index, part in output.items() if isinstance(output, Mapping) else enumerate(output):
            if isinstance(part, Tensor):
                yield f"[{index!r}]", part


def _is_weights(values: Tensor) -> bool:
    """Not every ReLU's output: only what has one channel, or sums to 1."""
    if not values.is_floating_point() or values.ndim < 1 or not values.numel() or values.min() < 0:
        return False
    return values.ndim < 2 or 1 in values.shape[1:3] or is_one(values.float().sum(-1))


def _is_map_of_few_channels(values: Tensor) -> bool:
    is_map = values.ndim == 4 and values.is_floating_point() and min(values.shape[2:]) > 1
    return is_map and 1 < values.shape[1] <= FEW_CHANNELS and bool(values.min() >= 0)


def _kind(calls: list[Weights], count: int, shape: torch.Size) -> str:
    sides = calls[0].values.shape
    if (
        len(shape) == 5
        and shape[2] == 3
        and calls[0].values.numel() // count in (shape[1], shape[1] ** 2)
        and shape[1] in sides
    ):
        return "temporal"
    if calls[0].is_attention:
        return ATTENTION
    return "spatial" if len(sides) >= 4 and min(sides[-2:]) > 1 else "weights"


def _without_lone_number(name: str, seen: Mapping[str, Any]) -> str:
    stem = name.removesuffix("#1")
    return name if f"{stem}#2" in seen else stem


def _patterns(found: list[Candidate]) -> Iterator[Candidate]:
    alike: dict[tuple[str, str], list[Candidate]] = defaultdict(list)
    for each in found:
        path, rest = re.split(r"(?=[:\[]|$)", each.name, maxsplit=1)
        alike[each.kind, re.sub(r"\d+(?=\.)", "*", path) + rest].append(each)
    for (_, pattern), members in alike.items():
        if len(members) > 1:
            yield replace(members[0], name=pattern, shapes=sum((each.shapes for each in members), ()))
