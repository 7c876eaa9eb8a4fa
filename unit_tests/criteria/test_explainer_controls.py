"""Occlusion, signs, scrambled weights and the other class, on models whose every number can be worked by hand."""

from collections import Counter

import numpy as np
import pytest
import torch
from torch import nn

from faithfulness_tests import ImageClassification, Task, TextClassification, Variant
from faithfulness_tests.criteria.deletion.controls import other_classes
from faithfulness_tests.criteria.deletion.intact import other_class
from faithfulness_tests.criteria.randomisation import randomised_layers
from faithfulness_tests.engine.agreeing import unlearned
from faithfulness_tests.engine.scrambling import Scrambler
from faithfulness_tests.experiments.trainings import trained
from faithfulness_tests.experiments.trials import job_of
from faithfulness_tests.explainers.explainer import Explainer
from unit_tests.engine.test_removals import opened
from unit_tests.experiments import DELETION, judged, make_experiment, result
from unit_tests.tasks import shortcuts

CRITERIA = ("deletion", "model_randomisation", "class_sensitivity")
ZEROING = Task(
    lambda outputs, targets: (outputs - targets).abs().sum(1), remove=lambda x, where: x.masked_fill(where, 0)
)


class Linear(nn.Module):
    """Of 30 items with one value each. It records its inputs."""

    def __init__(self, outputs=1):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(outputs, 30, generator=torch.Generator().manual_seed(0)))
        self.seen = None

    def forward(self, items):
        if self.seen is not None:
            self.seen.update(row.numpy().tobytes() for row in items if 0 < (row == 0).sum() < len(row))
        return items[..., 0] @ self.weight.T


def exact(model, items, targets):
    return model.weight[targets].detach() * items[..., 0]


def linear_study(folder, explainers, model=None, task=ZEROING, **settings):
    model, items = model or Linear(), torch.randn(60, 30, 1, generator=torch.Generator().manual_seed(1))
    outputs = model(items).detach()
    data = list(zip(items, outputs if task is ZEROING else outputs.argmax(1), strict=True))
    variant = Variant("m", model, explainers=explainers, pretrained=True)
    return make_experiment(folder, task=task, data=data, variants=[variant], **settings)


def verdicts(experiment, name):
    return [judged(experiment, f"m/{name}", criterion).verdict for criterion in CRITERIA]


def test_occlusion_of_a_linear_model_is_weight_times_input(tmp_path):
    model = result(linear_study(tmp_path, ["occlusion"]), trained, "m/occlusion")
    batch = next(model.batches())
    expected = exact(model.model, batch.inputs, torch.zeros(len(batch.indices), dtype=torch.long)).double()
    for masks in (batch.masks, model.predict(batch.inputs)[1]):
        assert torch.allclose(masks["attribution"].values[:, 0], expected, atol=1e-5)


def test_occlusion_of_a_probability_is_in_log_odds_and_removes_as_the_task_does(tmp_path):
    model = result(linear_study(tmp_path, ["occlusion"], Linear(3), ImageClassification()), trained, "m/occlusion")
    batch = next(model.batches())
    items, target = batch.inputs[:1], batch.outputs[0].argmax()
    reduced = items.clone()
    reduced[0, 7] = items.mean()
    before, after = (model.model(each).double().softmax(1)[0, target].logit().item() for each in (items, reduced))
    assert batch.masks["attribution"].values[0, 0, 7].item() == pytest.approx(before - after, abs=1e-4)


def test_occlusion_removes_a_word_with_all_its_tokens(tmp_path):
    variant = Variant("m", shortcuts.small_bert, explainers=["occlusion"], pretrained=True)
    task, data = TextClassification(shortcuts.tokenizer()), shortcuts.sentences()[:8]
    model = result(make_experiment(tmp_path, task=task, data=data, variants=[variant]), trained, "m/occlusion")
    for batch in model.batches():
        for row, index in enumerate(batch.indices):
            words = np.array(model.split.samples.encoded(index).word_of_token)
            longest = np.bincount(words[words >= 0]).argmax()
            inputs = {name: values[row : row + 1].clone() for name, values in batch.inputs.items()}
            inputs["input_ids"][0, words == longest] = task.tokenizer.mask
            odds = [
                o.double().softmax(0)[batch.outputs[row].argmax()].logit()
                for o in (batch.outputs[row], model.engine.forward(inputs)[0])
            ]
            found = batch.masks["attribution"].values[row, 0, words == longest].sum()
            assert found.item() == pytest.approx((odds[0] - odds[1]).item(), abs=1e-5)


