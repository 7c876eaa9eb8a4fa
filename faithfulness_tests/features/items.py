"""The frames, instances or tokens of a sample."""

import torch
from torch import Tensor

from faithfulness_tests.data.inputs import largest
from faithfulness_tests.data.samples import KEPT
from faithfulness_tests.features.features import Cut, Features


class Items(Features):
    """Cuts a sample along one axis. Padding and special tokens are no items."""

    noun = "item"

    def __init__(self, axis: int = 0) -> None:
        self.cut_axis = axis

    def described(self, cut: Cut) -> str:
        return f"{cut.count} items along its first axis"

    def why_unfit(self, values: Tensor) -> str | None:
        return None if values.ndim and len(values) > 1 else "Items() needs a first axis of more than one"

    def ids(self, cut: Cut) -> Tensor:
        shape = cut.values.shape
        is_padded = not self.cut_axis and self.values(cut.inputs) is largest(cut.inputs)
        special = cut.samples.special_places(cut.inputs) if is_padded else None
        kept = torch.zeros(shape[self.cut_axis], dtype=torch.bool) if special is None else special[0].cpu()
        numbers = (~kept).cumsum(0) - 1
        ids = numbers.masked_fill(kept, KEPT)
        return ids.view([-1 if axis == self.cut_axis else 1 for axis in range(len(shape))])

    def filling(self, cut: Cut, how: str) -> Tensor:
        """A removed item becomes the mean item, and a removed frame the mean colour."""
        present = (cut.ids != KEPT).to(cut.values)
        mean = (cut.values * present).sum(self.cut_axis, keepdim=True) / present.sum()
        are_frames = mean.ndim == 4 and not self.cut_axis
        return mean.mean((2, 3), keepdim=True) if are_frames else mean
