"""A large model may get faster kernels, which compute the same and never round."""

from contextlib import nullcontext

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from transformers.activations import NewGELUActivation

from faithfulness_tests.engine import kernels
from faithfulness_tests.engine.kernels import fast_kernels
from faithfulness_tests.sites.attention import scaled_dot_product
from faithfulness_tests.sites.calls import Watch

LARGE = nn.Linear(2500, 2500, device="meta")


@pytest.fixture(autouse=True)
def as_on_an_amd_cpu(monkeypatch):
    monkeypatch.setattr(kernels, "has_bfloat16", lambda device: True)
    monkeypatch.setattr(torch.cpu, "_is_amx_tile_supported", lambda: False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    kernels._rounds_nothing.cache_clear()
    yield
    kernels._rounds_nothing.cache_clear()
    torch.set_float32_matmul_precision("highest")


def precision_for(model):
    with fast_kernels(model):
        return torch.get_float32_matmul_precision()


@pytest.mark.parametrize("rows", [1, 20, 640])
def test_outputs_and_gradients_keep_the_precision_of_float32(monkeypatch, rows):
    monkeypatch.undo()  # this machine's own CPU decides
    torch.manual_seed(0)
    layer = nn.Linear(768, 1024)
    inputs = torch.randn(rows, 768, requires_grad=True)
    with fast_kernels(LARGE):
        outputs = layer(inputs)
        [gradient] = torch.autograd.grad(outputs, inputs, outputs)
    exact = layer.double()(inputs.double())
    torch.testing.assert_close(outputs.double(), exact, rtol=0, atol=2e-5)
    torch.testing.assert_close(gradient.double(), exact @ layer.weight, rtol=0, atol=2e-5)


def test_only_a_large_model_takes_them_and_a_fault_leaves_torch_as_it_was(monkeypatch):
    monkeypatch.setattr(kernels, "FULL_PRECISION", 1)  # whatever this machine's CPU does
    assert (precision_for(LARGE), precision_for(nn.Linear(8, 8))) == ("medium", "highest")
    with pytest.raises(ZeroDivisionError), fast_kernels(LARGE):
        raise ZeroDivisionError
    assert torch.get_float32_matmul_precision() == "highest"


@pytest.mark.parametrize(("owner", "name"), [(torch.cuda, "is_available"), (torch.cpu, "_is_amx_tile_supported")])
def test_a_machine_that_would_round_keeps_the_plain_way(monkeypatch, owner, name):
    monkeypatch.setattr(kernels, "FULL_PRECISION", 1)
    monkeypatch.setattr(owner, name, lambda: True)
    assert precision_for(LARGE) == "highest"


@pytest.mark.parametrize("is_rounded", [True, False])
def test_a_library_that_rounds_all_the_same_is_found_out(monkeypatch, is_rounded):
    monkeypatch.setattr(kernels, "_allowing_less", lambda: torch.autocast("cpu") if is_rounded else nullcontext())
    assert kernels._rounds_nothing() is not is_rounded


def test_the_users_own_precision_stays():
    torch.set_float32_matmul_precision("high")
    assert precision_for(LARGE) == "high"
    assert torch.get_float32_matmul_precision() == "high"


@pytest.fixture
def unfused(monkeypatch):
    """It lists the shapes of the queries whose attention is taken apart."""
    monkeypatch.setattr(kernels, "FULL_PRECISION", 1)
    monkeypatch.setattr(kernels, "_allowing_less", nullcontext)  # under which another CPU would round
    shapes = []

    def noting(visit, query, *args, **kwargs):
        shapes.append(query.shape)
        return scaled_dot_product(visit, query, *args, **kwargs)

    monkeypatch.setattr(kernels, "scaled_dot_product", noting)
    return shapes


def with_gradient(function, values):
    values = values.clone().requires_grad_()
    outputs = function(values)
    return outputs, torch.autograd.grad(outputs.square().sum(), values)[0]


BLIND_ROW = torch.arange(7)[:, None] > torch.arange(7)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"is_causal": True, "scale": 1.0},
        {"attn_mask": BLIND_ROW},
        {"attn_mask": BLIND_ROW.float().log()},
        {"attn_mask": torch.linspace(-3, 3, 4 * 49).view(7, 7, 4).permute(2, 0, 1)},
    ],
)
@pytest.mark.parametrize("key_heads", [4, 2])
def test_unfused_attention_gives_torchs_outputs_and_gradients(unfused, options, key_heads):
    def attend(values):
        keys = values[:, :key_heads].flip(2)
        return F.scaled_dot_product_attention(values, keys, keys + 1, enable_gqa=key_heads < 4, **options)

    values = torch.randn(2, 4, 7, 8, generator=torch.Generator().manual_seed(0))
    with fast_kernels(LARGE):
        fast = with_gradient(attend, values)
    assert unfused == [values.shape]
    torch.testing.assert_close(fast, with_gradient(attend, values), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("shape", "dropout"), [((1, 1, 513, 2), 0), ((40, 1, 500, 2), 0), ((1, 1, 4, 2), 0.5)])
def test_a_long_text_and_dropout_keep_the_fused_kernel(unfused, shape, dropout):
    values = torch.ones(shape)
    with fast_kernels(LARGE):
        F.scaled_dot_product_attention(values, values, values, dropout_p=dropout)
    assert not unfused


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_attention_still_works_under_vmap(unfused):
    def attend(values):
        return F.scaled_dot_product_attention(values, values, values, is_causal=True)

    values = torch.randn(3, 1, 2, 5, 4, generator=torch.Generator().manual_seed(0))
    with fast_kernels(LARGE):
        fast = torch.vmap(attend)(values)
    torch.testing.assert_close(fast, torch.stack([attend(row) for row in values]))


def test_a_site_sees_the_calls_that_the_model_makes(unfused):
    """The softmax and the sigmoid of the faster kernels must not be counted among the model's own."""
    seen = []
    values = torch.ones(1, 1, 3, 2)
    with fast_kernels(LARGE), Watch(LARGE, ["sigmoid"], [lambda call: seen.append(call.function)]):
        F.scaled_dot_product_attention(values, values, NewGELUActivation()(values))
    assert (seen, len(unfused)) == (["attention"], 1)


def test_the_faster_gelu_is_that_of_transformers(unfused):
    values = torch.linspace(-30, 30, 601)
    own_forward = NewGELUActivation.forward
    with fast_kernels(LARGE):
        fast = with_gradient(NewGELUActivation(), values)
    assert NewGELUActivation.forward is own_forward
    exact = with_gradient(NewGELUActivation(), values.double())
    torch.testing.assert_close(fast, exact, rtol=1e-5, atol=1e-6, check_dtype=False)
