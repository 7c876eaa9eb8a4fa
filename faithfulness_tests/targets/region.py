"""One class of a segmentation."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from faithfulness_tests.data.inputs import as_array, describe, precise, resized
from faithfulness_tests.data.samples import Fold, Samples
from faithfulness_tests.problems import BadInput
from faithfulness_tests.targets.logits import OfOneClass, log_probabilities

GUESSED_FROM = 64  # labels
VOID = 255  # as Pascal VOC and Cityscapes mark a pixel to ignore. A negative label does so too


class Region(OfOneClass):
    """Explains the class's mean probability, over the pixels that the intact input gives to it.

    The model gives [N, classes, ...]. One channel is a sigmoid's, and is high for class 1. A sample's label has each
    pixel's class, or a 0 or 1 for each channel and pixel.
    """

    revisions: Mapping[str, int] = {"region": 2}
    reads_intact = True
    wording: Mapping[str, Any] = {
        "task": "segmentation",
        "error": "one minus the soft Dice score",
        "decimals": 3,
        "about": "Each model gives every pixel a class. Its error is how little one class overlaps its true region.",
    }

    def described(self, of_explainers: bool) -> str:
        return f"the mean probability of {self.name}, over the pixels that the model gives to it"

    def why_left_out(self) -> str:
        return f"the model gives no pixel to {self.name}"

    def require_fit(self, outputs: Tensor, values: Tensor) -> None:
        if outputs.ndim > 2 and outputs.shape[1:] == values.shape[2:]:
            raise BadInput(
                f"The model gives {describe(outputs)} for inputs of {describe(values)}, and Region needs an axis of "
                "classes. Write Variant(forward=lambda model, inputs: model(inputs)[:, None])."
            )
        if outputs.ndim > 2 and outputs.shape[1] == 1 and self.index != 1:
            raise BadInput(f"The model gives one channel, {describe(outputs)}, which is class 1. Write Region(1).")
        super().require_fit(outputs, values)

    def may_be_sigmoids(self, outputs: Tensor) -> bool:
        is_softmax = outputs.ndim > 2 and outputs.shape[1] > 1 and log_probabilities(outputs) is not outputs
        return not is_softmax and super().may_be_sigmoids(outputs)

    def scores(self, outputs: Tensor, intact: Tensor) -> Tensor:
        """A class scores its mean logit over the region, as in Seg-Grad-CAM (Vinogradova, Dibrov and Myers, 2020)."""
        return _mean_over(self._logits(outputs), self._pixels(intact)[:, None])

    def applies(self, intact: Tensor) -> Tensor:
        return self.outline(intact).flatten(1).any(1)

    def outline(self, intact: Tensor) -> Tensor:
        logits = self._logits(intact)
        if self._are_apart(intact):
            return logits[:, self.index] > 0
        return logits.argmax(1) == self.index

    def evidence(self, outputs: Tensor, intact: Tensor, component: int) -> Tensor:
        """The evidence is the log-odds of the mean probability."""
        log_odds = self._log_odds(precise(outputs), component)
        outside = ~self._pixels(intact)

        def log_of_total(logits: Tensor) -> Tensor:
            return F.logsigmoid(logits).masked_fill(outside, -torch.inf).flatten(1).logsumexp(1)

        return log_of_total(log_odds) - log_of_total(-log_odds)

    def change(self, outputs: Tensor, intact: Tensor) -> np.ndarray:
        fall = self._shares(precise(intact)) - self._shares(precise(outputs))
        return as_array(_mean_over(fall[:, None], self._pixels(intact)[:, None])[:, 0])

    def differentiated(self, outputs: Tensor, intact: Tensor) -> Tensor:
        return self.scores(outputs, intact).float()[:, self.index, None]

    def distance(self, outputs: Tensor, intact: Tensor) -> Tensor:
        """The distance is relative to the region's size: a mean over all pixels would hide a small one's loss."""
        shares = self._shares(outputs).flatten(1)
        intact_shares = self._shares(intact).flatten(1)
        difference = (shares - intact_shares).abs().sum(1)
        size = torch.maximum(shares, intact_shares).sum(1).clamp_min(1)
        return difference / size

    def compared(self, outputs: Tensor, intact: Tensor) -> Tensor:
        return self._shares(precise(outputs))

    def tells_apart(self, first: Tensor, second: Tensor) -> bool:
        return not self.outline(first).equal(self.outline(second))

    def label(self, given: Any, classes: Any) -> Any:
        return np.array(given) if hasattr(given, "getbands") else given

    def errors(self, outputs: Tensor, labels: Any) -> np.ndarray:
        truth = precise(self._truth(outputs, labels)[:, self.index])
        shares = resized(self._shares(precise(outputs)), truth.shape[1:])
        shares = (shares * ~_void(outputs, labels)[:, 0]).flatten(1)
        truth = truth.flatten(1)
        overlap = (shares * truth).sum(1)
        dice = (2 * overlap + 1) / (shares.sum(1) + truth.sum(1) + 1)
        return as_array(1 - dice)

    def loss(self, outputs: Tensor, labels: Any) -> Tensor:
        truth = self._truth(outputs, labels)
        logits = resized(self._logits(outputs), truth.shape[2:])
        if self._are_apart(outputs):
            return F.binary_cross_entropy_with_logits(logits, truth.to(logits), (~_void(outputs, labels)).to(logits))
        return F.cross_entropy(logits, truth.to(logits))

    def trains_alike(self, samples: Samples) -> Any:
        return self.probabilities

    def trivial_guess(self, split: Fold, output: Tensor) -> Tensor | None:
        """The guess is how often each pixel has each class."""
        truths = [self._truth(output[None], split.load(index)[1]) for index in split.known[:GUESSED_FROM, None]]
        shares = precise(torch.cat([resized(truth, output.shape[1:]) for truth in truths]).mean(0))
        if len(output) > 1 and not self.probabilities:
            return shares.clamp_min(1e-30).log()
        return self.as_outputs(shares[-len(output) :].logit(1e-12))

    def output_in_words(self, samples: Samples, output: Tensor, intact: Tensor) -> str:
        if not self.applies(intact[None]):
            return f"no {self.name}"
        share = float(self.evidence(output[None], intact[None], self.index).sigmoid())
        return f"{self.name} within the outline: {share:.0%}"

    def label_in_words(self, samples: Samples, label: Any) -> str:
        return ""

    def _are_apart(self, outputs: Tensor) -> bool:
        """Tells whether each channel has a sigmoid of its own."""
        return outputs.shape[1] == 1 or bool(self.probabilities and log_probabilities(outputs) is outputs)

    def _logits(self, outputs: Tensor) -> Tensor:
        if outputs.ndim < 3 or max(outputs.shape[1], 2) <= self.index:
            raise self.misfit(outputs, f"[N, classes, ...], with at least {self.index + 1} classes")
        if not self._are_apart(outputs):
            return log_probabilities(outputs)
        logits = self.before_sigmoid(outputs)
        return torch.cat([-logits, logits], 1) if outputs.shape[1] == 1 else logits

    def _log_odds(self, outputs: Tensor, component: int) -> Tensor:
        logits = self._logits(outputs)
        if self._are_apart(outputs):
            return logits[:, component]
        others = torch.cat([logits[:, :component], logits[:, component + 1 :]], 1)
        return logits[:, component] - others.logsumexp(1)

    def _shares(self, outputs: Tensor) -> Tensor:
        """Returns the explained class's probability at each pixel."""
        return self._log_odds(outputs, self.index).sigmoid()

    def _pixels(self, intact: Tensor) -> Tensor:
        """Marks the region's pixels. In a sample that has no such region, it marks all."""
        region = self.outline(intact)
        has_region = self.applies(intact).view(-1, *[1] * (region.ndim - 1))
        return region | ~has_region

    def _truth(self, outputs: Tensor, labels: Any) -> Tensor:
        """Returns the labels as [N, classes, ...], with a 0 or 1 for each class and pixel. A void pixel has none."""
        classes = max(outputs.shape[1], 2)
        problem = describe(labels)
        if _are_masks(outputs, labels):
            if labels.min() >= 0 and labels.max() <= 1:
                self._require_apart_if_need_be(outputs, labels.float())
                return labels.float()
        elif isinstance(labels, Tensor) and _by_pixel(outputs, labels).ndim == outputs.ndim - 1:
            labels = _by_pixel(outputs, labels)
            void = _void(outputs, labels)
            known = labels.masked_fill(void[:, 0], 0)
            if labels.max() == VOID and not known.any():
                raise BadInput(
                    f"The labels have only 0 and {VOID}. If {VOID} is the region, divide by it. If it marks pixels to "
                    "ignore, write −1 for those."
                )
            if known.max() < classes and (known.long() == known).all():
                return F.one_hot(known.long(), classes).movedim(-1, 1).float() * ~void
            problem += f", and values from {labels.min().item():g} to {labels.max().item():g}"
        raise BadInput(
            f"The model gives {describe(outputs)}, but the labels have {problem}. Give each pixel its class, from 0 to "
            f"{classes - 1}. Or give None for every label."
        )

    def _require_apart_if_need_be(self, outputs: Tensor, masks: Tensor) -> None:
        """Masks that overlap, or leave most pixels without a class, can't be those of a softmax."""
        classes_at = masks.sum(1)
        if not self._are_apart(outputs) and (classes_at.max() > 1.01 or (classes_at == 0).float().mean() > 0.5):
            raise BadInput(
                "The labels' masks overlap, or leave most pixels without a class, but the model's channels would be "
                "read as a softmax. If each has a sigmoid of its own, write "
                "Variant(forward=lambda model, inputs: model(inputs).sigmoid())."
            )


def _are_masks(outputs: Tensor, labels: Any) -> bool:
    is_alike = isinstance(labels, Tensor) and labels.shape[:2] == outputs.shape[:2] and labels.ndim == outputs.ndim
    return is_alike and outputs.shape[1] > 1


def _by_pixel(outputs: Tensor, labels: Tensor) -> Tensor:
    return labels[:, 0] if labels.ndim == outputs.ndim and labels.shape[1] == 1 else labels


def _void(outputs: Tensor, labels: Tensor) -> Tensor:
    """Marks the pixels that count in no error, as [N, 1, ...]."""
    if _are_masks(outputs, labels):
        return torch.zeros_like(labels[:, :1], dtype=torch.bool)
    labels = _by_pixel(outputs, labels)[:, None]
    return (labels < 0) | ((labels == VOID) & (outputs.shape[1] <= VOID))


def _mean_over(values: Tensor, region: Tensor) -> Tensor:
    return (values * region).flatten(2).sum(2) / region.flatten(2).sum(2)
