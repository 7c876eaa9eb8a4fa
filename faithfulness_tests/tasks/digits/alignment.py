"""How well each held-out digit's map lines up with the direction that separates its pair of classes."""

from typing import Any

import numpy as np

from faithfulness_tests.saliency.attributions import Method
from faithfulness_tests.statistics.discriminants import NULL_DRAWS, correlations, cosines, fit_lda, permuted_directions
from faithfulness_tests.store.jobs import Job
from faithfulness_tests.store.store import Arrays
from faithfulness_tests.store.trials import Trial
from faithfulness_tests.tasks.digits.classifiers import Classifier, measure_method
from faithfulness_tests.tasks.splits import DigitSplit

Pairs = list[tuple[int, int]]


def digit_alignment(trial: Trial) -> Job:
    assert trial.study.digits
    lda = trial.experiment.job(_discriminants, "digits", trial.fold)
    return measure_method(trial, "maps", measure_alignment, 0.8, lda=lda, per_class=trial.study.digits.per_class)


def _discriminants(trial: Trial) -> Job:
    assert trial.study.digits
    pairs = [(int(first), int(second)) for first, second in trial.study.digits.pairs]
    return trial.measure("LDA", measure_discriminants, 4, split=trial.experiment.digit_splits[trial.fold], pairs=pairs)


def measure_discriminants(split: DigitSplit, pairs: Pairs) -> dict[str, Any]:
    rng, pixels = np.random.default_rng(split.seed), split.images.reshape(len(split.images), -1)
    directions, nulls, accuracies = [], [], []
    for pair in pairs:
        train, test = (part[np.isin(split.labels[part], pair)] for part in (split.train, split.test))
        features, second = pixels[train] / 255, split.labels[train] == pair[1]
        lda = fit_lda(features, second)
        directions.append(lda.coef_[0])
        accuracies.append(lda.score(pixels[test] / 255, split.labels[test] == pair[1]))
        # Folds share the true labels, so they must share each permutation too, or the pooled null is too narrow.
        members = np.flatnonzero(np.isin(split.labels, pair))
        shuffled = rng.permuted(np.tile(split.labels[members] == pair[1], (NULL_DRAWS, 1)), axis=1)
        nulls.append(permuted_directions(features, shuffled[:, np.searchsorted(members, train)]))
    return {"directions": np.abs(directions), "nulls": np.abs(nulls).astype(np.float32), "accuracies": accuracies}


def measure_alignment(
    classifier: Classifier, method: Method, pairs: Pairs, lda: Arrays, per_class: int | None
) -> dict[str, Any]:
    indices = classifier.held_out(pairs, per_class)
    maps, labels = classifier.explain(method, indices), classifier.split.labels[indices]
    by_pair = [maps[np.isin(labels, pair)] for pair in pairs]
    scores = [correlations(part, lda["directions"][[k]])[:, 0] for k, part in enumerate(by_pair)]
    return {
        "score": np.mean([part.mean() for part in scores]),
        "null": np.mean([correlations(part, lda["nulls"][k]).mean(0) for k, part in enumerate(by_pair)], axis=0),
        "cosine": np.mean([cosines(part, lda["directions"][[k]]).mean() for k, part in enumerate(by_pair)]),
        "sample_scores": np.concatenate(scores),
        "scored": np.concatenate([indices[np.isin(labels, pair)] for pair in pairs]),
        "lda_accuracy": lda["accuracies"],
        "pairs": pairs,
        "directions": lda["directions"],
        "mean_maps": np.array([(part / part.max(1, keepdims=True).clip(1e-30)).mean(0) for part in by_pair]),
    }
