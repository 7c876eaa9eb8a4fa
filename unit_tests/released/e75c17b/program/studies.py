"""Studies as a user of e75c17b wrote them."""

import torch
from captum.attr import InputXGradient
from torch import nn

from faithfulness_tests import QUICK, Columns, GivenMaps, Label, Patches, Region, Score, Study, Task, Variant

COLUMNS = [f"gene {number}" for number in range(10)]
WEIGHTS = torch.tensor([4.0, -3, 2, 1, 0, 0, 0, 0, 0, 0])
# Sixteenths add up exactly, so every CPU gets the same labels.
ROWS = (16 * torch.randn(80, 10, generator=torch.Generator().manual_seed(0))).round() / 16
BRIEF = {"folds": 2, "epochs": 4, "learning_rate": 0.5}


def one_number():
    return nn.Linear(10, 1)


def two_labels():
    """Its key holds the whole study that it reads a setting from."""
    return nn.Linear(10, 2 * QUICK.threads)


def segmenter():
    return nn.Conv2d(1, 2, 1)


class Halved(Task):
    """Training calls this method, so the whole task is in the key."""

    def outputs(self, returned, count):
        return returned / 2


small = Study(
    task=Task(target=Score(), features=Columns(COLUMNS)),
    data=[(row, row @ WEIGHTS) for row in ROWS],
    variants=[
        Variant(
            "linear",
            one_number,
            explainers=["occlusion", ("captum", InputXGradient), ("opposite", GivenMaps(-ROWS * WEIGHTS))],
        )
    ],
    criteria=["deletion"],
    **BRIEF,
)
labels = Study(
    task=Halved(target=Label("raised"), classes=["raised", "lowered"], features=Columns()),
    data=[(row, (row[:2] > 0).float()) for row in ROWS],
    variants=[Variant("linear", two_labels, explainers=["gradient-x-input", "lime"])],
    criteria=["deletion", "model_randomisation", "label_randomisation"],
    **BRIEF,
)
pictures = torch.randn(24, 1, 8, 8, generator=torch.Generator().manual_seed(1))
regions = Study(
    task=Task(target=Region(1), features=Patches(4, 4)),
    data=[(picture, (picture[0] > 0).long()) for picture in pictures],
    variants=[Variant("segmenter", segmenter, explainers=["gradients", "shap"])],
    **BRIEF,
)
