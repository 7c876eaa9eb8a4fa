"""What the counterfactual search and the adversary share: how far a mask must move to be very different."""

from typing import Any

from faithfulness_tests.measurements.errors import unchanged
from faithfulness_tests.models.trained import Batch, TrainedModel, joined
from faithfulness_tests.saliency.distances import js_distance
from faithfulness_tests.saliency.masks import permuted
from faithfulness_tests.statistics.records import Limits

# The searches aim past the default threshold of divergence. They don't read the study's, so that changing a
# threshold retrains nothing.
LEAST_DISTANCE = 0.15
OVERSHOOT = 1.15


def floor_and_ceiling(model: TrainedModel, batches: list[Batch]) -> dict[str, Any]:
    generator = model.generator()

    def measure(batch: Batch) -> dict[str, Any]:
        noisy = model.predict(model.task.with_noise(batch.inputs, generator))[1]
        result: dict[str, Any] = {}
        for kind, mask in batch.masks.items():
            floor, ceiling = js_distance(mask, noisy[kind]), js_distance(mask, permuted(mask, generator))
            result |= Limits.stored(kind, floor=floor, ceiling=ceiling)
        return result

    return joined(map(measure, batches))


def target_distance(limits: dict[str, Any], kind: str) -> float:
    found = Limits([limits], kind)
    return OVERSHOOT * max(LEAST_DISTANCE, (found.floor.mean() + found.ceiling.mean()) / 2)


def penalty_scale(model: TrainedModel) -> float:
    """Penalties are stated for a task in which a change of 0.5 counts as none."""
    return unchanged(model) / 0.5
