"""Classifiers: from a sample to one logit per class."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from faithfulness_tests.data.datasets import Reader, open_dataset
from faithfulness_tests.data.inputs import as_array, describe
from faithfulness_tests.data.labelled import UNLABELLED, Labelled, class_indices
from faithfulness_tests.data.samples import Fold, Samples
from faithfulness_tests.data.source import Source
from faithfulness_tests.problems import BadInput, require_list
from faithfulness_tests.settings import Margins, Thresholds
from faithfulness_tests.statistics.guards import near_chance
from faithfulness_tests.statistics.units import Folds
from faithfulness_tests.statistics.words import Words
from faithfulness_tests.tasks.task import Regression, Task

CERTAIN = 30.0  # a logit that leaves the other classes no probability


def _rounding(probabilities: Tensor) -> float:
    """How far their sum may lie from 1. Their values tell their precision, even after a cast to float32."""
    for dtype in (torch.bfloat16, torch.float16):
        if probabilities.to(dtype).eq(probabilities).all():
            return torch.finfo(dtype).eps
    return 1e-5


class Classification(Task):
    words = Words("classification", "one minus the true class's probability", "", 3, "classifier", target="the class")
    margins = Margins(0.02, 0.05, 0.05)
    revision: str | None = "classification"
    measuring_revisions: Sequence[str] = ("probabilities",)
    gives_probabilities = True

    def __init__(self, groups: Sequence[Any] | None = None, classes: Sequence[str] = ()) -> None:
        self.groups, self.collate, self.classes = groups, None, list(map(str, require_list("classes", classes)))
        self._files: dict[Path, Labelled] = {}

    def refresh(self) -> None:
        self._files = {}

    def read(self, path: Path) -> Labelled:
        raise NotImplementedError

    def dataset(self, data: Any) -> Any:
        if not isinstance(data, str | PathLike):
            return data
        path = Path(data).absolute()
        try:
            if path not in self._files:
                path.stat()  # so that a missing path gets the message below
                self._files = {path: self.read(path)}
        except OSError as error:
            raise BadInput(f"The data at {data} can't be read: {error.strerror}.") from error
        return self._files[path]

    def has_targets(self, data: Any) -> bool:
        data = self.dataset(data)
        if isinstance(data, Labelled):
            return data.labels[0] != UNLABELLED
        return not (
            isinstance(data, list | tuple) and data and isinstance(data[0], tuple | list) and data[0][-1] is None
        )

    def open(self, source: Source) -> Samples:
        data = self.dataset(source.data)
        if source.is_trained_on and not self.has_targets(source.data):
            raise BadInput("The data has no labels, so nothing can be trained. Give it a `label` column.")
        if not isinstance(data, Labelled):
            return replace(open_dataset(Reader(data, self.prepare), self.groups, None, source), classes=self.classes)
        groups = data.groups if self.groups is None else self.groups
        found = open_dataset(Reader(data, self.prepare, data.origins), groups, None, source)
        known = {name: getattr(data, name) for name in ("title", "names", "classes", "credits", "labels")}
        return replace(found, **known)

    def prepare(self, inputs: Any, target: Any) -> tuple[Any, Any]:
        if target is None:
            return inputs, UNLABELLED
        if isinstance(target, str) and self.classes:
            return inputs, class_indices([target], ["it"], self.classes)[0][0]
        is_one = isinstance(target, Tensor | np.ndarray) and target.reshape(-1).shape == (1,)
        number = target.item() if is_one else target
        if not isinstance(number, Integral) or int(number) < 0:
            raise BadInput(f"its target is {target!r}, not the index of a class. For names, give the task `classes`")
        return inputs, int(number)

    def functions(self, training: bool) -> dict[str, Any]:
        return {}

    def outputs(self, returned: Any, count: int) -> Tensor:
        outputs = super().outputs(returned, count)
        if outputs.ndim != 2 or outputs.shape[1] < 2:
            raise BadInput(
                f"For {count} sample(s), the classifier returns {describe(outputs)}, not [{count}, classes]."
            )
        if outputs.min() < 0 or (outputs.double().sum(1) - 1).abs().max() >= _rounding(outputs):
            return outputs
        return outputs.to(torch.promote_types(outputs.dtype, torch.float32)).clamp_min(1e-30).log()  # probabilities

    def errors(self, outputs: Tensor, targets: Any) -> np.ndarray:
        if targets.max() >= outputs.shape[1]:
            raise BadInput(f"The data has the class {targets.max()}, but the model only 0 to {outputs.shape[1] - 1}.")
        errors = 1 - outputs.double().softmax(1).gather(1, targets.clamp_min(0)[:, None])[:, 0]
        return as_array(errors.masked_fill(targets == UNLABELLED, torch.nan))

    def training_loss(self, outputs: Tensor, targets: Any) -> Tensor:
        return F.cross_entropy(outputs, targets)

    def distance(self, outputs: Tensor, others: Tensor) -> Tensor:
        """Total variation."""
        return (outputs.softmax(1) - others.softmax(1)).abs().sum(1) / 2

    def trivial_guess(self, split: Fold, output: Tensor) -> Tensor | None:
        """The class frequencies."""
        if (targets := split.samples.targets(split.known)).min() == UNLABELLED:
            return None
        return targets.bincount(minlength=len(output))[: len(output)].double().clamp_min(1e-30).log().to(output.device)

    def why_unlearned(self, folds: Folds, thresholds: Thresholds, who: str, cause: str | None) -> str | None:
        """A pretrained model is judged by its accuracy: its probabilities may be timid, and it can't train on."""
        if not all("predicted" in fold for fold in folds):
            return super().why_unlearned(folds, thresholds, who, cause)
        return near_chance(folds[0]["predicted"], folds[0]["targets"], who)

    def observations(
        self, split: Fold, indices: np.ndarray, inputs: Any, targets: Any, outputs: Tensor
    ) -> dict[str, Any]:
        if targets.min() == UNLABELLED:
            return {}
        predicted = outputs.argmax(1)
        of_pretrained = {} if len(split.train) else {"predicted": predicted, "targets": targets}
        return {"correct": predicted == targets} | of_pretrained

    def change_by_deletion(self, outputs: Tensor, original: Tensor) -> np.ndarray:
        """The fall in the predicted class's probability."""
        fall = original.double().softmax(1) - outputs.double().softmax(1)
        return as_array(fall.gather(1, original.argmax(1, keepdim=True))[:, 0])

    def evidence(self, outputs: Tensor, component: int) -> Tensor:
        """The log-odds, which go on changing where the probability has reached 1."""
        logits = outputs.double()
        others = torch.cat([logits[:, :component], logits[:, component + 1 :]], 1)
        return logits[:, component] - others.logsumexp(1)

    def output_in_words(self, samples: Samples, output: Tensor) -> str:
        return f"{self.target_in_words(samples, output.argmax())} ({output.double().softmax(0).max():.0%})"

    def target_in_words(self, samples: Samples, target: Any) -> str:
        if (number := int(target)) == UNLABELLED:
            return ""
        return samples.classes[number].partition(",")[0] if number < len(samples.classes) else f"class {number}"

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

    words = replace(
        Classification.words,
        task="image classification",
        sample="image",
        feature="part",
        about="Each model names the class of an image. Its error is one minus the probability it gives the true class.",
    )

    def __init__(
        self,
        transform: Callable[[Any], Any] | None = None,
        *,
        groups: Sequence[Any] | None = None,
        classes: Sequence[str] = (),
    ) -> None:
        super().__init__(groups, classes)
        if transform is not None and not callable(transform):
            raise BadInput(f"The task's `transform` is {transform!r}. It must be a function.")
        self.transform = transform

    def read(self, path: Path) -> Labelled:
        from faithfulness_tests.data.image_files import read_images  # Pillow is slow to import

        return read_images(path, self.classes)

    def prepare(self, inputs: Any, target: Any) -> tuple[Any, Any]:
        image = self.transform(inputs) if self.transform else inputs
        if hasattr(image, "getbands"):
            from torchvision.transforms.functional import to_tensor

            image = to_tensor(image)
        return super().prepare(image, target)

    def weighs_steps(self, name: str, sums_to_one: bool) -> bool:
        return False