def test_a_regressions_map_claims_a_direction_only_if_it_has_signs(tmp_path):
    def nearly_unsigned(*given):
        return exact(*given).abs() - 0.005 * exact(*given).abs().max()

    maps = {"signed": exact, "unsigned": lambda *given: exact(*given).abs(), "nearly": nearly_unsigned}
    experiment = linear_study(tmp_path, [*maps.items(), ("opposite", lambda *given: -exact(*given)), "occlusion"])
    readings = {name: str(result(experiment, DELETION, f"m/{name}")["reading"]) for name in (*maps, "occlusion")}
    assert readings == {"signed": "signed", "unsigned": "size", "nearly": "size", "occlusion": "signed"}
    for name in readings:
        assert verdicts(experiment, name) == ["pass", "pass", "skipped"], name
    assert verdicts(experiment, "opposite")[0] == "fail"


def test_deletion_scores_the_output_that_was_explained(tmp_path):
    """Zeroing the top and bottom 3, 9 and 15 of 30 items moves it by their sums."""
    experiment = linear_study(tmp_path, [("exact", exact)], Linear(3))
    model, scores = result(experiment, trained, "m/exact"), result(experiment, DELETION, "m/exact")
    batch = next(model.batches())
    shares = exact(model.model, batch.inputs, batch.outputs.argmax(1)).sort(descending=True).values
    expected = np.mean([(shares[:, :count].sum(1) - shares[:, -count:].sum(1)).numpy() for count in (3, 9, 15)], axis=0)
    measured = np.isfinite(scores["deletion/attribution"])
    assert scores["deletion/attribution"][measured] == pytest.approx(expected[measured], rel=1e-4)
    assert verdicts(experiment, "exact") == ["pass"] * 3


@pytest.mark.parametrize(
    "explainer", [("exact", exact), ("classless", lambda model, items, t: exact(model, items, 0 * t))]
)
def test_the_three_criteria_run_no_removal_twice(tmp_path, explainer):
    model = Linear(3)
    experiment = linear_study(tmp_path, [explainer], model)
    job_of(experiment, trained, "m", 0)  # its key, before it records anything
    model.seen = seen = Counter()
    verdicts(experiment, explainer[0])
    assert (len(seen) > 20 * 6 * 2, max(seen.values())) == (True, 1)


def test_the_occlusion_explainer_and_the_reference_share_their_removals(tmp_path):
    model = Linear(3)
    experiment = linear_study(tmp_path, ["occlusion", ("flat", lambda model, items, t: items * 0)], model)
    job_of(experiment, trained, "m", 0)
    model.seen = seen = Counter()
    assert "reference/attribution" in result(experiment, DELETION, "m/flat")
    result(experiment, other_classes, "m/occlusion")
    assert {count for row, count in seen.items() if (np.frombuffer(row, np.float32) == 0).sum() == 1} == {1}


def test_scrambling_draws_anew_at_each_scale_and_leaves_the_model_as_it_was():
    model = nn.Sequential(nn.Linear(200, 200), nn.BatchNorm1d(200))
    before, drawn = {name: values.clone() for name, values in model.state_dict().items()}, []
    scrambler = Scrambler(model, torch.Generator().manual_seed(0))
    for seed in ([0], [1], [0]):
        with scrambler.scrambled(seed):
            drawn.append(model[0].weight.detach().flatten())
            assert model[1].running_var.eq(1).all()
    correlations = torch.stack([before["0.weight"].flatten(), *drawn]).corrcoef()
    assert (correlations[0, 1].abs() < 0.02, correlations[1, 2].abs() < 0.02, drawn[0].equal(drawn[2])) == (1, 1, True)
    assert drawn[0].std().item() == pytest.approx(before["0.weight"].std().item(), rel=0.02)
    assert all(values.equal(before[name]) for name, values in model.state_dict().items())


def test_kept_noise_gives_the_same_scrambled_weights_without_copying_them():
    model = nn.Linear(400, 400)
    scrambler = Scrambler(model, torch.Generator().manual_seed(0))
    scaled = {}
    for seed in ([0], [1]):
        with scrambler.scrambled(seed):
            fresh = [parameter.data for parameter in model.parameters()]
        with scrambler.scrambled(seed, scaled):
            torch.testing.assert_close(list(model.parameters()), fresh, rtol=0, atol=0)
            assert model.weight.untyped_storage().data_ptr() == scaled[0].data_ptr()


