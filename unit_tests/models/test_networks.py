import pytest
import torch
from torch.nn import functional as F

from benchmarks.plain import plain_forward
from faithfulness_tests import ColourConstancy
from faithfulness_tests.problems import BadInput
from tcc_models import build
from tcc_models.augmentation import augment
from tcc_models.convolution import SameConv
from tcc_models.variants import DESIGNS


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def paper(name, **options):
    return build(name, "paper", encoder_weights="random", **options)


def cell_states(network, frames):
    """The features that go into the ConvLSTM and come out of it, [frames or 1, C, h, w] each."""
    seen = []
    network.encoder.register_forward_hook(lambda _, __, output: seen.append(output))
    cell = network.lstm.cell
    network.lstm.cell = lambda *arguments: (result := cell(*arguments), seen.append(result[0]))[0]
    network._rescaled = lambda mask: mask  # one factor for the whole sequence, after the site
    with torch.no_grad():
        network.eval()(frames)
    return seen[0], seen[-1]


@pytest.mark.parametrize("name", [name for name, design in DESIGNS.items() if design.spatial])
@pytest.mark.parametrize("twin", [True, False])
def test_only_a_spatial_twins_patches_are_independent(name, twin):
    frames = torch.rand(1, 3, 3, 32, 32)
    other = torch.rand_like(frames)
    other[..., 8:12, 8:12] = frames[..., 8:12, 8:12]
    network = build(name, twin=twin)
    if name == "C-ST":  # a frame's weight is the mean over its patches, and comes in only when frames are pooled
        network.temporal.register_forward_hook(lambda _, __, weights: torch.ones_like(weights))
    for first, second in zip(cell_states(network, frames), cell_states(network, other), strict=True):
        assert torch.allclose(first[..., 2, 2], second[..., 2, 2], atol=1e-6) == twin


@pytest.mark.parametrize("name", [name for name, design in DESIGNS.items() if design.temporal])
@pytest.mark.parametrize("twin", [True, False])
def test_only_a_temporal_twins_frames_are_independent(name, twin):
    frames = torch.rand(1, 3, 3, 32, 32)
    other = torch.cat([torch.rand(1, 2, 3, 32, 32) ** 3, frames[:, 2:]], dim=1)
    network = build(name, twin=twin)
    assert torch.allclose(cell_states(network, frames)[1][-1], cell_states(network, other)[1][-1], atol=1e-6) == twin


def test_a_paper_twins_cell_sees_only_its_patch():
    frames = torch.rand(1, 1, 3, 127, 127)
    other = torch.rand_like(frames)
    other[..., 32:63, 32:63] = frames[..., 32:63, 32:63]
    network = paper("A-S", twin=True)
    for first, second in zip(cell_states(network, frames), cell_states(network, other), strict=True):
        assert torch.allclose(first[..., 2, 2], second[..., 2, 2], atol=1e-5)


@pytest.mark.parametrize("name", DESIGNS)
@pytest.mark.parametrize("twin", [True, False])
def test_black_frames_give_no_nan(name, twin):
    network = build(name, twin=twin)
    ColourConstancy.target.distance(network(torch.zeros(2, 3, 3, 32, 32)), torch.ones(2, 3)).sum().backward()
    assert {bool(each.grad.isfinite().all()) for each in network.parameters() if each.grad is not None} == {True}


@pytest.mark.parametrize(
    ("name", "count"), [("A-S", 10_785_028), ("C-S", 3_972_935), ("C-T", 3_972_935), ("C-ST", 3_972_935)]
)
def test_parameter_counts_are_the_authors(name, count):
    assert sum(parameter.numel() for parameter in paper(name).parameters()) == count


