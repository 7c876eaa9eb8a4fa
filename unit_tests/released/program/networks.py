"""A user's models, as they were written for ae7e843. Don't edit: the stored files were made from these bytes."""

import torch
from torch import nn
from torch.nn import functional as F


class Pool(nn.Module):
    def forward(self, scores, colours):
        weights = scores.softmax(1)
        return (weights[..., None] * colours).sum(1), weights


class Net(nn.Module):
    """It weighs the cells that lie just after a dark one, unless it is `idle`."""

    def __init__(self, idle=False):
        super().__init__()
        self.idle, self.gate = idle, nn.Sigmoid()
        self.sharpness = nn.Parameter(torch.tensor(8.0))

    def forward(self, frames):
        cells = F.adaptive_avg_pool2d(frames.flatten(0, 1), 4)
        before = cells.mean(1, keepdim=True).flatten(2).roll(1, 2).unflatten(2, (4, 4))
        logits = self.sharpness * (1 - 12 * before)
        shown = self.gate(logits)
        weights = logits.sigmoid() if self.idle else shown
        return (weights * F.normalize(cells)).sum((2, 3)).unflatten(0, frames.shape[:2]).sum(1)


class OverFrames(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.pool = nn.Linear(3, 4), Pool()
        self.attention = nn.MultiheadAttention(4, 2, batch_first=True)

    def forward(self, frames):
        colours = frames.mean((3, 4))
        tokens = self.embed(colours)
        return self.pool(self.attention(tokens, tokens, tokens)[0].sum(2), colours)[0]


def classifier():
    return nn.Sequential(nn.Flatten(), nn.Linear(784, 10))


def ink(model, images, labels):
    return images.numpy()[:, 0]
