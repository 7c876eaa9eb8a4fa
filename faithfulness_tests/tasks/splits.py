"""One fold, with the task that its samples belong to."""

from dataclasses import dataclass
from typing import Any

from faithfulness_tests.data.samples import Fold
from faithfulness_tests.features.features import Cut
from faithfulness_tests.tasks.task import Task


@dataclass(frozen=True, eq=False, kw_only=True)
class Split(Fold):
    task: Task
    removal: str  # what takes a removed feature's place

    def name_of(self, index: int) -> str:
        return self.samples.names[index] if self.samples.names else f"{self.task.words.sample} {index}"

    def cut(self, indices: Any, inputs: Any, axis: int | None = None) -> list[Cut]:
        """Each sample of a batch: under a mask along that axis, or else under an explainer's map."""
        features = self.task.features
        return features.along(features.axis(inputs) if axis is None else axis).cut(self.samples, indices, inputs)
