"""Checkpoints as people save them."""

import argparse
import os
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file, save_model
from torch import nn

from faithfulness_tests.problems import BadInput
from faithfulness_tests.store.checkpoint_files import read_checkpoint
from faithfulness_tests.store.store import file_digest


def build():
    return nn.Sequential(nn.Linear(2, 2), nn.Sequential(nn.BatchNorm1d(2)))


def tied():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    model[1].weight = model[0].weight
    return model


def read(path, build=build):
    model = build()
    model.load_state_dict(read_checkpoint(path, build, file_digest(path))["state"])
    return model


def prefixed(prefix, model):
    return {prefix + name: value for name, value in model.state_dict().items()}


class AttributeDict(dict):
    __module__ = "lightning.fabric.utilities.data"


def lightning(model):
    return {"state_dict": prefixed("net.", model) | {"loss.weight": torch.ones(3)}, "hyper_parameters": {"lr": 0.1}}


SAVED = {
    "compiled": lambda model: torch.compile(model).state_dict(),
    "partly compiled": lambda model: nn.Sequential(model[0], torch.compile(model[1])).state_dict(),
    "compiled in parallel": lambda model: {"model": prefixed("module._orig_mod.", model)},
    "lightning": lightning,
    "numpy": lambda model: {
        "model": model.state_dict(),
        "best": np.float64(2),
        "epoch": np.int32(1),
        "curve": np.ones(3),
    },
    "arguments": lambda model: {
        "model": model.state_dict(),
        "args": argparse.Namespace(lr=np.float32(1), out=Path("a")),
    },
}


@pytest.mark.parametrize("name", SAVED)
def test_the_weights_are_found(tmp_path, name):
    model = build()
    torch.save(SAVED[name](model), tmp_path / "saved.ckpt")
    torch.testing.assert_close(read(tmp_path / "saved.ckpt").state_dict(), model.state_dict())


def test_lightnings_own_dictionary_needs_no_lightning(tmp_path, monkeypatch):
    model = build()
    with monkeypatch.context() as patch:
        for module in ("lightning", "lightning.fabric", "lightning.fabric.utilities", AttributeDict.__module__):
            patch.setitem(sys.modules, module, argparse.Namespace(AttributeDict=AttributeDict))
        torch.save(lightning(model) | {"hyper_parameters": AttributeDict(lr=0.1)}, tmp_path / "saved.ckpt")
    torch.testing.assert_close(read(tmp_path / "saved.ckpt").state_dict(), model.state_dict())


def test_safetensors_under_any_name_and_with_tied_weights(tmp_path):
    plain, shared = build(), tied()
    save_file(plain.state_dict(), tmp_path / "plain.bin")
    save_model(shared, tmp_path / "tied.safetensors")
    torch.testing.assert_close(read(tmp_path / "plain.bin").state_dict(), plain.state_dict())
    torch.testing.assert_close(read(tmp_path / "tied.safetensors", tied).state_dict(), shared.state_dict())


def test_a_plain_checkpoint_fits_a_compiled_model(tmp_path):
    model = build()
    torch.save(model.state_dict(), tmp_path / "saved.pt")
    assert torch.equal(read(tmp_path / "saved.pt", lambda: torch.compile(build()))._orig_mod[0].weight, model[0].weight)


def test_two_models_in_one_file_are_not_guessed_between(tmp_path):
    torch.save(prefixed("net.", build()) | prefixed("ema.", build()), tmp_path / "saved.pt")
    with pytest.raises(BadInput, match=r"under ema\., net\."):
        read(tmp_path / "saved.pt")


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: argparse.Namespace(x=x), lambda x: np.array([x], object)])
def test_no_pickle_is_run(tmp_path, wrap):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"model": build().state_dict(), "extra": wrap(Marker())}, tmp_path / "saved.pt")
    with pytest.raises(BadInput, match="can't be read as weights"):
        read(tmp_path / "saved.pt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("save", [torch.save, save_file])
def test_a_truncated_file(tmp_path, save):
    save(build().state_dict(), tmp_path / "saved")
    (tmp_path / "saved").write_bytes((tmp_path / "saved").read_bytes()[:-9])
    with pytest.raises(BadInput, match="can't be read as weights"):
        read(tmp_path / "saved")
