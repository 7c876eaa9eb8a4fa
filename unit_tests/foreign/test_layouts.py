"""Where cells lie, against networks whose layout is known by hand."""

from functools import partial

import pytest
import timm
import torch
import transformers
from torch import nn
from torch.nn import functional as F

from benchmarks.architectures import checks, families
from faithfulness_tests import ImageClassification, Patches, PredictedClass, Task, TextClassification, Variant
from faithfulness_tests.data.inputs import call
from faithfulness_tests.experiments.trainings import trained
from faithfulness_tests.experiments.trials import job_of
from faithfulness_tests.explainers.feature_maps import located
from faithfulness_tests.explainers.methods.attention_maps import keys_of
from faithfulness_tests.explainers.methods.attributions import grad_cam
from faithfulness_tests.harness.published import _last_attention
from faithfulness_tests.problems import NotApplicable
from faithfulness_tests.sites.lending import prepared
from faithfulness_tests.sites.masks import random
from unit_tests.experiments import make_experiment
from unit_tests.foreign.test_site_forms import Calling

GRID, LABELS = (3, 5), torch.tensor([0, 1, 0])
IMAGES = torch.randn(3, 3, 14, 21, generator=torch.Generator().manual_seed(0))  # no multiple of a patch
TEXTS = ["the kettle boils fast", "its lid broke after"]


def opened(folder, network, explainer=None, sites=None, task=None, data=TEXTS):
    """`network` may be a whole variant."""
    explainers = [explainer] if explainer else []
    is_given = isinstance(network, Variant)
    variant = network if is_given else Variant("m", network, sites or {}, explainers=explainers, pretrained=True)
    task = task or TextClassification(families.tokenizer())
    experiment = make_experiment(folder, task=task, data=[(each, None) for each in data], variants=[variant])
    job = job_of(experiment, trained, [*experiment.study.explanations][-1], 0)
    job.check()
    return job.open(None)


def others(tokens, count):
    return tokens.new_ones(len(tokens), count, tokens.shape[2])


# From the map [N, 15, 3, 5] to how a network holds it: as many channels as cells, and as many samples as rows.
HELD = {
    "channels last": lambda maps: maps.permute(0, 2, 3, 1),
    "tokens": lambda maps: maps.flatten(2).mT,
    "tokens along the last axis": lambda maps: maps.flatten(2),
    "tokens column by column": lambda maps: maps.mT.flatten(2).mT,
    "the batch second": lambda maps: maps.flatten(2).permute(2, 0, 1),
    "mirrored": lambda maps: maps.flip(3),
    "after five other tokens": lambda maps: torch.cat([others(maps.flatten(2).mT, 5), maps.flatten(2).mT], 1),
    "around another token": lambda maps: torch.cat(
        [(tokens := maps.flatten(2).mT)[:, :7], tokens.mean(1, keepdim=True).detach(), tokens[:, 7:]], 1
    ),
    "shuffled": lambda maps: maps.flatten(2).mT[:, torch.arange(15) * 4 % 15],
}


