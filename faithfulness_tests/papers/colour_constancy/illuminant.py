"""The target is the light's colour, and two colours lie an angle apart."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional as F

from faithfulness_tests.data.inputs import as_array
from faithfulness_tests.data.samples import Fold, Samples
from faithfulness_tests.papers.colour_constancy.samples import SequenceSamples
from faithfulness_tests.settings import Margins
from faithfulness_tests.targets.target import Regression, Target


def angular_error(estimates: ArrayLike, illuminants: ArrayLike) -> np.ndarray:
    """Return the degrees between colours [..., 3], in float64."""
    a = _with_a_direction(estimates)
    b = _with_a_direction(illuminants)
    sine = np.linalg.norm(np.cross(a, b), axis=-1)
    cosine = (a * b).sum(axis=-1)
    return np.degrees(np.arctan2(sine, cosine))


def _with_a_direction(colours: ArrayLike) -> np.ndarray:
    """A zero vector has no direction, and atan2 would score it as perfect. It counts as white: no correction."""
    values = np.asarray(colours, dtype=np.float64)
    return np.where(values.any(axis=-1, keepdims=True), values, 1.0)


class Illuminant(Target):
    margins = Margins(0.5, 0.5, math.nan)

    def described(self, of_explainers: bool) -> str:
        return "the estimated colour of the light"

    def differentiated(self, outputs: Tensor, intact: Tensor) -> Tensor:
        return F.normalize(outputs.float(), dim=1, eps=1e-30)

    def distance(self, outputs: Tensor, intact: Tensor) -> Tensor:
        """Return the angle in degrees, with a finite gradient where the colours agree."""
        estimates = outputs.float() + 1e-12
        lights = intact.float()
        sine = torch.linalg.vector_norm(torch.linalg.cross(estimates, lights), dim=1)
        return torch.rad2deg(torch.atan2(sine, (estimates * lights).sum(1)))

    def distances(self, outputs: Tensor, intact: Tensor) -> np.ndarray:
        return angular_error(as_array(outputs), as_array(intact))

    def compared(self, outputs: Tensor, intact: Tensor) -> Tensor:
        return self.differentiated(outputs, intact)

    def trivial_guess(self, split: Fold, output: Tensor) -> Tensor | None:
        return torch.from_numpy(as_array(split.samples.targets(split.known)).mean(0))

    def observations(self, split: Fold, indices: np.ndarray, inputs: Any, labels: Any, outputs: Tensor) -> dict:
        samples = split.samples
        grey_world = inputs.mean((1, 3, 4))
        if isinstance(samples, SequenceSamples):  # its means were worked out in double precision
            grey_world = torch.from_numpy(samples.sequences.grey_world[indices])
        return {"estimates": outputs, "grey-world": self.errors(grey_world, labels)}

    def regressions(self, labels: Any, outputs: Tensor) -> list[Regression]:
        logarithms = np.log(as_array(labels).clip(1e-4))

        def colours(guesses: np.ndarray) -> Tensor:
            return torch.from_numpy(np.exp(guesses - guesses.max(1, keepdims=True)))

        return [(logarithms - logarithms.mean(1, keepdims=True), colours)]

    def label_in_words(self, samples: Samples, label: Any) -> str:
        return "RGB " + " ".join(f"{value:.2f}" for value in F.normalize(label.float(), dim=0).tolist())

    def correction(self, output: Tensor) -> list[float] | None:
        floor = 1e-3 * float(output.abs().max()) or 1.0
        light = output.abs().float().clamp_min(floor)
        return (light.mean() / light).tolist()
