"""The outputs of these modules are the masks."""

import torch
from torch import Tensor, nn

from tcc_models.convolution import SameConv

# Far down the sigmoid, a small change of logit is a large ratio of weights, so a rescaled mask sharpens early.
LOW_LOGIT = -3.0


class SpatialAttention(nn.Sequential):
    """It turns features [N·T, C, h, w] into a mask [N·T, 1, h, w]."""

    def __init__(self, channels: int, context: bool, start_low: bool) -> None:
        kernel = 3 if context else 1
        super().__init__(
            SameConv(channels, channels // 2, kernel),
            nn.BatchNorm2d(channels // 2),
            nn.ReLU(inplace=True),
            SameConv(channels // 2, channels // 4, kernel),
            nn.BatchNorm2d(channels // 4),
            nn.ReLU(inplace=True),
            nn.Conv2d(channels // 4, 1, kernel, padding=kernel // 2),
            nn.Sigmoid(),
        )
        if start_low:
            nn.init.constant_(self[-2].get_parameter("bias"), LOW_LOGIT)


class TemporalAttention(nn.Module):
    """At each step, it takes the softmax over all frames of v·tanh(W x_i + U h). Without the tanh, h would cancel."""

    def __init__(self, channels: int, hidden: int, width: int) -> None:
        super().__init__()
        self.frame = nn.Linear(channels, width)
        self.state = nn.Linear(hidden, width, bias=False)
        self.score = nn.Linear(width, 1, bias=False)

    def forward(self, frames: Tensor, state: Tensor | None) -> Tensor:
        """Turn the frames' means [N, T, C] and the state's mean [N, hidden] into weights [N, T]."""
        keys = self.frame(frames)
        if state is not None:
            keys = keys + self.state(state)[:, None]
        return self.score(torch.tanh(keys)).squeeze(2).softmax(1)


class FrameConfidence(nn.Module):
    """It turns confidence logits [N, T, 1, h, w] into each frame's mean confidence [N, T]."""

    def forward(self, logits: Tensor) -> Tensor:
        return logits.sigmoid().mean((2, 3, 4))
