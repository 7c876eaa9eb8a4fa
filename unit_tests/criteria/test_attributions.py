"""Each method has a property that it must have, on every network that it runs on."""

import copy
import math
import tempfile
from functools import partial
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from faithfulness_tests import ImageClassification, Variant
from faithfulness_tests.experiments.trainings import trained
from faithfulness_tests.explainers import explainer as explainers
from faithfulness_tests.explainers.methods import attributions, integration
from faithfulness_tests.explainers.methods.by_removal import LIME_SAMPLES
from faithfulness_tests.features.patches import PATCHES, Patches
from faithfulness_tests.papers.digits.networks import build_classifier
from faithfulness_tests.problems import NotApplicable
from unit_tests.experiments import make_experiment, result


class AsInThePaper(ImageClassification):
    follows_its_paper = True


def over_pixels(name):
    """A method that asks the engine, from black, with each feature's weight laid over its patch."""

    def mapped(model, images, labels):
        task = AsInThePaper(features=Patches(7, 7))
        variant = Variant("m", model, explainers=[name], pretrained=True)
        with tempfile.TemporaryDirectory() as folder:
            experiment = make_experiment(Path(folder), task=task, data=[(images[0], 0)], variants=[variant])
            opened = result(experiment, trained, f"m/{name}")
        mask = opened.explain(images, labels, opened.predict(images)[0])["attribution"]
        return mask.values.view(images.shape).float()

    return mapped


METHODS = {
    name: method
    for name, method in explainers.built_in().items()
    if name not in ("attention", "rollout", "gradient-rollout", "occlusion")
}
METHODS |= {name: over_pixels(name) for name in ("shap", "lime")}
METHODS |= {"composite lrp": METHODS["lrp"], "lrp": partial(METHODS["lrp"], task=AsInThePaper())}
IMAGES = torch.rand(2, 1, 28, 28, generator=torch.Generator().manual_seed(0))
LABELS = torch.tensor([3, 8])


class Awkward(nn.Module):
    """A user's network: one in-place ReLU and one convolution used twice, `+=`, and pooling by a method."""

    def __init__(self):
        super().__init__()
        self.stem, self.twice, self.norm = nn.Conv2d(1, 6, 4, 4), nn.Conv2d(6, 6, 3, padding=1), nn.BatchNorm2d(6)
        self.relu, self.head = nn.ReLU(inplace=True), nn.Linear(6, 10)

    def forward(self, x):
        x = self.relu(self.stem(x))
        y = self.norm(self.twice(self.relu(self.twice(x))))
        y += x
        return self.head(self.relu(y).mean((2, 3)))


@pytest.fixture(params=["alexnet", "vgg16", "resnet", "densenet", "awkward"])
def name(request):
    return request.param


@pytest.fixture
def model(name):
    torch.manual_seed(0)
    network = Awkward() if name == "awkward" else build_classifier(name)
    for _ in range(20):  # so that batch norm is no identity
        network(torch.rand(4, 1, 28, 28))
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            nn.init.normal_(module.weight)
            nn.init.normal_(module.bias, std=0.2)
    return network.eval()


def logits(model, images=IMAGES):
    return model(images).gather(1, LABELS[:, None])[:, 0].detach()


def gradient(model, images=IMAGES):
    images = images.clone().requires_grad_()
    return torch.autograd.grad(model(images).gather(1, LABELS[:, None]).sum(), images)[0]


def without_biases(model):
    for key, value in model.state_dict().items():
        if key.endswith(("bias", "running_mean")):
            value.zero_()
    return model


def test_gradients_match_finite_differences(model):
    model, images = model.double(), IMAGES.double()
    step = 1e-7 * torch.randn_like(images)
    expected = logits(model, images + step) - logits(model, images)
    torch.testing.assert_close(
        (attributions.gradients(model, images, LABELS) * step).sum((1, 2, 3)), expected, rtol=1e-3, atol=0
    )


def test_integrated_gradients_sum_to_the_change_in_output(model):
    change = logits(model) - logits(model, 0 * IMAGES)
    found = integration.integrated_gradients(model, IMAGES, LABELS, steps=400)
    torch.testing.assert_close(found.sum((1, 2, 3)), change, rtol=0.02, atol=2e-3 * found.abs().sum().item())


def test_integrated_gradients_that_add_up_at_once_are_captums():
    from captum.attr import IntegratedGradients

    torch.manual_seed(0)
    smooth = nn.Sequential(nn.Flatten(), nn.Linear(IMAGES[0].numel(), 16), nn.Tanh(), nn.Linear(16, 10))
    expected = IntegratedGradients(smooth).attribute(IMAGES, target=LABELS, n_steps=32)
    torch.testing.assert_close(integration.integrated_gradients(smooth, IMAGES, LABELS), expected.float())


