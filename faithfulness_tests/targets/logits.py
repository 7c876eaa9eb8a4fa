"""What the targets that are probabilities share."""

import copy
from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import torch
from torch import Tensor

from faithfulness_tests.data.inputs import precise
from faithfulness_tests.data.samples import Samples
from faithfulness_tests.outcomes import Inconclusive
from faithfulness_tests.problems import BadInput, require_known
from faithfulness_tests.settings import Margins
from faithfulness_tests.statistics.units import Folds
from faithfulness_tests.targets.target import Target
from faithfulness_tests.targets.unlearned import near_chance

CERTAIN = 30.0  # a logit that leaves the other classes no probability


class OfLogits(Target):
    """`probabilities` says whether the model's outputs have passed a sigmoid. If it is None, the suite finds out."""

    margins = Margins(0.02, 0.05, 0.05)
    is_probability = True
    probabilities: bool | None = None

    def __init__(self, *, probabilities: bool | None = None) -> None:
        self.probabilities = probabilities

    def of_sigmoids(self) -> Self:
        fitted = copy.copy(self)
        fitted.probabilities = True
        return fitted

    def may_be_sigmoids(self, outputs: Tensor) -> bool:
        """Tells whether it is still unknown if the outputs have passed a sigmoid, and would matter."""
        return self.probabilities is None and bool(outputs.min() >= 0 and outputs.max() <= 1)

    def before_sigmoid(self, outputs: Tensor) -> Tensor:
        if not self.probabilities:
            return outputs
        if outputs.min() < 0 or outputs.max() > 1:
            raise BadInput(f"The target says `probabilities=True`, but the model gives {outputs.abs().max():.3g}.")
        outputs = outputs.to(torch.promote_types(outputs.dtype, torch.float32))
        return outputs.clamp_min(1e-30).log() - (1 - outputs).clamp_min(1e-8).log()

    def as_outputs(self, logits: Tensor) -> Tensor:
        return logits.sigmoid() if self.probabilities else logits

    def why_unlearned(self, folds: Folds, thresholds: Any, words: Any, who: str, cause: Any) -> Inconclusive | None:
        """A pretrained model is judged by its accuracy: its probabilities may be timid, and it can't train on."""
        if not all("predicted" in fold for fold in folds):
            return super().why_unlearned(folds, thresholds, words, who, cause)
        return near_chance(folds[0]["predicted"], folds[0]["targets"], who)


class OfOneClass(OfLogits):
    """`which` is the class's index, or its name among the task's `classes`."""

    is_selective = True

    def __init__(self, which: int | str, *, probabilities: bool | None = None) -> None:
        is_index = isinstance(which, Integral) and not isinstance(which, bool) and which >= 0
        if not isinstance(which, str) and not is_index:
            raise BadInput(f"{type(self).__name__}({which!r}) names no class. Give its index or its name.")
        super().__init__(probabilities=probabilities)
        self.which = which
        self.index = 0 if isinstance(which, str) else int(which)  # `among` looks up a name
        self.name = f"“{which}”" if isinstance(which, str) else f"class {which}"

    def among(self, classes: Sequence[str]) -> Self:
        named = copy.copy(self)
        if isinstance(self.which, str):
            if not classes:
                raise BadInput(
                    f"{type(self).__name__}({self.which!r}) needs the names of the model's outputs, in order. Give the "
                    "task `classes=[...]`, or give the target an index."
                )
            require_known("class", self.which, classes)
            named.index = classes.index(self.which)
        elif self.index < len(classes):
            named.which = classes[self.index]
            named.name = f"“{classes[self.index]}”"
        return named

    def chosen(self, intact: Tensor, labels: Any = None) -> Tensor:
        return torch.full((len(intact),), self.index, device=intact.device)

    def class_in_words(self, samples: Samples, chosen: int) -> str:
        other = f"“{samples.classes[chosen]}”" if chosen < len(samples.classes) else f"class {chosen}"
        return self.name if chosen == self.index else other


def log_probabilities(outputs: Tensor) -> Tensor:
    """Takes the logarithm of outputs that sum to 1 over the second axis. Logits are returned as they are."""
    if outputs.min() < 0 or (precise(outputs).sum(1) - 1).abs().max() >= _rounding(outputs):
        return outputs
    return outputs.to(torch.promote_types(outputs.dtype, torch.float32)).clamp_min(1e-30).log()


def _rounding(probabilities: Tensor) -> float:
    """Says how far their sum may lie from 1. Their values tell their precision, even after a cast to float32."""
    for dtype in (torch.bfloat16, torch.float16):
        if probabilities.to(dtype).eq(probabilities).all():
            return torch.finfo(dtype).eps
    return 1e-5
