"""One of several labels, each of which has a sigmoid of its own."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from faithfulness_tests.data.inputs import as_array, describe, precise
from faithfulness_tests.data.samples import Fold, Samples
from faithfulness_tests.problems import BadInput, listing, require_known
from faithfulness_tests.targets.logits import CERTAIN, OfOneClass
from faithfulness_tests.targets.target import Regression

TRUTHS = {"1": True, "1.0": True, "true": True, "yes": True, "0": False, "0.0": False, "false": False, "no": False}
NO_LABELS = ("", "none", "no finding")


class Label(OfOneClass):
    """A sample's label has a 0 or 1 for each output, or lists their names, or is True or False for this one."""

    revisions: Mapping[str, int] = {"label": 1}
    wording: Mapping[str, Any] = {
        "task": "multi-label classification",
        "error": "one minus the right answer's probability",
        "decimals": 3,
        "about": "Each model gives several labels a probability. Its error is how far one label's lies from the truth.",
    }

    def described(self, of_explainers: bool) -> str:
        return f"the probability of {self.name}"

    def among(self, classes: Sequence[str]) -> Self:
        named = super().among(classes)
        named.column = str(named.which).lower()  # a table may have a column for each label
        return named

    def why_left_out(self) -> str:
        return f"the model doesn't find {self.name}"

    def scores(self, outputs: Tensor, intact: Tensor) -> Tensor:
        if outputs.ndim > 2 or outputs[0].numel() <= self.index:
            raise self.misfit(outputs, f"[N, labels], with at least {self.index + 1}")
        return self.before_sigmoid(outputs).reshape(len(outputs), -1)

    def applies(self, intact: Tensor) -> Tensor:
        return self._own(intact) > 0

    def change(self, outputs: Tensor, intact: Tensor) -> np.ndarray:
        before = precise(self._own(intact)).sigmoid()
        after = precise(self._own(outputs)).sigmoid()
        return as_array(before - after)

    def differentiated(self, outputs: Tensor, intact: Tensor) -> Tensor:
        return self._own(outputs).float()[:, None]

    def distance(self, outputs: Tensor, intact: Tensor) -> Tensor:
        return (self._own(outputs).sigmoid() - self._own(intact).sigmoid()).abs()

    def compared(self, outputs: Tensor, intact: Tensor) -> Tensor:
        return precise(self._own(outputs)).sigmoid()

    def tells_apart(self, first: Tensor, second: Tensor) -> bool:
        return bool(self.applies(first) != self.applies(second))

    def label(self, given: Any, classes: Sequence[str]) -> Any:
        names = [given] if isinstance(given, str) else given
        if isinstance(names, list | tuple | set) and all(isinstance(name, str) for name in names):
            for name in names:
                require_known("label", name, classes)
            given = [name in names for name in classes]
        values = torch.as_tensor(given)
        if values.ndim > 1 or not values.numel() or values.min() < 0 or values.max() > 1:
            raise BadInput(f"its target is {given!r}. Give a 0 or 1 for each label, or their names, or True or False")
        is_one_truth = values.dtype == torch.bool and not values.ndim
        return values if is_one_truth else values.float().reshape(-1)

    def parsed(self, cells: Sequence[str], origins: Sequence[str], classes: Sequence[str]) -> tuple[list, Any]:
        """All cells say yes or no to this label, or else each lists names."""
        if all(cell.lower() in TRUTHS for cell in cells):
            return [TRUTHS[cell.lower()] for cell in cells], classes
        labels = []
        for cell, origin in zip(cells, origins, strict=True):
            names = [cell] if cell in classes else [name.strip() for name in re.split(r"[|;,]", cell)]
            try:
                known = [name for name in names if name in classes or name.lower() not in NO_LABELS]
                labels.append(self.label(known, classes).tolist())
            except BadInput as problem:
                raise BadInput(f"{origin}: {problem} Write 0 or 1 in every row, or list the labels' names.") from None
        return labels, classes

    def errors(self, outputs: Tensor, labels: Any) -> np.ndarray:
        probabilities = precise(self._own(outputs)).sigmoid()
        return as_array((probabilities - self._truth(outputs, labels)).abs())

    def loss(self, outputs: Tensor, labels: Any) -> Tensor:
        logits = self._own(outputs) if labels.ndim == 1 else self.scores(outputs, outputs)
        return F.binary_cross_entropy_with_logits(logits, labels.to(logits))

    def trains_alike(self, samples: Samples) -> Any:
        """Labels for all outputs train one model, whichever is explained."""
        _, first_label = samples.one(0)
        trained_index = self.index if first_label.ndim == 0 else None
        return [self.probabilities, trained_index]

    def trivial_guess(self, split: Fold, output: Tensor) -> Tensor | None:
        """The guess is how often the label is present."""
        share = self._truth(output[None], split.samples.targets(split.known)).mean()
        return precise(self.as_outputs(share.logit(1e-12)), output.device).expand_as(output)

    def observations(self, split: Fold, indices: np.ndarray, inputs: Any, labels: Any, outputs: Tensor) -> dict:
        predicted = self.applies(outputs)
        present = self._truth(outputs, labels) > 0.5
        observed = {"correct": predicted == present}
        if not len(split.train):  # a pretrained model is judged by these
            observed |= {"predicted": predicted, "targets": present}
        return observed

    def regressions(self, labels: Any, outputs: Tensor) -> list[Regression]:
        def decided(predicted: np.ndarray) -> Tensor:
            logits = outputs.new_tensor(CERTAIN * np.sign(predicted - 0.5))
            return self.as_outputs(logits).expand(-1, outputs[0].numel())

        return [(as_array(self._truth(outputs, labels))[:, None], decided)]

    def output_in_words(self, samples: Samples, output: Tensor, intact: Tensor) -> str:
        return f"{self.name}: {float(self._own(output[None]).sigmoid()):.0%}"

    def label_in_words(self, samples: Samples, label: Any) -> str:
        if label.ndim == 0:
            return self.name if label else f"not {self.name}"
        present = (label > 0.5).nonzero()[:, 0].tolist()
        classes = samples.classes
        return listing(classes[index] if index < len(classes) else f"class {index}" for index in present)

    def _own(self, outputs: Tensor) -> Tensor:
        """Returns the explained label's logit for each sample."""
        return self.scores(outputs, outputs)[:, self.index]

    def _truth(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """Returns 1 for each sample that has the explained label, and 0 for each that hasn't."""
        if labels.ndim > 1 and labels.shape[1] != outputs[0].numel():
            raise BadInput(
                f"The model gives {describe(outputs)}, but the labels have {describe(labels)}. Give each sample a 0 or "
                "1 for every output, or True or False for the one that is explained."
            )
        return precise(labels if labels.ndim == 1 else labels[:, self.index])