def test_a_function_that_overwrites_scrambled_weights_spoils_no_later_draw(tmp_path):
    model = opened(tmp_path, ImageClassification(), [(torch.rand(3, 14, 14), 0)], wide_network())
    inputs = model.split.load(model.split.test)[0]
    explainer = Explainer.of(("mine", lambda model, inputs, classes: inputs))
    drawn = []
    for _ in range(2):
        with unlearned(model.engine, explainer, inputs, [0]) as (engine, _):
            drawn.append(engine.model[1].weight.detach().clone())
            engine.model[1].weight.data.zero_()
    assert drawn[0].any()
    assert drawn[0].equal(drawn[1])


def wide_network():
    return nn.Sequential(nn.Flatten(), nn.Linear(3 * 14 * 14, 300))


def test_an_explainer_that_ignores_its_model_is_told_so_even_if_its_map_needs_a_batch(tmp_path):
    stolen = Linear(3)

    def of_another(model, items, targets):
        return exact(stolen, items, targets)

    def only_in_a_batch(model, items, targets):
        return of_another(model, items, targets) * (len(items) > 1)

    def calling(model, items, targets):
        return of_another(model, items, targets) * model(items).detach().sum(1, keepdim=True).sign().abs()

    experiment = linear_study(tmp_path, [(f.__name__, f) for f in (of_another, only_in_a_batch, calling)], Linear(3))
    for name in ("of_another", "only_in_a_batch", "calling"):
        found = judged(experiment, f"m/{name}", "model_randomisation")
        assert (found.verdict, "never calls the model" in found.reason) == ("fail", name != "calling"), name


def test_a_model_without_parameters_cannot_be_scrambled(tmp_path):
    model = Linear()
    weight = model.weight.detach()
    del model.weight
    model.register_buffer("weight", weight)
    found = judged(linear_study(tmp_path, [("exact", exact)], model), "m/exact", "model_randomisation")
    assert (found.verdict, "no parameters" in found.reason) == ("inconclusive", True)


@pytest.mark.parametrize(("setting", "count"), [({}, 20), ({"randomised_samples": 7}, 7)])
def test_randomised_samples_caps_the_scrambled_maps_if_it_is_set(tmp_path, setting, count):
    arrays = result(linear_study(tmp_path, [("exact", exact)], **setting), randomised_layers, "m/exact")
    assert np.isfinite(arrays["control_scores/attribution"]).sum() == count
    assert ("limit" in arrays, "ranked" in arrays) == (bool(setting), False)


def test_ranks_decide_where_a_map_does_not_lead_a_random_one(tmp_path):
    experiment = linear_study(tmp_path, [("opposite", lambda *given: -exact(*given))])
    found = judged(experiment, "m/opposite", "model_randomisation")
    assert [row.control for row in found.comparisons] == ["halfway to chance"]


def test_the_other_class_is_another_samples_prediction_or_else_any_other_output():
    assert {other_class(1, 5, np.array([1, 1, 3, 4]), [0, index]) for index in range(50)} == {3, 4}
    assert {other_class(1, 5, np.array([1, 1]), [0, index]) for index in range(50)} == {0, 2, 3, 4}


def test_attention_fails_class_sensitivity_without_another_pass(tmp_path):
    model, calls = shortcuts.small_bert(), []
    variant = Variant("m", model, explainers=["attention"], pretrained=True)
    task, data = TextClassification(shortcuts.tokenizer()), [(text, None) for text, _ in shortcuts.sentences()[:20]]
    experiment = make_experiment(tmp_path, task=task, data=data, variants=[variant])
    judged(experiment, "m/attention", "deletion")
    model.register_forward_hook(lambda *_: calls.append(1))
    found = judged(experiment, "m/attention", "class_sensitivity")
    assert (found.verdict, "takes no class" in found.reason, calls) == ("fail", True, [])


def test_unsigned_maps_of_two_classes_are_not_about_the_class(tmp_path):
    def odds(model, items, targets):
        return exact(model, items, targets) - exact(model, items, 1 - targets)

    explainers = [("signed", odds), ("unsigned", lambda *given: odds(*given).abs())]
    experiment = linear_study(tmp_path, explainers, Linear(2), ImageClassification())
    assert [judged(experiment, f"m/{name}", "class_sensitivity").verdict for name, _ in explainers] == ["pass", "fail"]
