"""A model that names no non-contextual twin gets this one."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tcc_models.encoders import DARK, PATCH, ColourHead, SmallEncoder, unit_colour

DEFAULT_GRID = (8, 8)


class PatchTwin(nn.Module):
    """It encodes each cell of the mask's grid alone, and takes the weighted mean of the cells' estimates."""

    def __init__(self, grid: tuple[int, int], kinds: tuple[str, ...]) -> None:
        super().__init__()
        self.grid = grid
        self.kinds = kinds
        self.encoder = SmallEncoder(context=False)
        self.estimator = ColourHead(self.encoder.channels)
        self.frame_score = nn.Linear(self.encoder.channels, 1)
        self.spatial = nn.Sigmoid()
        self.temporal = nn.Softmax(dim=1)

    def forward(self, frames: Tensor) -> Tensor:
        sequences = frames.shape[:2]
        images = frames.flatten(0, 1)
        size = (PATCH * self.grid[0], PATCH * self.grid[1])
        if images.shape[2:] != size:
            images = F.adaptive_avg_pool2d(images, size)
        features = self.encoder(images)
        estimates, logits = self.estimator(features, images)  # [N·T, 3, h, w], [N·T, 1, h, w]
        weights = self.spatial(logits) if "spatial" in self.kinds else torch.ones_like(logits)
        if "temporal" in self.kinds:
            scores = self.frame_score(features.mean((2, 3))).view(sequences)
            weights = weights * self.temporal(scores).reshape(-1, 1, 1, 1)
        by_frame = (estimates * weights).sum((2, 3)).unflatten(0, sequences)  # [N, T, 3]
        return unit_colour(by_frame.sum(1) + DARK**4)
