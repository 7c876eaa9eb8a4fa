"""Making an unlearned model give the true model's answer on the intact input.

A map that looks only at the input and the answer is then the same under both, and can't pass for the weights' doing.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor

from faithfulness_tests.data.inputs import each_tensor, tensors_in
from faithfulness_tests.engine.engine import Engine
from faithfulness_tests.explainers.explainer import Explainer
from faithfulness_tests.sites.lending import hooked, plainly
from faithfulness_tests.store.seeds import same_draws
from faithfulness_tests.targets.logits import log_probabilities

TINY = 1e-30


@contextmanager
def unlearned(
    engine: Engine, explainer: Explainer, inputs: Any, seed: Sequence[int], other: Engine | None = None
) -> Iterator[tuple[Engine, bool]]:
    """Yield the `other` engine, or else one with scrambled weights, and whether it gives the true model's answer."""
    answer = None if explainer.built_in else Answer(engine, inputs)  # no built-in method reads how sure a model is
    with ExitStack() as changes:
        stand_in = other or changes.enter_context(engine.scrambled(seed, is_read_only=not explainer.is_users_function))
        agrees = answer is None or changes.enter_context(answer.given_by(stand_in))
        yield stand_in, agrees


class Answer:
    """It holds what the true model itself returns for some inputs, before any `forward` of the user's reads that."""

    def __init__(self, engine: Engine, inputs: Any) -> None:
        self.inputs = inputs
        tensors, outputs = _returned(engine, inputs)
        self.place = _place_of(outputs, tensors)
        self.count = len(tensors)
        self.values = None if self.place is None else tensors[self.place]
        self.scale = "linear"
        if self.values is not None and self.values.min() >= 0 and self.values.max() <= 1:
            if self.values.ndim > 1 and self.values.shape[1] > 1 and log_probabilities(self.values) is not self.values:
                self.scale = "softmax"
            elif getattr(engine.task.target, "probabilities", None):
                self.scale = "sigmoid"

    @contextmanager
    def given_by(self, engine: Engine) -> Iterator[bool]:
        """Shift that model's outputs by a constant, so that it gives this answer too. Yield False if that can't be."""
        tensors, _ = _returned(engine, self.inputs)
        its_values = self._outputs_among(tensors)
        if self.values is None or its_values is None or its_values.shape != self.values.shape:
            yield False
            return
        shift = (self._unbounded(self.values) - self._unbounded(its_values)).nan_to_num()

        def shifted(_: Any, __: Any, returned: Any) -> Any:
            outputs = self._outputs_among(_candidates_in(returned))
            if outputs is None or outputs.shape[1:] != shift.shape[1:] or len(shift) not in (1, len(outputs)):
                return None
            return _with(returned, outputs, self._bounded(self._unbounded(outputs) + shift).to(outputs.dtype))

        with hooked([engine.model], shifted):
            yield True

    def _outputs_among(self, tensors: list[Tensor]) -> Tensor | None:
        return tensors[self.place] if self.place is not None and len(tensors) == self.count else None

    def _unbounded(self, outputs: Tensor) -> Tensor:
        """Probabilities are shifted in log space, so that they stay probabilities."""
        outputs = outputs.to(torch.promote_types(outputs.dtype, torch.float32))
        if self.scale == "softmax":
            return outputs.clamp_min(TINY).log()
        return outputs.logit(1e-7) if self.scale == "sigmoid" else outputs

    def _bounded(self, values: Tensor) -> Tensor:
        if self.scale == "softmax":
            return values.softmax(1)
        return values.sigmoid() if self.scale == "sigmoid" else values


@torch.no_grad()
def _returned(engine: Engine, inputs: Any) -> tuple[list[Tensor], Tensor | None]:
    """Return what the model itself gives, and the outputs that the suite reads from that.

    The list is empty if no hook sees just one call, or if the outputs are those of a language model's answer.
    """
    if engine.task.needs_completing:  # an explainer gives such a model other tokens than the suite does
        return [], None
    calls: list[list[Tensor]] = []

    def note(_: Any, __: Any, returned: Any) -> None:
        calls.append([tensor.clone() for tensor in _candidates_in(returned)])

    with hooked([engine.model], note), plainly(), same_draws(engine.split.draw_seed, engine.split.device):
        outputs = engine.forward(each_tensor(Tensor.clone, inputs))
    return calls[0] if len(calls) == 1 else [], outputs


def _candidates_in(returned: Any) -> list[Tensor]:
    logits = returned.get("logits") if isinstance(returned, Mapping) else getattr(returned, "logits", None)
    if isinstance(logits, Tensor):
        return [logits]
    return [tensor for tensor in tensors_in(returned) if tensor.is_floating_point() and tensor.ndim]


def _place_of(outputs: Tensor | None, tensors: list[Tensor]) -> int | None:
    """Find the outputs among whatever else a model returns, such as its attention, which must stay as it is."""
    if len(tensors) == 1:
        return 0
    for place, tensor in enumerate(tensors):
        if outputs is not None and tensor.flatten().to(outputs).equal(outputs.flatten()):
            return place
    return None


def _with(returned: Any, outputs: Tensor, changed: Tensor) -> Any:
    """Return it with `changed` in place of `outputs`. Its type stays, since users' functions read it by attribute."""
    if returned is outputs:
        return changed
    if isinstance(returned, dict):
        for name, value in list(returned.items()):
            returned[name] = _with(value, outputs, changed)
    elif isinstance(returned, tuple | list):
        parts = [_with(part, outputs, changed) for part in returned]
        return getattr(type(returned), "_make", type(returned))(parts)
    elif getattr(returned, "logits", None) is outputs:
        returned.logits = changed
    return returned
