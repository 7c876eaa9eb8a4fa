"""Classifiers: from a sample to one logit per class."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from faithfulness_tests.data.datasets import Reader, open_dataset
from faithfulness_tests.data.labelled import UNLABELLED, Labelled, class_indices
from faithfulness_tests.data.samples import Samples, Source
from faithfulness_tests.problems import BadInput, require_list
from faithfulness_tests.statistics.words import Words
from faithfulness_tests.targets.predicted_class import PredictedClass
from faithfulness_tests.targets.target import Target
from faithfulness_tests.tasks.task import Task


class Classification(Task):
    words = Words("classification", "one minus the true class's probability", "", 3, "classifier", target="the class")
    target: Target = PredictedClass()
    revision: str | None = "classification"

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
