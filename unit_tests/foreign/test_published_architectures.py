"""timm's and transformers' own networks, built small and trained briefly on an easy planted task."""

from functools import partial

import pytest
import timm
import torch
import transformers
from torch.nn import functional as F

from faithfulness_tests import ImageClassification, Task, Variant
from faithfulness_tests.engine.replay import encoder_replayed
from faithfulness_tests.experiments.trainings import trained
from faithfulness_tests.experiments.trials import job_of
from faithfulness_tests.sites.masks import permuted
from unit_tests.experiments import judged, make_experiment, result
from unit_tests.tasks.planted import images

FIRST, LAST = 1, 2  # tokens


def sentences(count=240):
    """One of the words 3 and 4 is the class. Each is padded to one length."""
    generator, found = torch.Generator().manual_seed(0), []
    for number in range(count):
        words = torch.randint(5, 30, (6 + number % 3,), generator=generator)
        words[torch.randint(len(words), (), generator=generator)] = 3 + number % 2
        tokens = F.pad(torch.tensor([FIRST, *words, LAST]), (0, 8 - len(words)))
        found.append(({"input_ids": tokens, "attention_mask": (tokens > 0).long()}, number % 2))
    return found


def bert(**options):
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    config = transformers.BertConfig(vocab_size=30, initializer_range=0.1, **sizes, **options)
    return transformers.BertForSequenceClassification(config)


def gpt2():
    sizes = {"vocab_size": 30, "n_embd": 16, "n_layer": 1, "n_head": 2, "n_positions": 10}
    config = transformers.GPT2Config(pad_token_id=0, bos_token_id=FIRST, eos_token_id=LAST, **sizes)
    return transformers.GPT2ForSequenceClassification(config)


vit = partial(timm.models.VisionTransformer, 16, 4, num_classes=3, embed_dim=16, depth=2, num_heads=2)
swin = partial(
    timm.models.SwinTransformer, 16, 2, num_classes=3, embed_dim=8, depths=(2, 1), num_heads=(2, 2), window_size=4
)
SMALL = {"channels": (8, 8, 16, 16), "block_args": {"attn_layer": "se"}}
se_resnet = partial(timm.models.ResNet, timm.models.resnet.BasicBlock, (1, 1, 1, 1), 3, **SMALL)
TEXT = Task(lambda logits, classes: 1 - logits.softmax(1).gather(1, classes[:, None])[:, 0], loss=F.cross_entropy)
CASES = {
    "vit": (vit, {"attention": "*.attn:attention"}),
    "swin": (swin, {"attention": "*.attn:attention"}),
    "se-resnet": (se_resnet, {"channels": "*.se.gate"}),
    "bert": (bert, {"attention": "*.attention.self:attention"}),
    "eager bert": (partial(bert, attn_implementation="eager"), {"attention": "*.attention.self:attention"}),
    "gpt2": (gpt2, {"attention": "*.attn:attention"}),
}


def ignoring(model, inputs):
    """It computes the masks, but answers from a pass that no hook sees."""
    arguments = inputs if isinstance(inputs, dict) else {"x": inputs}
    model(**arguments)
    return vars(model)["unwatched"](**arguments)


@pytest.fixture(scope="module", params=CASES)
def case(request, tmp_path_factory):
    build, sites = CASES[request.param]
    is_text = "bert" in request.param or request.param == "gpt2"
    settings = {"task": TEXT, "data": sentences()} if is_text else {"task": ImageClassification(), "data": images()}
    settings |= {"folds": [(range(180), range(180, 240))], "epochs": 20, "learning_rate": 0.004}
    make = partial(make_experiment, tmp_path_factory.mktemp("published"), **settings)
    experiment = make(variants=[Variant("mine", build, sites)])
    job_of(experiment, trained, "mine", 0).check()
    return request.param, make, experiment, result(experiment, trained, "mine")


def test_its_own_mask_changes_nothing_and_a_control_does(case):
    model = case[-1]
    batch = next(model.batches())
    assert (batch.outputs.argmax(1) == batch.targets).float().mean() > 0.9
    with torch.no_grad():
        assert (batch.outputs - model.engine.forward(batch.inputs)).abs().max() < 1e-4
    assert (model.predict(batch.inputs, batch.masks)[0] - batch.outputs).abs().max() < 1e-4
    shuffled = {kind: permuted(mask, model.generator()) for kind, mask in batch.masks.items()}
    whole = model.predict(batch.inputs, shuffled)[0]
    assert (whole - batch.outputs).abs().max() > 1e-3
    with encoder_replayed(model.engine, batch.inputs, batch.masks, batch.outputs):
        assert any("forward" in vars(module) for module in model.model.modules())
        torch.testing.assert_close(model.predict(batch.inputs, shuffled)[0], whole)


def test_what_a_control_may_move(case):
    name, *_, model = case
    batch = next(model.batches())
    (mask,) = batch.masks.values()
    if name == "vit":
        assert mask.visible.any((0, 1)).tolist() == [False] + [True] * 16
    elif name == "swin":  # the shifted windows' mask
        assert torch.equal(~mask.visible, mask.values < 1e-30)
        assert not mask.visible.all()
    elif name != "se-resnet":
        assert torch.equal(mask.visible.any(1), batch.inputs["input_ids"] > LAST)
        assert mask.visible[:, :10].triu(1).any() == (name != "gpt2")


def test_it_gets_verdicts_and_a_copy_that_ignores_its_mask_fails(case):
    name, make, experiment, model = case
    used, placed = (judged(experiment, "mine", criterion).verdict for criterion in ("wp1", "placement"))
    if "bert" in name or name == "gpt2":  # one layer can reach the word only by attending to it
        assert (used, placed) == ("pass", "pass"), judged(experiment, "mine", "wp1").reason
    assert (placed == "skipped") == (name in ("swin", "se-resnet"))

    rigged = result(experiment, trained, "mine").model
    vars(rigged)["unwatched"] = model.model
    other = make(variants=[Variant("rigged", rigged, CASES[name][1], forward=ignoring, pretrained=True)], samples=30)
    assert judged(other, "rigged", "wp1").verdict == "fail"
