"""This package holds the models that are judged, their data and their training.

It knows nothing of pytest or verdicts.
"""

from tcc_models.variants import build

__all__ = ["build"]