class Gate(nn.Module):
    """Its score is a sum, so each column's exact attribution is the change in its own term."""

    def __init__(self, steepness, at):
        super().__init__()
        self.steepness = steepness
        self.at = at
        self.rows = []

    def terms(self, rows):
        return torch.stack([3 * torch.sigmoid(self.steepness * (rows[:, 0] - self.at)), rows[:, 1] ** 2], 1)

    def forward(self, rows):
        self.rows.append(len(rows))
        return self.terms(rows).sum(1, keepdim=True)


@pytest.mark.parametrize(("steepness", "at"), [(300, 0.4), (10_000, 0.4), (100_000, 0.0003)])
def test_integrated_gradients_spend_their_further_steps_where_the_score_leaps(steepness, at):
    """Even steps would need thousands for the last two. The second row never opens the gate, and needs no more."""
    gate = Gate(steepness, at)
    rows = torch.tensor([[1.0, 2.0], [-1.0, 0.5]])
    found = integration.integrated_gradients(gate, rows, torch.zeros(2, dtype=torch.long))
    exact = gate.terms(rows) - gate.terms(0 * rows)
    torch.testing.assert_close(found, exact, rtol=0.12, atol=1e-4)  # 5% of both terms' change may be missed in one
    assert 0 < sum(gate.rows[2:]) <= 80


