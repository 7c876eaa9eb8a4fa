"""One fold, with the task that its samples belong to."""

from dataclasses import dataclass

from faithfulness_tests.data.samples import Fold
from faithfulness_tests.tasks.task import Task


@dataclass(frozen=True, eq=False, kw_only=True)
class Split(Fold):
    task: Task
    removal: str  # what takes a removed feature's place

    def name_of(self, index: int) -> str:
        return self.samples.names[index] if self.samples.names else f"{self.task.words.sample} {index}"
