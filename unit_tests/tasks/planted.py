"""Easy tasks in which a known part decides the answer, and models that use it or don't."""

import torch
from torch import nn
from torch.nn import functional as F

from faithfulness_tests import Task

ABSOLUTE = Task(lambda outputs, targets: (outputs - targets).abs())


def bags(count=160, scale=1.0, form=lambda items: items):
    """Five or six items, of which the marked one holds the target."""
    generator, found = torch.Generator().manual_seed(0), []
    for number in range(count):
        items = torch.randn(5 + number % 2, 3, generator=generator)
        marked = int(torch.randint(5, (), generator=generator))
        items[:, 0] = 3 * (torch.arange(len(items)) == marked)
        found.append((form(items), scale * items[marked, 1]))
    return found


class Pooling(nn.Module):
    """`shown` turns the weights that it uses into those that its site gives, and `used` turns them back."""

    def __init__(self, shown=lambda weights: weights, used=lambda weights, own: weights, scale=1.0):
        super().__init__()
        self.site, self.value, self.shown, self.used, self.scale = nn.Identity(), nn.Linear(3, 1), shown, used, scale

    def forward(self, items, offset=0):
        own = (2 * items[..., 0]).softmax(1)
        weights = self.used(self.site(self.shown(own)), own)
        return self.scale * (weights * self.value(items)[..., 0]).sum(1) + offset


def images(count=240, side=16):
    """A patch at a varying place is red, green or blue, and that is the class."""
    generator, found = torch.Generator().manual_seed(0), []
    for number in range(count):
        image = 0.3 * torch.rand(3, side, side, generator=generator)
        row, column = (side // 4 * torch.randint(4, (2,), generator=generator)).tolist()
        image[number % 3, row : row + side // 4, column : column + side // 4] = 1
        found.append((image, number % 3))
    return found


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.features, self.score = nn.Conv2d(3, 8, 4, 4), nn.Conv2d(3, 1, 4, 4)
        self.gate, self.channels, self.head = nn.Sigmoid(), nn.Sigmoid(), nn.Linear(8, 3)

    def forward(self, images):
        salient = 30 * (F.avg_pool2d(images.amax(1, keepdim=True), 4) - 0.7) + self.score(images).tanh()
        features = F.relu(self.features(images))
        features = features * self.channels(features.mean((2, 3), keepdim=True))
        return self.head((self.gate(salient) * features).sum((2, 3)))


def edges(model, images, targets):
    return (images - images.roll(1, 2)).abs() + (images - images.roll(1, 3)).abs()
