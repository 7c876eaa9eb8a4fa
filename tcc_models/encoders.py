"""Encoders turn frames into feature maps, and heads turn those into an estimate of the light per patch."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from faithfulness_tests.problems import BadInput
from tcc_models.convolution import SameConv
from tcc_models.saliency import LOW_LOGIT

PATCH = 4
DARK = 1e-3  # keeps black pixels finite under the logarithm


class SmallEncoder(nn.Module):
    """It makes one cell of each 4×4 patch. Only `context` lets a cell see its neighbours."""

    channels = 16

    def __init__(self, context: bool) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, self.channels, PATCH, stride=PATCH)
        self.context = SameConv(self.channels, self.channels, 3 if context else 1)

    def forward(self, frames: Tensor) -> Tensor:
        # Centred on a typical pixel, and scaled so that a patch's 48 near-equal inputs don't swamp the first steps.
        x = (frames + DARK).log_().add_(2.6).div_(2)
        x = self.patches(x)
        x = F.relu(x)
        x = self.context(x)
        return F.relu(x)


class ColourHead(nn.Module):
    """A patch's estimate is its mean colour times a learned correction. The fourth channel is confidence."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.outputs = nn.Conv2d(channels, 4, 1)
        nn.init.constant_(self.outputs.get_parameter("bias")[3:], LOW_LOGIT)

    def forward(self, features: Tensor, frames: Tensor) -> tuple[Tensor, Tensor]:
        correction, confidence = self.outputs(features).split([3, 1], dim=1)
        colour = F.avg_pool2d(frames, PATCH) + DARK
        colour = colour * torch.exp(torch.tanh(correction))
        return unit_colour(colour), confidence


class SqueezeNetEncoder(nn.Module):
    """This is SqueezeNet 1.1 without its last fire module. Without `context`, a cell sees only its 31×31 patch."""

    channels = 512

    def __init__(self, context: bool, weights: str | Path) -> None:
        super().__init__()
        layers = list(_squeezenet(weights).features[:12])
        self.layers = nn.Sequential(*layers)
        if not context:
            for layer in layers:
                if hasattr(layer, "expand3x3"):
                    layer.expand3x3 = _pointwise(layer.expand3x3)
        # ImageNet's weights expect frames that are encoded for a screen. The exponent is saved with the weights.
        self.exponent: Tensor
        self.register_buffer("exponent", torch.tensor(1 / 2.2))
        self.register_load_state_dict_pre_hook(_linear_unless_saved)

    def forward(self, frames: Tensor) -> Tensor:
        frames = frames.clamp_min(0) ** self.exponent
        if not frames.is_cpu:
            return self._encode(frames)
        # One frame's maps stay in the cache. Those of a whole sequence cost more in page faults than batching saves.
        return torch.cat([self._encode(frame) for frame in frames.split(1)])

    def _encode(self, frames: Tensor) -> Tensor:
        """Apply `self.layers`, with less memory traffic.

        A fire module's two halves are never joined, and each ReLU waits until after pooling, with which it commutes.
        """
        first, _, *rest = self.layers
        halves = [_by_patches(first, frames) if frames.is_cpu else first(frames)]
        for layer in rest:
            if isinstance(layer, nn.MaxPool2d):
                halves = [layer(half) for half in halves]
                continue
            fire: Any = layer
            weights = fire.squeeze.weight.chunk(len(halves), dim=1)
            squeezed = _mixed(halves[0].relu_(), weights[0], fire.squeeze.bias)
            if len(halves) > 1:
                squeezed = squeezed + _mixed(halves[1].relu_(), weights[1], None)
            squeezed = squeezed.relu()
            halves = [fire.expand1x1(squeezed), fire.expand3x3(squeezed)]
        return torch.cat(halves, dim=1).relu_()


class Fc4Head(nn.Module):
    """It gives the estimate and confidence of FC4 (Hu et al., 2017)."""

    def __init__(self, channels: int, context: bool) -> None:
        super().__init__()
        self.outputs = nn.Sequential(
            nn.MaxPool2d(3, stride=1, padding=1) if context else nn.Identity(),
            SameConv(channels, 64, 6 if context else 1),
            nn.ReLU(inplace=True),
            nn.Dropout(0.5),
            nn.Conv2d(64, 4, 1),
        )

    def forward(self, features: Tensor, frames: Tensor) -> tuple[Tensor, Tensor]:
        colour, confidence = self.outputs(features).split([3, 1], dim=1)
        return unit_colour(F.softplus(colour)), confidence


def unit_colour(colour: Tensor) -> Tensor:
    """Scale dimension 1 to unit length. F.normalize is many times slower on maps of three channels."""
    return colour * torch.rsqrt(colour.square().sum(1, keepdim=True) + 1e-20)


def _linear_unless_saved(_: nn.Module, state: dict[str, Tensor], prefix: str, *__: Any) -> None:
    """Release 0.1 saved no exponent, and its weights were trained on linear frames."""
    if f"{prefix}layers.0.weight" in state:
        state.setdefault(f"{prefix}exponent", torch.tensor(1.0))


def _squeezenet(weights: str | Path) -> Any:
    from torchvision.models import SqueezeNet1_1_Weights, squeezenet1_1  # slow to import; the quick scale needn't

    if weights == "random":
        return squeezenet1_1()
    try:
        if weights == "imagenet":
            return squeezenet1_1(weights=SqueezeNet1_1_Weights.IMAGENET1K_V1)
        network = squeezenet1_1()
        network.load_state_dict(torch.load(weights, map_location="cpu", weights_only=True))
    except Exception as error:
        raise BadInput(
            f"SqueezeNet 1.1's weights could not be loaded from {str(weights)!r}: {error}. Name a copy of "
            "torchvision's squeezenet1_1 file with --faithfulness-encoder-weights=FILE, or ask for 'random'."
        ) from error
    return network


def _by_patches(convolution: Any, frames: Tensor) -> Tensor:
    """Do an unpadded convolution as one matrix product: on three channels, oneDNN's weight gradient is slow."""
    size = convolution.kernel_size[0]
    stride = convolution.stride[0]
    patches = frames.permute(0, 2, 3, 1).unfold(1, size, stride).unfold(2, size, stride).flatten(3)
    return F.linear(patches, convolution.weight.flatten(1), convolution.bias).permute(0, 3, 1, 2)


def _mixed(maps: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Do a 1×1 convolution of channels-last maps as one matrix product."""
    return F.linear(maps.permute(0, 2, 3, 1), weight.flatten(1), bias).permute(0, 3, 1, 2)


def _pointwise(convolution: nn.Conv2d) -> nn.Conv2d:
    """Make the 1×1 convolution that gives the same result on a flat field."""
    result = nn.Conv2d(convolution.in_channels, convolution.out_channels, 1)
    result.weight = nn.Parameter(convolution.weight.detach().sum((2, 3), keepdim=True))
    result.bias = convolution.bias
    return result
