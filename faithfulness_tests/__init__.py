"""A pytest suite that tells whether a model's saliency is faithful."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from faithfulness_tests.criteria import criterion
    from faithfulness_tests.harness.running import run
    from faithfulness_tests.models.trained import TrainedModel
    from faithfulness_tests.models.variant import Variant
    from faithfulness_tests.needs import Imposable, Readable, Trainable
    from faithfulness_tests.outcomes import Inaccurate, Inconclusive, Unfaithful
    from faithfulness_tests.papers.colour_constancy.task import ColourConstancy
    from faithfulness_tests.papers.digits.study import Digits
    from faithfulness_tests.papers.study import Study
    from faithfulness_tests.rules.trained_models import TrainedModels
    from faithfulness_tests.statistics.verdict import Verdict
    from faithfulness_tests.studies.presets import PAPER, QUICK
    from faithfulness_tests.tasks.classification import ImageClassification
    from faithfulness_tests.tasks.task import Task
    from faithfulness_tests.tasks.text.task import TextClassification

__all__ = [
    "PAPER", "QUICK", "ColourConstancy", "Digits", "ImageClassification", "Imposable", "Inaccurate", "Inconclusive",
    "Readable", "Study", "Task", "TextClassification", "Trainable", "TrainedModel", "TrainedModels", "Unfaithful",
    "Variant", "Verdict", "criterion", "run",
]  # fmt: skip

_HOMES = {
    "criteria": ("criterion",),
    "harness.running": ("run",),
    "models.trained": ("TrainedModel",),
    "needs": ("Imposable", "Readable", "Trainable"),
    "outcomes": ("Inaccurate", "Inconclusive", "Unfaithful"),
    "rules.trained_models": ("TrainedModels",),
    "statistics.verdict": ("Verdict",),
    "papers.digits.study": ("Digits",),
    "studies.presets": ("PAPER", "QUICK"),
    "papers.study": ("Study",),
    "models.variant": ("Variant",),
    "tasks.classification": ("ImageClassification",),
    "papers.colour_constancy.task": ("ColourConstancy",),
    "tasks.task": ("Task",),
    "tasks.text.task": ("TextClassification",),
}


def __getattr__(name: str) -> Any:
    # Imported on first use: every pytest run in the user's environment loads this package, for its plugin.
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
