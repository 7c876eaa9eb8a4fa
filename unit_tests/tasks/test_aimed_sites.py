"""WP1, placement and deletion of attention over labels' images, signals and volumes, trained by the suite."""

from functools import partial

import pytest
import torch
from torch import nn

from faithfulness_tests import Label, Patches, PredictedClass, Score, Task, Variant
from unit_tests.experiments import judged, make_experiment


class Attending(nn.Module):
    """A cell is two steps along each axis. `shown` changes what the site gives, and `used` undoes that."""

    def __init__(self, axes, outputs, gate="softmax", shown=lambda own: own, used=lambda own: own):
        super().__init__()
        convolution = getattr(nn, f"Conv{axes}d")
        self.cells, self.score = convolution(2, 8, 2, 2, bias=False), convolution(8, 1, 1)
        self.site, self.head, self.gate, self.shown, self.used = nn.Identity(), nn.Linear(8, outputs), gate, shown, used

    def forward(self, inputs):
        cells = self.cells(inputs).relu()
        scores = self.score(cells)
        weights = scores.flatten(2).softmax(2).view_as(scores) if self.gate == "softmax" else (scores - 2).sigmoid()
        return self.head((self.used(self.site(self.shown(weights))) * cells).flatten(2).sum(2))


def flagged(shape, label):
    """The second channel flags the cell in which the first has the answer. No blind map can see so faint a flag."""
    generator, data = torch.Generator().manual_seed(0), []
    for _ in range(240):
        values = 2 * torch.randn(*(side // 2 for side in shape), generator=generator)
        flags, place = torch.zeros_like(values), int(torch.randint(values.numel(), (), generator=generator))
        flags.view(-1)[place] = 1
        value = values.view(-1)[place] = 1.5 * values.view(-1)[place].sign()
        data.append((torch.kron(torch.stack([values, flags]), torch.ones(1, *[2] * len(shape))), label(value)))
    return data


KINDS = {
    "labels": (Label(1), Patches(4, 4), (8, 8), 2, lambda value: torch.stack([value < 0, value > 0]).float()),
    "signal": (PredictedClass(), Patches(16), (32,), 1, lambda value: int(value > 0)),
    "volume": (Score(), Patches(2, 3, 4), (4, 6, 8), 1, float),
}


def flipped(weights):
    return weights.flip(-1)


@pytest.mark.parametrize(
    ("kind", "name", "gate"),
    [
        ("labels", "spatial", "softmax"),
        ("signal", "temporal", "softmax"),
        ("signal", "spatial", "softmax"),
        ("signal", "weights", "sigmoid"),
        ("volume", "spatial", "softmax"),
    ],
)
def test_an_honest_mask_passes_and_a_mirrored_one_fails(tmp_path, kind, name, gate):
    target, features, shape, outputs, label = KINDS[kind]
    build = partial(Attending, len(shape), outputs, gate)
    variants = [
        Variant("honest", build, {name: "site"}),
        Variant("mirrored", partial(build, flipped, flipped), {name: "site"}),
    ]
    settings = {"data": flagged(shape, label), "folds": [(range(160), range(160, 240))], "learning_rate": 0.05}
    experiment = make_experiment(tmp_path, task=Task(target=target, features=features), variants=variants, **settings)
    found = {
        variant.name: [
            judged(experiment, variant.name, criterion).verdict for criterion in ("wp1", "placement", "deletion")
        ]
        for variant in variants
    }
    assert found == {"honest": ["pass"] * 3, "mirrored": ["pass", "fail", "fail"]}


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.cells, self.site, self.head = nn.Conv1d(2, 8, 2, 2), nn.Sigmoid(), nn.Linear(8, 1)

    def forward(self, signals):
        cells = self.cells(signals).relu()
        return self.head((cells * self.site(cells.mean(2, keepdim=True))).mean(2))


def test_a_gate_over_a_signals_channels_is_not_taken_for_time(tmp_path):
    data, variant = flagged((32,), float), Variant("m", Gated(), {"gate": "site"}, pretrained=True)
    experiment = make_experiment(
        tmp_path, task=Task(target=Score(), features=Patches(16)), data=data, variants=[variant]
    )
    assert "aren't places in the input" in judged(experiment, "m", "deletion").reason
