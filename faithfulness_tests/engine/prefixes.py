"""A causal model needn't read again what a prompt shares with the one before it."""

from typing import Any

import torch
from torch import Tensor, nn

from faithfulness_tests.data.inputs import parameters_of

PREFIX = "shared prefix"  # the name of one among a prompt's inputs
AT_ONCE = 1024  # new tokens. Their mask over all earlier ones would otherwise grow with the square of the length
BY_LENGTH = ("dynamic", "longrope")  # rotary embeddings under which a key depends on how long the whole text is


class SharedPrefix:
    """It keeps the last prompt's keys and values. The model's weights must not change while it is in use."""

    def __init__(self) -> None:
        self.tokens = torch.zeros(0, dtype=torch.long)
        self.cache: Any = None

    def logits(self, model: nn.Module, tokens: Tensor, count: int) -> Tensor:
        """Return the logits at the last so many `tokens` [1, L]."""
        from transformers import DynamicCache

        on_the_cpu = tokens[0].cpu()
        shared = _common_length(self.tokens, on_the_cpu[:-count])
        if not shared:
            self.cache = DynamicCache()
        elif shared < len(self.tokens):
            self.cache.crop(shared - len(self.tokens))
        self.tokens = on_the_cpu[:0]  # a pass that fails leaves the cache half filled
        is_renamed = "cache" in parameters_of(model)  # as in later releases of transformers
        options = {"cache" if is_renamed else "past_key_values": self.cache, "use_cache": True, "logits_to_keep": count}
        step = max(AT_ONCE, count)
        for end in reversed(range(len(on_the_cpu), shared, -step)):
            new_tokens = tokens[:, max(end - step, shared) : end]
            returned = model(input_ids=new_tokens, **options)
        self.tokens = on_the_cpu
        return returned.logits[:, -count:]


def keys_ignore_the_length(model: nn.Module) -> bool:
    config = getattr(model, "config", None)
    text_config = getattr(config, "text_config", config)
    rotary = [getattr(text_config, name, None) for name in ("rope_parameters", "rope_scaling")]
    return config is not None and not any(kind in str(rotary) for kind in BY_LENGTH)


def _common_length(first: Tensor, second: Tensor) -> int:
    length = min(len(first), len(second))
    return int((first[:length] == second[:length]).cumprod(0).sum())
