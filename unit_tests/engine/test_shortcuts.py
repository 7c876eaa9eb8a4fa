"""A shortcut is taken if it gives the plain way's effects, and only then."""

from collections import Counter

import numpy as np
import pytest
import torch
from torch import nn

from faithfulness_tests import (
    ImageClassification,
    Patches,
    PredictedClass,
    QuestionAnswering,
    Score,
    Study,
    Task,
    TextClassification,
    Variant,
    run,
)
from faithfulness_tests.criteria.deletion.intact import intact_outputs
from faithfulness_tests.criteria.deletion.maps import Maps, explainer_maps
from faithfulness_tests.criteria.shortcuts import checked_shortcuts
from faithfulness_tests.data import devices
from faithfulness_tests.data.devices import Room
from faithfulness_tests.engine import shortcuts
from faithfulness_tests.engine.batches import Rows, padded_batches
from faithfulness_tests.engine.shortcuts import BFLOAT16, CHANNELS_LAST, PADDED
from faithfulness_tests.explainers.explainer import Explainer
from faithfulness_tests.features.removals import without_each_feature
from faithfulness_tests.words import ATTRIBUTION
from unit_tests.engine.test_removals import opened, requests_for
from unit_tests.tasks import shortcuts as texts
from unit_tests.tasks import test_answering


@pytest.fixture
def any_model_is_large(monkeypatch):
    monkeypatch.setattr(shortcuts, "FEWEST_PARAMETERS", 0)
    monkeypatch.setattr(shortcuts, "has_bfloat16", lambda device: True)


def deletion_of(folder, task, data, model, explainer="occlusion"):
    """The explainer's verdict, and its scores as findings.json describes them."""
    study = Study(task=task, data=data, variants=[Variant("m", model.eval(), explainers=[explainer], pretrained=True)])
    results = run(study, criterion="deletion", store=folder / "store", report=folder / "report", no_page=True)
    [finding] = results.findings["findings"]
    [scores] = finding["details"]["scores"].values()
    return finding["verdict"], scores


def of_several_lengths(count=12):
    return [(" ".join(text.split()[: 5 + number % 7]), None) for number, (text, _) in enumerate(texts.sentences(count))]


def sensitive_bert():
    torch.manual_seed(0)
    network = texts.small_bert()
    nn.init.normal_(network.classifier.weight, std=3)
    return network


def questions(count):
    names = ["Ann", "Robert", "Cy", "Dorothea"]
    return [
        {
            "context": [f"{names[number % 4]} is in Oslo.", "It rains" + "!" * number, "Ann is in Rome.", "Why?"],
            "question": "Who?",
            "response": names[number % 4],
        }
        for number in range(count)
    ]


def require_the_same_when_padded(model):
    requests = requests_for(model)
    plain = model.engine.outputs(requests)
    shapes = []
    model.model.register_forward_pre_hook(
        lambda _, __, named: shapes.append(named["input_ids"].shape), with_kwargs=True
    )
    padded = model.engine.taking([PADDED], Room(rows=50, tokens=1000)).outputs(requests)
    torch.testing.assert_close(padded, plain, rtol=1e-4, atol=1e-4)
    assert sum(rows for rows, _ in shapes) == sum(len(request.keep) for request in requests)
    return shapes


@pytest.mark.parametrize("removal", ["mask", "drop"])
def test_padded_texts_fill_their_batches(tmp_path, removal):
    task = TextClassification(texts.tokenizer())
    shapes = require_the_same_when_padded(
        opened(tmp_path, task, of_several_lengths(3), sensitive_bert(), removal=removal)
    )
    assert [rows for rows, _ in shapes] == [50, 50, 20]


@pytest.mark.parametrize("kind", test_answering.KINDS)
def test_padded_prompts_and_answers_keep_to_the_budget(tmp_path, kind):
    task = QuestionAnswering(test_answering.tokenizer(kind))
    shapes = require_the_same_when_padded(opened(tmp_path, task, questions(3), test_answering.network(kind)))
    longest_answer = len(" Robert")  # which a causal model reads after the prompt
    assert all(rows * (length - longest_answer) <= 1000 for rows, length in shapes)
    assert np.mean([rows * length for rows, length in shapes]) > 700


