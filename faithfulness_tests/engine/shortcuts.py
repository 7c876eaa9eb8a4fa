"""Shortcuts are faster ways to run removals. Each is taken only once it has given the plain way's effects."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from faithfulness_tests.data.devices import TOKENS, has_bfloat16
from faithfulness_tests.data.inputs import PADDING, each_tensor
from faithfulness_tests.features.features import Cut
from faithfulness_tests.features.removals import Effects

PADDED = "padded batches"
SHARED_PREFIX = "shared prefixes"
CHANNELS_LAST = "channels last"
BFLOAT16 = "bfloat16"
FEWEST_PARAMETERS = 5_000_000  # a smaller model's passes are too cheap to gain from any
# Both are shares of the removals' mean effect, by which a shortcut's effects may differ from the plain ones.
EXACT = 0.001
ROUNDED = 0.05


class Rounding(NamedTuple):
    """It tells how far bfloat16 moves the effects of one removal, as root mean squares."""

    change: float = 0.0
    fall: float = 0.0


def is_large(model: nn.Module) -> bool:
    return sum(parameter.numel() for parameter in model.parameters()) >= FEWEST_PARAMETERS


def worth_checking(model: nn.Module, cuts: Sequence[Cut], device: torch.device) -> list[str]:
    """List the shortcuts that could speed up this model, and that removals from these samples would put to the test."""
    parameters = list(model.parameters())
    shortcuts = []
    need_padding = _need_padding(cuts)
    if cuts[0].samples.shares_prefixes and (device.type == "cpu" or not need_padding):  # a GPU gains more by batches
        shortcuts.append(SHARED_PREFIX)
    if need_padding:
        shortcuts.append(PADDED)
    if _is_images(cuts[0].values[None]) and any(parameter.ndim == 4 for parameter in parameters):
        shortcuts.append(CHANNELS_LAST)
    if has_bfloat16(device) and all(parameter.dtype == torch.float32 for parameter in parameters):
        shortcuts.append(BFLOAT16)
    return shortcuts


def agree(fast: Sequence[Effects], plain: Sequence[Effects], shortcut: str) -> bool:
    """The tolerance shrinks with the effects, so rounding is never taken for what a timid model does."""
    share = ROUNDED if shortcut == BFLOAT16 else EXACT
    for reading in ("change", "fall"):
        fast_effects = np.concatenate([getattr(effects, reading) for effects in fast])
        plain_effects = np.concatenate([getattr(effects, reading) for effects in plain])
        if not np.abs(fast_effects - plain_effects).mean() < share * np.abs(plain_effects).mean():
            return False
    return True


def rounding_in(fast: Sequence[Effects], plain: Sequence[Effects]) -> Rounding:
    errors = [
        np.column_stack([ours.change - theirs.change, ours.fall - theirs.fall])
        for ours, theirs in zip(fast, plain, strict=True)
    ]
    return Rounding(*np.sqrt(np.mean(np.concatenate(errors) ** 2, axis=0)))


def laid_out(shortcuts: Collection[str], inputs: Any) -> Any:
    return each_tensor(_channels_last, inputs) if CHANNELS_LAST in shortcuts else inputs


def precision_of(shortcuts: Collection[str], device: torch.device) -> AbstractContextManager[Any]:
    is_rounded = BFLOAT16 in shortcuts and has_bfloat16(device)  # the check may have run on another machine
    return torch.autocast(device.type, torch.bfloat16) if is_rounded else nullcontext()


def keeping_casts(device: torch.device) -> torch.autocast:
    """Torch keeps the weights that it has cast until its outermost autocast ends, so many batches can share them."""
    return torch.autocast(device.type, enabled=False)


def _need_padding(cuts: Sequence[Cut]) -> bool:
    inputs = cuts[0].inputs
    if cuts[0].samples.fills is None or not isinstance(inputs, Mapping) or PADDING not in inputs:
        return False
    lengths = {len(cut.values) for cut in cuts}
    return len(lengths) > 1 and 2 * max(lengths) <= TOKENS


def _is_images(tensor: Tensor) -> bool:
    return tensor.ndim == 4 and tensor.is_floating_point()


def _channels_last(tensor: Tensor) -> Tensor:
    return tensor.contiguous(memory_format=torch.channels_last) if _is_images(tensor) else tensor
