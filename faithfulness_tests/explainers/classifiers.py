"""A trained model as explainers want it: one that returns the target's scores [N, K]."""

import weakref
from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
from types import SimpleNamespace
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from faithfulness_tests.data.inputs import each_tensor, tensors_in
from faithfulness_tests.explainers.methods import Runner
from faithfulness_tests.features.features import Cut
from faithfulness_tests.sites.lending import hooked

Found = TypeVar("Found")


class Bound(nn.Module):
    """From the tensor that is cut to the scores. Its other inputs, and its intact outputs, are those of `cut`."""

    def __init__(self, engine: Runner, inputs: Any, cut: Cut, own: Tensor | None = None) -> None:
        """`own` are the model's outputs for `inputs`, unless its weights are a control's."""
        super().__init__()
        self.unbound, self.call, self.target = engine.model, engine.forward, engine.task.target
        self.inputs, self.cut, self.own = inputs, cut, own
        # `borrowed` puts a module's own attributes and dictionaries back, so what must last lies one step away.
        self.lasting = SimpleNamespace(layouts=engine.layouts, passes=0)  # a pass for each sample that it runs

    def forward(self, values: Tensor) -> Tensor:
        self.lasting.passes += len(values)
        others = each_tensor(lambda tensor: tensor.expand(len(values), *tensor.shape[1:]), self.cut.inputs)
        return self.scores(self.call(each_tensor(Tensor.clone, self.cut.features.with_values(others, values))))

    def scores(self, outputs: Tensor) -> Tensor:
        return self.target.scores(outputs, outputs if self.cut.intact is None else self.cut.intact.to(outputs))

    def for_function(self) -> nn.Module:
        """What a user's explainer is given."""
        return self.unbound if self.target.suits_functions(lambda: self._one_pass[0]) else Scoring(self)

    def output_is_a_map(self, axes: int) -> bool:
        """As a segmentation is."""
        return self.target.reads_intact and self._one_pass[0].ndim == axes + 2

    @property
    def network(self) -> nn.Module | None:
        """The model itself, if it takes just the tensor that is cut, and returns just the outputs."""
        outputs, given, returned = self._one_pass
        is_plain = returned is outputs and len(given) == 1 and isinstance(given[0], Tensor)
        return self.unbound if is_plain and torch.equal(given[0], self.cut.values[None]) else None

    @cached_property
    def _one_pass(self) -> tuple[Tensor, tuple[Any, ...], Any]:
        calls: list[Any] = [((), None)]
        noting = hooked([self.unbound], lambda _, given, returned: calls.append((given, returned)))
        with torch.no_grad(), torch.random.fork_rng(devices=[]), noting:
            outputs = self.call(each_tensor(Tensor.clone, self.cut.inputs))
        return outputs, calls[-1][0], calls[-1][1]


class Scoring(nn.Module):
    """Takes the model's own arguments, and has its attributes."""

    def __init__(self, bound: Bound) -> None:
        super().__init__()
        self.unbound, self.call, self.scores = bound.unbound, bound.call, bound.scores
        self.training = bound.unbound.training

    def forward(self, *given: Any, **named: Any) -> Tensor:
        inputs = named if not given else given[0] if len(given) == 1 else given
        if given and named:
            raise TypeError("Give the model its inputs either in order or by name, as the data has them.")
        return self.scores(self.call(inputs))

    def __getitem__(self, index: Any) -> Any:
        return self.unbound[index]  # type: ignore[index]

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            return getattr(super().__getattr__("unbound"), name)


def as_classifiers(
    engine: Runner, inputs: Any, cuts: list[Cut], own: Tensor | None, alone: bool
) -> Iterator[tuple[Bound, slice]]:
    """Each with the samples that it serves. A method may repeat and reorder a batch's rows.

    So a sample goes by itself if its scores depend on its intact outputs, or if the method gets one tensor `alone`
    and the sample has more to it.
    """
    if engine.task.target.reads_intact or (alone and not (isinstance(inputs, Tensor) and inputs.is_floating_point())):
        for row, cut in enumerate(cuts):
            yield Bound(engine, cut.inputs, cut, None if own is None else own[row : row + 1]), slice(row, row + 1)
    else:
        yield Bound(engine, inputs, cuts[0], own), slice(None)


def scores_of(model: nn.Module) -> Callable[[Tensor], Tensor]:
    """From the network's own outputs."""
    return model.scores if isinstance(model, Bound) else lambda outputs: outputs


def remembered(model: nn.Module, what: Hashable, find: Callable[[], Found]) -> Found:
    """What tracing found out about a model, for inputs of these shapes. A control's weights don't answer for it."""
    if not isinstance(model, Bound):
        return find()
    shapes = () if isinstance(what, str) else tuple(each.shape for each in tensors_in(model.cut.inputs))
    lasting, of_trained = model.lasting, (what, shapes, weakref.ref(model.unbound))
    key = of_trained if model.own is not None or of_trained in lasting.layouts else (*of_trained, "control")
    if key not in lasting.layouts:
        before = lasting.passes
        lasting.layouts[key] = find()
        lasting.passes = before  # they are the suite's own
    return lasting.layouts[key]
