"""Hand-made data and models, so that what each model relies on is known exactly."""

import numpy as np
import torch
from torch import nn

from faithfulness_tests import ImageClassification, Study, Variant
from faithfulness_tests.harness.selection import built_in
from unit_tests.experiments import by_rule, experiment_of, judged, measured

SIDE = 28


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, inputs):
        return self.function(inputs)


def bars(count=80, tag="corner", ground=0.0):
    """A white bar lies for class 0, and stands for class 1. The red of a tag names the class too."""
    rng = np.random.default_rng(0)
    labels = [index % 2 for index in range(count)]
    images = 0.01 * torch.rand(count, 3, SIDE, SIDE, generator=torch.Generator().manual_seed(0))
    masks = torch.zeros(count, SIDE, SIDE, dtype=torch.bool)
    for image, mask, label in zip(images, masks, labels, strict=True):
        row, column = rng.integers(7, 14, 2)
        height, width = (9, 3) if label else (3, 9)
        mask[row : row + height, column : column + width] = True
        image[2] += ground * rng.random()
        image[:, mask] = 1
        top, left = (0, 0) if tag == "corner" else (row, column - 3)
        image[0, top : top + 3, left : left + 3] = label
    return list(zip(images, labels, strict=True)), masks


def as_logits(score):
    return torch.stack([-score, score], 1)


def by_shape(images):
    """It reads any outline in the blue channel, whatever its colour."""
    blue = images[:, 2]
    across = (blue.diff(dim=2).abs() > 0.04).sum((1, 2))
    down = (blue.diff(dim=1).abs() > 0.04).sum((1, 2))
    return as_logits((across - down) / 3)


def by_tag(images):
    return as_logits(8 * (images[:, 0] - images[:, 1]).amax((1, 2)) - 4)


def by_tag_if_there_is_a_bar(images):
    return by_tag(images) * (images[:, 1].amax((1, 2)) > 0.9)[:, None]


def study_of(function, data, task=None, explainers=(), **settings):
    model = function if isinstance(function, nn.Module) else Function(function)
    variant = Variant("m", model, explainers=explainers, pretrained=True)
    return Study(task=task or ImageClassification(), data=data, variants=[variant], **settings)


def right_reasons(folder, function, data, task=None, **settings):
    study = study_of(function, data, task, **settings)
    folds = measured(experiment_of(study, folder), "m", *built_in()["right_reasons"].measurements)
    return by_rule("right_reasons", folds, task=study.task, study=study)


def shares(judgement):
    return [part["share"] for part in judgement.details["shares"].values()]


def agreement(folder, maps, data, **settings):
    study = study_of(by_shape, data, explainers=[("x", maps)], **settings)
    return judged(experiment_of(study, folder), "m/x", "agreement")


def marks(folder, data, task=None, setting="should_use", **settings):
    """What the annotation marks in each sample."""
    experiment = experiment_of(study_of(by_shape, data, task, **settings), folder)
    annotation = experiment.annotation(setting)
    return [annotation.marked(experiment.whole, index) for index in sorted(experiment.whole.test.tolist())]
