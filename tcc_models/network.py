"""One network serves for all ten variants and their twins."""

from pathlib import Path

import torch
from torch import Tensor, nn

from tcc_models.convlstm import ConvLSTM
from tcc_models.convolution import SameConv
from tcc_models.encoders import ColourHead, Fc4Head, SmallEncoder, SqueezeNetEncoder, unit_colour
from tcc_models.saliency import FrameConfidence, SpatialAttention, TemporalAttention
from tcc_models.variants import Design, Scale

TINY = 1e-12


class Network(nn.Module):
    """It turns linear RGB [N, T, 3, H, W] into the light's colour [N, 3].

    A twin loses context in each dimension that has a mask: every kernel shrinks to one cell, or no state passes
    between frames.
    """

    def __init__(self, design: Design, scale: Scale, twin: bool, encoder_weights: str | Path) -> None:
        super().__init__()
        self.design = design
        self.aids = scale.aids
        self.recurrent = not (twin and design.temporal)
        context = not (twin and design.spatial)
        small = scale.encoder == "small"

        self.encoder = SmallEncoder(context) if small else SqueezeNetEncoder(context, encoder_weights)
        features = self.encoder.channels
        self.estimator: nn.Module | None = None
        if self.aids or design.reads == "estimates":
            self.estimator = ColourHead(features) if small else Fc4Head(features, context)
        channels = features if design.reads == "features" else 0
        if self.estimator:
            channels += 3

        self.spatial: nn.Module
        self.temporal: nn.Module
        if design.spatial == "attention":
            self.spatial = SpatialAttention(features, context, self.aids)
        elif design.spatial:
            self.spatial = nn.Sigmoid()
        if design.temporal == "attention":
            self.temporal = TemporalAttention(channels, scale.hidden, scale.attention_width)
        elif design.temporal == "confidence":
            self.temporal = FrameConfidence()

        self.lstm = ConvLSTM(channels, scale.hidden, scale.kernel if context else 1)
        self.head: nn.Module = nn.Linear(scale.hidden, 3) if self.aids else _paper_head(scale.hidden, context)

    def forward(self, frames: Tensor) -> Tensor:
        sequences = frames.shape[:2]
        images = frames.flatten(0, 1).contiguous(memory_format=torch.channels_last)
        features = self.encoder(images)  # [N·T, C, h, w]
        x = features
        if self.estimator:
            estimates, logits = self.estimator(features, images)
            x = torch.cat([estimates, features], dim=1) if self.design.reads == "features" else estimates

        if self.design.spatial:
            mask = self.spatial(features if self.design.spatial == "attention" else logits)  # [N·T, 1, h, w]
            x = x * self._rescaled(mask.reshape(sequences[0], -1)).view(mask.shape)
        weights = None
        if self.design.temporal == "confidence":
            weights = self._rescaled(self.temporal(logits.unflatten(0, sequences)))  # [N, T]

        means = x.mean((2, 3)).unflatten(0, sequences)  # [N, T, C]
        gates = self.lstm.from_input(x.contiguous(memory_format=torch.channels_last))
        combine = self._recur if self.recurrent else self._pool
        state, shares = combine(gates, means, weights)
        if not self.aids:
            return unit_colour(self.head(state).float().sum((2, 3)))
        pooled = (shares[..., None] * means[..., :3]).sum(1)
        return unit_colour((pooled + TINY) * torch.exp(self.head(state.mean((2, 3)))))

    def _recur(self, gates: Tensor, means: Tensor, weights: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return the last state, and each frame's share [N, T] of what the ConvLSTM read."""
        n, steps = means.shape[:2]
        cells = gates.permute(0, 2, 3, 1)  # channels last, so that these reshapes copy nothing
        flat = cells.reshape(n, steps, -1)
        attentions = []  # one [N, T] for each step

        def as_maps(step_gates: Tensor) -> Tensor:
            return step_gates.view(n, *cells.shape[1:]).permute(0, 3, 1, 2)

        def attend(_: int, state: Tensor | None) -> Tensor:
            state_mean = None if state is None else state.mean((2, 3))
            attention = self.temporal(means, state_mean)
            attentions.append(attention)
            return as_maps(attention[:, None] @ flat)

        if self.design.temporal == "attention":
            state = self.lstm.run(steps, attend)
            return state, torch.stack(attentions).mean(0)
        by_step = (flat if weights is None else flat * weights[..., None]).unbind(1)
        state = self.lstm.run(steps, lambda step, _: as_maps(by_step[step]))
        shares = means.new_ones(n, steps) if weights is None else weights
        return state, shares

    def _pool(self, gates: Tensor, means: Tensor, weights: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return what `_recur` does, but send each frame through the cell alone, and average the results."""
        if weights is None:
            weights = self.temporal(means, None)
        shares = weights / (weights.sum(1, keepdim=True) + TINY)
        states = self.lstm.cell(gates)[0].unflatten(0, means.shape[:2])
        return (states * shares[:, :, None, None, None]).sum(1), shares

    def _rescaled(self, mask: Tensor) -> Tensor:
        return mask / (mask.mean(1, keepdim=True) + TINY) if self.aids else mask


def _paper_head(hidden: int, context: bool) -> nn.Module:
    return nn.Sequential(
        nn.MaxPool2d(3, stride=2, padding=1) if context else nn.Identity(),
        SameConv(hidden, hidden, 6 if context else 1),
        nn.Sigmoid(),
        nn.Conv2d(hidden, 3, 1),
        nn.Sigmoid(),
    )
