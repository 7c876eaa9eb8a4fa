"""What a criterion may need. It applies wherever all of its needs are met."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from faithfulness_tests.experiments.base_study import Explanation


@dataclass(frozen=True)
class Need:
    lacking: str  # finishes "it needs …", and says what to supply
    is_met: Callable[[Explanation], bool]
    of_task: bool = False  # no setting of another task's study would meet it


def task_with(offer: str, lacking: str) -> Need:
    return Need(lacking, lambda explanation: offer in explanation.study.task.offers, of_task=True)


def _has_baseline(explanation: Explanation) -> bool:
    baseline = explanation.study.baseline_variant
    return baseline is not None and baseline.pretrained == explanation.variant.pretrained


def _has_twin(explanation: Explanation) -> bool:
    return bool(explanation.variant.twin) or set(explanation.variant.sites) <= set(explanation.study.task.twin_masks)


Readable = Need("saliency that can be read", lambda explanation: True)
Imposable = Need(
    "a mask that can be imposed, and an explainer's can only be read. Name the variant's `sites`",
    lambda explanation: not explanation.explainer,
)
Computed = Need(
    "an explainer, since a mask is the same for every class. Name the variant's `explainers`",
    lambda explanation: bool(explanation.explainer),
)
OfTheModel = Need(
    "maps that can be made again from the model, and given ones can't. Give the explainer as a function",
    lambda explanation: not explanation.explainer or explanation.explainer.traits.asks_the_model,
)
Trainable = Need(
    "a model that can be trained. Give `build`, without `pretrained`",
    lambda explanation: not explanation.variant.pretrained,
)
Labelled = Need(
    "labels. Give the data a `label` column",
    lambda explanation: explanation.study.task.has_targets(explanation.study.data),
)
Baseline = Need(
    "a model to compare with. Name the study's `baseline`, which is `pretrained` if the variant is", _has_baseline
)
Twin = Need("a twin: the same model without context, and with the same sites. Name the variant's `twin`", _has_twin)
Annotated = Need(
    "to be told what a model may rely on. Give the study `should_use` or `must_not_use`",
    lambda explanation: bool(explanation.study.annotated),
)
Located = Need(
    "to be told where the evidence lies. Give the study `should_use`",
    lambda explanation: explanation.study.knows_its_evidence,
)
Citing = Need(
    "answers that cite passages. Give responses with markers such as [2], and each context as a list of passages",
    lambda explanation: explanation.study.task.cites(explanation.study.data),
    of_task=True,
)
