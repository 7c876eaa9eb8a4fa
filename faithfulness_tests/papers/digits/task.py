"""Li et al. judge digit classification by maps that explain the true class, within pairs of classes."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.data.folds import linked
from faithfulness_tests.data.inputs import describe
from faithfulness_tests.data.samples import Fold, Samples, Source
from faithfulness_tests.outcomes import Cause, Inconclusive
from faithfulness_tests.papers.digits import mnist
from faithfulness_tests.papers.digits.settings import Digits
from faithfulness_tests.problems import BadInput
from faithfulness_tests.settings import Effort, Thresholds
from faithfulness_tests.statistics.units import Folds, mean
from faithfulness_tests.store.recipes import Recipe
from faithfulness_tests.store.revisions import revisions
from faithfulness_tests.store.store import Store
from faithfulness_tests.targets.predicted_class import PredictedClass
from faithfulness_tests.targets.target import Target
from faithfulness_tests.targets.unlearned import more_epochs
from faithfulness_tests.tasks.classification import ImageClassification
from faithfulness_tests.tasks.task import RandomisedSamples

BATCH = 80
RANDOMISED_PER_CLASS = 3


@dataclass(eq=False, kw_only=True)
class DigitSamples(Samples):
    images: np.ndarray  # uint8 [N, 28, 28]
    labels: np.ndarray
    pairs: Sequence[tuple[int, int]]

    def load(self, indices: np.ndarray, device: torch.device, training: bool = False) -> tuple[Any, Any]:
        images = torch.from_numpy(self.images[indices]).to(device).float().div_(255).unsqueeze(1)
        return images, self.targets(indices).to(device)

    def targets(self, indices: np.ndarray) -> Any:
        return torch.from_numpy(self.labels[indices])

    def batch_size(self, indices: np.ndarray) -> int:
        return BATCH

    def cut(self, folds: int, seed: int) -> np.ndarray:
        return mnist.stratified_folds(self.labels, self.pairs, folds, seed)[self.groups]


class TrueClass(PredictedClass):
    """The true class is explained where it is known. Deletion doesn't know it, and takes the predicted one."""

    def chosen(self, intact: Tensor, labels: Any = None) -> Tensor:
        return super().chosen(intact) if labels is None else labels

    def why_unlearned(self, folds: Folds, thresholds: Thresholds, *_: Any) -> Inconclusive | None:
        accuracy = mean(folds, "correct")
        if accuracy >= thresholds.digit_accuracy:
            return None
        reason = f"The classifier is only {accuracy:.1%} accurate on held-out digits."
        return Inconclusive(f"{reason} Train it longer{more_epochs(folds, 'digits.epochs')}.", cause=Cause.UNLEARNED)


class DigitClassification(ImageClassification):
    words = replace(ImageClassification.words, task="digit classification", sample="digit")
    part = "digit"
    explainer_criteria = ("lda_digits",)
    target: Target = TrueClass()
    most_deleted = 200
    follows_its_paper = True
    offers = ("pairs of digits",)
    chapters = "faithfulness_tests.papers.digits.chapters"

    def __init__(self, digits: Digits) -> None:
        super().__init__()
        self.digits = digits
        self.pairs = [(int(first), int(second)) for first, second in digits.pairs]

    def has_targets(self, data: Any) -> bool:
        return True

    def open(self, source: Source) -> Samples:
        images, labels = _read(self.digits, source.store)
        groups = linked([[image.tobytes()] for image in images])
        originals = np.unique(groups, return_index=True)[1]
        return DigitSamples(
            title=Path(self.digits.images).name if self.digits.images else "MNIST digits from mlxtend",
            fingerprint=hashlib.sha256(images.tobytes() + labels.tobytes()).hexdigest(),
            groups=originals[groups],
            sizes=np.ones(len(labels), dtype=int),
            copies=len(labels) - len(originals),
            images=images,
            labels=labels,
            pairs=self.pairs,
        )

    def training_recipe(self, recipe: Recipe, samples: Samples) -> Recipe:
        """Put the recipe into the form that stored keys have."""
        newer = ("sites", "labels_from", "revision supervised", "revision classification")
        kept = {name: value for name, value in recipe.items() if name not in newer}
        return kept | revisions("cross_entropy") | {"augment": False, "shuffled": "labels_from" in recipe}

    def outputs(self, returned: Any, count: int) -> Tensor:
        if not isinstance(returned, Tensor) or returned.shape != (count, mnist.CLASSES):
            raise BadInput(f"The classifier returns {describe(returned)} for {count} digits. It must return [N, 10].")
        return returned

    def randomised(self, split: Fold, effort: Effort) -> RandomisedSamples:
        count = self.digits.randomised
        classes = len(np.unique(self.pairs))
        per_class = -(-count // classes) if count else RANDOMISED_PER_CLASS
        ranked = self.held_out(split, per_class)
        return RandomisedSamples(ranked, count, "digits.randomised")

    def held_out(self, split: Fold, per_class: int | None) -> np.ndarray:
        """Draw a seeded sample of the held-out digits of each class in the pairs."""
        test = np.random.default_rng([split.seed, split.fold]).permutation(split.test)
        labels = split.samples.targets(test).numpy()
        return np.concatenate([test[labels == digit][:per_class] for digit in np.unique(self.pairs)])


def _read(digits: Digits, store: Store) -> tuple[np.ndarray, np.ndarray]:
    """mlxtend's digits are text, which takes every worker a while to parse, so they are stored."""
    if digits.images:
        return mnist.read_digits(digits.images, digits.labels)
    key = hashlib.sha256(Path(mnist.__file__).read_bytes() + version("mlxtend").encode()).hexdigest()
    arrays = store.read_arrays(key)
    if arrays is None:
        images, labels = mnist.read_digits(None, None)
        arrays = {"images": images, "labels": labels}
        with store.locks.holding(key, "reading the digits"):
            store.write_arrays(key, arrays, {"variant": "digits", "what": "images"})
    return arrays["images"], arrays["labels"]
