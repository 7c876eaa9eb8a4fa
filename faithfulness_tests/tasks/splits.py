"""One fold, with the task that its samples belong to."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor

from faithfulness_tests.data.pictures import channel_ranges
from faithfulness_tests.data.samples import Fold
from faithfulness_tests.features.features import Cut
from faithfulness_tests.features.unstated import Unstated, doubt_about
from faithfulness_tests.tasks.task import Task

LOOKED_AT = 20  # samples


@dataclass(frozen=True, eq=False, kw_only=True)
class Split(Fold):
    task: Task
    removal: str  # what takes a removed feature's place

    def name_of(self, index: int) -> str:
        return self.samples.names[index] if self.samples.names else f"{self.task.words.sample} {index}"

    def cut(self, indices: Any, inputs: Any, axis: int | None = None) -> list[Cut]:
        """Cuts each sample of a batch: under a mask along that axis, or else under an explainer's map."""
        features = self.task.features
        if axis is None:
            axis = features.axis(inputs)
        return features.along(axis).cut(self.samples, indices, inputs, axis)

    def pictures(self, inputs: Any) -> np.ndarray | None:
        """Makes the report's pictures of one sample, which is given as a batch."""
        return self.task.pictures(inputs, lambda: self._channel_ranges)

    @cached_property
    def _channel_ranges(self) -> tuple[Tensor, Tensor]:
        images = [self.task.features.image(self.load(index)[0]) for index in self.drawn[:16, None]]
        return channel_ranges([image for image in images if image is not None])

    @cached_property
    def why_uncut(self) -> str | None:
        """Says why no explainer's map can be scored: the features are a doubtful guess, or there is just one."""
        if not self.task.names_its_features and not self.task.doubts_its_features:
            return None
        if isinstance(self.task.features, Unstated):
            _, first, counts = np.unique(self.samples.sizes[self.test], return_index=True, return_counts=True)
            return doubt_about(self._cuts(self.test[first]), counts)
        cuts = self._cuts(self.drawn[:LOOKED_AT])
        single = sum(cut.count < 2 for cut in cuts)
        if single <= len(cuts) / 2:
            return None
        finding = f"{single} of the first {len(cuts)} samples are a single {self.task.features.noun}"
        return f"{finding}, so none can be removed. Name finer `features`."

    def _cuts(self, indices: np.ndarray) -> list[Cut]:
        cuts = []
        for batch_of_one in indices[:, None]:
            inputs, _ = self.load(batch_of_one)
            cuts.append(self.cut(batch_of_one, inputs)[0])
        return cuts