@pytest.mark.parametrize("held", HELD)
def test_grad_cam_in_any_layout(held):
    torch.manual_seed(0)
    stem, hold = nn.Conv2d(3, 15, 4, 4), HELD[held]
    head = nn.Linear(hold(stem(IMAGES)).numel() // 3, 2)

    def scores(maps):
        return head((maps.transpose(0, 1) if held == "the batch second" else maps).flatten(1))

    last = stem(IMAGES).tanh()  # since tanh acts on each number alone, it may as well come first
    gradient = torch.autograd.grad(scores(hold(last)).gather(1, LABELS[:, None]).sum(), last)[0]
    expected = F.relu((gradient.mean((2, 3), keepdim=True) * last).sum(1, keepdim=True))
    model = Calling(lambda self, x: scores(hold(self.stem(x)).tanh()), stem=stem, head=head)
    torch.testing.assert_close(grad_cam(model, IMAGES, LABELS), F.interpolate(expected, (14, 21), mode="bilinear"))


@pytest.mark.parametrize("mode", ["zeros", "reflect", "replicate", "circular"])
def test_padding_moves_no_cell(mode):
    model = nn.Sequential(nn.Conv2d(3, 4, 4, 4), nn.Conv2d(4, 4, 3, padding=1, padding_mode=mode), nn.Flatten())
    found = located(model.requires_grad_(False), IMAGES, None, None)
    assert (found.source, found.places.cells) == ("the output of layer 1 (3×5 cells)", ())


@pytest.mark.parametrize(
    ("forward", "reason"),
    [
        (lambda self, x: self.stem(x[..., :8]).mean((2, 3)), "over the whole input"),
        (lambda self, x: self.deep(self.stem(x).flatten(2).sort(2).values.mT).mean(1), "most of the network comes"),
    ],
)
def test_a_map_that_would_mislead_is_not_read(forward, reason):
    deep = nn.Sequential(*(nn.Linear(4, 4) for _ in range(20)))
    with pytest.raises(NotApplicable, match=reason):
        grad_cam(Calling(forward, stem=nn.Conv2d(3, 4, 4, 4), deep=deep), IMAGES, LABELS)


def test_a_map_that_only_unread_tokens_draw_on_is_passed_over():
    def forward(self, x):
        maps = self.stem(x)
        tokens = torch.cat([maps.mean((2, 3))[..., None], self.unread(maps).flatten(2)], 2)
        return tokens[..., 0]

    model = Calling(forward, stem=nn.Conv2d(3, 4, 4, 4), unread=nn.Conv2d(4, 4, 1)).requires_grad_(False)
    assert located(model, IMAGES, None, None).source == "the output of layer stem (3×5 cells)"


def test_inputs_without_a_gradient_get_a_blank_map_and_leave_the_next_alone(tmp_path):
    network = Calling(lambda self, x: self.stem(x).mean((2, 3)) * (x.mean() > -1), stem=nn.Conv2d(3, 4, 4, 4))
    model = opened(tmp_path, network, "grad-cam", task=ImageClassification(), data=IMAGES - 2)
    assert [bool(model.predict(images)[1]["attribution"].values.any()) for images in (IMAGES - 2, IMAGES)] == [0, 1]


def test_a_network_that_takes_another_way_for_other_inputs(tmp_path):
    def forward(self, x):
        maps = self.block(self.stem(x))
        return (self.block(maps) if x.mean() > 1 else maps).mean((2, 3))

    network = Calling(forward, stem=nn.Conv2d(3, 4, 4, 4), block=nn.Conv2d(4, 4, 3, padding=1))
    model = opened(tmp_path, network, "grad-cam", task=ImageClassification(), data=IMAGES)
    for images in (IMAGES, IMAGES + 2, IMAGES):
        outputs, masks = model.predict(images)
        expected = grad_cam(network, images, outputs.argmax(1))
        torch.testing.assert_close(masks["attribution"].values.float(), expected.flatten(2))


@pytest.mark.parametrize(
    ("name", "options", "source"),
    [
        ("levit_128s", {"img_size": 128}, "the output of layer stages.2.blocks.3 (2×2 cells)"),
        ("resmlp_12_224", {"img_size": (48, 80)}, "the output of layer norm (3×5 cells)"),
    ],
)
def test_the_last_map_of_timms_networks_without_convolutions(name, options, source):
    with prepared(model := timm.create_model(name, **options)):
        images = torch.randn(2, 3, *torch.tensor(options["img_size"]).expand(2))
        assert located(model, images, None, None).source == source


def test_register_tokens_are_no_patches():
    model = timm.models.VisionTransformer((14, 21), 4, embed_dim=8, depth=2, num_heads=2, reg_tokens=3).eval()
    assert {(each.sides, each.cells) for each in keys_of(model, IMAGES, None).values()} == {(GRID, tuple(range(4, 19)))}


def test_attention_over_channels_is_no_place_in_the_input(tmp_path):
    network, images = timm.create_model("edgenext_xx_small").eval(), torch.randn(2, 3, 64, 64)
    with pytest.raises(NotApplicable, match="they are channels"):
        keys_of(network, images, None)
    assert _last_attention(network, ImageClassification(), call) is None
    model = opened(tmp_path, network, None, {"attention": "stages.3.*.xca:attention"}, ImageClassification(), images)
    assert model.engine.places_of("attention", model.predict(images)[1]["attention"], images) is None


def test_a_band_around_each_token_is_no_place_even_in_a_short_text():
    network = Calling(lambda self, tokens: self.net(tokens).logits, net=families.of_texts("longformer")).eval()
    with pytest.raises(NotApplicable, match="lie in windows"):
        keys_of(network, torch.arange(5, 13)[None], None)


@pytest.mark.parametrize(
    ("read", "outcome"),
    [
        (lambda maps: maps, checks.WORKS),
        (lambda maps: maps.mT, checks.MISREAD),
        (lambda maps: maps.flip(3), checks.MISREAD),
    ],
)
def test_the_sweep_sees_a_misplaced_map(read, outcome):
    assert checks.follows(read(torch.stack(checks.images((8, 8)))))[0] == outcome


def test_a_sink_that_comes_last_keeps_its_weight(tmp_path):
    model = opened(tmp_path, families.of_texts("gpt_oss"), sites={"attention": "model.layers.1.self_attn:attention"})
    batch = next(model.batches())
    mask = batch.masks["attention"]
    assert model.engine.places_of("attention", mask, batch.inputs).cells == tuple(range(6))
    assert mask.visible[0].any(0).tolist() == [False, True, True, True, True, False, False]
    assert torch.equal(random(mask, torch.Generator()).values[..., -1], mask.values[..., -1])


def test_an_attention_that_the_model_runs_and_ignores_is_not_its_last(tmp_path):
    network = families.FAMILIES["transformers/siglip"]((224, 224)).eval()
    assert "encoder.layers.1.self_attn" in _last_attention(network, ImageClassification(), call)
    images = torch.randn(2, 3, 224, 224)
    batch = next(opened(tmp_path, network, "attention", None, ImageClassification(), images).batches())
    network.set_attn_implementation("eager")
    seen = []
    network.vision_model.encoder.layers[-1].self_attn.register_forward_hook(lambda *given: seen.append(given[2][1]))
    network(batch.inputs)
    by_patch = F.avg_pool2d(batch.masks["attribution"].values.view(2, 224, 224), 16).flatten(1).float()
    expected = seen[0].mean((1, 2))  # the classifier reads the mean of all tokens
    assert torch.allclose(F.normalize(by_patch, 1), F.normalize(expected, 1), atol=1e-6)


def test_the_site_of_a_layer_that_runs_often_is_its_last_run(tmp_path):
    network = families.of_texts("albert").eval()
    site = _last_attention(network, TextClassification(families.tokenizer()), call)
    batch = next(opened(tmp_path, network, sites={"attention": site}).batches())
    network.set_attn_implementation("eager")
    layers = network(**batch.inputs, output_attentions=True).attentions
    assert (site.endswith(":attention@2"), len(layers)) == (True, 2)
    torch.testing.assert_close(batch.masks["attention"].values, layers[-1].flatten(1, 2))


def test_an_encoder_and_a_decoder_are_not_rolled_out_as_one(tmp_path):
    with pytest.raises(NotApplicable, match="as an encoder and a decoder do"):
        next(opened(tmp_path, families.of_texts("bart"), "rollout").batches())
    unshifted = nn.Transformer(4, 2, 1, 1, 4, batch_first=True)
    network = Calling(lambda self, x: self.both(x.mT, x.mT).mean(1), both=unshifted)
    task = Task(target=PredictedClass(), features=Patches(3))
    with pytest.raises(NotApplicable, match="several stacks"):
        next(opened(tmp_path / "t", network, "rollout", task=task, data=torch.randn(2, 4, 6)).batches())


def pooled(self, items, weights):
    return (self.site(weights.softmax(1))[..., None] * items).sum(1)


def packed(self, items):
    lengths = torch.tensor([4, 6, 5])[: len(items)]
    states = self.lstm(nn.utils.rnn.pack_padded_sequence(items, lengths, True, enforce_sorted=False))[0]
    states = nn.utils.rnn.pad_packed_sequence(states, True, total_length=6)[0]
    return pooled(self, states, states[..., 0])


# Each has six cells, over six items of six channels.
WEIGHING = {
    "items": (lambda self, x: pooled(self, x, x[..., 0]), (1,)),
    "channels": (lambda self, x: pooled(self, x.mT, x[..., 0]), (2,)),
    "hidden units": (lambda self, x: self.site(self.mix(x.mean(1)).softmax(1)) * self.mix(x.mean(1)), None),
    "items, by weights that ignore them": (lambda self, x: pooled(self, x, self.mix.bias.expand(len(x), 6)), (1,)),
    "a GRU's states": (lambda self, x: pooled(self, self.gru(x)[0], x.mean(1)), (1,)),
    "a packed LSTM's states": (packed, (1,)),
    "items, one by one": (lambda self, x: sum(self.site(x[:, k, :1].sigmoid()) * x[:, k] for k in range(6)), (1,)),
    "items that are sorted by their values": (
        lambda self, x: pooled(self, x.sort(1).values, x.sum((1, 2))[:, None].expand(-1, 6)),
        None,
    ),
}


@pytest.mark.parametrize("weighing", WEIGHING)
def test_a_mask_lies_where_that_does_which_it_weighs(tmp_path, weighing):
    forward, axes = WEIGHING[weighing]
    recurrent = {name: partial(kind, 6, 6, batch_first=True)() for name, kind in (("gru", nn.GRU), ("lstm", nn.LSTM))}
    network, items = Calling(forward, site=nn.Identity(), mix=nn.Linear(6, 6), **recurrent), torch.randn(3, 6, 6)
    variant = Variant("m", network, {"weights": "site"}, pretrained=True)
    data = [(each, None) for each in items]
    experiment = make_experiment(tmp_path, task=Task(target=PredictedClass()), data=data, variants=[variant])
    model = job_of(experiment, trained, "m", 0).open(None)
    places = model.engine.places_of("weights", model.predict(items)[1]["weights"], items)
    assert (places and (places.axes, places.sides, places.cells)) == (axes and (axes, (6,), ()))


def test_a_videos_tokens_lie_in_its_frames():
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    config = transformers.VivitConfig(image_size=12, num_frames=4, tubelet_size=[2, 4, 4], **sizes)
    model = Calling(lambda self, x: self.net(x).logits, net=transformers.VivitForVideoClassification(config)).eval()
    [places] = keys_of(model, torch.randn(2, 4, 3, 12, 12), None).values()
    assert (places.axes, places.sides, places.cells) == ((1, 3, 4), (2, 3, 3), tuple(range(1, 19)))
