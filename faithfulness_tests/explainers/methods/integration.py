"""Integrated Gradients, as Sundararajan, Taly and Yan (2017) define them, with more steps where they don't add up."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from faithfulness_tests.explainers.methods import explainer
from faithfulness_tests.explainers.methods.attributions import fitting_rows
from faithfulness_tests.sites.lending import prepared

INTEGRATION_STEPS = 32  # at first
MORE_STEPS = 8  # at a time
MOST_STEPS = 256
COMPLETE = 0.05  # of the change in the score: what a map may miss, as its authors advise
ROUNDING = 1e-4  # of the attributions' sizes


class Step(NamedTuple):
    """A step is a point on one sample's path, which leads from the baseline at 0 to the sample at 1."""

    place: float
    score: float
    slope: float  # of the score, along the path
    attribution: Tensor  # the gradient there, times the sample


@explainer("integrated-gradients", 5, from_a_baseline=True, adds_up=True, passes=3 * INTEGRATION_STEPS)
def integrated_gradients(model: nn.Module, images: Tensor, labels: Tensor, steps: int = INTEGRATION_STEPS) -> Tensor:
    """The baseline is zero. The first steps are Gauss and Legendre's, as in Captum."""
    nodes, weights = np.polynomial.legendre.leggauss(steps)
    with prepared(model):
        paths = _steps_at((nodes + 1) / 2, model, images, labels)
        with torch.no_grad():
            scores = model(torch.cat([images * 0, images])).gather(1, labels.repeat(2)[:, None])
        maps = []
        for row, (blank, intact) in enumerate(scores.view(2, -1).T.tolist()):
            path = paths[row]
            sample_map = _weighed(path, weights / 2)
            if steps < MOST_STEPS and _misses(sample_map, intact - blank):
                sample_map = _refined(path, blank, intact, model, images[row, None], labels[row, None])
            maps.append(sample_map)
    return torch.stack(maps)


def _refined(path: list[Step], blank: float, intact: float, model: nn.Module, image: Tensor, label: Tensor) -> Tensor:
    """Integrate by the trapezoid rule, and keep halving the stretches whose own change in the score it misses most."""
    places, misses = _stretches(path, blank, intact)
    while True:
        worst = np.argsort(-misses, kind="stable")[: min(MORE_STEPS, MOST_STEPS - len(path))]
        [more] = _steps_at((places[worst] + places[worst + 1]) / 2, model, image, label)
        path = sorted(path + more, key=lambda step: step.place)
        places, misses = _stretches(path, blank, intact)
        borders = np.concatenate([[0], (places[1:-2] + places[2:-1]) / 2, [1]])
        sample_map = _weighed(path, np.diff(borders))
        if len(path) >= MOST_STEPS or not _misses(sample_map, intact - blank):
            return sample_map


def _stretches(path: list[Step], blank: float, intact: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the ends of the stretches between steps, and by how much each misses its change in the score.

    A network may have no gradient at the baseline, so the path's ends take their neighbours' slopes.
    """
    places = np.array([0, *(step.place for step in path), 1])
    scores = np.array([blank, *(step.score for step in path), intact])
    slopes = np.pad([step.slope for step in path], 1, mode="edge")
    integrals = np.diff(places) * (slopes[:-1] + slopes[1:]) / 2
    return places, np.abs(integrals - np.diff(scores))


def _misses(sample_map: Tensor, change: float) -> bool:
    allowed = COMPLETE * abs(change) + ROUNDING * sample_map.abs().sum()
    return bool((sample_map.sum() - change).abs() > allowed)


def _weighed(path: list[Step], weights: np.ndarray) -> Tensor:
    total = torch.zeros_like(path[0].attribution)
    for step, weight in zip(path, weights.tolist(), strict=True):
        total.add_(step.attribution, alpha=weight)
    return total


@torch.enable_grad()
def _steps_at(places: np.ndarray, model: nn.Module, images: Tensor, labels: Tensor) -> list[list[Step]]:
    """Return each image's steps at these places on its path."""
    paths: list[list[Step]] = [[] for _ in images]
    at_once = max(fitting_rows(images) // len(images), 1)
    for start in range(0, len(places), at_once):
        chunk = places[start : start + at_once].tolist()
        points = torch.cat([place * images.detach() for place in chunk]).requires_grad_()
        scores = model(points).gather(1, labels.repeat(len(chunk))[:, None])
        [gradients] = torch.autograd.grad(scores.sum(), points)
        attributions = gradients.view(len(chunk), *images.shape) * images.detach()
        slopes = attributions.reshape(len(chunk), len(images), -1).sum(2).T.tolist()
        for row, its_scores in enumerate(scores.view(len(chunk), -1).T.tolist()):
            paths[row] += map(Step, chunk, its_scores, slopes[row], attributions[:, row])
    return paths
