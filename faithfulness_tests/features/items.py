"""The frames, instances or tokens of a sample."""

from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from faithfulness_tests.data.inputs import largest
from faithfulness_tests.data.pictures import is_image
from faithfulness_tests.data.samples import KEPT, Samples
from faithfulness_tests.features.features import Cut, Features
from faithfulness_tests.problems import BadInput

COLOURS = 3


class Items(Features):
    """Cuts a sample along one axis. Padding and special tokens are no items."""

    noun = "item"
    is_stated = False  # whether the user has named the axis

    def __init__(self, axis: int | None = None) -> None:
        if axis is not None and (not isinstance(axis, Integral) or axis < 0):
            raise BadInput(f"Items(axis={axis!r}) names no axis. Count from 0, without the batch's.")
        self.cut_axis = axis or 0
        if axis is not None:  # or no attribute is set, so that stored keys hold
            self.is_stated = True

    def described(self, cut: Cut) -> str:
        return f"{cut.count} items along its {f'axis {self.cut_axis}' if self.cut_axis else 'first axis'}"

    def why_unfit(self, values: Tensor) -> str | None:
        if values.ndim > self.cut_axis and values.shape[self.cut_axis] > 1:
            return None
        return f"Items() needs {f'an axis {self.cut_axis}' if self.cut_axis else 'a first axis'} of more than one"

    def require_fit(self, samples: Samples, index: int, inputs: Any) -> None:
        super().require_fit(samples, index, inputs)
        shape = list(self.values(inputs).shape[1:])
        if not self.is_stated and len(shape) == 4 and shape[0] == COLOURS and shape[1] not in (1, COLOURS):
            raise BadInput(
                f"A sample has the shape {shape}, so its first axis may be the colour channels, and not the frames. "
                "Write Items(axis=1) for a clip [C, T, H, W], or Items(axis=0) if there are three frames."
            )

    def ids(self, cut: Cut) -> Tensor:
        shape = cut.values.shape
        is_padded = not self.cut_axis and self.values(cut.inputs) is largest(cut.inputs)
        special = cut.samples.special_places(cut.inputs) if is_padded else None
        kept = torch.zeros(shape[self.cut_axis], dtype=torch.bool) if special is None else special[0].cpu()
        numbers = (~kept).cumsum(0) - 1
        ids = numbers.masked_fill(kept, KEPT)
        return ids.view([-1 if axis == self.cut_axis else 1 for axis in range(len(shape))])

    def image(self, inputs: Any) -> Tensor | None:
        """A clip is shown frame by frame."""
        sample = self.values(inputs)[0]
        if sample.ndim == 4 and self.cut_axis == 1:
            sample = sample.movedim(1, 0)
        return sample if is_image(sample) else None

    def filling(self, cut: Cut, how: str) -> Tensor:
        """A removed item becomes the mean item, and a removed frame the mean colour."""
        present = (cut.ids != KEPT).to(cut.values)
        mean = (cut.values * present).sum(self.cut_axis, keepdim=True) / present.sum()
        are_frames = mean.ndim == 4 and self.cut_axis < 2
        return mean.mean((2, 3), keepdim=True) if are_frames else mean
