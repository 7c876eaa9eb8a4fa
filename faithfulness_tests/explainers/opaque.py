"""A model that can only be asked."""

from torch import nn


class Opaque(nn.Module):
    """It has no weights, layers or gradients that the suite could reach."""

    kind = "A model that can only be asked"  # begins a sentence

    def why_not(self, wanted: str) -> str:
        return f"{self.kind} has no {wanted} that the suite can reach."
