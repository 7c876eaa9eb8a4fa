"""A researcher's own model. It knows nothing of the suite."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Head(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.score = nn.Conv2d(width, 1, 1)
        self.attention = nn.Sigmoid()

    def forward(self, features: Tensor, colours: Tensor) -> Tensor:
        weights = self.attention(self.score(features) - 3)  # [N·T, 1, h, w]
        return (weights * colours).sum((2, 3))


class MyNet(nn.Module):
    """The light is the mean colour of the patches that the attention picks."""

    def __init__(self, width: int = 16) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            nn.Conv2d(3, width, 1), nn.ReLU(), nn.Conv2d(width, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU()
        )
        self.head = Head(width)

    def forward(self, frames: Tensor) -> Tensor:
        patches = F.avg_pool2d(frames.flatten(0, 1), 4) + 1e-3
        per_frame = self.head(self.encoder(torch.log(patches) + 2.5), patches / patches.sum(1, keepdim=True))
        return F.normalize(per_frame.unflatten(0, frames.shape[:2]).sum(1), dim=1)
