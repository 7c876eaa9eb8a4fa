"""The probability of the class that the intact input gets."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from faithfulness_tests.data.inputs import as_array, describe
from faithfulness_tests.data.labelled import UNLABELLED
from faithfulness_tests.data.samples import Fold, Samples
from faithfulness_tests.outcomes import Inconclusive
from faithfulness_tests.problems import BadInput
from faithfulness_tests.settings import Margins
from faithfulness_tests.statistics.guards import near_chance
from faithfulness_tests.statistics.units import Folds
from faithfulness_tests.targets.target import Regression, Target

CERTAIN = 30.0  # a logit that leaves the other classes no probability


class PredictedClass(Target):
    """The model may give logits or probabilities."""

    margins = Margins(0.02, 0.05, 0.05)
    revisions: Mapping[str, int] = {"probabilities": 1}  # how they are told from logits
    is_probability = True

    def read(self, outputs: Tensor) -> Tensor:
        if outputs.ndim != 2 or outputs.shape[1] < 2:
            count = len(outputs)
            raise BadInput(
                f"For {count} sample(s), the classifier returns {describe(outputs)}, not [{count}, classes]."
            )
        if outputs.min() < 0 or (outputs.double().sum(1) - 1).abs().max() >= _rounding(outputs):
            return outputs
        return outputs.to(torch.promote_types(outputs.dtype, torch.float32)).clamp_min(1e-30).log()  # probabilities

    def evidence(self, outputs: Tensor, component: int) -> Tensor:
        """The log-odds, which go on changing where the probability has reached 1."""
        logits = outputs.double()
        others = torch.cat([logits[:, :component], logits[:, component + 1 :]], 1)
        return logits[:, component] - others.logsumexp(1)

    def change(self, outputs: Tensor, intact: Tensor) -> np.ndarray:
        fall = intact.double().softmax(1) - outputs.double().softmax(1)
        return as_array(fall.gather(1, self.chosen(intact)[:, None])[:, 0])

    def differentiated(self, outputs: Tensor, intact: Tensor) -> Tensor:
        return outputs.float().gather(1, self.chosen(intact)[:, None])

    def distance(self, outputs: Tensor, others: Tensor) -> Tensor:
        """Total variation."""
        return (outputs.softmax(1) - others.softmax(1)).abs().sum(1) / 2

    def errors(self, outputs: Tensor, labels: Any) -> np.ndarray:
        if labels.max() >= outputs.shape[1]:
            raise BadInput(f"The data has the class {labels.max()}, but the model only 0 to {outputs.shape[1] - 1}.")
        errors = 1 - outputs.double().softmax(1).gather(1, labels.clamp_min(0)[:, None])[:, 0]
        return as_array(errors.masked_fill(labels == UNLABELLED, torch.nan))

    def loss(self, outputs: Tensor, labels: Any) -> Tensor:
        return F.cross_entropy(outputs, labels)

    def trivial_guess(self, split: Fold, output: Tensor) -> Tensor | None:
        """The class frequencies."""
        if (labels := split.samples.targets(split.known)).min() == UNLABELLED:
            return None
        return labels.bincount(minlength=len(output))[: len(output)].double().clamp_min(1e-30).log().to(output.device)

    def observations(self, split: Fold, indices: np.ndarray, inputs: Any, labels: Any, outputs: Tensor) -> dict:
        if labels.min() == UNLABELLED:
            return {}
        predicted = outputs.argmax(1)
        of_pretrained = {} if len(split.train) else {"predicted": predicted, "targets": labels}
        return {"correct": predicted == labels} | of_pretrained

    def why_unlearned(self, folds: Folds, thresholds: Any, words: Any, who: str, cause: Any) -> Inconclusive | None:
        """A pretrained model is judged by its accuracy: its probabilities may be timid, and it can't train on."""
        if not all("predicted" in fold for fold in folds):
            return super().why_unlearned(folds, thresholds, words, who, cause)
        return near_chance(folds[0]["predicted"], folds[0]["targets"], who)

    def regressions(self, labels: Any, outputs: Tensor) -> list[Regression]:
        """A ridge's scores are timid, so its best class counts as certain."""
        classes = outputs.shape[1]

        def decided(scores: np.ndarray) -> Tensor:
            return CERTAIN * F.one_hot(torch.from_numpy(scores.argmax(1)), classes).to(outputs)

        return [(as_array(F.one_hot(labels, classes)), decided)]

    def output_in_words(self, samples: Samples, output: Tensor) -> str:
        return f"{self.label_in_words(samples, output.argmax())} ({output.double().softmax(0).max():.0%})"

    def label_in_words(self, samples: Samples, label: Any) -> str:
        if (number := int(label)) == UNLABELLED:
            return ""
        return samples.classes[number].partition(",")[0] if number < len(samples.classes) else f"class {number}"


def _rounding(probabilities: Tensor) -> float:
    """How far their sum may lie from 1. Their values tell their precision, even after a cast to float32."""
    for dtype in (torch.bfloat16, torch.float16):
        if probabilities.to(dtype).eq(probabilities).all():
            return torch.finfo(dtype).eps
    return 1e-5
