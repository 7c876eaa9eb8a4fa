"""Classifiers: from a sample to one logit per class."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from faithfulness_tests.problems import BadInput
from faithfulness_tests.saliency.inputs import as_array, describe
from faithfulness_tests.settings import Margins
from faithfulness_tests.statistics.words import Words
from faithfulness_tests.tasks.task import Regression, Task

if TYPE_CHECKING:
    from faithfulness_tests.measurements.trained import Batch
    from faithfulness_tests.saliency.masks import Mask
    from faithfulness_tests.tasks.splits import Split

CERTAIN = 30.0  # a logit that leaves the other classes no probability


class Classification(Task):
    words = Words("classification", "one minus the true class's probability", "", 3, "classifier", target="the class")
    margins = Margins(0.02, 0.05)
    revision: str | None = "classification"

    def __init__(self, groups: Sequence[Any] | None = None) -> None:
        self.groups, self.collate = groups, None

    def prepare(self, inputs: Any, target: Any) -> tuple[Any, Any]:
        number = (
            target.item() if isinstance(target, Tensor | np.ndarray) and target.reshape(-1).shape == (1,) else target
        )
        if not isinstance(number, Integral) or int(number) < 0:
            raise BadInput(f"its target is {target!r}, not the index of a class")
        return inputs, int(number)

    def functions(self, training: bool) -> dict[str, Any]:
        return {}

    def outputs(self, returned: Any, count: int) -> Tensor:
        outputs = super().outputs(returned, count)
        if outputs.ndim != 2 or outputs.shape[1] < 2:
            raise BadInput(
                f"For {count} sample(s), the classifier returns {describe(outputs)}, not [{count}, classes]."
            )
        are_probabilities = outputs.min() >= 0 and (outputs.sum(1) - 1).abs().max() < 1e-5
        return outputs.clamp_min(1e-30).log() if are_probabilities else outputs

    def errors(self, outputs: Tensor, targets: Any) -> np.ndarray:
        if targets.max() >= outputs.shape[1]:
            raise BadInput(f"The data has the class {targets.max()}, but the model only 0 to {outputs.shape[1] - 1}.")
        return as_array(1 - outputs.double().softmax(1).gather(1, targets[:, None])[:, 0])

    def training_loss(self, outputs: Tensor, targets: Any) -> Tensor:
        return F.cross_entropy(outputs, targets)

    def distance(self, outputs: Tensor, others: Tensor) -> Tensor:
        """Total variation."""
        return (outputs.softmax(1) - others.softmax(1)).abs().sum(1) / 2

    def trivial_guess(self, split: Split, output: Tensor) -> Tensor | None:
        """The class frequencies."""
        counts = split.samples.targets(split.known).bincount(minlength=len(output))[: len(output)]
        return counts.double().clamp_min(1e-30).log().to(output.device)

    def observations(self, batch: Batch) -> dict[str, Any]:
        return {"correct": batch.outputs.argmax(1) == batch.targets}

    def differentiated(self, outputs: Tensor, learned: Tensor) -> Tensor:
        return outputs.float().gather(1, learned.argmax(1, keepdim=True))

    def regressions(self, targets: Any, outputs: Tensor) -> list[Regression]:
        """A ridge's scores are timid, so its best class counts as certain."""
        classes = outputs.shape[1]

        def decided(scores: np.ndarray) -> Tensor:
            return CERTAIN * F.one_hot(torch.from_numpy(scores.argmax(1)), classes).to(outputs)

        return [(as_array(F.one_hot(targets, classes)), decided)]


class ImageClassification(Classification):
    """`transform` turns each image of the data into the tensor [C, H, W] that the model takes."""

    words = replace(Classification.words, task="image classification", sample="image")

    def __init__(self, transform: Callable[[Any], Any] | None = None, *, groups: Sequence[Any] | None = None) -> None:
        super().__init__(groups)
        if transform is not None and not callable(transform):
            raise BadInput(f"The task's `transform` is {transform!r}. It must be a function.")
        self.transform = transform

    def prepare(self, inputs: Any, target: Any) -> tuple[Any, Any]:
        image = self.transform(inputs) if self.transform else inputs
        if hasattr(image, "getbands"):
            from torchvision.transforms.functional import to_tensor

            image = to_tensor(image)
        return super().prepare(image, target)

    def weighs_steps(self, name: str, mask: Mask) -> bool:
        return False
