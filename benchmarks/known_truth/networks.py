"""Small networks whose output is pooled from each place's evidence, so that their exact map can be read off."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

WIDTH = 24


class Pooling(nn.Module):
    """`hidden` gives [N, places, WIDTH]."""

    def __init__(self, hidden: nn.Module, outputs: int, by_maximum: bool = False) -> None:
        super().__init__()
        self.hidden, self.head = hidden, nn.Linear(WIDTH, outputs, bias=False)
        self.by_maximum, self.boldness = by_maximum, 1.0

    def evidence(self, inputs: Any) -> Tensor:
        """[N, places, outputs]. What all classes share is no evidence for any."""
        found = self.head(self.hidden(inputs))
        return found - found.mean(2, keepdim=True) if found.shape[2] > 1 else found

    def forward(self, inputs: Any) -> Tensor:
        evidence = self.evidence(inputs)
        return self.boldness * (evidence.amax(1) if self.by_maximum else evidence.sum(1))


class Apart(Pooling):
    """Each output has evidence of its own, as in a model of several labels."""

    def __init__(self, hidden: nn.Module, outputs: int) -> None:
        super().__init__(hidden, outputs)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def evidence(self, inputs: Any) -> Tensor:
        return self.head(self.hidden(inputs))

    def forward(self, inputs: Any) -> Tensor:
        return self.evidence(inputs).sum(1) + self.bias


class Screening(Pooling):
    """All evidence is for a lesion, which is class 1. A healthy image has none."""

    def __init__(self, hidden: nn.Module) -> None:
        super().__init__(hidden, 2)
        self.bias = nn.Parameter(torch.tensor([2.0, -2.0]))

    def evidence(self, inputs: Any) -> Tensor:
        for_a_lesion = self.hidden(inputs) @ self.head.weight[1].abs()
        return torch.stack([-for_a_lesion, for_a_lesion], 2) / 2

    def forward(self, inputs: Any) -> Tensor:
        return self.evidence(inputs).sum(1) + self.bias


class Segmenting(Apart):
    """A cell's class follows from its own content, and from the evidence of all cells."""

    def __init__(self, hidden: nn.Module, outputs: int) -> None:
        super().__init__(hidden, outputs)
        self.own = nn.Linear(WIDTH, outputs, bias=False)

    def forward(self, images: Tensor) -> Tensor:
        hidden = self.hidden(images)
        logits = self.own(hidden) + self.head(hidden).sum(1, keepdim=True) + self.bias
        return F.interpolate(logits.mT.unflatten(2, (7, 7)), images.shape[2:])


class Parts(nn.Module):
    """Encodes each feature alone. `cut` gives their values [N, features, size]. Zeros give no evidence."""

    def __init__(self, cut: Callable[[Any], Tensor], size: int) -> None:
        super().__init__()
        self.cut, first, second = cut, nn.Linear(size, WIDTH, bias=False), nn.Linear(WIDTH, WIDTH, bias=False)
        self.layers = nn.Sequential(first, nn.ReLU(), second, nn.ReLU())

    def forward(self, inputs: Any) -> Tensor:
        return self.layers(self.cut(inputs))


class Cells(nn.Module):
    """Of an image, on a grid of 7 × 7. A cell also sees some of its neighbours, unless it `is_local`.

    Without biases, each pixel's gradient times its value sums to the output exactly.
    """

    def __init__(self, channels: int, side: int, is_local: bool = False) -> None:
        super().__init__()
        self.is_local, stride, overlap = is_local, side // 14, 0 if is_local else 1
        first = nn.Conv2d(channels, 12, stride + 2 * overlap, stride, overlap, bias=False)
        second = nn.Conv2d(12, WIDTH, 2 + 2 * overlap, 2, overlap, bias=False)
        self.layers = nn.Sequential(first, nn.ReLU(), second, nn.ReLU())

    def forward(self, images: Tensor) -> Tensor:
        return self.layers(images).flatten(2).mT


class Words(nn.Module):
    def __init__(self, vocabulary: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Embedding(vocabulary, WIDTH), nn.Linear(WIDTH, WIDTH), nn.ReLU())

    def forward(self, inputs: dict[str, Tensor]) -> Tensor:
        return self.layers(inputs["input_ids"])


def items(channels: int) -> nn.Module:
    return nn.Sequential(nn.Linear(channels, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU())


def trained(
    model: Pooling, batches: Callable[[int], tuple[Any, Tensor]], steps: int = 500, loss: Any = None
) -> Pooling:
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=steps)
    for _ in range(steps):
        inputs, targets = batches(48)
        optimizer.zero_grad()
        (loss or (F.mse_loss if targets.is_floating_point() else F.cross_entropy))(model(inputs), targets).backward()
        optimizer.step()
        schedule.step()
    return model.eval()
