"""Erasure (Serrano and Smith, 2019): zero some of a mask's weights, and renormalise the rest."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from faithfulness_tests.measurements.models import trained
from faithfulness_tests.measurements.removal import removal_curves
from faithfulness_tests.measurements.replay import encoder_replayed
from faithfulness_tests.measurements.trained import Batch, TrainedModel, joined
from faithfulness_tests.saliency.masks import Mask
from faithfulness_tests.store.jobs import Job
from faithfulness_tests.store.trials import Trial

SHARES = (0.1, 0.25, 0.5, 0.75)


def erased_weights(trial: Trial) -> Job:
    return trial.measure("erasure", measure_erasure, model=trial.job(trained))


def measure_erasure(model: TrainedModel) -> dict[str, Any]:
    generator = model.generator()

    def estimate(batch: Batch, kind: str, removed: Tensor) -> Tensor:
        return model.predict(batch.inputs, batch.masks | {kind: erase(batch.masks[kind], removed)})[0]

    def measure(batch: Batch) -> dict[str, Any]:
        result: dict[str, Any] = {}
        with encoder_replayed(model, batch):
            for kind, mask in batch.masks.items():
                result |= removal_curves(batch, kind, mask, SHARES, partial(estimate, batch, kind), generator)
        return result

    return joined(map(measure, model.batches()))


def erase(mask: Mask, removed: Tensor) -> Mask:
    """Each row keeps its sum. If only zeros remain, they share it equally."""
    kept = mask.visible & ~removed
    values = mask.values.double() * kept
    values = torch.where(values.sum(2, keepdim=True) > 0, values, kept.double())
    shares = values / values.sum(2, keepdim=True).clamp_min(1e-300)
    return mask.changed_to((shares * mask.movable.sum(2, keepdim=True)).float())