@pytest.mark.parametrize("name", DESIGNS)
@pytest.mark.parametrize("twin", [False, True])
def test_every_variant_takes_a_training_step_at_512(name, twin):
    network, shapes = paper(name, twin=twin), []
    if DESIGNS[name].spatial:
        network.spatial.register_forward_hook(lambda _, __, mask: shapes.append(mask.shape))
    before = network.encoder.layers[0].weight.clone()
    optimizer = torch.optim.RMSprop(network.parameters(), 3e-5)
    ColourConstancy.target.distance(network(augment(torch.rand(1, 2, 3, 512, 512))), torch.rand(1, 3)).sum().backward()
    optimizer.step()
    after = network.encoder.layers[0].weight
    assert after.isfinite().all()
    assert not torch.equal(before, after)
    assert shapes == [(2, 1, 31, 31)] * bool(DESIGNS[name].spatial)


@pytest.mark.parametrize("name", ["A-ST", "C-ST"])
def test_the_tuned_path_matches_the_plain_equations(name):
    network, frames, lights = paper(name), torch.rand(2, 3, 3, 112, 112), torch.rand(2, 3)
    for module in network.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
    outputs = network(frames), plain_forward(network, frames)
    torch.testing.assert_close(*outputs, atol=1e-5, rtol=1e-4)
    angle = ColourConstancy.target.distance
    tuned, plain = (torch.autograd.grad(angle(o, lights).sum(), list(network.parameters())) for o in outputs)
    largest = max(gradient.norm() for gradient in plain)
    for ours, theirs in zip(tuned, plain, strict=True):
        assert (ours - theirs).norm() <= 1e-2 * theirs.norm() + 1e-6 * largest


@pytest.mark.parametrize("kernel", [3, 5, 6])
def test_winograd_matches_a_direct_convolution(kernel):
    convolution, x = SameConv(128, 6, kernel), torch.randn(2, 128, 9, 14, requires_grad=True)
    direct = F.conv2d(x, convolution.weight, convolution.bias, padding=kernel // 2)[:, :, :9, :14]
    torch.testing.assert_close(convolution(x), direct, atol=2e-4, rtol=0)
    for ours, theirs in zip(
        *(torch.autograd.grad(y.sin().sum(), [x, convolution.weight]) for y in (convolution(x), direct)), strict=True
    ):
        assert (ours - theirs).norm() < 1e-4 * theirs.norm()


@pytest.mark.parametrize("name", ["A-ST", "C-ST"])
def test_bfloat16_gives_nearly_the_same_estimate(name):
    network, frames = paper(name).eval(), torch.rand(1, 2, 3, 64, 64)
    with torch.autocast("cpu", torch.bfloat16):
        reduced = network(frames)
    assert ColourConstancy.target.distance(reduced, network(frames)) < 0.5


def test_encoder_weights_come_from_a_named_file(tmp_path):
    from torchvision.models import squeezenet1_1

    state = squeezenet1_1().state_dict()
    torch.save(state, tmp_path / "squeezenet.pth")
    network = build("B", "paper", encoder_weights=tmp_path / "squeezenet.pth")
    assert torch.equal(network.encoder.layers[0].weight, state["features.0.weight"])


def test_without_imagenet_weights_the_paper_scale_stops(monkeypatch):
    def offline(*_, **__):
        raise OSError("no network")

    monkeypatch.setattr("torchvision.models._api.load_state_dict_from_url", offline)
    with pytest.raises(BadInput, match=r"no network.*--faithfulness-encoder-weights"):
        build("B", "paper")


def test_augmentation_moves_all_frames_of_a_sequence_alike_and_keeps_colour():
    colour = torch.tensor([1.0, 0.5, 0.25])[:, None, None]
    frames = (torch.rand(1, 1, 1, 32, 32) * colour).expand(2, 3, -1, -1, -1)
    moved = augment(frames)
    assert torch.equal(moved[:, 0], moved[:, 2])
    assert not torch.allclose(moved[0], moved[1])
    torch.testing.assert_close(moved, moved[:, :, :1] * colour)


def test_augmentation_keeps_its_precision_under_bfloat16():
    frames = torch.rand(1, 1, 3, 512, 512)
    torch.manual_seed(1)
    expected = augment(frames)
    torch.manual_seed(1)
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(augment(frames), expected)
