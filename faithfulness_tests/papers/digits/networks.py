"""Four digit classifiers turn [N, 1, 28, 28] into ten logits. The quick ones keep each network's kind of block."""

import torch
from torch import Tensor, nn

CLASSES = 10
PAPER_SIDE = 224


def build_classifier(name: str, scale: str = "quick") -> nn.Module:
    if scale == "paper":
        return _torchvision(name)
    return {"alexnet": _alexnet, "vgg16": _vgg16, "resnet": _resnet, "densenet": _densenet}[name]()


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.first = _normed(inputs, outputs, stride=stride)
        self.second = _normed(outputs, outputs)
        self.skip = nn.Identity() if (inputs, stride) == (outputs, 1) else _normed(inputs, outputs, 1, stride)
        self.relu = _relu()

    def forward(self, x: Tensor) -> Tensor:
        return self.relu(self.second(self.relu(self.first(x))) + self.skip(x))


class Dense(nn.Module):
    def __init__(self, inputs: int, growth: int) -> None:
        super().__init__()
        self.new = nn.Sequential(nn.BatchNorm2d(inputs), _relu(), nn.Conv2d(inputs, growth, 3, padding=1, bias=False))

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x, self.new(x)], dim=1)


def _alexnet() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 5, stride=2, padding=2), _relu(), nn.MaxPool2d(3, 2, padding=1)),  # 7×7
        *(nn.Conv2d(16, 24, 3, padding=1), _relu(), nn.Conv2d(24, 24, 3, padding=1), _relu()),
        nn.MaxPool2d(3, 2, padding=1),  # 4×4
        *_connected_head(24 * 4 * 4),
    )


def _vgg16() -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs, stride in ((1, 8, 2), (8, 16, 1)):
        layers += [_normed(inputs, outputs, stride=stride), _relu(), _normed(outputs, outputs), _relu()]
        layers.append(nn.MaxPool2d(2, ceil_mode=True))  # 7×7, then 4×4
    return nn.Sequential(*layers, *_connected_head(16 * 4 * 4))


def _resnet() -> nn.Module:
    stem = [_normed(1, 16, 5, stride=2), _relu(), nn.MaxPool2d(2)]  # 7×7
    return nn.Sequential(*stem, Residual(16, 16, 1), Residual(16, 32, 2), *_pooled_head(32))


def _densenet() -> nn.Module:
    return nn.Sequential(
        *(_normed(1, 16, 5, stride=2), _relu(), nn.MaxPool2d(2)),  # 7×7
        *(Dense(16, 8), Dense(24, 8)),
        *(nn.BatchNorm2d(32), _relu(), nn.Conv2d(32, 24, 1, bias=False), nn.AvgPool2d(2, ceil_mode=True)),  # 4×4
        *(Dense(24, 16), Dense(40, 16)),
        *(nn.BatchNorm2d(56), _relu(), *_pooled_head(56)),
    )


def _torchvision(name: str) -> nn.Module:
    """Digits are enlarged to the size these networks expect, and their first layer takes one channel."""
    from torchvision import models  # slow to import; the quick scale needn't

    kinds = {
        "alexnet": models.alexnet,
        "vgg16": models.vgg16,
        "resnet": models.resnet18,
        "densenet": models.densenet121,
    }
    network = kinds[name](num_classes=CLASSES)
    first = next(module for module in network.modules() if isinstance(module, nn.Conv2d))
    first.in_channels = 1
    first.weight = nn.Parameter(first.weight.detach().sum(1, keepdim=True))
    if name == "densenet":  # stored weights have the names of this layout
        network = nn.Sequential(network.features, _relu(), *_pooled_head(network.classifier.in_features))
    return nn.Sequential(nn.Upsample(PAPER_SIDE), network)


def _normed(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs))


def _connected_head(features: int) -> list[nn.Module]:
    return [nn.Flatten(), nn.Dropout(0.2), nn.Linear(features, 64), _relu(), nn.Linear(64, CLASSES)]


def _pooled_head(channels: int) -> list[nn.Module]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, CLASSES)]


def _relu() -> nn.Module:
    return nn.ReLU(inplace=True)
