"""The paper scale's input, optimiser and precision."""

import time

import numpy as np
import pytest
import torch
from torch import nn

from faithfulness_tests.models import training
from faithfulness_tests.settings import Training
from faithfulness_tests.store.checkpoint_files import read_checkpoint
from faithfulness_tests.store.store import file_digest
from tcc_models import build

FRAMES = torch.rand(1, 2, 3, 64, 64, generator=torch.Generator().manual_seed(0))


def paper():
    return build("C-ST", "paper", encoder_weights="random").eval()


@torch.no_grad()
def test_squeezenet_sees_encoded_frames_but_weights_of_release_01_see_linear_ones(tmp_path):
    network = paper()
    torch.testing.assert_close(network.encoder(FRAMES[0]), network.encoder.layers(FRAMES[0] ** (1 / 2.2)))
    torch.save({name: v for name, v in network.state_dict().items() if "exponent" not in name}, tmp_path / "old.pt")
    old = paper()
    old.load_state_dict(read_checkpoint(tmp_path / "old.pt", paper, file_digest(tmp_path / "old.pt"))["state"])
    torch.testing.assert_close(old.encoder(FRAMES[0]), network.encoder.layers(FRAMES[0]))
    saved_again = paper()
    saved_again.load_state_dict(old.state_dict())
    assert torch.equal(saved_again(FRAMES), old(FRAMES))


def test_black_pixels_leave_the_weights_a_finite_gradient():
    network = paper()
    network(FRAMES * (FRAMES > 0.5))[0, 0].backward()
    assert network.encoder.layers[0].weight.grad.isfinite().all()


class Kept:
    state = None

    def load(self):
        return self.state

    def save(self, state):
        self.state = state


def trained(loss=lambda output: output, **settings):
    model, kept = nn.Sequential(nn.Linear(1, 1), nn.BatchNorm1d(1)), Kept()
    inputs = torch.arange(8.0)[:, None]
    settings = Training(epochs=1, batch_size=2, **settings)
    training.train(model, lambda batch: loss(model(inputs[batch])).float().sum(), np.zeros(8), settings, 0, kept)
    return kept.state


def test_one_cycle_gives_rmsprop_no_momentum():
    assert trained(optimizer="rmsprop")["optimizer"]["param_groups"][0]["momentum"] == 0


@pytest.mark.parametrize("slow", [torch.float32, torch.bfloat16])
def test_auto_takes_the_faster_precision_and_leaves_no_trace(monkeypatch, slow):
    clock = [0.0]

    def loss(output):
        clock[0] += 2 if output.dtype == slow else 1
        return output

    monkeypatch.setattr(training, "has_bfloat16", lambda device: True)
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    state = trained(loss, precision="auto")
    assert (state["reduced"], state["model"]["1.num_batches_tracked"]) == (slow == torch.float32, 4)
