"""WP2's measurement: non-contextual twins, with their own masks and with the contextual model's imposed."""

from functools import cache, partial
from typing import Any

import numpy as np
from torch import Tensor

from faithfulness_tests.measurements.frozen import frozen_outputs
from faithfulness_tests.measurements.leak import ridge_errors
from faithfulness_tests.measurements.models import supervised, train, trained, training_frames
from faithfulness_tests.measurements.trained import Batch, TrainedModel, joined
from faithfulness_tests.saliency.distances import js_distance, published_measures, with_noise
from faithfulness_tests.saliency.masks import Mask, permuted
from faithfulness_tests.store.experiment import Experiment
from faithfulness_tests.store.fitting import Build
from faithfulness_tests.store.jobs import Job
from faithfulness_tests.store.training import Loss, angular_loss
from faithfulness_tests.store.trials import Trial
from faithfulness_tests.tasks.colour_constancy.context import context_shift
from faithfulness_tests.tasks.colour_constancy.patch_twin import DEFAULT_GRID, PatchTwin


def twins(trial: Trial) -> Job:
    model = trial.job(trained)
    build, sites = _twin(trial.experiment, trial.name)
    return trial.measure(
        "twins",
        measure_twins,
        model=model,
        own=train(trial, "own twin", supervised, build, sites),
        guided=train(trial, "guided twin", imposed, build, sites, guide=model),
        generic=trial.variant.twin is None,
    )


@cache
def _twin(experiment: Experiment, name: str) -> tuple[Build, dict[str, str]]:
    variant = experiment.study.judged[name]
    if variant.twin:
        return variant.twin, dict(variant.sites)
    try:
        masks = next(experiment.job(trained, name, 0).open(None).batches(experiment.splits[0].train[-1:])).masks
        grid = masks["spatial"].grid if "spatial" in masks else DEFAULT_GRID
    except (Exception, SystemExit):  # the model's own check or training reports it
        grid = DEFAULT_GRID
    return partial(PatchTwin, grid, tuple(sorted(variant.sites))), {kind: kind for kind in variant.sites}


def imposed(twin: TrainedModel, augmented: bool, guide: TrainedModel) -> Loss:
    """The mean angular error under the guide's masks, which stay frozen."""
    split = twin.split
    twin.model.eval()
    # Found before training starts, so that these passes leave no trace in it.
    examples = split.train[np.unique(split.train_lengths, return_index=True)[1]]
    forms = {batch.frames.shape[1]: batch.masks for batch in twin.batches(examples)}
    guided = frozen_outputs(guide, split.train, augmented)

    def loss(batch: np.ndarray) -> Tensor:
        frames = training_frames(split, batch, augmented)
        masks = _fitted(guided(batch, frames)[1], forms[frames.shape[1]])
        return angular_loss(twin.run(frames, masks)[0], split.lights(split.train[batch])).mean()

    return loss


def measure_twins(model: TrainedModel, own: TrainedModel, guided: TrainedModel, generic: bool) -> dict[str, Any]:
    generator = model.generator()

    def measure(batch: Batch) -> dict[str, Any]:
        own_estimates, own_masks = own.predict(batch.frames)
        masks = _fitted(batch.masks, own_masks)
        noisy = _fitted(model.predict(with_noise(batch.frames, generator))[1], own_masks)
        result: dict[str, Any] = {
            "error/twin_own": batch.error(own_estimates),
            "error/twin_guided": batch.error(guided.predict(batch.frames, masks)[0]),
            "error/twin_swapped": batch.error(own.predict(batch.frames, masks)[0]),
        }
        for kind, mask in masks.items():
            result[f"twin_distance/{kind}"] = js_distance(mask, own_masks[kind])
            result[f"twin_floor/{kind}"] = js_distance(mask, noisy[kind])
            result[f"twin_ceiling/{kind}"] = js_distance(mask, permuted(mask, generator))
            result |= {f"published/{kind}/{n}": v for n, v in published_measures(mask, own_masks[kind]).items()}
            if generic:
                result[f"context/{kind}"] = context_shift(model, batch, kind, generator)
        return result

    return joined(map(measure, model.batches())) | {
        "ridge": ridge_errors(model),
        "generic_twin": generic,
        "losses/twin_own": own.losses,
        "losses/twin_guided": guided.losses,
    }


def _fitted(masks: dict[str, Mask], forms: dict[str, Mask]) -> dict[str, Mask]:
    return {kind: mask.like(forms[kind]) for kind, mask in masks.items()}
