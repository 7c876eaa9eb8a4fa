"""Greedy generation, whatever a model's own settings say."""

from typing import Any
from unittest.mock import patch

from torch import Tensor

SPECIAL_TOKENS = ("bos_token_id", "pad_token_id", "decoder_start_token_id", "forced_bos_token_id")
KEPT_STEPS = 2  # an encoder–decoder's first may be forced


def greedily(
    model: Any, tokens: Tensor, mask: Tensor, most: int, stops: list[int], **options: Any
) -> tuple[Tensor, list[Tensor]]:
    """Return the sequences as `generate` does, and the logits of the first steps.

    Only the special tokens come from the model's settings. `generate` would fill in any other that a call leaves out,
    so the settings themselves are replaced for a moment.
    """
    from transformers import GenerationConfig

    special = {name: getattr(model.generation_config, name, None) for name in SPECIAL_TOKENS}
    if special["pad_token_id"] is None:
        special["pad_token_id"] = 0  # it follows a finished answer, and is never read
    plain = GenerationConfig(**special, eos_token_id=stops or None)
    first_logits: list[Tensor] = []

    def keep(_: Tensor, logits: Tensor) -> Tensor:
        if len(first_logits) < KEPT_STEPS:
            first_logits.append(logits.clone())
        return logits

    with patch.dict(vars(model.generation_config), vars(plain), clear=True):
        sequences = model.generate(tokens, attention_mask=mask, max_new_tokens=most, logits_processor=[keep], **options)
    return sequences, first_logits
