"""A large model's matrix products may go to another library, but are never rounded."""

from contextlib import nullcontext

import pytest
import torch
from torch import nn

from faithfulness_tests.engine import products
from faithfulness_tests.engine.products import fast_products

LARGE = nn.Linear(2500, 2500, device="meta")


@pytest.fixture(autouse=True)
def as_on_an_amd_cpu(monkeypatch):
    monkeypatch.setattr(products, "has_bfloat16", lambda device: True)
    monkeypatch.setattr(torch.cpu, "_is_amx_tile_supported", lambda: False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    products._rounds_nothing.cache_clear()
    yield
    products._rounds_nothing.cache_clear()
    torch.set_float32_matmul_precision("highest")


def precision_for(model):
    with fast_products(model):
        return torch.get_float32_matmul_precision()


@pytest.mark.parametrize("rows", [1, 20, 640])
def test_outputs_and_gradients_keep_the_precision_of_float32(monkeypatch, rows):
    monkeypatch.undo()  # this machine's own CPU decides
    torch.manual_seed(0)
    layer = nn.Linear(768, 1024)
    inputs = torch.randn(rows, 768, requires_grad=True)
    with fast_products(LARGE):
        outputs = layer(inputs)
        [gradient] = torch.autograd.grad(outputs, inputs, outputs)
    exact = layer.double()(inputs.double())
    torch.testing.assert_close(outputs.double(), exact, rtol=0, atol=2e-5)
    torch.testing.assert_close(gradient.double(), exact @ layer.weight, rtol=0, atol=2e-5)


def test_only_a_large_model_takes_them_and_a_fault_leaves_torch_as_it_was(monkeypatch):
    monkeypatch.setattr(products, "FULL_PRECISION", 1)  # whatever this machine's CPU does
    assert (precision_for(LARGE), precision_for(nn.Linear(8, 8))) == ("medium", "highest")
    with pytest.raises(ZeroDivisionError), fast_products(LARGE):
        raise ZeroDivisionError
    assert torch.get_float32_matmul_precision() == "highest"


@pytest.mark.parametrize(("owner", "name"), [(torch.cuda, "is_available"), (torch.cpu, "_is_amx_tile_supported")])
def test_a_machine_that_would_round_keeps_the_plain_way(monkeypatch, owner, name):
    monkeypatch.setattr(products, "FULL_PRECISION", 1)
    monkeypatch.setattr(owner, name, lambda: True)
    assert precision_for(LARGE) == "highest"


@pytest.mark.parametrize("is_rounded", [True, False])
def test_a_library_that_rounds_all_the_same_is_found_out(monkeypatch, is_rounded):
    monkeypatch.setattr(products, "_allowing_less", lambda: torch.autocast("cpu") if is_rounded else nullcontext())
    assert products._rounds_nothing() is not is_rounded


def test_the_users_own_precision_stays():
    torch.set_float32_matmul_precision("high")
    assert precision_for(LARGE) == "high"
    assert torch.get_float32_matmul_precision() == "high"
