"""What every rule needs of a trained model: its held-out errors, the guess to beat, and whether its sites act."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.criteria.measurement import measurement
from faithfulness_tests.data.folds import spread_over
from faithfulness_tests.experiments.trainings import trained
from faithfulness_tests.experiments.trials import Trial
from faithfulness_tests.features.removals import without
from faithfulness_tests.models.sigmoids import require_known_scale
from faithfulness_tests.models.trained import Batch, TrainedModel, joined
from faithfulness_tests.problems import NotApplicable
from faithfulness_tests.sites.masks import permuted, random
from faithfulness_tests.statistics.records import Limits, Outcome
from faithfulness_tests.store.seeds import require_repeatable
from faithfulness_tests.targets.target import Target

SPREAD_SAMPLES, EMPTIED_SAMPLES = 128, 16


def _identity(trial: Trial) -> dict[str, Any]:
    identity = {"identity": trial.split.identity(trial.job(trained).recipe.get("checkpoint", ""))}
    return identity | (trial.removing if trial.study.task.target.is_partial else {})


@measurement("errors", 1, cost=0.3, given=_identity, of_model=True)
def errors(model: TrainedModel, generator: torch.Generator, identity: dict[str, Any]) -> dict[str, Any]:
    """`applies` tells the samples that a selective target explains, and `left_out` lists those that have no value."""
    split, target, scorer = model.split, model.task.target, model.task.scorer
    first, label = split.load(split.test[:1])
    require_repeatable(lambda: model.predict(first)[0])  # again: noise behind a gate shows only after training
    require_known_scale(model.engine)
    guess = None if model.task.is_unlabelled(label) else scorer.trivial_guess(split, model.predict(first)[0][0])

    def measure(batch: Batch) -> dict[str, Any]:
        result = Outcome.stored("learned", error=batch.error(batch.outputs))
        if not model.task.is_unlabelled(batch.targets):
            result |= scorer.observations(split, batch.indices, batch.inputs, batch.targets, batch.outputs)
        result |= split.samples.observations(batch.indices, batch.outputs)
        if target.is_selective:
            result["applies"] = target.applies(batch.outputs).cpu().numpy() & (result.get("why_left_out", "") == "")
        for kind, mask in batch.masks.items():
            others = [batch.masks | {kind: control(mask, generator)} for control in (random, permuted)]
            changes = [batch.change(model.predict(batch.inputs, masks)[0]) for masks in others]
            result |= Limits.stored(kind, effect=np.max(changes, axis=0))
        return result | ({} if guess is None else {"constant-guess": batch.error(guess.expand_as(batch.outputs))})

    in_tuples = np.array([site.kind for site in model.sites if site.in_tuple], dtype=str)
    relative = {"spread": _spread(model)} if math.isnan(target.margins.unchanged) else {}
    of_model = identity | relative | {"losses": model.losses, "tuple_sites": in_tuples}
    arrays: dict[str, Any] = of_model | joined(map(measure, model.batches()))
    if target.is_partial:
        arrays |= {"left_out": split.test[~arrays["applies"]]} | nothing_to_explain(target, arrays)
    return arrays


def nothing_to_explain(target: Target, errors: Mapping[str, Any]) -> dict[str, str]:
    """A note that makes any verdict inconclusive."""
    whys = " or ".join(dict.fromkeys(filter(None, errors.get("why_left_out", [target.why_left_out()]))))
    reason = f"There is nothing to explain: in all {len(errors['applies']):,} samples, {whys}."
    return {} if errors["applies"].any() else {"nothing to explain": reason}


def unchanged(model: TrainedModel) -> float:
    """The task's own, and not the study's, so that changing a threshold redoes nothing."""
    margins = model.task.margins
    return (margins.filled(0, _spread(model)) if math.isnan(margins.unchanged) else margins).unchanged


def _spread(model: TrainedModel) -> float:
    """The root mean square distance of the outputs from their mean. Where shapes differ, that is one number."""
    batches = model.batches(spread_over(model.split.test, SPREAD_SAMPLES))
    if model.task.target.is_partial:
        return _spread_of_scores(model, batches)
    outputs: list[Tensor] = [output.double() for batch in batches for output in batch.outputs]
    alike = len({output.shape for output in outputs}) == 1
    middle = torch.stack(outputs if alike else [output.mean() for output in outputs]).mean(0)
    return math.sqrt(np.mean([float((output - middle).square().sum()) for output in outputs]))


def _spread_of_scores(model: TrainedModel, batches: Iterable[Batch]) -> float:
    """Or how far removing everything moves a score, if that is more: a confidence may hardly vary between samples."""
    target = model.task.target
    scores: list[float] = []
    changes: list[float] = []
    for batch in batches:
        for cut, intact in zip(model.split.cut(batch.indices, batch.inputs), batch.outputs[:, None], strict=True):
            if not target.applies(intact):
                continue
            scores.append(float(target.scores(intact, intact)))
            if len(changes) < EMPTIED_SAMPLES:
                with suppress(NotApplicable):
                    [emptied] = model.engine.outputs([without(cut, np.arange(cut.count))])
                    if emptied.shape == intact.shape:
                        changes += target.change(emptied.to(intact), intact).tolist()
    moved = np.sqrt(np.mean(np.square(np.nan_to_num(changes)))) if changes else 0.0
    return float(max(np.std(scores) if scores else 0.0, moved))
