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
from faithfulness_tests.data.inputs import precise
from faithfulness_tests.experiments.trainings import trained
from faithfulness_tests.experiments.trials import Trial
from faithfulness_tests.features.removals import without
from faithfulness_tests.models.preflight import require_repeatable
from faithfulness_tests.models.sigmoids import require_known_scale
from faithfulness_tests.models.trained import Batch, TrainedModel, joined
from faithfulness_tests.problems import NotApplicable
from faithfulness_tests.sites.masks import permuted, random
from faithfulness_tests.statistics.records import Limits, Outcome
from faithfulness_tests.targets.target import Target

SPREAD_SAMPLES = 128
EMPTIED_SAMPLES = 16
KEPT_OUTPUTS = 2**19  # numbers, of all held-out samples together


def _identity(trial: Trial) -> dict[str, Any]:
    checkpoint = trial.job(trained).recipe.get("checkpoint", "")
    given: dict[str, Any] = {"identity": trial.split.identity(checkpoint)}
    if trial.study.task.target.is_partial:
        given |= trial.removing
    return given


@measurement("errors", 2, cost=0.3, given=_identity, of_model=True)
def errors(model: TrainedModel, generator: torch.Generator, identity: dict[str, Any]) -> dict[str, Any]:
    """`applies` tells the samples that a selective target explains, and `left_out` lists those that have no value."""
    split = model.split
    target = model.task.target
    scorer = model.task.scorer
    first, label = split.load(split.test[:1])
    require_repeatable(lambda: model.predict(first)[0])  # again: noise behind a gate shows only after training
    require_known_scale(model.engine)
    guess = None
    if not model.task.is_unlabelled(label):
        first_output = model.predict(first)[0][0]
        guess = scorer.trivial_guess(split, first_output)

    kept: dict[int, np.ndarray] = {}

    def measure(batch: Batch) -> dict[str, Any]:
        if not model.sites and batch.outputs[0].numel() * len(split.test) <= KEPT_OUTPUTS:  # hooks round differently
            outputs = batch.outputs.to("cpu", torch.promote_types(batch.outputs.dtype, torch.float32))
            kept.update(zip(batch.indices.tolist(), outputs.numpy(), strict=True))
        result = Outcome.stored("learned", error=batch.error(batch.outputs))
        if not model.task.is_unlabelled(batch.targets):
            result |= scorer.observations(split, batch.indices, batch.inputs, batch.targets, batch.outputs)
        result |= split.samples.observations(batch.indices, batch.outputs)
        if target.is_selective:
            has_value = result.get("why_left_out", "") == ""
            result["applies"] = target.applies(batch.outputs).cpu().numpy() & has_value
        for kind, mask in batch.masks.items():
            others = [batch.masks | {kind: control(mask, generator)} for control in (random, permuted)]
            changes = [batch.change(model.predict(batch.inputs, masks)[0]) for masks in others]
            result |= Limits.stored(kind, effect=np.max(changes, axis=0))
        if guess is not None:
            result["constant-guess"] = batch.error(guess.expand_as(batch.outputs))
        return result

    in_tuples = np.array([site.kind for site in model.sites if site.in_tuple], dtype=str)
    arrays = dict(identity)
    if math.isnan(target.margins.unchanged):
        arrays["spread"] = _spread(model)
    arrays["losses"] = model.losses
    arrays["tuple_sites"] = in_tuples
    arrays |= joined(map(measure, model.batches()))
    if len({outputs.shape for outputs in kept.values()}) == 1:
        arrays |= {"outputs_of": list(kept), "outputs": np.stack(list(kept.values()))}
    if target.is_partial:
        arrays["left_out"] = split.test[~arrays["applies"]]
        arrays |= nothing_to_explain(target, arrays)
    return arrays


def nothing_to_explain(target: Target, errors: Mapping[str, Any]) -> dict[str, str]:
    """If the target applies to no sample, return a note that makes any verdict inconclusive."""
    sample_whys = errors.get("why_left_out", [target.why_left_out()])
    whys = " or ".join(dict.fromkeys(why for why in sample_whys if why))
    reason = f"There is nothing to explain: in all {len(errors['applies']):,} samples, {whys}."
    return {} if errors["applies"].any() else {"nothing to explain": reason}


def unchanged(model: TrainedModel) -> float:
    """Return the task's own margin, and not the study's, so that changing a threshold redoes nothing."""
    margins = model.task.margins
    if math.isnan(margins.unchanged):
        margins = margins.filled(0, _spread(model))
    return margins.unchanged


def _spread(model: TrainedModel) -> float:
    """Return the root mean square distance of the outputs from their mean. Where shapes differ, that is one number."""
    batches = model.batches(spread_over(model.split.test, SPREAD_SAMPLES))
    if model.task.target.is_partial:
        return _spread_of_scores(model, batches)
    outputs: list[Tensor] = [precise(output) for batch in batches for output in batch.outputs]
    alike = len({output.shape for output in outputs}) == 1
    middle = torch.stack(outputs if alike else [output.mean() for output in outputs]).mean(0)
    return math.sqrt(np.mean([float((output - middle).square().sum()) for output in outputs]))


def _spread_of_scores(model: TrainedModel, batches: Iterable[Batch]) -> float:
    """Return the scores' standard deviation, or how far removing everything moves a score if that is more.

    The second is needed because a confidence may hardly vary between samples.
    """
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
    deviation = np.std(scores) if scores else 0.0
    return float(max(deviation, moved))
