"""A trained model as explainers want it: one that returns the target's scores [N, K]."""

import copy
import weakref
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from faithfulness_tests.data.inputs import each_tensor, tensors_in
from faithfulness_tests.explainers.methods import Runner
from faithfulness_tests.features.features import Cut, inputs_of
from faithfulness_tests.sites.lending import hooked

Found = TypeVar("Found")


class Bound(nn.Module):
    """It maps the tensor that is cut to the scores. Its other inputs, and its intact outputs, are those of `cut`."""

    def __init__(self, engine: Runner, inputs: Any, cut: Cut, own: Tensor | None = None) -> None:
        """`own` are the model's outputs for `inputs`, unless its weights are a control's."""
        super().__init__()
        self.unbound = engine.model
        self.call = engine.forward
        self.target = engine.task.target
        self.inputs = inputs
        self.cut = cut
        self.own = own
        self.origin: Tensor | None = None  # is added to the values that it is given
        # `borrowed` puts a module's own attributes and dictionaries back, so what must last lies one step away.
        self.lasting = SimpleNamespace(layouts=engine.layouts, passes=0)  # a pass for each sample that it runs

    def forward(self, values: Tensor) -> Tensor:
        self.lasting.passes += len(values)
        if self.origin is not None:
            values = values + self.origin
        others = each_tensor(lambda tensor: tensor.expand(len(values), *tensor.shape[1:]), self.cut.inputs)
        return self.scores(self.call(each_tensor(Tensor.clone, self.cut.features.with_values(others, values))))

    def scores(self, outputs: Tensor) -> Tensor:
        intact = outputs if self.cut.intact is None else self.cut.intact.to(outputs)
        return self.target.scores(outputs, intact)

    def starting_from(self, blank: Tensor) -> tuple["Bound", Tensor]:
        """Return the classifier of offsets from `blank`, and the sample's own. A missing value stays missing."""
        values = self.cut.values[None]
        shifted = copy.copy(self)
        shifted.origin = blank.where(~values.isnan(), values)
        return shifted, (values - blank).nan_to_num()

    def cut_to(self, length: int) -> "Bound":
        """Return the classifier of this text's first so many tokens."""
        whole = len(self.cut.values)

        def shortened(tensor: Tensor) -> Tensor:
            return tensor[:, :length] if tensor.shape[1:2] == (whole,) else tensor

        short = copy.copy(self)
        short.cut = replace(self.cut, inputs=each_tensor(shortened, self.cut.inputs))
        return short

    def for_function(self) -> nn.Module:
        """Return the module that a user's explainer is given."""
        return self.unbound if self.target.suits_functions(lambda: self._one_pass[0]) else Scoring(self)

    def output_is_a_map(self, axes: int) -> bool:
        """Tell whether the output is a map over so many axes, as a segmentation is."""
        return self.target.reads_intact and self._one_pass[0].ndim == axes + 2

    @property
    def network(self) -> nn.Module | None:
        """This is the model itself, if it takes just the tensor that is cut, and returns just the outputs."""
        outputs, given, returned = self._one_pass
        is_plain = returned is outputs and len(given) == 1 and isinstance(given[0], Tensor)
        return self.unbound if is_plain and torch.equal(given[0], self.cut.values[None]) else None

    @cached_property
    def _one_pass(self) -> tuple[Tensor, tuple[Any, ...], Any]:
        calls: list[Any] = [((), None)]
        noting = hooked([self.unbound], lambda _, given, returned: calls.append((given, returned)))
        with torch.no_grad(), torch.random.fork_rng(devices=[]), noting:
            outputs = self.call(each_tensor(Tensor.clone, self.cut.inputs))
        given, returned = calls[-1]
        return outputs, given, returned


class Scoring(nn.Module):
    """It returns the target's scores, but takes the model's own arguments and has its attributes."""

    def __init__(self, bound: Bound) -> None:
        super().__init__()
        self.unbound = bound.unbound
        self.call = bound.call
        self.scores = bound.scores
        self.training = bound.unbound.training

    def forward(self, *given: Any, **named: Any) -> Tensor:
        if given and named:
            raise TypeError("Give the model its inputs either in order or by name, as the data has them.")
        inputs: Any = named
        if given:
            inputs = given[0] if len(given) == 1 else given
        return self.scores(self.call(inputs))

    def __getitem__(self, index: Any) -> Any:
        return self.unbound[index]  # type: ignore[index]

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            return getattr(super().__getattr__("unbound"), name)


def as_classifiers(
    engine: Runner, cuts: list[Cut], own: Tensor | None, alone: bool, singly: bool
) -> Iterator[tuple[Bound, slice]]:
    """Yield the classifiers for a batch, each with the samples that it serves. `own` are the model's outputs.

    A method may repeat and reorder a batch's rows. So a sample goes by itself if its scores depend on its intact
    outputs, or if the method gets one tensor `alone` and the sample has more to it. `singly` asks for that.
    """
    first = cuts[0].inputs
    is_one_float_tensor = isinstance(first, Tensor) and first.is_floating_point()
    if singly or engine.task.target.reads_intact or (alone and not is_one_float_tensor):
        for row, cut in enumerate(cuts):
            rows = slice(row, row + 1)
            outputs = None if own is None else own[rows]
            yield Bound(engine, cut.inputs, cut, outputs), rows
    else:
        yield Bound(engine, inputs_of(cuts), cuts[0], own), slice(None)


def scores_of(model: nn.Module) -> Callable[[Tensor], Tensor]:
    """Return the function that turns the network's own outputs into scores."""
    return model.scores if isinstance(model, Bound) else lambda outputs: outputs


def remembered(model: nn.Module, what: Hashable, find: Callable[[], Found]) -> Found:
    """Call `find` once for a model and inputs of these shapes. A control's weights don't answer for the model."""
    if not isinstance(model, Bound):
        return find()
    shapes = () if isinstance(what, str) else tuple(tensor.shape for tensor in tensors_in(model.cut.inputs))
    lasting = model.lasting
    key: tuple[Any, ...] = (what, shapes, weakref.ref(model.unbound))
    is_control = model.own is None
    if is_control and key not in lasting.layouts:
        key = (*key, "control")
    if key not in lasting.layouts:
        before = lasting.passes
        lasting.layouts[key] = find()
        lasting.passes = before  # they are the suite's own
    return lasting.layouts[key]