class Pooling(nn.Module):
    """It averages its tokens' embeddings, with or without the padding."""

    def __init__(self, heeds_the_mask):
        super().__init__()
        torch.manual_seed(0)
        self.table = nn.Embedding(len(texts.VOCABULARY), 2)
        self.heeds_the_mask = heeds_the_mask

    def forward(self, input_ids, attention_mask, token_type_ids=None):
        weights = attention_mask if self.heeds_the_mask else torch.ones_like(attention_mask)
        return 5 * (self.table(input_ids) * weights[..., None]).sum(1) / weights.sum(1, keepdim=True)


@pytest.mark.parametrize("heeds_the_mask", [True, False])
def test_a_model_that_reads_the_padding_gets_none(tmp_path, any_model_is_large, heeds_the_mask):
    task = TextClassification(texts.tokenizer())
    _, scores = deletion_of(tmp_path, task, of_several_lengths(), Pooling(heeds_the_mask))
    assert (PADDED in scores["shortcuts"]) == heeds_the_mask


class Spotting(nn.Module):
    """It weighs each patch, on top of an `offset`."""

    def __init__(self, offset=0.0, views=False):
        super().__init__()
        torch.manual_seed(0)
        self.patches = nn.Conv2d(3, 2, 2, 2)
        self.head = nn.Linear(2 * 16, 1)
        nn.init.constant_(self.head.bias, offset)
        self.views = views

    def forward(self, images):
        features = self.patches(images)
        return self.head(features.view(len(images), -1) if self.views else features.flatten(1))


def spotted(folder, model, count=30):
    images = torch.randn(count, 3, 8, 8, generator=torch.Generator().manual_seed(1))
    return deletion_of(folder, Task(target=Score(), features=Patches(4, 4)), [(image, None) for image in images], model)


def test_shortcuts_leave_the_verdict_and_the_scores(tmp_path, request):
    plain_verdict, plain = spotted(tmp_path / "plain", Spotting())
    request.getfixturevalue("any_model_is_large")
    verdict, fast = spotted(tmp_path / "fast", Spotting())
    assert (plain["shortcuts"], fast["shortcuts"]) == ([], [BFLOAT16, CHANNELS_LAST])
    assert verdict == plain_verdict
    assert fast["own"] == pytest.approx(plain["own"], rel=0.01)
    assert fast["own"] != pytest.approx(plain["own"], rel=1e-6)


def test_effects_that_bfloat16_would_round_away_are_measured_in_full(tmp_path, any_model_is_large):
    _, without_offset = spotted(tmp_path / "without", Spotting())
    _, scores = spotted(tmp_path / "with", Spotting(offset=200))
    assert scores["shortcuts"] == [CHANNELS_LAST]
    assert scores["own"] == pytest.approx(without_offset["own"], rel=0.01)


def test_a_model_that_takes_one_layout_keeps_it(tmp_path, any_model_is_large):
    _, scores = spotted(tmp_path, Spotting(views=True))
    assert scores["shortcuts"] == [BFLOAT16]


def test_no_bfloat16_without_the_instructions(tmp_path, any_model_is_large, monkeypatch):
    monkeypatch.setattr(shortcuts, "has_bfloat16", lambda device: False)
    _, scores = spotted(tmp_path, Spotting())
    assert scores["shortcuts"] == [CHANNELS_LAST]


@pytest.mark.parametrize("name", ["occlusion", "shap"])
def test_a_map_is_never_made_of_rounded_removals(tmp_path, any_model_is_large, name):
    network = nn.Sequential(nn.Conv2d(3, 2, 2, 2), nn.Flatten(), nn.Linear(98, 3))
    model = opened(tmp_path, ImageClassification(), [(torch.rand(3, 14, 14), 0)], network)
    [(cut, _, _)] = requests_for(model, 1)
    engine = model.engine.taking([BFLOAT16]).caching({})
    [rounded] = engine.effects([without_each_feature(cut)], [0])
    [plain] = model.engine.effects([without_each_feature(cut)], [0])
    assert rounded.fall != pytest.approx(plain.fall, abs=1e-5)
    maps = [runner.maps(Explainer.of(name), [cut], torch.tensor([0])).values for runner in (engine, model.engine)]
    torch.testing.assert_close(*maps, rtol=0, atol=1e-8)


