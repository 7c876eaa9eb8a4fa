"""The suite's hooks leave a model as it is, and where a method can't work, the reason is the true one."""

import copy
from contextlib import nullcontext

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.attention.bias import causal_lower_right

from benchmarks.architectures import families
from faithfulness_tests import ImageClassification, Study, TextClassification, Variant, run
from faithfulness_tests.problems import BadInput, NotApplicable
from unit_tests.experiments import judged, make_experiment
from unit_tests.foreign import test_site_forms as forms
from unit_tests.foreign.test_layouts import IMAGES, TEXTS, opened
from unit_tests.foreign.test_published_architectures import vit
from unit_tests.foreign.test_site_forms import Calling
from unit_tests.tasks import planted


def of_images(folder, network, explainer=None, sites=None):
    return opened(folder, network, explainer, sites, ImageClassification(), IMAGES)


def convolutions(forward, **others):
    torch.manual_seed(0)
    return Calling(forward, stem=nn.Conv2d(3, 4, 4, 4), conv=nn.Conv2d(4, 4, 1), head=nn.Linear(4, 3), **others)


def with_a_changed_shortcut(self, images):
    maps = self.stem(images)
    return self.head((self.conv(self.relu(maps)) + maps).mean((2, 3)))


def test_a_relu_in_place_that_changes_the_shortcut(tmp_path):
    network = convolutions(with_a_changed_shortcut, relu=nn.ReLU(inplace=True))
    images = IMAGES.clone().requires_grad_()
    expected = torch.autograd.grad(network(images).amax(1).sum(), images)[0].abs().sum(1).flatten(1)
    found = next(of_images(tmp_path, network, "gradients").batches()).masks["attribution"].values[:, 0]
    torch.testing.assert_close(found.float(), expected)
    with pytest.raises(NotApplicable, match="without them this network is another"):
        next(of_images(tmp_path / "lrp", network, "lrp").batches())


def test_a_model_that_overwrites_what_its_gradient_needs(tmp_path):
    def gradients(relu):
        network = convolutions(lambda self, x: self.head(relu(self.stem(x).tanh()).mean((2, 3))))
        return next(of_images(tmp_path / relu.__name__, network, "gradients").batches()).masks["attribution"].values

    torch.testing.assert_close(gradients(torch.relu_), gradients(torch.relu))


def test_hooks_that_would_change_the_model_give_no_verdict(tmp_path):
    def forward(self, images):
        maps = self.stem(images)
        return self.head(maps.mean((2, 3))) + (1 if maps.requires_grad else 0)

    with pytest.raises(NotApplicable, match="would change the model: its outputs change by up to 1,"):
        next(of_images(tmp_path, convolutions(forward), "grad-cam").batches())


def test_a_site_whose_replacement_would_change_the_model_stops_the_run(tmp_path):
    def aliased(self, images):
        gates = self.stem(images).sigmoid()
        weights = self.site(gates)
        gates *= 2  # and so the weights, unless they are replaced
        return self.head(weights.mean((2, 3)))

    with pytest.raises(BadInput, match="another when the site 'site' is given its own weights back"):
        of_images(tmp_path / "aliased", convolutions(aliased, site=nn.Identity()), sites={"spatial": "site"})


def test_a_random_model_is_not_taken_for_a_changed_one(tmp_path):
    network = convolutions(lambda self, x: self.head(F.dropout(self.stem(x)).mean((2, 3))))
    assert next(of_images(tmp_path, network, "integrated-gradients").batches()).masks["attribution"].values.any()


LEFT_PADDING, CAUSAL = forms.PADDING.flip(1), torch.ones(5, 5, dtype=torch.bool).triu(1)
MULTI_HEAD = nn.MultiheadAttention(8, 2, batch_first=True).eval()
FUSED = {
    "left padding": lambda x: MULTI_HEAD(x, x, x + 0, LEFT_PADDING, need_weights=False, attn_mask=CAUSAL)[0],
    "float16 scores": lambda x: F.scaled_dot_product_attention(*[300 * x[:, None].half()] * 3),
    "a float32 mask": lambda x: F.scaled_dot_product_attention(*[x[:, None].bfloat16()] * 3, CAUSAL * -1e9),
    "lower right": lambda x: F.scaled_dot_product_attention(
        x[:, None, 3:], *[x[:, None]] * 2, causal_lower_right(2, 5)
    ),
}


