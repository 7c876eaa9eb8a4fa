"""A pytest suite that tells whether a model's saliency is faithful."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from faithfulness_tests.measurements.trained import TrainedModel
    from faithfulness_tests.outcomes import Inaccurate, Inconclusive, Unfaithful
    from faithfulness_tests.studies.presets import PAPER, QUICK
    from faithfulness_tests.study import Digits, Study, Variant

__all__ = ["PAPER", "QUICK", "Digits", "Inaccurate", "Inconclusive", "Study", "TrainedModel", "Unfaithful", "Variant"]

_HOMES = {
    "outcomes": ("Inaccurate", "Inconclusive", "Unfaithful"),
    "studies.presets": ("PAPER", "QUICK"),
    "measurements.trained": ("TrainedModel",),
    "study": ("Digits", "Study", "Variant"),
}


def __getattr__(name: str) -> Any:
    # Imported on first use: every pytest run in the user's environment loads this package, for its plugin.
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
