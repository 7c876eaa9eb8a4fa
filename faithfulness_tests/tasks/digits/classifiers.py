"""The digit classifiers as trained fixtures, and their maps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from faithfulness_tests.measurements.trained import as_array
from faithfulness_tests.problems import BadInput
from faithfulness_tests.saliency.attributions import METHODS, Method
from faithfulness_tests.saliency.borrowing import borrowed
from faithfulness_tests.saliency.relevance import NotApplicable
from faithfulness_tests.saliency.repeatable import require_repeatable, same_draws
from faithfulness_tests.store.jobs import Job
from faithfulness_tests.store.revisions import revisions
from faithfulness_tests.store.training import Loss, Training
from faithfulness_tests.store.trials import Trial
from faithfulness_tests.studies.digit_networks import CLASSES, build_classifier
from faithfulness_tests.tasks.splits import DigitSplit

BATCH = 80


@dataclass
class Classifier:
    model: nn.Module
    split: DigitSplit
    losses: Sequence[float] = ()

    @torch.no_grad()
    def logits(self, images: Tensor) -> Tensor:
        with same_draws(self.split.draw_seed, images.device):
            return self.model(images)

    def accuracy(self, indices: np.ndarray) -> float:
        correct = 0
        for images, labels in map(self.split.tensors, _batches(indices)):
            logits = self.logits(images)
            if not isinstance(logits, Tensor) or logits.shape != (len(images), CLASSES):
                found = list(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
                raise BadInput(f"The classifier returns {found} for {len(images)} digits. It must return [N, 10].")
            if not logits.isfinite().all():
                raise FloatingPointError("The classifier returns NaN or infinity.")
            correct += int((logits.argmax(1) == labels).sum())
        return correct / len(indices)

    def held_out(self, pairs: Sequence[tuple[int, int]], per_class: int | None) -> np.ndarray:
        """A seeded sample of the held-out digits of each class in the pairs."""
        test = np.random.default_rng([self.split.seed, self.split.fold]).permutation(self.split.test)
        return np.concatenate([test[self.split.labels[test] == digit][:per_class] for digit in np.unique(pairs)])

    def explain(self, method: Method, indices: np.ndarray) -> np.ndarray:
        """The magnitude of each digit's map for its true class, [N, 784]."""
        maps = []
        for images, labels in map(self.split.tensors, _batches(indices)):
            # With other draws each time, noise would pass as a change in the map.
            with same_draws(self.split.draw_seed, images.device), borrowed(self.model):
                result = method(self.model, images.clone(), labels)
            shape = tuple(result.shape) if isinstance(result, Tensor | np.ndarray) else type(result).__name__
            if shape not in (images.shape, images[:, 0].shape):
                raise BadInput(
                    f"The attribution returns {shape} for images of shape {tuple(images.shape)}. It must return one "
                    "map per image: [N, 1, 28, 28] or [N, 28, 28]."
                )
            maps.append(np.abs(as_array(result) if isinstance(result, Tensor) else result).reshape(len(images), -1))
            if not np.isfinite(maps[-1]).all():
                raise FloatingPointError("The attribution holds NaN or infinity.")
        return np.concatenate(maps)


def classifier(trial: Trial) -> Job:
    return _train(trial, "classifier", shuffled=False)


def shuffled_classifier(trial: Trial) -> Job:
    return _train(trial, "classifier on shuffled labels", shuffled=True)


def accuracy(trial: Trial) -> Job:
    return for_network(trial, _accuracy)


def _accuracy(trial: Trial) -> Job:
    identity = trial.digit_split.identity()
    return trial.measure("accuracy", measure_accuracy, 0.1, classifier=trial.job(classifier), identity=identity)


def measure_accuracy(classifier: Classifier, identity: dict[str, Any]) -> dict[str, Any]:
    return identity | {"classifier_accuracy": classifier.accuracy(classifier.split.test), "losses": classifier.losses}


def measure_method(trial: Trial, what: str, function: Callable[..., Any], cost: float, **inputs: Any) -> Job:
    """A job for one network under one method. A method that doesn't apply leaves only its reason, in `skipped`."""
    assert trial.study.digits
    digits, trained = trial.study.digits, for_network(trial, classifier)
    entry = digits.variants[trial.name][1]
    method = METHODS[entry] if isinstance(entry, str) else entry[1]
    pairs = [(int(first), int(second)) for first, second in digits.pairs]
    cost *= 4 if entry in ("lime", "shap") else 1
    job = trial.measure(
        what, _unless_skipped, cost, measure=function, classifier=trained, method=method, pairs=pairs, **inputs
    )

    def check() -> None:
        if not isinstance(entry, str) and trial.experiment.first_time("method", trial.name):
            trained.open(None).explain(method, trial.experiment.digit_splits[0].train[:2])

    return replace(job, recipe=job.recipe | revisions("attributions"), check=check)


def for_network(trial: Trial, probe: Callable[[Trial], Job]) -> Job:
    """All methods share their network's job."""
    assert trial.study.digits
    return trial.experiment.job(probe, trial.study.digits.parts_of(trial.name)[0], trial.fold, trial.repeat)


def cross_entropy(classifier: Classifier, shuffled: bool) -> Loss:
    split = classifier.split
    labelled = np.random.default_rng(split.entropy).permutation(split.train) if shuffled else split.train

    def loss(batch: np.ndarray) -> Tensor:
        logits = classifier.model(split.tensors(split.train[batch])[0])
        return F.cross_entropy(logits, split.tensors(labelled[batch])[1])

    return loss


def _unless_skipped(measure: Callable[..., Any], **inputs: Any) -> Any:
    try:
        return measure(**inputs)
    except NotApplicable as reason:
        return {"skipped": str(reason)}


def _train(trial: Trial, what: str, shuffled: bool) -> Job:
    study, digits = trial.study, trial.study.digits
    assert digits
    own = {entry[0]: entry[1] for entry in digits.networks if not isinstance(entry, str)}
    build = own.get(trial.name) or _built_in(trial.name, study.scale)
    settings = Training(digits.epochs, digits.batch_size, digits.learning_rate, precision=study.precision)
    split = trial.digit_split
    job = trial.train(what, build, partial(Classifier), split, settings, cross_entropy, shuffled=shuffled)

    def check() -> None:
        if trial.experiment.first_time("classifier", trial.name):
            fresh = job.open(None)
            fresh.accuracy(split.train[:2])
            require_repeatable(lambda: fresh.logits(split.tensors(split.train[:2])[0]))

    return replace(job, check=check)


@cache
def _built_in(name: str, scale: str) -> Callable[[], nn.Module]:
    return partial(build_classifier, name, scale)


def _batches(indices: np.ndarray) -> list[np.ndarray]:
    return np.array_split(indices, -(-len(indices) // BATCH))
