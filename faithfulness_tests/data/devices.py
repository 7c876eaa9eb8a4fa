"""What a device offers: room for a batch, and fast bfloat16."""

import sys
from typing import NamedTuple

import torch

TOKENS = 2048  # in a padded batch on a CPU, which gains nothing from more
MOST_PADDING = 128  # of those tokens. More would cost more than another call of the model
MEMORY_PER_BATCH = 2**31  # bytes: a GPU takes a CPU's batch once for each such share of its memory
MOST_ROWS = 512


class Room(NamedTuple):
    """It limits one batch."""

    rows: int
    tokens: int  # in all of its rows, if they are padded to one length
    padding: int = sys.maxsize  # among those tokens


def room_on(device: torch.device, rows_on_a_cpu: int) -> Room:
    """The room follows from the device's whole memory. What is free would depend on timing."""
    times = max(memory_of(device) // MEMORY_PER_BATCH, 1)
    return Room(min(rows_on_a_cpu * times, max(MOST_ROWS, rows_on_a_cpu)), TOKENS * times, MOST_PADDING * times)


def memory_of(device: torch.device) -> int:
    """Count the bytes of a GPU's own memory. Any other device has none."""
    return torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else 0


def has_bfloat16(device: torch.device) -> bool:
    """Without the instructions for it, bfloat16 is several times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
