"""One number: the model's only output, or any function of its outputs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from faithfulness_tests.data.inputs import as_array, describe, precise
from faithfulness_tests.data.labelled import NUMBER
from faithfulness_tests.data.samples import Fold, Samples
from faithfulness_tests.outcomes import Inconclusive
from faithfulness_tests.problems import BadInput
from faithfulness_tests.statistics.units import Folds
from faithfulness_tests.targets.target import Target
from faithfulness_tests.targets.unlearned import uncorrelated


class Score(Target):
    """`function(outputs, intact_outputs)` gives [N]. A sample for whose intact outputs it gives NaN is left out."""

    revisions: Mapping[str, int] = {"score": 1}
    wording: Mapping[str, Any] = {
        "task": "scoring",
        "error": "absolute error",
        "decimals": None,
        "about": "Each model gives a sample one number. Its error is how far that lies from the true one.",
    }

    def __init__(self, function: Callable[[Tensor, Tensor], Tensor] | None = None) -> None:
        if function is not None and not callable(function):
            raise BadInput(f"Score({function!r}) needs a function. Write Score(lambda outputs, intact: outputs[:, 0]).")
        self.function = function
        has_function = function is not None
        self.is_selective = has_function
        self.reads_intact = has_function
        self.is_partial = has_function
        self.defers_error = has_function

    def described(self, of_explainers: bool) -> str:
        name = getattr(self.function, "__name__", "")
        function = f"`{name}`" if name.isidentifier() else "the study's function"
        return f"the number that {function} makes of the outputs" if self.function else "the model's one output"

    def why_left_out(self) -> str:
        return "the target's function gives NaN"

    def suits_functions(self, outputs: Callable[[], Tensor]) -> bool:
        return False

    def scores(self, outputs: Tensor, intact: Tensor) -> Tensor:
        if self.function is None:
            if outputs.numel() != len(outputs):
                raise self.misfit(outputs, "one number per sample")
            return outputs.reshape(-1, 1)
        try:
            scores = self.function(outputs, intact.to(outputs).expand_as(outputs))
        except Exception as error:
            raise BadInput(
                f"The target's function raises {error!r}. It is given the model's outputs, here a tensor of "
                f"{describe(outputs)}, and the intact input's, alike."
            ) from error
        if not isinstance(scores, Tensor) or scores.shape not in ((len(outputs),), (len(outputs), 1)):
            raise BadInput(
                f"For outputs of {describe(outputs)}, the target's function returns {describe(scores)}. It must return "
                f"a tensor with one number per sample, [{len(outputs)}], as `outputs.flatten(1).mean(1)` does."
            )
        return scores.reshape(-1, 1)

    def chosen(self, intact: Tensor, labels: Any = None) -> Tensor:
        return intact.new_zeros(len(intact)).long()

    def applies(self, intact: Tensor) -> Tensor:
        return ~self.scores(intact, intact)[:, 0].isnan()

    def differentiated(self, outputs: Tensor, intact: Tensor) -> Tensor:
        return self.scores(outputs, intact).float()

    def distance(self, outputs: Tensor, intact: Tensor) -> Tensor:
        """The distance is 0 for a sample that is left out."""
        difference = self.scores(outputs, intact) - self.scores(intact, intact)
        return difference[:, 0].abs().where(self.applies(intact), 0)

    def parsed(self, cells: Sequence[str], origins: Sequence[str], classes: Sequence[str]) -> tuple[list, Any]:
        for cell, origin in zip(cells, origins, strict=True):
            if not NUMBER.fullmatch(cell):
                raise BadInput(f"{origin} has the label {cell!r}. Give every row a number: for one logit, 0 or 1.")
        return [float(cell.replace(",", ".")) for cell in cells], classes

    def errors(self, outputs: Tensor, labels: Any) -> np.ndarray:
        return as_array(self._errors(precise(outputs), labels))

    def loss(self, outputs: Tensor, labels: Any) -> Tensor:
        return self._errors(outputs, labels).mean()

    def observations(self, split: Fold, indices: np.ndarray, inputs: Any, labels: Any, outputs: Tensor) -> dict:
        if len(split.train) or labels.numel() != len(outputs):
            return {}
        return {"scored": self.scores(outputs, outputs)[:, 0], "targets": labels.reshape(-1)}

    def why_unlearned(self, folds: Folds, thresholds: Any, words: Any, who: str, cause: Any) -> Inconclusive | None:
        """A pretrained model is judged by its order, since the labels may be on another scale."""
        if not all("scored" in fold for fold in folds):
            return super().why_unlearned(folds, thresholds, words, who, cause)
        return uncorrelated(folds[0]["scored"], folds[0]["targets"], who)

    def output_in_words(self, samples: Samples, output: Tensor, intact: Tensor) -> str:
        return f"{float(self.scores(output[None], intact[None])):.3g}"

    def _errors(self, outputs: Tensor, labels: Any) -> Tensor:
        """A label is the true number, or the true outputs."""
        if isinstance(labels, Tensor) and labels.numel() == len(outputs):
            difference = self.scores(outputs, outputs)[:, 0] - labels.reshape(-1)
            return difference.abs().where(self.applies(outputs), 0)
        if isinstance(labels, Tensor) and labels.shape == outputs.shape:
            return super().distance(outputs, labels.to(outputs))
        raise BadInput(
            f"The model gives {describe(outputs)}, but the labels have {describe(labels)}. Give each sample one "
            "number, or None. Or give the task an `error`."
        )