def test_shapley_values_sum_to_the_change_in_output(model):
    found = METHODS["shap"](model, IMAGES, LABELS).sum((1, 2, 3)) / (28 // PATCHES) ** 2
    torch.testing.assert_close(found, logits(model) - logits(model, 0 * IMAGES), rtol=1e-3, atol=1e-5)


def test_lime_is_exact_once_the_network_is_made_linear(model):
    for parent in list(model.modules()):
        for key, child in parent.named_children():
            if isinstance(child, nn.ReLU):
                setattr(parent, key, nn.Identity())
            elif isinstance(child, nn.MaxPool2d):
                setattr(parent, key, nn.AvgPool2d(child.kernel_size, child.stride, child.padding, child.ceil_mode))
    expected = F.avg_pool2d(gradient(model) * IMAGES, 4) * 16
    found = METHODS["lime"](model, IMAGES, LABELS)[..., ::4, ::4]
    assert (found - expected).norm() < 0.01 * expected.norm()


def test_lime_is_captums(model):
    from captum._utils.models.linear_model import SkLearnRidge
    from captum.attr import Lime

    samples = torch.randint(2, (LIME_SAMPLES, 1, 49), generator=torch.Generator().manual_seed(0))

    def kept(*_, **__):
        yield from samples

    def nearness(_, __, sample, **___):
        return math.exp(-2 * (1 - sample.float().mean()) ** 2)

    patches = torch.arange(49).view(7, 7).repeat_interleave(4, 0).repeat_interleave(4, 1)[None, None]
    expected = Lime(model, SkLearnRidge(alpha=0.01), nearness, kept).attribute(
        IMAGES[1:], target=8, feature_mask=patches, n_samples=len(samples), perturbations_per_eval=len(samples)
    )
    assert (METHODS["lime"](model, IMAGES, LABELS)[1:] - expected).norm() < 1e-3 * expected.norm()


def test_lrp_conserves_relevance_without_biases(model):
    model = without_biases(model).double()
    found = METHODS["lrp"](model, IMAGES.double(), LABELS).sum((1, 2, 3))
    torch.testing.assert_close(found, logits(model, IMAGES.double()), rtol=1e-3, atol=0)


def test_lrp_is_gradient_times_input_as_theory_says_for_relu_networks(model):
    expected = gradient(model) * IMAGES
    assert (METHODS["lrp"](model, IMAGES, LABELS) - expected).norm() < 1e-3 * expected.norm()


def test_lrp_on_a_resnet_is_zennits_own_composite():
    from torchvision.models.resnet import BasicBlock, ResNet
    from zennit.attribution import Gradient
    from zennit.composites import EpsilonPlusFlat
    from zennit.torchvision import ResNetCanonizer

    torch.manual_seed(0)
    model = ResNet(BasicBlock, [1, 1, 1, 1], num_classes=4).eval()
    for norm in model.modules():
        if isinstance(norm, nn.BatchNorm2d):
            nn.init.normal_(norm.weight, 0.5)  # so that some are negative
            nn.init.normal_(norm.bias, std=0.1)
    image = torch.randn(1, 3, 48, 48)
    ours = METHODS["composite lrp"](model, image, torch.tensor([2]))
    with Gradient(model, EpsilonPlusFlat(canonizers=[ResNetCanonizer()])) as attributor:
        _, theirs = attributor(image, lambda logits: logits * torch.eye(4)[2])
    assert (ours - theirs).norm() < 0.01 * theirs.norm()
    assert (ours - METHODS["lrp"](model, image, torch.tensor([2]))).norm() > 0.5 * theirs.norm()


def test_lrp_without_convolutions_keeps_the_epsilon_rule_since_a_flat_one_would_mark_every_column_alike():
    model = nn.Sequential(nn.Flatten(), nn.Linear(784, 8), nn.ReLU(), nn.Linear(8, 10))
    torch.testing.assert_close(METHODS["composite lrp"](model, IMAGES, LABELS), gradient(model) * IMAGES)


def test_smoothgrad_is_the_gradient_of_the_model_smoothed_by_its_noise():
    """For Gaussian noise of deviation s, the mean gradient of x³ is 3x² + 3s²."""

    class Cube(nn.Module):
        def forward(self, values):
            return (values**3).sum(1, keepdim=True)

    values = torch.zeros(1, 4000).index_fill(1, torch.tensor([0]), 10.0)
    smoothed = METHODS["smoothgrad"](Cube(), values, torch.tensor([0]))
    assert smoothed[0, 1:].mean().item() == pytest.approx(3 * (0.15 * 10) ** 2, rel=0.02)


def test_lrp_refuses_what_it_has_no_rule_for():
    with pytest.raises(NotApplicable, match="Tanh"):
        METHODS["lrp"](nn.Sequential(nn.Flatten(), nn.Tanh(), nn.Linear(784, 10)), IMAGES, LABELS)


def test_grad_cam_follows_its_definition(model, name):
    if name == "awkward":
        pytest.skip("it can't be cut in two; CAM checks it")
    cut = next(k for k, layer in enumerate(model) if isinstance(layer, nn.Flatten | nn.AdaptiveAvgPool2d))
    maps = model[:cut](IMAGES).detach()
    expected = F.relu((gradient(model[cut:], maps).mean((2, 3), keepdim=True) * maps).sum(1, keepdim=True))
    assert min(maps.shape[2:]) >= 4
    torch.testing.assert_close(
        attributions.grad_cam(model, IMAGES, LABELS), F.interpolate(expected, 28, mode="bilinear")
    )


def test_cam_matches_grad_cam_on_a_pooled_linear_head(model, name):
    if name in ("alexnet", "vgg16"):
        with pytest.raises(NotApplicable, match="global average pooling"):
            attributions.cam(model, IMAGES, LABELS)
        return
    images, labels = IMAGES[:1].expand(10, -1, -1, -1), torch.arange(10)
    found, cells = attributions.cam(model, images, labels), 49 if name == "awkward" else 16
    assert found.max() > 0
    torch.testing.assert_close(found, cells * attributions.grad_cam(model, images, labels))


@pytest.mark.parametrize("method", METHODS)
def test_a_map_ignores_its_batch_and_leaves_the_model_alone(model, name, method):
    if method == "cam" and name in ("alexnet", "vgg16"):
        pytest.skip("CAM doesn't apply")
    model.train()
    before = copy.deepcopy(model.state_dict())
    together, alone = METHODS[method](model, IMAGES, LABELS), METHODS[method](model, IMAGES[1:], LABELS[1:])
    assert together.shape == IMAGES.shape
    assert (together[1:] - alone).norm() <= 5e-3 * alone.norm()
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert not any(m._forward_hooks or m._forward_pre_hooks or m._backward_hooks for m in model.modules())


@pytest.mark.parametrize("network", ["alexnet", "vgg16", "resnet", "densenet"])
def test_torchvisions_networks_are_explained_too(network):
    torch.manual_seed(0)
    model, image = build_classifier(network, "paper").eval(), IMAGES[:1].clone().requires_grad_()
    expected = torch.autograd.grad(model(image)[0, 3], image)[0] * image
    assert (METHODS["lrp"](model, IMAGES[:1], LABELS[:1]) - expected).norm() < 0.01 * expected.norm()
    found = attributions.grad_cam(model, IMAGES[:1], LABELS[:1])
    assert found.shape == image.shape
    if network in ("resnet", "densenet"):
        torch.testing.assert_close(attributions.cam(model, IMAGES[:1], LABELS[:1]), 49 * found, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("explainer", ["grad-cam", "gradient-rollout"])
def test_a_model_is_traced_once_however_many_batches_it_explains(explainer, tmp_path, monkeypatch):
    import timm

    from faithfulness_tests import ImageClassification, Study, Variant
    from faithfulness_tests.experiments.trainings import trained
    from faithfulness_tests.sites.tracing.trace import Trace
    from unit_tests.experiments import experiment_of, result

    network = timm.models.VisionTransformer(16, 4, num_classes=3, embed_dim=8, depth=2, num_heads=2)
    variant = Variant("net", network, explainers=[explainer], pretrained=True, max_batch=2)
    study = Study(
        task=ImageClassification(), data=[(torch.rand(3, 16, 16), None) for _ in range(8)], variants=[variant]
    )
    model, traces, begin = result(experiment_of(study, tmp_path), trained, f"net/{explainer}"), [], Trace.__init__
    monkeypatch.setattr(Trace, "__init__", lambda *given, **named: traces.append(begin(*given, **named)))
    assert (len(list(model.batches())), len(traces)) == (4, 1)