def test_scrambled_weights_are_never_rounded(tmp_path, any_model_is_large):
    network = nn.Sequential(nn.Conv2d(3, 2, 2, 2), nn.Flatten(), nn.Linear(98, 3))
    model = opened(tmp_path, ImageClassification(), [(torch.rand(3, 14, 14), 0)], network)
    requests = requests_for(model, 1)
    engine = model.engine.taking([BFLOAT16])
    [before] = engine.effects(requests, [0])
    with engine.scrambled([0]) as scrambled:
        [fast] = scrambled.effects(requests, [0])
    with model.engine.scrambled([0]) as scrambled:
        [plain] = scrambled.effects(requests, [0])
    assert np.array_equal(fast.fall, plain.fall)
    assert np.array_equal(engine.effects(requests, [0])[0].fall, before.fall)


class Weighing(nn.Module):
    """Its first logit is 30, and a weighted sum of four patches. At that size bfloat16 moves in steps of an eighth."""

    def __init__(self):
        super().__init__()
        self.patches = nn.Conv2d(1, 1, 2, 2)
        self.head = nn.Linear(4, 2)
        self.patches.load_state_dict({"weight": torch.full((1, 1, 2, 2), 0.25), "bias": torch.zeros(1)})
        self.head.load_state_dict({"weight": torch.tensor([[1.0] * 4, [0] * 4]), "bias": torch.tensor([30.0, 0])})
        self.passes = Counter()

    def forward(self, images):
        self.passes[BFLOAT16 if torch.is_autocast_enabled("cpu") else "exact"] += len(images)
        return self.head(self.patches(images).flatten(1))


def weighed(folder, samples, target=None):
    """Each sample's patches average 0, so removing one takes its very value from the logit."""
    data = [(torch.tensor(patches).view(1, 2, 2).kron(torch.ones(1, 2, 2)), None) for patches in samples]
    task = Task(target=target or PredictedClass(probabilities=False), features=Patches(2, 2))
    model = opened(folder, task, data, Weighing())
    cuts = [request.cut for request in requests_for(model, len(samples))]
    engine = model.engine.taking([BFLOAT16]).caching({})
    engine.take_as_intact(cuts, [0] * len(cuts))
    model.model.passes.clear()
    return engine, cuts, model.model.passes


def test_an_exact_removal_stands_in_for_a_rounded_one_and_never_the_reverse(tmp_path, any_model_is_large):
    patches = [0.03, -0.02, 0.01, -0.02]
    engine, [cut], passes = weighed(tmp_path, [patches])
    request = without_each_feature(cut)
    first_two = request._replace(keep=request.keep[:2])
    [rounded] = engine.effects([first_two], [0])
    [exact] = engine.unrounded().effects([request], [0])
    [again] = engine.effects([request], [0])
    assert passes == {BFLOAT16: 2, "exact": 4}
    assert rounded.fall == pytest.approx([0, 0], abs=1e-4)
    assert exact.fall == pytest.approx(patches, abs=1e-4)
    assert np.array_equal(again.fall, exact.fall)


def test_the_check_tells_how_far_rounding_errs(tmp_path, any_model_is_large):
    """Rounding to an eighth errs by 0.036 on average. A fall is the difference of two such outputs."""
    rng = np.random.default_rng(0)
    data = [(torch.tensor(rng.normal(0, 9, (1, 4, 4)), dtype=torch.float32), None) for _ in range(12)]
    task = Task(target=PredictedClass(probabilities=False), features=Patches(2, 2))
    model = opened(tmp_path, task, data, Weighing())
    model.model.head.bias.data[1] = 30
    checked = checked_shortcuts.function(model, model.split.test, may_round=True)
    assert BFLOAT16 in checked["taken"]
    assert 0.02 < checked["rounding"].fall < 0.15
    assert 0 < checked["rounding"].change <= checked["rounding"].fall / 4, "the steepest slope of a sigmoid"


