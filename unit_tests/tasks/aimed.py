"""Small untrained networks, one for each target and each kind of features, with data that they take."""

from dataclasses import dataclass, field

import torch
from torch import nn
from torch.nn import functional as F

from faithfulness_tests import (
    Columns,
    Items,
    Label,
    Patches,
    PredictedClass,
    Region,
    Score,
    Sentences,
    Task,
    TextClassification,
    Variant,
)
from unit_tests.experiments import make_experiment
from unit_tests.tasks import shortcuts


def convolutional(axes, outputs, *last):
    convolution, pooling = getattr(nn, f"Conv{axes}d"), getattr(nn, f"AdaptiveAvgPool{axes}d")
    layers = convolution(2, 6, 3, 2, 1), nn.ReLU(), pooling(1), nn.Flatten(), nn.Linear(6, outputs)
    return nn.Sequential(*layers, *last)


class UNet(nn.Module):
    def __init__(self, classes=3):
        super().__init__()
        self.down, self.middle = nn.Conv2d(2, 4, 3, padding=1), nn.Conv2d(4, 4, 3, 2, 1)
        self.up, self.out = nn.Conv2d(8, 4, 3, padding=1), nn.Conv2d(4, classes, 1)

    def forward(self, images):
        skipped = F.relu(self.down(images))
        coarse = F.interpolate(F.relu(self.middle(skipped)), scale_factor=2.0)
        return self.out(F.relu(self.up(torch.cat([coarse, skipped], 1))))


class Both(nn.Module):
    def __init__(self):
        super().__init__()
        self.image, self.row = convolutional(2, 1), nn.Linear(5, 1)

    def forward(self, image, row, site):
        return (self.image(image) + self.row(row).tanh() * site)[:, 0]


class Transformer(nn.Module):
    """Over stretches of a signal, after a class token."""

    def __init__(self):
        super().__init__()
        self.cut, self.token, self.head = nn.Conv1d(2, 8, 4, 4), nn.Parameter(torch.randn(1, 1, 8)), nn.Linear(8, 3)
        self.layer = nn.TransformerEncoderLayer(8, 2, 8, 0.0, batch_first=True)

    def forward(self, signals):
        tokens = torch.cat([self.token.expand(len(signals), -1, -1), self.cut(signals).mT], 1)
        return self.head(self.layer(tokens)[:, 0])


def favouring(model, index):
    """So that a selective target finds its class."""
    last = [module for module in model.modules() if isinstance(module, nn.Linear | nn.Conv2d)][-1]
    last.bias.data[index] += 1
    return model


def drawn(*shape):
    return lambda: list(torch.randn(12, *shape))


def pairs():
    return [(f"{text}. So good. Not so poor.", "Unbelievably good. So so.") for text, _ in shortcuts.sentences(12)]


@dataclass
class Case:
    task: Task
    build: object
    inputs: object
    skipped: dict = field(default_factory=dict)  # by explainer, some words of its true reason

    def experiment(self, folder, explainers, sites=None, **settings):
        torch.manual_seed(0)
        variant = Variant("m", self.build().eval(), sites or {}, explainers=explainers, pretrained=True)
        data = [(inputs, None) for inputs in self.inputs()]
        return make_experiment(folder, task=self.task, data=data, variants=[variant], **settings)


OF_ATTENTION = ("attention", "rollout", "gradient-rollout")
NO_ATTENTION = dict.fromkeys(OF_ATTENTION, "has no attention")
NO_CAMS = dict.fromkeys(("grad-cam", "cam"), "needs Patches")
CASES = {
    "one logit, on a signal": Case(
        Task(target=PredictedClass(), features=Patches(8)), lambda: convolutional(1, 1), drawn(2, 32), NO_ATTENTION
    ),
    "a transformer, on a signal": Case(
        Task(target=PredictedClass(), features=Patches(8)),
        Transformer,
        drawn(2, 32),
        {"cam": "global average pooling", "lrp": "LRP"},
    ),
    "a label": Case(
        Task(target=Label(1), features=Patches(4, 4)),
        lambda: favouring(convolutional(2, 3), 1),
        drawn(2, 8, 12),
        NO_ATTENTION,
    ),
    "a label, after a sigmoid": Case(
        Task(target=Label(1), features=Patches(4, 4)),
        lambda: favouring(convolutional(2, 3, nn.Sigmoid()), 1),
        drawn(2, 8, 12),
        NO_ATTENTION | {"cam": "ends in global average pooling", "lrp": "Sigmoid"},
    ),
    "a region": Case(
        Task(target=Region(1), features=Patches(4, 4)),
        lambda: favouring(UNet(), 1),
        drawn(2, 8, 12),
        NO_ATTENTION | {"cam": "global average pooling"},
    ),
    "a score, on a volume": Case(
        Task(target=Score(), features=Patches(2, 3, 2)), lambda: convolutional(3, 1), drawn(2, 8, 6, 4), NO_ATTENTION
    ),
    "a score, on columns": Case(
        Task(target=Score(), features=Columns(["a", "b", "c", "d", "e"])),
        lambda: nn.Sequential(nn.Linear(5, 4), nn.ReLU(), nn.Linear(4, 1), nn.Flatten(0)),
        drawn(5),
        NO_ATTENTION | NO_CAMS,
    ),
    "a function, on items": Case(
        Task(target=Score(lambda outputs, intact: F.cosine_similarity(outputs, intact.roll(1, 1))), features=Items()),
        lambda: nn.Sequential(nn.Flatten(), nn.Linear(18, 4)),
        drawn(6, 3),
        NO_ATTENTION | NO_CAMS,
    ),
    "an image and a row": Case(
        Task(target=Score(), features={"image": Patches(4, 4), "row": Columns()}),
        Both,
        lambda: [{"site": torch.rand(1), "image": torch.randn(2, 8, 8), "row": torch.randn(5)} for _ in range(12)],
        dict.fromkeys((*OF_ATTENTION, "grad-cam", "cam"), "names several") | {"lrp": "just the tensor"},
    ),
    "one of three inputs": Case(
        Task(target=Score(), features=(None, Columns())),
        Both,
        lambda: [(torch.randn(2, 8, 8), torch.randn(5), torch.rand(1)) for _ in range(12)],
        NO_ATTENTION | NO_CAMS | {"lrp": "just the tensor"},
    ),
    "sentences of a pair": Case(
        TextClassification(shortcuts.tokenizer(), features=Sentences()),
        shortcuts.small_bert,
        pairs,
        NO_CAMS | {"lrp": "tokens"},
    ),
}
