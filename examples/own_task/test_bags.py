"""A task and a criterion of one's own. Each bag of items hides a marked one, whose value is the target."""

import torch
from torch import nn

from faithfulness_tests import Readable, Study, Task, Variant, criterion


class Pooling(nn.Module):
    def __init__(self):
        super().__init__()
        self.score, self.attention, self.value = nn.Linear(4, 1), nn.Softmax(dim=1), nn.Linear(4, 1)

    def forward(self, items):  # [N, items, 4]
        return (self.attention(self.score(items)) * self.value(items)).sum((1, 2))


def bag(number):
    items = torch.randn(5 + number % 4, 4, generator=torch.Generator().manual_seed(number))
    items[:, 0] = 3 * (torch.arange(len(items)) == number % 5)
    return items, items[number % 5, 1]


task = Task(error=lambda outputs, targets: (outputs - targets).abs())
study = Study(task=task, data=[bag(n) for n in range(400)], variants=[Variant("mil", Pooling, {"items": "attention"})])


def on_marked_item(model, batch):
    return (batch.masks["items"].values[:, 0] * (batch.inputs[..., 0] > 0)).sum(1)


@criterion(needs=Readable, source="The pointing game of Zhang et al., 2016", measures=[on_marked_item])
def test_pointing(trained_models, verdict):
    """Most of the attention lies on the marked item."""
    verdict.require_above(trained_models["on_marked_item"], 0.5)
