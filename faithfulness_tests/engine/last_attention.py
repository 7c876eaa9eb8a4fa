"""Finding a published model's last attention, before there is a study to run it in."""

from typing import Any

from torch import nn

from faithfulness_tests.data.inputs import Forward
from faithfulness_tests.features.features import Features
from faithfulness_tests.sites.candidates import candidates
from faithfulness_tests.sites.locating import as_used
from faithfulness_tests.sites.names import ATTENTION, Site


def last_attention(model: nn.Module, inputs: Any, forward: Forward, features: Features) -> str | None:
    """Name the last attention's site, if the model is a transformer whose attention spans the whole input.

    `inputs` are those of one sample.
    """
    sites = candidates(model, inputs, 1, forward)
    attentions = [site for site in sites if site.kind == ATTENTION and "*" not in site.name]
    is_in_windows = any(shape[0] > 1 for attention in attentions for shape in attention.shapes)
    if not attentions or is_in_windows:
        return None
    site = Site.find(model, ATTENTION, attentions[-1].name)
    keys = attentions[-1].shapes[0][-1]
    return site.name if as_used(site, keys, model, inputs, forward, features) else None
