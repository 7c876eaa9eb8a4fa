"""The probability of the class that the intact input gets."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from faithfulness_tests.data.inputs import as_array, precise
from faithfulness_tests.data.labelled import UNLABELLED, class_indices
from faithfulness_tests.data.samples import Fold, Samples
from faithfulness_tests.problems import BadInput
from faithfulness_tests.targets.logits import CERTAIN, OfLogits, log_probabilities
from faithfulness_tests.targets.target import Regression


class PredictedClass(OfLogits):
    """The model may give logits, probabilities, or one logit, which is high for class 1 and low for class 0."""

    revisions: Mapping[str, int] = {"probabilities": 1}  # how they are told from logits
    wording: Mapping[str, Any] = {
        "error": "one minus the true class's probability",
        "decimals": 3,
        "about": "Each model names a class. Its error is one minus the probability that it gives the true class.",
    }
    no_label = UNLABELLED

    def described(self, of_explainers: bool) -> str:
        return "the probability of the class that the model predicts"

    def read(self, outputs: Tensor) -> Tensor:
        return outputs if _is_one(outputs) else self.logits(outputs)

    def logits(self, outputs: Tensor) -> Tensor:
        if _is_one(outputs):
            half = self.before_sigmoid(outputs).reshape(-1) / 2
            return torch.stack([-half, half], 1)
        if outputs.ndim != 2:
            raise self.misfit(outputs, "[N, classes]")
        return log_probabilities(outputs)

    def may_be_sigmoids(self, outputs: Tensor) -> bool:
        return _is_one(outputs) and super().may_be_sigmoids(outputs)

    def suits_functions(self, outputs: Callable[[], Tensor]) -> bool:
        return not _is_one(outputs())

    def scores(self, outputs: Tensor, intact: Tensor) -> Tensor:
        return self.logits(outputs)

    def evidence(self, outputs: Tensor, intact: Tensor, component: int) -> Tensor:
        """The evidence is the log-odds, which go on changing where the probability has reached 1."""
        logits = precise(self.logits(outputs))
        others = torch.cat([logits[:, :component], logits[:, component + 1 :]], 1)
        return logits[:, component] - others.logsumexp(1)

    def change(self, outputs: Tensor, intact: Tensor) -> np.ndarray:
        before = precise(self.logits(intact)).softmax(1)
        after = precise(self.logits(outputs)).softmax(1)
        fall = before - after
        return as_array(fall.gather(1, self.chosen(intact)[:, None])[:, 0])

    def differentiated(self, outputs: Tensor, intact: Tensor) -> Tensor:
        return self.logits(outputs).float().gather(1, self.chosen(intact)[:, None])

    def distance(self, outputs: Tensor, intact: Tensor) -> Tensor:
        """The distance is the total variation between the two sets of probabilities."""
        return (self.logits(outputs).softmax(1) - self.logits(intact).softmax(1)).abs().sum(1) / 2

    def compared(self, outputs: Tensor, intact: Tensor) -> Tensor:
        return precise(self.logits(outputs)).softmax(1)

    def tells_apart(self, first: Tensor, second: Tensor) -> bool:
        return bool(self.chosen(first) != self.chosen(second))

    def label(self, given: Any, classes: Sequence[str]) -> Any:
        if isinstance(given, str) and classes:
            [index], _ = class_indices([given], ["it"], classes)
            return index
        is_one = isinstance(given, Tensor | np.ndarray) and given.reshape(-1).shape == (1,)
        number = given.item() if is_one else given
        is_index = isinstance(number, Integral) and int(number) >= 0
        is_binary_float = type(number) is float and number in (0, 1)
        if not is_index and not is_binary_float:
            raise BadInput(
                f"its target is {given!r}, not the index of a class. For names, give the task `classes`. For several "
                "labels or a number, give it `target=Label(...)` or `target=Score()`"
            )
        return int(number)

    def parsed(self, cells: Sequence[str], origins: Sequence[str], classes: Sequence[str]) -> tuple[list, Any]:
        return class_indices(cells, origins, classes)

    def errors(self, outputs: Tensor, labels: Any) -> np.ndarray:
        logits = self.logits(outputs)
        if labels.max() >= logits.shape[1]:
            raise BadInput(f"The data has the class {labels.max()}, but the model only 0 to {logits.shape[1] - 1}.")
        probabilities = precise(logits).softmax(1)
        return as_array(1 - probabilities.gather(1, labels[:, None])[:, 0])

    def loss(self, outputs: Tensor, labels: Any) -> Tensor:
        return F.cross_entropy(self.logits(outputs), labels)

    def trains_alike(self, samples: Samples) -> Any:
        return self.probabilities

    def trivial_guess(self, split: Fold, output: Tensor) -> Tensor | None:
        """The guess is how often each class occurs."""
        classes = max(output.numel(), 2)
        labels = split.samples.targets(split.known)
        if labels.min() == UNLABELLED:
            return None
        counts = labels.bincount(minlength=classes)[:classes]
        logits = precise(counts).clamp_min(1e-30).log()
        return precise(self._like(logits[None], output[None])[0], output.device)

    def observations(self, split: Fold, indices: np.ndarray, inputs: Any, labels: Any, outputs: Tensor) -> dict:
        predicted = self.logits(outputs).argmax(1)
        of_pretrained = {} if len(split.train) else {"predicted": predicted, "targets": labels}
        return {"correct": predicted == labels} | of_pretrained

    def regressions(self, labels: Any, outputs: Tensor) -> list[Regression]:
        """A ridge's scores are timid, so its best class counts as certain."""
        classes = self.logits(outputs).shape[1]

        def decided(scores: np.ndarray) -> Tensor:
            best = torch.from_numpy(scores.argmax(1))
            logits = CERTAIN * F.one_hot(best, classes).to(outputs)
            return self._like(logits, outputs)

        return [(as_array(F.one_hot(labels, classes)), decided)]

    def output_in_words(self, samples: Samples, output: Tensor, intact: Tensor) -> str:
        probabilities = precise(self.logits(output[None])[0]).softmax(0)
        return f"{self.label_in_words(samples, probabilities.argmax())} ({probabilities.max():.0%})"

    def prediction_in_words(self, samples: Samples, output: Tensor) -> str:
        return self.label_in_words(samples, self.logits(output[None]).argmax())

    def label_in_words(self, samples: Samples, label: Any) -> str:
        number = int(label)
        return samples.classes[number].partition(",")[0] if number < len(samples.classes) else f"class {number}"

    def class_in_words(self, samples: Samples, chosen: int) -> str:
        name = self.label_in_words(samples, chosen)
        return f"“{name}”" if chosen < len(samples.classes) else name

    def _like(self, logits: Tensor, outputs: Tensor) -> Tensor:
        """Puts logits into the form of the model's outputs, which is the reverse of the method `logits`."""
        if not _is_one(outputs):
            return logits
        return self.as_outputs(logits[:, 1] - logits[:, 0]).view(-1, *outputs.shape[1:])


def _is_one(outputs: Tensor) -> bool:
    """Tells whether the model gives one number per sample."""
    return outputs.shape[1:] in ((), (1,))
