"""This size-preserving convolution uses Winograd's algorithm where that pays on a CPU."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional as F

POINTS = (0.0, 1.0, -1.0, 2.0, -2.0, 0.5, -0.5)  # and infinity; more points would lose float32 precision
TILE = len(POINTS) + 1
WIDE = 128  # with fewer input channels, the transforms cost more than they save


class SameConv(nn.Conv2d):
    """Output and input have one size. An even kernel reaches one cell further up and left."""

    def __init__(self, inputs: int, outputs: int, kernel: int, bias: bool = True) -> None:
        super().__init__(inputs, outputs, kernel, padding=kernel // 2, bias=bias)

    def forward(self, x: Tensor) -> Tensor:
        return self.prepared()(x)

    def prepared(self) -> Callable[[Tensor], Tensor]:
        """Return the convolution as a function, so that a time loop transforms the kernel only once."""
        plain_cpu = self.weight.is_cpu and self.weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        if not plain_cpu or self.in_channels < WIDE or self.kernel_size[0] == 1:
            return self._direct
        taps = self.weight.permute(2, 3, 0, 1).reshape(self.kernel_size[0], -1)
        to_kernel, _, _ = _transforms(self.kernel_size[0])
        kernel = _along_both(to_kernel, taps).view(TILE**2, self.out_channels, -1)
        if self.out_channels < WIDE:  # the tiles then outweigh the kernel, and one frame's stay in the cache
            return lambda x: torch.cat([self._winograd(frame, kernel) for frame in x.split(1)])
        return lambda x: self._winograd(x, kernel)

    def _direct(self, x: Tensor) -> Tensor:
        y = F.conv2d(x, self.weight, self.bias, padding=self.kernel_size[0] // 2)
        return y if y.shape[2:] == x.shape[2:] else y[:, :, :-1, :-1]

    def _winograd(self, x: Tensor, kernel: Tensor) -> Tensor:
        size = self.kernel_size[0]
        _, to_input, to_output = _transforms(size)
        step = TILE - size + 1
        before = size // 2
        n, channels, height, width = x.shape
        rows = -(-height // step)
        columns = -(-width // step)
        right = columns * step + size - 1 - before - width
        below = rows * step + size - 1 - before - height
        padded = F.pad(x.permute(0, 2, 3, 1), (0, 0, before, right, before, below))  # [n, H, W, C]
        cells = torch.arange(padded[..., 0].numel()).view(padded.shape[:3])
        index = cells.unfold(1, TILE, step).unfold(2, TILE, step).permute(3, 4, 0, 1, 2).flatten()
        tiles = padded.reshape(-1, channels).index_select(0, index).view(TILE, -1)
        products = _along_both(to_input, tiles).view(TILE**2, -1, channels) @ kernel.mT  # [64, tiles, outputs]
        y = _along_both(to_output, products.view(TILE, -1)).view(step, step, n, rows, columns, -1)
        y = y.permute(2, 3, 0, 4, 1, 5).reshape(n, rows * step, columns * step, -1)[:, :height, :width]
        return (y.contiguous() if self.bias is None else y + self.bias).permute(0, 3, 1, 2)


def _along_both(matrix: Tensor, tiles: Tensor) -> Tensor:
    """Transform tiles [rows, columns · rest] down their rows, and then across their columns."""
    outputs, inputs = matrix.shape
    return torch.bmm(matrix.expand(outputs, -1, -1), (matrix @ tiles).view(outputs, inputs, -1))


@cache
def _transforms(size: int) -> tuple[Tensor, ...]:
    """Return the Toom-Cook matrices for the kernel, an input tile and an output tile."""

    def evaluate(terms: int) -> Tensor:
        rows = [[point**power for power in range(terms)] for point in POINTS]
        rows.append([0.0] * (terms - 1) + [1.0])  # the point at infinity
        return torch.tensor(rows, dtype=torch.float64)

    matrices = (evaluate(size), torch.linalg.inv(evaluate(TILE)).T, evaluate(TILE - size + 1).T)
    return tuple(matrix.float().contiguous() for matrix in matrices)