@pytest.mark.parametrize("case", FUSED)
def test_fused_attention_gives_its_own_outputs(case):
    model = Calling(lambda self, x: FUSED[case](x))
    outputs, mask = forms.run(model, ":attention")
    tolerance = {"rtol": 2e-2, "atol": 2e-2} if "float" in case else {}
    for found in (outputs, forms.run(model, ":attention", mask)[0]):
        torch.testing.assert_close(found, model(forms.X), **tolerance)


@pytest.mark.parametrize("is_fused", [True, False])
def test_a_model_in_bfloat16_gets_the_verdicts_of_float32(tmp_path, is_fused):
    torch.manual_seed(0)
    network, data = vit(), planted.images(100)
    images, labels = torch.stack([image for image, _ in data]), torch.tensor([label for _, label in data])
    optimizer = torch.optim.Adam(network.parameters(), 0.005)
    for _ in range(60):
        optimizer.zero_grad()
        F.cross_entropy(network(images), labels).backward()
        optimizer.step()
    for block in network.blocks:
        block.attn.fused_attn = is_fused

    def verdicts(dtype):
        model = copy.deepcopy(network).to(dtype)
        variant = Variant("m", model, {"attention": "*.attn:attention"}, explainers=["attention"], pretrained=True)
        task = ImageClassification(lambda image: image.to(dtype))
        experiment = make_experiment(tmp_path / str(dtype), task=task, data=data, variants=[variant])
        cases = ("m", "wp1"), ("m", "placement"), ("m/attention", "deletion")
        return [judged(experiment, *case).verdict for case in cases]

    assert verdicts(torch.bfloat16) == verdicts(torch.float32) == ["pass"] * 3


class Embedding(nn.Module):
    def __init__(self, look_up):
        super().__init__()
        self.first, self.second, self.look_up = nn.Embedding(30, 4), nn.Embedding(30, 4), look_up
        self.head = nn.Linear(4, 3)

    def forward(self, input_ids, attention_mask):
        embeddings = self.look_up(self, input_ids)
        return self.head((embeddings * torch.linspace(1, 2, embeddings.shape[1])[:, None]).mean(1).tanh())


LOOKING_UP = {
    "padded": lambda self, tokens: self.first(F.pad(tokens, (3, 2))),
    "also shifted": lambda self, tokens: self.first(tokens) + self.first(F.pad(tokens, (1, -1))) * 2,
    "in two tables": lambda self, tokens: self.first(tokens) * self.second(tokens),
    "reversed, with the batch second": lambda self, tokens: self.first(tokens.flip(1).T).transpose(0, 1),
    "flattened": lambda self, tokens: F.embedding(tokens.flatten(), self.first.weight).view(len(tokens), -1, 4),
}


@pytest.mark.parametrize("how", [*LOOKING_UP, "bart", "longformer"])
def test_integrated_gradients_add_up_however_tokens_are_embedded(tmp_path, how):
    torch.manual_seed(0)
    network = Embedding(LOOKING_UP[how]) if how in LOOKING_UP else families.of_texts(how)
    model = opened(tmp_path, network, "integrated-gradients")
    batch = next(model.batches())
    masked = model.engine.forward(batch.inputs | {"input_ids": batch.inputs["input_ids"].clamp(max=4)})
    change = (batch.outputs - masked).gather(1, batch.outputs.argmax(1, keepdim=True))[:, 0]
    assert change.abs().min() > 1e-3
    torch.testing.assert_close(batch.masks["attribution"].values.sum((1, 2)).float(), change, rtol=0.01, atol=1e-5)


def judge(folder, network, explainers):
    variant = Variant("m", network, explainers=explainers, pretrained=True)
    study = Study(task=ImageClassification(), data=[(image, None) for image in IMAGES], variants=[variant])
    return run(study, criterion="deletion", store=folder / "store", report=folder / "report")


