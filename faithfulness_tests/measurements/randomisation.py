"""The sanity checks of Adebayo et al.: do the masks depend on what the model learned?"""

from functools import partial
from typing import Any

import numpy as np
import torch

from faithfulness_tests.measurements.cascade import cascade, known_mean, layers_top_down, rank_similarity
from faithfulness_tests.measurements.models import supervised, train, trained
from faithfulness_tests.measurements.trained import Batch, TrainedModel, as_array, joined
from faithfulness_tests.saliency.masks import DRAWS, Mask, permuted
from faithfulness_tests.store.jobs import Job
from faithfulness_tests.store.trials import Trial

STAGES = 4
CASCADES = 3


def randomised_layers(trial: Trial) -> Job:
    return trial.measure("randomised layers", measure_layers, model=trial.job(trained))


def shuffled_labels(trial: Trial) -> Job:
    split = trial.split
    labels_from = np.random.default_rng(split.entropy).permutation(split.train)
    other = train(trial, "model on shuffled labels", supervised, labels_from=labels_from)
    return trial.measure("shuffled labels", measure_labels, 0.2, model=trial.job(trained), other=other)


def measure_layers(model: TrainedModel) -> dict[str, Any]:
    def measure(batch: Batch) -> dict[str, Any]:
        result = _chance(batch, model.generator())
        for site in model.sites:
            layers = layers_top_down(model.model, site.module, partial(model.predict, batch.frames))
            generator = model.generator()  # anew, so that every batch meets the same randomised networks
            curves = [
                [_similarity(batch, model, site.kind) for _ in cascade(model.model, layers, STAGES, generator)]
                for _ in range(CASCADES)
            ]
            result[f"similarity/{site.kind}"] = known_mean(curves, axis=0).T
        return result

    return joined(map(measure, model.batches()))


def measure_labels(model: TrainedModel, other: TrainedModel) -> dict[str, Any]:
    generator = model.generator()
    return joined(
        _chance(batch, generator)
        | {f"similarity/{kind}": _similarity(batch, other, kind)[:, None] for kind in batch.masks}
        for batch in model.batches()
    )


def _similarity(batch: Batch, model: TrainedModel, kind: str) -> np.ndarray:
    with torch.no_grad():  # not `predict`: a randomised model's estimate may be NaN, and is not needed
        return _between(batch.masks[kind], model.run(batch.frames)[1][kind])


def _chance(batch: Batch, generator: torch.Generator) -> dict[str, Any]:
    """Over a few frames, unrelated masks correlate well above 0."""
    return {
        f"chance/{kind}": np.mean([_between(mask, permuted(mask, generator)) for _ in range(DRAWS)], axis=0)
        for kind, mask in batch.masks.items()
    }


def _between(learned: Mask, other: Mask) -> np.ndarray:
    return known_mean(rank_similarity(*(as_array(mask.per_frame().values) for mask in (learned, other))), axis=1)
