"""The ten variants of Rizzo et al. are rows of a table, and each can be built at two scales."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from faithfulness_tests.problems import require_known

if TYPE_CHECKING:
    from tcc_models.network import Network


@dataclass(frozen=True)
class Design:
    reads: str  # what the ConvLSTM reads: "features", or "estimates" of the light per patch
    spatial: str | None = None  # "attention" or "confidence"
    temporal: str | None = None

    @property
    def sites(self) -> dict[str, str]:
        """Each mask comes from the submodule of the same name."""
        return {kind: kind for kind in ("spatial", "temporal") if getattr(self, kind)}


@dataclass(frozen=True)
class Scale:
    encoder: str
    hidden: int
    kernel: int
    attention_width: int
    # Start masks low, rescale them to mean 1, and let the ConvLSTM correct a pooled estimate. The paper does neither.
    aids: bool


DESIGNS = {
    "B": Design("features"),
    "A-S": Design("features", spatial="attention"),
    "A-T": Design("features", temporal="attention"),
    "A-ST": Design("features", spatial="attention", temporal="attention"),
    "C-S": Design("estimates", spatial="confidence"),
    "C-T": Design("estimates", temporal="confidence"),
    "C-ST": Design("estimates", spatial="confidence", temporal="confidence"),
    "CA-S": Design("estimates", spatial="confidence"),
    "CA-T": Design("estimates", temporal="attention"),
    "CA-ST": Design("estimates", spatial="confidence", temporal="attention"),
}

SCALES = {
    "quick": Scale(encoder="small", hidden=8, kernel=3, attention_width=16, aids=True),
    "paper": Scale(encoder="squeezenet", hidden=128, kernel=5, attention_width=128, aids=False),
}


def build(name: str, scale: str = "quick", *, twin: bool = False, encoder_weights: str | Path = "imagenet") -> Network:
    """Return a fresh built-in network, or its non-contextual twin.

    `encoder_weights` applies at the paper scale: "imagenet", "random", or a SqueezeNet 1.1 state dict's path.
    """
    from tcc_models.network import Network  # importing the table alone must not load torch

    require_known("variant", name, DESIGNS)
    require_known("scale", scale, SCALES)
    return Network(DESIGNS[name], SCALES[scale], twin=twin, encoder_weights=encoder_weights)


def same_network_as(name: str) -> str:
    """Return the first variant with this one's design: C-S for CA-S, otherwise the name itself."""
    return next(other for other, design in DESIGNS.items() if design == DESIGNS[name])
