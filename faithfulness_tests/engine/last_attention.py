"""Finding a published model's last attention, before there is a study to run it in."""

from dataclasses import replace
from typing import Any

import torch
from torch import nn

from faithfulness_tests.data.inputs import Forward, tensors_in
from faithfulness_tests.features.features import Features
from faithfulness_tests.sites import taps
from faithfulness_tests.sites.candidates import Candidate, candidates
from faithfulness_tests.sites.lending import prepared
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
    used = (each for each in reversed(attentions) if _reaches_the_outputs(each, model, inputs, forward, features))
    last = next(used, attentions[-1])
    site = Site.find(model, ATTENTION, last.name)
    keys = last.shapes[0][-1]
    return site.name if as_used(site, keys, model, inputs, forward, features) else None


def _reaches_the_outputs(
    attention: Candidate, model: nn.Module, inputs: Any, forward: Forward, features: Features
) -> bool:
    """A model may run an attention and then ignore it, as SigLIP's classifier does with its pooling head."""
    sites = [Site.find(model, ATTENTION, attention.name)]
    with prepared(model), torch.enable_grad():
        _, masks = taps.run(model, sites, inputs, 1, {}, forward, lambda: None, features)
        watched = {kind: replace(mask, values=mask.values.detach().requires_grad_()) for kind, mask in masks.items()}
        returned, _ = taps.run(model, sites, inputs, 1, watched, forward, lambda: None, features)
    return any(tensor.requires_grad for tensor in tensors_in(returned))