def test_texts_of_several_lengths_are_occluded_in_one_batch(tmp_path):
    model = opened(tmp_path, TextClassification(texts.tokenizer()), of_several_lengths(4), sensitive_bert())
    model.explainer = Explainer.of("occlusion")
    samples = model.split.test
    intact = intact_outputs.function(model, samples, {})
    plain = Maps(explainer_maps.function(model, samples, intact)).values[ATTRIBUTION]
    calls = []
    model.model.register_forward_hook(lambda *_: calls.append(1))
    model.engine = model.engine.taking([PADDED]).caching({})
    together = Maps(explainer_maps.function(model, samples, intact)).values[ATTRIBUTION]
    assert len(calls) == 1
    torch.testing.assert_close(together, plain, rtol=1e-3, atol=1e-4)


def explained_both_ways(model, name):
    """The maps made plainly and in padded batches must agree. It gives the rows of each of the latter's passes."""
    model.explainer = Explainer.of(name)
    samples = model.split.test
    intact = intact_outputs.function(model, samples, {})
    plain = Maps(explainer_maps.function(model, samples, intact)).values[ATTRIBUTION]
    rows = []
    model.model.register_forward_hook(lambda _, __, named, ___: rows.append(len(named["input_ids"])), with_kwargs=True)
    model.engine = model.engine.taking([PADDED]).caching({})
    arrays = explainer_maps.function(model, samples, intact)
    padded = Maps(arrays).values[ATTRIBUTION]
    for index, values in plain.items():
        assert np.ptp(values) > 0
        assert padded[index] == pytest.approx(values, abs=1e-4 * np.abs(values).max())
    assert arrays["passes"] == len(samples)
    return rows


@pytest.mark.parametrize("name", ["gradients", "gradient-x-input"])
def test_texts_of_several_lengths_share_a_backward_pass(tmp_path, name):
    model = opened(tmp_path, TextClassification(texts.tokenizer()), of_several_lengths(7), sensitive_bert())
    assert explained_both_ways(model, name) == [7, 1]


@pytest.mark.parametrize("kind", test_answering.KINDS)
def test_questions_share_a_backward_pass_where_there_is_room(tmp_path, kind, monkeypatch):
    monkeypatch.setattr(devices, "memory_of", lambda device: 80 * 2**30)
    task = QuestionAnswering(test_answering.tokenizer(kind))
    model = opened(tmp_path, task, questions(7), test_answering.network(kind))
    assert explained_both_ways(model, "gradients")[-2:] == [7, 1]


def test_a_gradient_that_padding_changes_is_taken_alone(tmp_path):
    class Leaking(Pooling):
        """Its outputs ignore the padding, and its gradients don't."""

        def forward(self, input_ids, attention_mask, token_type_ids=None):
            outputs = super().forward(input_ids, attention_mask)
            return outputs + (outputs - outputs.detach()) * (attention_mask == 0).sum(1, keepdim=True)

    model = opened(tmp_path, TextClassification(texts.tokenizer()), of_several_lengths(7), Leaking(True))
    assert explained_both_ways(model, "gradient-x-input") == [7, 1] + [1] * 7


def test_a_batch_ends_where_its_padding_would_cost_more_than_a_call():
    parts = [Rows([(length, 0)], {"attention_mask": torch.ones(1, length)}) for length in (60, 10, 12, 14, 62)]
    batches = padded_batches(parts, Room(rows=9, tokens=1000, padding=100), {})
    assert [[length for length, _ in batch.passes] for batch in batches] == [[10, 12, 14], [60, 62]]


@pytest.mark.parametrize(
    ("name", "is_channels_last"), [("gradients", True), ("integrated-gradients", True), ("grad-cam", False)]
)
def test_a_method_that_reads_no_layer_gets_the_faster_layout(tmp_path, name, is_channels_last):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(3, 2, 2, 2), nn.ReLU(), nn.Flatten(), nn.Linear(98, 3))
    model = opened(tmp_path, ImageClassification(), [(torch.rand(3, 14, 14), 0)], network)
    [(cut, _, _)] = requests_for(model, 1)
    plain = model.engine.maps(Explainer.of(name), [cut], torch.tensor([0]))
    layouts = set()
    model.model.register_forward_pre_hook(lambda _, given: layouts.add(given[0].stride(1) == 1))
    fast = model.engine.taking([CHANNELS_LAST, BFLOAT16]).maps(Explainer.of(name), [cut], torch.tensor([0]))
    assert layouts == {is_channels_last}
    torch.testing.assert_close(fast.values, plain.values, rtol=1e-4, atol=1e-7)
