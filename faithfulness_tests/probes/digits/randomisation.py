"""The two randomisation checks, for an attribution method."""

from typing import Any

import numpy as np
import torch

from faithfulness_tests.lab.jobs import Job
from faithfulness_tests.lab.lab import Subject
from faithfulness_tests.probes.cascade import cascade, layers_top_down, rank_similarity
from faithfulness_tests.probes.digits.alignment import Pairs
from faithfulness_tests.probes.digits.attributions import Method
from faithfulness_tests.probes.digits.classifiers import (
    Classifier,
    classifier,
    for_network,
    measure_method,
    shuffled_classifier,
)

PER_CLASS = 3
STAGES = 3


def accuracy(subject: Subject) -> Job:
    return for_network(subject, _accuracy)


def _accuracy(subject: Subject) -> Job:
    return subject.measure("accuracy", measure_accuracy, 0.1, classifier=subject.job(classifier))


def randomised_layers(subject: Subject) -> Job:
    return measure_method(subject, "randomised layers", measure_layers, 0.5)


def shuffled_labels(subject: Subject) -> Job:
    other = for_network(subject, shuffled_classifier)
    return measure_method(subject, "shuffled labels", measure_labels, 0.3, other=other)


def measure_accuracy(classifier: Classifier) -> dict[str, Any]:
    return {"classifier_accuracy": classifier.accuracy(classifier.split.test)}


def measure_layers(classifier: Classifier, method: Method, pairs: Pairs) -> dict[str, Any]:
    indices = classifier.held_out(pairs, PER_CLASS)
    learned, model = classifier.explain(method, indices), classifier.model
    layers = layers_top_down(model, model, lambda: classifier.accuracy(indices[:1]))
    generator = torch.Generator().manual_seed(torch.initial_seed())  # its own: all methods meet the same networks
    stages = [
        rank_similarity(learned, classifier.explain(method, indices)) for _ in cascade(model, layers, STAGES, generator)
    ]
    return _chance(classifier, learned) | {"similarity/attribution": np.stack(stages, axis=1)}


def measure_labels(classifier: Classifier, method: Method, pairs: Pairs, other: Classifier) -> dict[str, Any]:
    indices = classifier.held_out(pairs, PER_CLASS)
    learned = classifier.explain(method, indices)
    similarity = rank_similarity(learned, other.explain(method, indices))
    return _chance(classifier, learned) | {"similarity/attribution": similarity[:, None]}


def _chance(classifier: Classifier, learned: np.ndarray) -> dict[str, Any]:
    split = classifier.split
    shuffled = np.random.default_rng([split.seed, split.fold]).permuted(learned, axis=1)
    return {"chance/attribution": rank_similarity(learned, shuffled)}