@pytest.mark.parametrize("is_complete", [True, False])
def test_integrated_gradients_that_do_not_add_up_say_so(tmp_path, is_complete):
    def forward(self, images):
        maps = self.stem(images)
        return self.head((maps + (maps if is_complete else maps.detach())).mean((2, 3)))

    results = judge(tmp_path, convolutions(forward), ["integrated-gradients"])
    texts = repr(results), results.report.read_text("utf-8"), (tmp_path / "report/summary.md").read_text("utf-8")
    assert ["add up: they miss 50" in text for text in texts] == [not is_complete] * 3


def frozen(self, images):
    with torch.no_grad():
        maps = self.stem(images)
    return self.head(maps.mean((2, 3)))


def plain(self, images):
    return self.head(self.stem(images).mean((2, 3)))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("network", "explainer", "reason"),
    [
        (lambda: convolutions(frozen), "gradients", "no_grad"),
        (lambda: convolutions(frozen), "integrated-gradients", "no_grad"),
        (lambda: convolutions(torch.no_grad()(plain)), "grad-cam", "no_grad"),
        (lambda: convolutions(lambda self, x: plain(self, x.detach())), "gradients", "it detaches"),
        (lambda: torch.jit.trace(convolutions(plain), IMAGES), "grad-cam", "TorchScript"),
        (lambda: torch.jit.trace(convolutions(plain), IMAGES), "attention", "TorchScript"),
    ],
)
def test_a_skip_has_its_true_cause(tmp_path, network, explainer, reason):
    with pytest.raises(NotApplicable, match=reason):
        next(of_images(tmp_path, network(), explainer).batches())


def test_grad_cam_reads_a_backbone_that_runs_without_gradients(tmp_path):
    maps = [
        next(of_images(tmp_path / f.__name__, convolutions(f), "grad-cam").batches()).masks for f in (frozen, plain)
    ]
    torch.testing.assert_close(maps[0]["attribution"].values, maps[1]["attribution"].values)


@pytest.mark.parametrize("mode", [torch.inference_mode, torch.no_grad, lambda: torch.autocast("cpu")])
def test_the_callers_mode_changes_no_finding(tmp_path, mode):
    def scores(folder, within):
        with within():
            results = judge(folder, convolutions(plain), ["grad-cam", "gradients"])
        return [row["details"]["scores"] for row in results.findings["findings"]]

    assert scores(tmp_path / "within", mode) == scores(tmp_path / "fresh", nullcontext)


def test_the_first_lines_name_an_explainer_without_a_verdict(tmp_path):
    results = judge(tmp_path, convolutions(plain), ["grad-cam", "attention"])
    sentence = "No verdict for m/attention: The network has no attention"
    assert repr(results).splitlines()[1].startswith(sentence)
    assert (tmp_path / "report/summary.md").read_text("utf-8").split("\n\n")[2].startswith(sentence)
    assert (sentence in (page := results.report.read_text("utf-8")), "No verdict for m/grad" in page) == (True, False)


def test_a_text_that_is_too_long_for_the_model_names_the_setting(tmp_path):
    network = families.of_texts("bert")
    with pytest.raises(BadInput, match=r"\(text 2\) has 602 tokens.*`model_max_length`"):
        opened(tmp_path, network, "gradients", data=[*TEXTS, "the lid " * 300])


@pytest.mark.parametrize(
    ("lacking", "said"),
    [([], None), (["mask"], "becomes the token [UNK]"), (["mask", "unk", "pad"], "is dropped from the text")],
)
def test_a_tokenizer_without_a_mask_token_is_said_to_have_none(tmp_path, lacking, said):
    tokenizer = families.tokenizer()
    for name in lacking:
        setattr(tokenizer, f"{name}_token", None)
    model = opened(tmp_path, families.of_texts("bert"), "occlusion", task=TextClassification(tokenizer))
    caveats = model.split.samples.caveats
    assert said in caveats["No mask token"] if said else not caveats


def test_shap_on_a_text_adds_up(tmp_path):
    model = opened(tmp_path, families.of_texts("bert"), "shap")
    batch = next(model.batches())
    masked = model.engine.forward(batch.inputs | {"input_ids": batch.inputs["input_ids"].clamp(max=4)})
    change = (batch.outputs - masked).gather(1, batch.outputs.argmax(1, keepdim=True))[:, 0]
    torch.testing.assert_close(batch.masks["attribution"].values.sum((1, 2)).float(), change, rtol=1e-3, atol=1e-5)
