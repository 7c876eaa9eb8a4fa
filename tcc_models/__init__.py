"""The models that are judged, their data and their training. Knows nothing of pytest or verdicts."""

from tcc_models.variants import build

__all__ = ["build"]
