"""This convolutional LSTM has its four gates fused, and keeps their input half apart from their state half."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from tcc_models.convolution import SameConv


class ConvLSTM(nn.Module):
    def __init__(self, channels: int, hidden: int, kernel: int) -> None:
        super().__init__()
        self.hidden = hidden
        self.from_input = SameConv(channels, 4 * hidden, kernel, bias=False)
        self.from_state = SameConv(hidden, 4 * hidden, kernel, bias=False)
        self.bias = nn.Parameter(torch.zeros(4 * hidden, 1, 1))

    def run(self, steps: int, input_gates: Callable[[int, Tensor | None], Tensor]) -> Tensor:
        """Return the last state [N, hidden, h, w]. `input_gates(step, state)` gives `from_input` of that step's input.

        `from_input` is linear, so callers apply it to all frames at once and weigh the results.
        """
        from_state = self.from_state.prepared()
        state, memory = self.cell(input_gates(0, None))
        for step in range(1, steps):
            state, memory = self.cell(input_gates(step, state) + from_state(state), memory)
        return state

    def cell(self, gates: Tensor, memory: Tensor | None = None) -> tuple[Tensor, Tensor]:
        gates = gates + self.bias
        write, keep, read, _ = gates.sigmoid().chunk(4, dim=1)
        written = write * torch.tanh(gates[:, 3 * self.hidden :].contiguous())
        memory = written if memory is None else keep * memory + written
        return read * torch.tanh(memory), memory
