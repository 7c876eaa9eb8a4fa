"""The frames, instances or tokens of a sample."""

import torch
from torch import Tensor

from faithfulness_tests.data.samples import KEPT
from faithfulness_tests.features.features import Cut, Features


class Items(Features):
    """Along one axis of the sample. Padding and special tokens are no items."""

    def __init__(self, axis: int = 0) -> None:
        self.cut_axis = axis

    def ids(self, cut: Cut) -> Tensor:
        shape, special = cut.values.shape, None if self.cut_axis else cut.samples.special_places(cut.inputs)
        kept = torch.zeros(shape[self.cut_axis], dtype=torch.bool) if special is None else special[0].cpu()
        ids = ((~kept).cumsum(0) - 1).masked_fill(kept, KEPT)
        return ids.view([-1 if axis == self.cut_axis else 1 for axis in range(len(shape))])

    def filling(self, cut: Cut, how: str) -> Tensor:
        """The mean item, and of frames the mean colour."""
        present = (cut.ids != KEPT).to(cut.values)
        mean = (cut.values * present).sum(self.cut_axis, keepdim=True) / present.sum()
        return mean.mean((2, 3), keepdim=True) if mean.ndim == 4 and not self.cut_axis else mean
