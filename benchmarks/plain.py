"""The paper's equations, transcribed plainly: a frame at a time, and a convolution per gate.

It reads a tuned network's parameters, so both must give the same outputs and gradients.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tcc_models.convolution import SameConv
from tcc_models.network import Network


def plain_forward(network: Network, frames: Tensor) -> Tensor:
    """For A-ST and C-ST at the paper scale."""
    n, steps = frames.shape[:2]
    features = torch.stack([network.encoder.layers(frames[:, t] ** (1 / 2.2)) for t in range(steps)], dim=1)
    attention = network.design.spatial == "attention"
    if attention:
        x = features * _chain(network.spatial, features.flatten(0, 1)).unflatten(0, (n, steps))
    else:
        outputs = torch.stack([_chain(network.estimator.outputs, features[:, t]) for t in range(steps)], dim=1)
        confidence = outputs[:, :, 3:].sigmoid()
        x = F.normalize(F.softplus(outputs[:, :, :3]), dim=2) * confidence * confidence.mean((3, 4), keepdim=True)

    lstm, temporal = network.lstm, network.temporal
    h = c = x.new_zeros(n, lstm.hidden, *x.shape[3:])
    gates = list(zip(lstm.from_input.weight.chunk(4), lstm.from_state.weight.chunk(4), lstm.bias.chunk(4), strict=True))
    for t in range(steps):
        if attention:
            scores = [
                temporal.score(torch.tanh(temporal.frame(x[:, i].mean((2, 3))) + temporal.state(h.mean((2, 3)))))
                for i in range(steps)
            ]
            x_t = (torch.cat(scores, dim=1).softmax(1)[..., None, None, None] * x).sum(1)
        else:
            x_t = x[:, t]
        i, f, o, g = (F.conv2d(x_t, w, padding=2) + F.conv2d(h, u, padding=2) + b for w, u, b in gates)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        h = o.sigmoid() * c.tanh()
    return F.normalize(_chain(network.head, h).sum((2, 3)), dim=1)


def _chain(layers: nn.Sequential | list[nn.Module], x: Tensor) -> Tensor:
    for layer in layers:
        if isinstance(layer, SameConv):
            x = F.conv2d(x, layer.weight, layer.bias, padding=layer.padding)[:, :, : x.shape[2], : x.shape[3]]
        else:
            x = layer(x)
    return x
