"""The two randomisation checks, for an attribution method."""

from typing import Any

import numpy as np
import torch

from faithfulness_tests.measurements.cascade import cascade, layers_top_down, rank_correlation, rank_similarity
from faithfulness_tests.saliency.attributions import Method
from faithfulness_tests.store.jobs import Job
from faithfulness_tests.store.trials import Trial
from faithfulness_tests.tasks.digits.alignment import Pairs
from faithfulness_tests.tasks.digits.classifiers import (
    Classifier,
    for_network,
    measure_method,
    shuffled_classifier,
)

PER_CLASS = 3
STAGES = 3


def randomised_layers(trial: Trial) -> Job:
    assert trial.study.digits
    return measure_method(trial, "randomised layers", measure_layers, 0.5, count=trial.study.digits.randomised)


def shuffled_labels(trial: Trial) -> Job:
    assert trial.study.digits
    other, count = for_network(trial, shuffled_classifier), trial.study.digits.randomised
    return measure_method(trial, "shuffled labels", measure_labels, 0.3, other=other, count=count)


def measure_layers(classifier: Classifier, method: Method, pairs: Pairs, count: int | None) -> dict[str, Any]:
    indices = _explained(classifier, pairs, count)
    learned, model = classifier.explain(method, indices), classifier.model
    layers = layers_top_down(model, model, lambda: classifier.accuracy(indices[:1]))
    generator = torch.Generator().manual_seed(torch.initial_seed())  # its own: all methods meet the same networks
    stages = [
        similarity_where_marked(learned, classifier.explain(method, indices))
        for _ in cascade(model, layers, STAGES, generator)
    ]
    return _chance(classifier, learned) | {"explained": indices, "similarity/attribution": np.stack(stages, axis=1)}


def measure_labels(
    classifier: Classifier, method: Method, pairs: Pairs, other: Classifier, count: int | None
) -> dict[str, Any]:
    indices = _explained(classifier, pairs, count)
    learned = classifier.explain(method, indices)
    similarity = similarity_where_marked(learned, other.explain(method, indices))
    return _chance(classifier, learned) | {"explained": indices, "similarity/attribution": similarity[:, None]}


def similarity_where_marked(learned: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Each pair's rank similarity, without the pixels that are zero in both: many methods are on any black pixel.

    Leaving those out makes unrelated sparse maps look opposed, so an inversion is read from the whole maps.
    """
    marked = (learned != 0) | (other != 0)
    within = [
        rank_correlation(a[kept], b[kept]) if kept.any() else 1.0
        for a, b, kept in zip(learned, other, marked, strict=True)
    ]
    return np.maximum(np.maximum(np.array(within), -rank_correlation(learned, other)), 0)


def _explained(classifier: Classifier, pairs: Pairs, count: int | None) -> np.ndarray:
    return classifier.held_out(pairs, -(-count // len(np.unique(pairs))) if count else PER_CLASS)


def _chance(classifier: Classifier, learned: np.ndarray) -> dict[str, Any]:
    split = classifier.split
    shuffled = np.random.default_rng(split.entropy).permuted(learned, axis=1)
    return {"chance/attribution": rank_similarity(learned, shuffled)}
