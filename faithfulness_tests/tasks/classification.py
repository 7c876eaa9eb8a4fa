"""Classifiers: from a sample to one logit per class."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from faithfulness_tests.data.datasets import Reader, open_dataset
from faithfulness_tests.data.labelled import Labelled, Labeller
from faithfulness_tests.data.samples import Samples, Source
from faithfulness_tests.problems import BadInput, require_list
from faithfulness_tests.targets.predicted_class import PredictedClass
from faithfulness_tests.targets.target import Target
from faithfulness_tests.tasks.task import Task
from faithfulness_tests.words import Words


class Classification(Task):
    words = Words("classification", "one minus the true class's probability", "", 3, "classifier", target="the class")
    target: Target = PredictedClass()
    revision: str | None = "classification"
    caches: Sequence[str] = ("_files",)

    def __init__(
        self,
        groups: Sequence[Any] | None = None,
        classes: Sequence[str] = (),
        target: Target | None = None,
        features: Any = None,
    ) -> None:
        self.groups = groups
        self.collate = None
        self.classes = list(map(str, require_list("classes", classes)))
        self._files: dict[Path, Labelled] = {}
        self._aim(target, features)

    def refresh(self) -> None:
        self._files = {}

    def read(self, path: Path, labeller: Labeller) -> Labelled:
        raise NotImplementedError

    def dataset(self, data: Any) -> Any:
        if not isinstance(data, str | PathLike):
            return data
        path = Path(data).absolute()
        try:
            if path not in self._files:
                path.stat()  # so that a missing path gets the message below
                labeller = Labeller(self.classes, self.scorer.parsed, self.scorer.column)
                self._files = {path: self.read(path, labeller)}
        except OSError as error:
            raise BadInput(f"The data at {data} can't be read: {error.strerror}.") from error
        return self._files[path]

    def has_targets(self, data: Any) -> bool:
        data = self.dataset(data)
        return bool(data.labels) if isinstance(data, Labelled) else super().has_targets(data)

    def marked_columns(self, data: Any) -> Sequence[str]:
        data = self.dataset(data)
        return list(data.marked_columns) if isinstance(data, Labelled) else []

    def open(self, source: Source) -> Samples:
        data = self.dataset(source.data)
        if not isinstance(data, Labelled):
            return super().open(source)
        groups = data.groups if self.groups is None else self.groups
        samples = open_dataset(Reader(data, self.prepare, data.origins), groups, None, source)
        known = ("title", "names", "classes", "credits", "labels", "caveats", "marked_columns")
        return replace(samples, **{name: getattr(data, name) for name in known})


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
        target: Target | None = None,
        features: Any = None,
    ) -> None:
        super().__init__(groups, classes, target, features)
        if transform is not None and not callable(transform):
            raise BadInput(f"The task's `transform` is {transform!r}. It must be a function.")
        self.transform = transform

    def read(self, path: Path, labeller: Labeller) -> Labelled:
        from faithfulness_tests.data.image_files import read_images  # Pillow is slow to import

        return read_images(path, labeller)

    def prepare(self, inputs: Any, target: Any) -> tuple[Any, Any]:
        image = self.transform(inputs) if self.transform else inputs
        if hasattr(image, "getbands"):
            from torchvision.transforms.functional import to_tensor

            image = to_tensor(image)
        return super().prepare(image, target)
