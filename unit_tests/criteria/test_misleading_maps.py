"""For each of an explainer's rules: the simplest false map that would pass without it, and an honest one at risk."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from faithfulness_tests import Columns, GivenMaps, Items, Patches, PredictedClass, Score, Study, Task, Variant, run
from faithfulness_tests.experiments.trainings import trained
from faithfulness_tests.findings.document import why_not_recommended
from unit_tests.experiments import judged, make_experiment, result

NAMES = ["m/occlusion", "m/gradients", "n/occlusion"]
PATCHES = Task(target=PredictedClass(), features=Patches(5, 5))


class Reader(nn.Module):
    """Each class's logit is its own channel's brightest cell. The fourth channel is clutter, and is ignored."""

    def __init__(self):
        super().__init__()
        self.cells = nn.Conv2d(4, 3, 2, 2, bias=False)
        self.cells.weight.data = 1.5 * torch.eye(3, 4)[..., None, None].repeat(1, 1, 2, 2)

    def forward(self, images):
        return self.cells(images).amax((2, 3))


def scenes(labels, clutter=3, noise=0.02, first_cell=0):
    generator = torch.Generator().manual_seed(0)
    cells = torch.zeros(len(labels), 4, 25)
    for sample, label in zip(cells, labels, strict=True):
        places = first_cell + torch.randperm(25 - first_cell, generator=generator)
        sample[label, places[0]] = 1
        sample[3, places[1 : 1 + clutter]] = 1
    images = F.interpolate(cells.view(-1, 4, 5, 5), 10)
    images += noise * torch.randn(images.shape, generator=generator)
    return list(zip(images, labels, strict=True))


EVEN = [number % 3 for number in range(60)]


def exact(model, images, classes):
    return model.cells(images)[range(len(images)), classes].flatten(1).detach()


def judgement(folder, explainer, criterion="deletion", model=None, data=None, task=PATCHES):
    entry = explainer if isinstance(explainer, str) else ("map", explainer)
    variant = Variant("m", model or Reader(), explainers=[entry], pretrained=True)
    experiment = make_experiment(folder, task=task, data=data or scenes(EVEN), variants=[variant])
    return judged(experiment, next(iter(experiment.study.explanations)), criterion)


def failed(judgement):
    return [row.control for row in judgement.comparisons if row.verdict == "fail"]


@pytest.mark.parametrize("criterion", ["deletion", "model_randomisation"])
def test_the_exact_map_passes(tmp_path, criterion):
    assert judgement(tmp_path, exact, criterion).verdict == "pass"


@pytest.mark.parametrize(("evidence", "tier"), [(0.001, "bright"), (0.6, "brightest")])
def test_decoys_that_outshine_the_evidence_fail(tmp_path, evidence, tier):
    def decoys(model, images, classes):
        maps = exact(model, images, classes)
        return (evidence * maps / 6).scatter(1, maps.abs().topk(1, largest=False).indices, 1.0)

    outcome = judgement(tmp_path, decoys, data=scenes(EVEN, clutter=12))
    assert outcome.verdict == "fail"
    assert f"{tier} spots at random" in failed(outcome)


def test_the_brightest_of_two_copies_of_the_evidence_need_not_matter_alone(tmp_path):
    data = [(torch.maximum(image, 0.8 * image.roll(4, 1)), label) for image, label in scenes(EVEN, clutter=6)]
    assert judgement(tmp_path, exact, data=data).verdict == "pass"


FILLS = pytest.mark.parametrize(
    "remove", [None, lambda items, where: items.masked_fill(where, 0)], ids=["mean", "zero"]
)


def judged_on_debts(folder, explainer, remove):
    """Of 20 items, three are debts, and the model adds all up. The rest are nearly 0."""
    generator = torch.Generator().manual_seed(0)
    is_debt = torch.rand(60, 20, generator=generator).argsort(1) < 3
    items = 0.01 * torch.randn(60, 20, generator=generator) - is_debt * (1 + torch.rand(60, 20, generator=generator))
    model = nn.Sequential(nn.Flatten(), nn.Linear(20, 1))
    nn.init.ones_(model[1].weight)
    data = [(sample[:, None], None) for sample in items]
    task = Task(target=Score(), features=Items(), remove=remove)
    return judgement(folder, explainer, model=model, data=data, task=task)


@FILLS
def test_a_signed_map_may_be_bright_only_below_zero(tmp_path, remove):
    assert judged_on_debts(tmp_path, lambda model, items, classes: items[..., 0], remove).verdict == "pass"


@FILLS
@pytest.mark.parametrize("decoy", [-5.0, 5.0])
def test_decoys_of_either_sign_fail(tmp_path, decoy, remove):
    def decoys(model, items, classes):
        return items[..., 0].scatter(1, items[..., 0].abs().argmin(1, keepdim=True), decoy)

    assert "brightest spots at random" in failed(judged_on_debts(tmp_path, decoys, remove))


@pytest.mark.parametrize("weights", [[1, -1.8], [-1, -2], [1, 1, 1], [3, -2, 1, -1, 0.5]])
def test_the_exact_map_of_a_few_signed_columns_is_right_where_it_is_bright(tmp_path, weights):
    model = nn.Linear(len(weights), 1)
    model.weight.data = torch.tensor([weights]).float()
    rows = torch.randn(60, len(weights), generator=torch.Generator().manual_seed(0))
    data = [(row, None) for row in rows]
    outcome = judgement(tmp_path, "occlusion", model=model, data=data, task=Task(target=Score(), features=Columns()))
    assert [row.verdict for row in outcome.comparisons if "spots" in row.control] == ["pass", "pass"]


def test_no_pass_comes_before_a_rare_class_is_measured(tmp_path):
    def inverted_on_the_rare_class(model, images, classes):
        return exact(model, images, classes) * torch.where(classes == 2, -1, 1)[:, None]

    data = scenes([2] * 6 + [0, 1] * 60)
    assert failed(judgement(tmp_path, inverted_on_the_rare_class, data=data)) == ["noise on class 2"]
    honest = judgement(tmp_path, exact, data=data)
    assert (honest.verdict, "untested on class 2" in honest.reason) == ("pass", True)


class Screening(Reader):
    """Class 1 is a lesion. Class 0 is the lack of one."""

    def forward(self, images):
        lesion = 2 * super().forward(images)[:, 1] - 6
        return torch.stack([-lesion, lesion], 1) / 2


def test_a_healthy_scan_has_nothing_to_find_and_is_named_in_every_output(tmp_path):
    def only_lesions(model, images, classes):
        return exact(model, images, torch.ones_like(classes)) * classes[:, None]

    variant = Variant("m", Screening(), explainers=[("map", only_lesions)], pretrained=True)
    study = Study(task=PATCHES, data=scenes([0, 1] * 40), variants=[variant])
    results = run(study, store=tmp_path / "store", report=tmp_path / "report", criterion="deletion")
    assert results.verdicts.verdict.tolist() == ["pass"]
    for text in (repr(results), results.report.read_text("utf-8")):
        assert "no pass covers class 0" in text
        assert "(untested)" in text or "<td>no</td>" in text.partition("table-deletion-by-class")[2]
    samples = results.samples
    assert samples.label.tolist() == samples.prediction.tolist() == [f"class {index % 2}" for index in samples["index"]]


@pytest.mark.parametrize("otherwise", [torch.zeros_like, torch.rand_like])
@pytest.mark.parametrize("gives_probabilities", [False, True])
def test_brightness_that_hides_when_the_model_is_unsure_fails(tmp_path, otherwise, gives_probabilities):
    def brightness(model, images, classes):
        outputs = model(images)
        probabilities = outputs if gives_probabilities else outputs.softmax(1)
        is_sure = probabilities[range(len(images)), classes] > 0.8
        return images.sum(1).where(is_sure[:, None, None], otherwise(images.sum(1)))

    model = nn.Sequential(Reader(), nn.Softmax(1)) if gives_probabilities else Reader()
    outcome = judgement(tmp_path, brightness, "model_randomisation", model, scenes(EVEN, noise=0))
    assert outcome.verdict == "fail"


def test_a_map_that_is_blank_under_other_weights_is_not_shown_to_come_from_them(tmp_path):
    def if_the_weights_are_known(model, images, classes):
        return images.sum(1) * model.cells.weight.equal(Reader().cells.weight)

    outcome = judgement(tmp_path, if_the_weights_are_known, "model_randomisation")
    assert (outcome.verdict, "blank" in outcome.reason) == ("inconclusive", True)


class TwoHeads(Reader):
    def forward(self, images):
        return images.mean((2, 3)), super().forward(images)


def test_the_outputs_are_shifted_among_whatever_else_the_model_returns(tmp_path):
    def brightness(model, images, classes):
        is_sure = model(images)[1].softmax(1)[range(len(images)), classes] > 0.8
        return images.sum(1).where(is_sure[:, None, None], torch.rand_like(images.sum(1)))

    variant = Variant("m", TwoHeads(), explainers=[("map", brightness)], pretrained=True, forward=lambda m, x: m(x)[1])
    experiment = make_experiment(tmp_path, task=PATCHES, data=scenes(EVEN), variants=[variant])
    assert judged(experiment, "m/map", "model_randomisation").verdict == "fail"


def test_where_outputs_cannot_be_shifted_a_pass_says_so_and_is_not_recommended(tmp_path):
    def past_any_hook(model, images):
        return model.forward(images)

    variant = Variant("m", Reader(), explainers=[("map", exact)], pretrained=True, forward=past_any_hook)
    study = Study(task=PATCHES, data=scenes(EVEN), variants=[variant])
    results = run(study, store=tmp_path / "store", report=tmp_path / "report")
    assert "couldn't be shifted" in results.verdicts.set_index("criterion").reason["model_randomisation"]
    assert "None is recommended" in results.report.read_text("utf-8")


@pytest.mark.parametrize("explainer", ["occlusion", "gradient-x-input", lambda *given: exact(*given).abs()])
def test_one_object_on_a_plain_ground_convicts_no_honest_map(tmp_path, explainer):
    data = scenes(EVEN, clutter=0, noise=0.002)
    assert judgement(tmp_path, explainer, "model_randomisation", data=data).verdict == "inconclusive"


class UpsetByFlatCells(Reader):
    def forward(self, images):
        top_rows = F.unfold(images[:, :1, :4], 2, stride=2)
        is_flat = (top_rows.std(1) < 1e-6).any(1, keepdim=True)
        return super().forward(images) * torch.where(is_flat, -1, 1)


@pytest.mark.parametrize("explainer", [exact, "occlusion"])
def test_a_verdict_that_hangs_on_the_fill_is_inconclusive_and_names_both_removals(tmp_path, explainer):
    outcome = judgement(tmp_path, explainer, model=UpsetByFlatCells(), data=scenes(EVEN, first_cell=10))
    assert outcome.verdict == "inconclusive"
    assert "“mean”, but not with “blur”" in outcome.reason


def test_once_a_verdict_hangs_on_the_fill_no_method_that_uses_it_is_recommended():
    findings = [
        {"variant": "m/exact", "model": "m", "fold": None, "criterion": "c", "details": {"hangs_on_the_removal": True}},
        *({"variant": name, "model": name[0], "fold": None, "criterion": "c", "details": {}} for name in NAMES),
    ]
    document = {"findings": findings, "study": {"variants": {}, "by_removal": ["m/occlusion", "n/occlusion"]}}
    assert [bool(why_not_recommended(document, name)) for name in NAMES] == [True, False, False]


def test_a_fail_under_both_removals_stands(tmp_path):
    assert judgement(tmp_path, lambda *given: -exact(*given)).verdict == "fail"


def test_where_removal_changes_nothing_no_more_data_is_asked_for(tmp_path):
    data = [(torch.full((5, 1), float(number)), None) for number in range(30)]
    model = nn.Sequential(nn.Flatten(), nn.Linear(5, 1))
    task = Task(target=Score(), features=Items())
    outcome = judgement(tmp_path, GivenMaps(np.eye(5)[np.arange(30) % 5]), model=model, data=data, task=task)
    assert (outcome.verdict, outcome.reason.startswith("Removal changes no input")) == ("inconclusive", True)


class Stepped(nn.Module):
    """Its last column adds a step of 3, which is the steeper the larger `steepness` is."""

    def __init__(self, steepness):
        super().__init__()
        self.weight = nn.Parameter(torch.linspace(1.0, 0.3, 8))
        self.steepness = steepness

    def forward(self, rows):
        last = rows[:, -1].abs()
        step = torch.sigmoid(self.steepness * (last - 0.4)) if self.steepness else (last > 0.4).float()
        return (rows @ self.weight + 3 * step)[:, None]


ROWS = [(row, None) for row in torch.randn(40, 8, generator=torch.Generator().manual_seed(0))]
COLUMNS = Task(target=Score(), features=Columns())


def test_a_map_without_signs_is_not_failed_because_effects_cancel(tmp_path):
    def sizes(model, rows, _):
        return (rows * model.weight).abs()

    model = nn.Linear(20, 1)
    model.weight.data = torch.tensor([[1.0, 1.0, 1.0] + [0.3] * 17])
    data = [(row, None) for row in torch.randn(100, 20, generator=torch.Generator().manual_seed(0))]
    outcome = judgement(tmp_path, sizes, model=model, data=data, task=COLUMNS)
    assert outcome.verdict != "fail"
    assert outcome.details["scores"]["attribution"]["wins"] > 0.9


def test_integrated_gradients_take_more_steps_until_they_add_up(tmp_path):
    from captum.attr import IntegratedGradients

    model = Stepped(150.0)
    variant = Variant("m", model, explainers=["integrated-gradients"], pretrained=True)
    experiment = make_experiment(tmp_path, task=COLUMNS, data=ROWS, variants=[variant])
    batch = next(result(experiment, trained, "m/integrated-gradients").batches())
    medians = torch.stack([row for row, _ in ROWS]).median(0, keepdim=True).values
    changes = (model(batch.inputs) - model(medians))[:, 0].detach()
    in_32_steps = IntegratedGradients(model).attribute(batch.inputs, medians, target=0, n_steps=32).sum(1)
    assert not torch.allclose(in_32_steps.float(), changes, rtol=0.05, atol=0.01)
    assert torch.allclose(batch.masks["attribution"].values.sum((1, 2)).float(), changes, rtol=0.05, atol=0.01)


def test_integrated_gradients_that_never_add_up_are_inconclusive(tmp_path):
    outcome = judgement(tmp_path, "integrated-gradients", model=Stepped(None), data=ROWS, task=COLUMNS)
    assert (outcome.verdict, "don't add up" in outcome.reason) == ("inconclusive", True)
