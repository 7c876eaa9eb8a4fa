"""The attribution methods on networks that were written with no thought of them."""

import threading

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import prune
from torch.utils.checkpoint import checkpoint
from torchvision import models

from faithfulness_tests.sites.lending import borrowed
from unit_tests.criteria.test_attributions import IMAGES, LABELS, METHODS, gradient


class Net(nn.Module):
    """Seven channels on 7×7 cells, so that no shape tells the axes apart."""

    def __init__(self, pool=lambda x: F.relu(x).mean((2, 3)), call=lambda layer, x: layer(x)):
        super().__init__()
        torch.manual_seed(0)
        self.conv, self.head, self.pool, self.call = nn.Conv2d(1, 7, 4, 4), nn.Linear(7, 10), pool, call

    def forward(self, images):
        return self.head(self.pool(self.call(self.conv, images)))


def in_place(x):
    x.relu_()
    return x.mean((2, 3))


def enlarged(maps):
    return F.interpolate(maps.relu(), 28, mode="bilinear")


@pytest.mark.parametrize(
    "pool",
    [
        lambda x: F.relu(x).mean((2, 3)),
        in_place,
        lambda x: x.permute(0, 2, 3, 1).contiguous().relu().mean((1, 2)),
        lambda x: x.transpose(1, 3).relu().mean((1, 2)),
        lambda x: x.relu().flatten(2).mean(2),
    ],
    ids=["function", "in place", "channels last", "transposed", "flattened"],
)
def test_one_function_has_one_class_activation_map(pool):
    model = Net(pool)
    expected = enlarged((model.head.weight[LABELS, :, None, None] * model.conv(IMAGES).relu()).sum(1, keepdim=True))
    torch.testing.assert_close(METHODS["cam"](model, IMAGES, LABELS), expected)
    torch.testing.assert_close(49 * METHODS["grad-cam"](model, IMAGES, LABELS), expected)


def test_grad_cam_of_a_vision_transformer_takes_the_tokens_before_the_last_attention():
    torch.manual_seed(0)
    model, images, kept = (
        models.VisionTransformer(28, 7, 2, 2, 8, 8, num_classes=10).eval(),
        IMAGES.repeat(1, 3, 1, 1),
        [],
    )
    nn.init.normal_(model.heads.head.weight)
    with model.encoder.layers[-1].ln_1.register_forward_hook(lambda _, __, tokens: kept.append(tokens)):
        score = model(images).gather(1, LABELS[:, None]).sum()
    weights = torch.autograd.grad(score, kept)[0][:, 1:].mean(1, keepdim=True)
    expected = enlarged((weights * kept[0][:, 1:]).sum(2).view(2, 1, 4, 4))
    assert expected.any()
    torch.testing.assert_close(METHODS["grad-cam"](model, images, LABELS), expected)


def with_lock(model):
    model.lock = threading.Lock()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "change",
    [
        lambda model: nn.utils.weight_norm(model.conv),
        lambda model: prune.identity(model.conv, "weight"),
        with_lock,
        lambda model: nn.utils.parametrizations.weight_norm(model.conv),
    ],
    ids=["weight_norm", "pruned", "lock", "parametrized"],
)
def test_a_model_that_cannot_be_deep_copied(method, change):
    model = Net()
    expected = METHODS[method](model, IMAGES, LABELS)
    change(model)
    assert (METHODS[method](model, IMAGES, LABELS) - expected).norm() < 1e-3 * expected.norm()


@pytest.mark.parametrize("method", ["gradients", "grad-cam"])
@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpointing(method, reentrant):
    model = Net(call=lambda layer, x: checkpoint(layer, x, use_reentrant=reentrant))
    torch.testing.assert_close(METHODS[method](model, IMAGES, LABELS), METHODS[method](Net(), IMAGES, LABELS))


@pytest.mark.parametrize("method", ["gradients", "integrated-gradients"])
def test_a_recurrent_network_is_differentiated_without_cudnn(method):
    model, enabled = Net(lambda x: model.rnn(x.flatten(2).mT)[0][:, -1]), []
    model.rnn = nn.LSTM(7, 7, batch_first=True)
    model.rnn.register_forward_pre_hook(lambda *_: enabled.append(torch.backends.cudnn.enabled))
    METHODS[method](model, IMAGES, LABELS)
    assert (set(enabled), torch.backends.cudnn.enabled) == ({False}, True)


def test_nothing_that_a_method_does_outlasts_it():
    model = nn.Sequential(Net(), nn.BatchNorm1d(10), nn.Dropout()).eval()
    before = gradient(model)
    with borrowed(model):
        model.train()(IMAGES)
        model[0].head.weight.data.zero_()
        model[0].conv.register_forward_hook(lambda _, __, output: -output)
        nn.modules.module.register_module_forward_hook(lambda _, __, output: 2 * output)
        nn.utils.parametrizations.weight_norm(model[0].conv)
        model[2], model[0].pool = nn.Tanh(), None
        model.double().requires_grad_(False)
        torch.set_grad_enabled(False)
    assert torch.equal(gradient(model), before)
    assert all(parameter.requires_grad for parameter in model.parameters())
