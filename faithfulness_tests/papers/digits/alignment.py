"""This measures how well each held-out digit's map lines up with the direction that separates its pair of classes."""

from typing import Any

import numpy as np

from faithfulness_tests.criteria.measurement import measurement
from faithfulness_tests.criteria.needs import task_with
from faithfulness_tests.data.inputs import as_array
from faithfulness_tests.experiments.trials import Trial, job_of
from faithfulness_tests.models.trained import TrainedModel
from faithfulness_tests.papers.digits.task import DigitClassification, DigitSamples
from faithfulness_tests.statistics.discriminants import NULL_DRAWS, correlations, cosines, fit_lda, permuted_directions
from faithfulness_tests.store.store import Arrays
from faithfulness_tests.tasks.splits import Split
from faithfulness_tests.words import ATTRIBUTION

Pairs = list[tuple[int, int]]
PairsOfDigits = task_with("pairs of digits", "digit classifiers. Set the study's `digits=Digits()`")


def _directions_and_digits(trial: Trial) -> dict[str, Any]:
    task = trial.study.task
    assert isinstance(task, DigitClassification)
    lda = job_of(trial.experiment, discriminants, trial.variant.name, trial.fold)
    return {"lda": lda, "indices": task.held_out(trial.split, task.digits.per_class)}


@measurement("LDA", 1, cost=4, given=lambda trial: {"split": trial.split, "pairs": trial.study.task.pairs})
def discriminants(split: Split, pairs: Pairs) -> dict[str, Any]:
    """Fit each pair's discriminant, and its nulls. The key holds no model, so all models share the result."""
    assert isinstance(split.samples, DigitSamples)
    rng = np.random.default_rng(split.seed)
    labels = split.samples.labels
    pixels = split.samples.images.reshape(len(labels), -1)
    directions = []
    nulls = []
    accuracies = []
    for pair in pairs:
        train = split.train[np.isin(labels[split.train], pair)]
        test = split.test[np.isin(labels[split.test], pair)]
        features = pixels[train] / 255
        is_second = labels[train] == pair[1]
        lda = fit_lda(features, is_second)
        directions.append(lda.coef_[0])
        accuracies.append(lda.score(pixels[test] / 255, labels[test] == pair[1]))
        # Folds share the true labels, so they must share each permutation too, or the pooled null is too narrow.
        members = np.flatnonzero(np.isin(labels, pair))
        shuffled = rng.permuted(np.tile(labels[members] == pair[1], (NULL_DRAWS, 1)), axis=1)
        nulls.append(permuted_directions(features, shuffled[:, np.searchsorted(members, train)]))
    return {"directions": np.abs(directions), "nulls": np.abs(nulls).astype(np.float32), "accuracies": accuracies}


@measurement("maps", 2, cost=0.8, given=_directions_and_digits, needs=[PairsOfDigits], needs_many_samples=True)
def digit_alignment(model: TrainedModel, lda: Arrays, indices: np.ndarray) -> dict[str, Any]:
    assert isinstance(model.task, DigitClassification)
    maps = np.concatenate(
        [np.abs(as_array(batch.masks[ATTRIBUTION].values.flatten(1))) for batch in model.batches(indices)]
    )
    pairs = model.task.pairs
    labels = model.split.samples.targets(indices).numpy()
    by_pair = [maps[np.isin(labels, pair)] for pair in pairs]
    scores = [correlations(part, lda["directions"][[k]])[:, 0] for k, part in enumerate(by_pair)]
    return model.layer_read() | {
        "score": np.mean([part.mean() for part in scores]),
        "null": np.mean([correlations(part, lda["nulls"][k]).mean(0) for k, part in enumerate(by_pair)], axis=0),
        "cosine": np.mean([cosines(part, lda["directions"][[k]]).mean() for k, part in enumerate(by_pair)]),
        "sample_scores": np.concatenate(scores),
        "measured": np.concatenate([indices[np.isin(labels, pair)] for pair in pairs]),
        "lda_accuracy": lda["accuracies"],
        "pairs": pairs,
        "directions": lda["directions"],
        "mean_maps": np.array([(part / part.max(1, keepdims=True).clip(1e-30)).mean(0) for part in by_pair]),
    }
