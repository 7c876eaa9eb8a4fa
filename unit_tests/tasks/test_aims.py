"""Every explainer with every target and kind of features, and what doesn't fit."""

from functools import partial

import numpy as np
import pytest
import torch
from captum.attr import IntegratedGradients
from torch import nn
from torch.nn import functional as F

from faithfulness_tests import (
    Columns,
    ImageClassification,
    Items,
    Label,
    Patches,
    PredictedClass,
    Region,
    Score,
    Task,
    TextClassification,
    Variant,
    Words,
)
from faithfulness_tests.criteria.errors import errors
from faithfulness_tests.experiments.trainings import trained
from faithfulness_tests.experiments.trials import job_of
from faithfulness_tests.explainers.explainer import built_in
from faithfulness_tests.features.removals import without
from faithfulness_tests.problems import BadInput, NotApplicable
from unit_tests.experiments import judged, make_experiment, result
from unit_tests.tasks import shortcuts
from unit_tests.tasks.aimed import CASES, Case, UNet, convolutional, drawn


def first_batch(experiment, name):
    model = result(experiment, trained, f"m/{name}")
    return model, next(model.batches())


def maps_of(experiment, name):
    return first_batch(experiment, name)[1].masks["attribution"].values[:, 0].float()


@pytest.mark.parametrize("case", CASES)
def test_each_explainer_gives_a_map_or_its_true_reason(tmp_path, case):
    experiment, skipped = CASES[case].experiment(tmp_path, list(built_in()), samples=3), CASES[case].skipped
    for name in built_in():
        if name in skipped:
            with pytest.raises(NotApplicable, match=skipped[name]):
                first_batch(experiment, name)
        else:
            assert maps_of(experiment, name).std() > 0, name


@pytest.mark.parametrize("case", CASES)
def test_each_criterion_of_explainers_reaches_a_verdict(tmp_path, case):
    experiment = CASES[case].experiment(tmp_path, ["occlusion"])
    found = {name: judged(experiment, "m/occlusion", name) for name in experiment.task.explainer_criteria}
    has_one_number = isinstance(experiment.task.target, Score)
    assert [name for name in found if found[name].verdict == "skipped"] == ["class_sensitivity"] * has_one_number
    assert found["deletion"].details["scores"]["attribution"]["own"] > 0


@pytest.mark.parametrize("case", [name for name in CASES if "row" not in name and "three" not in name][:-1])
def test_a_captum_call_fits_on_one_line_and_adds_up_to_the_target(tmp_path, case):
    def captums(model, inputs, classes):
        return IntegratedGradients(model).attribute(inputs, emptied(inputs), classes, n_steps=32)

    def emptied(inputs):
        cuts = model.split.cut(None, inputs)
        return torch.cat([cut.features.filling(cut, "mean").expand_as(cut.values)[None] for cut in cuts])

    experiment = CASES[case].experiment(tmp_path, ["integrated-gradients", ("captum", captums)], samples=3)
    model, batch = first_batch(experiment, "integrated-gradients")
    theirs = maps_of(experiment, "captum")
    ours = batch.masks["attribution"].values[:, 0].float()  # which takes more steps where those don't add up
    torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=0.05 * float(theirs.abs().max()))
    assert ((ours - theirs).abs().amax(1) < 1e-5).any()
    target, blank = model.task.target, model.engine.forward(emptied(batch.inputs))
    rise = target.scores(batch.outputs, batch.outputs) - target.scores(blank, batch.outputs)
    expected = rise.gather(1, target.chosen(batch.outputs)[:, None])[:, 0].detach()
    torch.testing.assert_close(theirs.sum(1), expected, rtol=0.1, atol=0.02)


@pytest.mark.parametrize(
    ("case", "mode"), [("one logit, on a signal", "linear"), ("a score, on a volume", "trilinear")]
)
def test_class_activation_maps_of_one_and_three_axes_by_hand(tmp_path, case, mode):
    experiment = CASES[case].experiment(tmp_path, ["grad-cam", "cam"])
    model, batch = first_batch(experiment, "cam")
    maps, weights = model.model[:2](batch.inputs).detach(), model.model[-1].weight[0].detach()
    factor = batch.outputs.sign() / 2 if mode == "linear" else torch.ones_like(batch.outputs)
    expected = torch.einsum("nk,c,nc...->nk...", factor, weights, maps).relu()
    expected = F.interpolate(expected, batch.inputs.shape[2:], mode=mode).flatten(1)
    assert expected.any()
    torch.testing.assert_close(maps_of(experiment, "cam"), expected)
    torch.testing.assert_close(maps_of(experiment, "grad-cam") * maps[0, 0].numel(), expected)


def test_grad_cam_reads_a_unets_bottleneck(tmp_path):
    experiment = CASES["a region"].experiment(tmp_path, ["grad-cam", "grad-cam:up"])
    layers = [first_batch(experiment, name)[0].layer_read()["layer"] for name in ("grad-cam", "grad-cam:up")]
    assert layers == ["the call of relu after middle (4×6 cells)", "the output of layer up (8×12 cells)"]


def test_scrambled_weights_are_asked_about_the_trained_models_region(tmp_path):
    """Or a map of the region itself would change, and pass for the weights' doing."""
    areas = []

    def noting(model, images, classes):
        kept = []
        with model.out.register_forward_hook(lambda _, __, logits: kept.append(logits)):
            score = model(images)[0, classes[0]]
        areas.append((int(images.sum() * 1e4), int(torch.autograd.grad(score, kept)[0].count_nonzero())))
        return images

    case = Case(Task(target=Region(0), features=Patches(4, 4)), lambda: centred(UNet(2)), drawn(2, 8, 12))
    judged(case.experiment(tmp_path, [("noting", noting)]), "m/noting", "model_randomisation")
    assert len(areas) > len(set(areas)) == len(dict(areas)) > 3
    assert len(set(dict(areas).values())) > 2


def centred(model):
    model.out.bias.data -= model(torch.randn(8, 2, 8, 12)).mean((0, 2, 3)).detach()
    return model


def test_a_sigmoid_at_the_end_changes_no_score(tmp_path):
    names = ("a label", "a label, after a sigmoid")
    plain, squashed = (
        judged(CASES[name].experiment(tmp_path, ["gradients"]), "m/gradients", "deletion") for name in names
    )
    assert [row.gain for row in squashed.comparisons] == pytest.approx(
        [row.gain for row in plain.comparisons], abs=1e-5
    )


class Clipped(nn.Module):
    def forward(self, logits):
        return (0.5 + logits / 10).clamp(0, 1)


@pytest.mark.parametrize("target", [Label, partial(Label, probabilities=True)])
def test_outputs_that_may_be_probabilities_are_asked_about(tmp_path, target):
    case = Case(Task(target=target(0), features=Patches(4, 4)), lambda: convolutional(2, 3, Clipped()), drawn(2, 8, 8))
    check = job_of(case.experiment(tmp_path, ["gradients"]), trained, "m", 0).check
    if target is Label:
        with pytest.raises(BadInput, match=r"Write target=Label\(0, probabilities=True\)"):
            check()
    else:
        assert check() is None


@pytest.mark.parametrize(
    ("form", "maps"),
    [
        ("a number per feature", lambda coarse: coarse.flatten(1)),
        ("a coarse map", lambda coarse: coarse),
        ("with a channel, from NumPy", lambda coarse: F.interpolate(coarse[:, None], scale_factor=2.0).numpy()),
        ("a tuple of one", lambda coarse: (coarse,)),
    ],
)
def test_a_function_may_return(tmp_path, form, maps):
    coarse = torch.rand(12, 4, 4)
    experiment = CASES["a label"].experiment(tmp_path, [("mine", lambda model, inputs, classes: maps(coarse))])
    torch.testing.assert_close(maps_of(experiment, "mine"), F.interpolate(coarse[:, None], (8, 12)).flatten(1))


def test_a_function_may_return_a_map_for_each_input(tmp_path):
    def each(model, inputs, classes):
        watched = {name: values.requires_grad_() for name, values in inputs.items()}
        gradients = torch.autograd.grad(model(**watched).sum(), list(watched.values()))
        return {name: watched[name] * gradient for name, gradient in zip(watched, gradients, strict=True)}

    experiment = CASES["an image and a row"].experiment(tmp_path, ["gradient-x-input", ("each", each)])
    model, batch = first_batch(experiment, "each")
    [cut, *_] = model.split.cut(batch.indices, batch.inputs)
    ours, theirs = (cut.pooled(maps_of(experiment, name)[0]) for name in ("gradient-x-input", "each"))
    assert (len(ours), theirs) == (21, pytest.approx(ours, abs=1e-6))


def test_samples_without_the_target_are_left_out(tmp_path):
    case = Case(Task(target=Label(0), features=Columns()), nn.Identity, lambda: list(3 * torch.randn(40, 4)))
    experiment = case.experiment(tmp_path, ["gradient-x-input"])
    found = judged(experiment, "m/gradient-x-input", "deletion")
    positive = sum(bool(inputs[0] > 0) for inputs, _ in experiment.study.data)
    assert 10 < positive == found.details["scores"]["attribution"]["samples"] < 24


@pytest.mark.parametrize("target", [Label(0), Score(lambda outputs, intact: outputs[:, 0] * torch.nan)])
@pytest.mark.parametrize("criterion", Task.explainer_criteria)
def test_a_target_that_no_sample_has_is_inconclusive(tmp_path, target, criterion):
    case = Case(Task(target=target, features=Columns()), nn.Identity, lambda: list(-1 - torch.rand(12, 4)))
    found = judged(case.experiment(tmp_path, ["gradients"]), "m/gradients", criterion)
    assert (found.verdict, "nothing to explain: in all 12 samples" in found.reason) == ("inconclusive", True)


@pytest.mark.parametrize(
    ("target", "features", "shape", "outputs", "message"),
    [
        (Score(), Patches(8), (2, 32), 3, r"shape \[3, 3\], and Score needs one number.*Write target=PredictedClass"),
        (Label(5), Patches(8), (2, 32), 3, r"with at least 6"),
        (Region(1), Patches(8), (2, 32), 3, r"Region needs \[N, classes, ...\]"),
        (Score(lambda outputs, intact: outputs), Patches(8), (2, 32), 3, r"returns shape \[3, 3\]. It must"),
        (Score(lambda outputs, intact: outputs.logits), Patches(8), (2, 32), 3, r"AttributeError.*a tensor of shape"),
        (Score(), Patches(7, 7), (2, 32), 1, r"shape \[2, 32\].*at least \[7, 7\]. Write features=Patches\(32\)"),
        (Score(), Patches(2, 2, 2), (2, 32), 1, r"needs last axes"),
        (Score(), Columns(["a", "b"]), (2, 32), 1, r"has 2 names"),
        (Score(), {"image": Patches(8)}, (2, 32), 1, r"names the input 'image'"),
        (Score(), Words(), (2, 32), 1, r"Write TextClassification\(tokenizer"),
    ],
)
def test_what_does_not_fit_stops_the_run(tmp_path, target, features, shape, outputs, message):
    case = Case(Task(target=target, features=features), lambda: convolutional(1, outputs), drawn(*shape))
    with pytest.raises(BadInput, match=message):
        job_of(case.experiment(tmp_path, ["gradients"]), trained, "m", 0).check()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Task(), "needs a `target`"),
        (lambda: Task(target=Score), r"Write one such as target=Score\(\)"),
        (lambda: Task(target=Score(), features=Items), "Write one such as features="),
        (lambda: Task(target=Label("nodule")), "needs the names of the model's outputs"),
        (lambda: ImageClassification(classes=["nodule"], target=Label("nodules")), "Nearest: nodule"),
        (lambda: Patches(), "cuts nothing"),
        (lambda: Patches((7, 7)), "cuts nothing"),
        (lambda: Columns("age"), "needs a list"),
        (lambda: TextClassification(shortcuts.tokenizer(), features=Items()), r"Write Words\(\) or Sentences"),
    ],
)
def test_a_task_that_is_miswritten(make, message):
    with pytest.raises(BadInput, match=message):
        make()


class Adding(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(()))

    def forward(self, inputs):
        parts = inputs.values() if isinstance(inputs, dict) else [inputs]
        return self.scale * sum(part.flatten(1).square().sum(1) for part in parts if part.is_floating_point())


def _two(first, second):
    return {"mask": torch.randn(first), "signal": torch.randn(second)}


@pytest.mark.parametrize(
    ("inputs", "task", "doubt"),
    [
        (drawn(2, 32), {}, r"only 2 feature(s). Name them, as in features=Patches(32)"),
        (drawn(1, 8, 8, 8), {}, "features=Patches(4, 4, 4)"),
        (lambda: [_two(9, 9) for _ in range(12)], {}, "tie for the largest. Name them, as in features={'mask': Col"),
        (lambda: [_two(9, 8 + 2 * (k % 2)) for k in range(12)], {}, "the largest input differs"),
        (drawn(6, 3), {}, None),
        (drawn(2, 32), {"remove": lambda inputs, where: inputs * ~where}, None),
        (lambda: [{"attention_mask": torch.ones(9).long(), "x": torch.randn(9)} for _ in range(12)], {}, None),
    ],
)
def test_without_features_a_doubtful_cut_gives_no_verdict(tmp_path, inputs, task, doubt):
    experiment = Case(Task(target=Score(), **task), Adding, inputs).experiment(tmp_path, ["gradient-x-input"])
    found = judged(experiment, "m/gradient-x-input", "deletion")
    assert (found.verdict == "skipped", (doubt or "") in found.reason) == (doubt is not None, True), found.reason


def test_the_blind_maps_of_each_kind_by_hand(tmp_path):
    def ranked(case, names):
        split = case.experiment(tmp_path, ["gradients"]).whole
        [cut] = split.cut([0], split.load(np.array([0]))[0])
        return [int(cut.pooled(cut.features.blind_maps(split.samples)[name](cut)).argmax()) for name in names]

    signal = torch.tensor([[0.0, 0, 0, 0, 0, 0, 3, 3, 3, 3, 3, 3, -2, 2, -2, 2, 0, 0, 0, 0]])
    signal[0, 12:16] = torch.tensor([2.0, 2, -2, -2])
    case = Case(Task(target=Score(), features=Patches(5)), Adding, lambda: [signal, signal + 1])
    assert ranked(case, ["amplitude", "slope"]) == [2, 3]
    rows = [torch.tensor([1010.0, 3, 0]), *(torch.tensor([900.0 + 50 * k, k % 2, 0]) for k in range(5))]
    assert ranked(
        Case(Task(target=Score(), features=Columns()), Adding, lambda: rows), ["distance from the median"]
    ) == [1]
    texts = Case(
        TextClassification(shortcuts.tokenizer()), shortcuts.small_bert, lambda: [("so good poor", "poor not")] * 2
    )
    assert ranked(texts, ["position from the start", "position from the end", "words that both texts share"]) == [
        0,
        4,
        2,
    ]


def test_what_takes_a_features_place_and_what_is_held_fixed(tmp_path):
    split = CASES["an image and a row"].experiment(tmp_path, ["gradients"]).whole
    [cut] = split.cut([0], split.load(np.array([0]))[0])
    [reduced] = cut.features.remove(cut, without(cut, np.array([1, 16 + 2])).keep, split.removal)
    expected = {name: values.clone() for name, values in cut.inputs.items()}
    expected["image"][..., :2, 2:4] = expected["image"].mean((2, 3), keepdim=True)
    expected["row"][0, 2] = torch.stack([inputs["row"][2] for inputs, _ in split.samples.read.data]).median()
    torch.testing.assert_close(reduced, expected)


def test_one_text_of_a_pair_is_held_fixed(tmp_path):
    tokenizer = shortcuts.tokenizer()
    task = TextClassification(tokenizer, features={"text_pair": Words()})
    split = (
        Case(task, shortcuts.small_bert, lambda: [("so good", "unbelievably poor")] * 2)
        .experiment(tmp_path, ["lime"])
        .whole
    )
    [cut] = split.cut([0], split.load(np.array([0]))[0])
    [reduced] = cut.features.remove(cut, without(cut, np.array([0])).keep, "mask")
    assert (cut.count, tokenizer.decode(reduced["input_ids"][0])) == (
        2,
        "[CLS] so good [SEP] [MASK] [MASK] [MASK] poor [SEP]",
    )


def test_a_regions_change_error_and_evidence_by_hand():
    intact = torch.tensor([[0.9, 0.6, 0.2, 0.1]]).logit()[:, None]
    reduced, target = torch.tensor([[0.5, 0.4, 0.9, 0.9]]).logit()[:, None], Region(1)
    assert target.change(reduced, intact) == pytest.approx([0.75 - 0.45])
    assert target.evidence(reduced, intact, 1).sigmoid().tolist() == pytest.approx([0.45])
    assert target.errors(intact, torch.tensor([[1, 0, 1, 0]])) == pytest.approx([1 - (2 * 1.1 + 1) / (1.8 + 2 + 1)])
    both = torch.cat([0 * intact, intact], 1)
    for outputs in (both, both.softmax(1)):
        assert target.change(torch.cat([0 * reduced, reduced], 1), outputs) == pytest.approx([0.3])


@pytest.mark.parametrize(
    ("target", "build", "label"),
    [
        (PredictedClass(), lambda: convolutional(2, 1), lambda image: int(image[0].mean() > 0)),
        (PredictedClass(), lambda: convolutional(2, 1, nn.Sigmoid()), lambda image: float(image[0].mean() > 0)),
        (Label(1), lambda: convolutional(2, 2), lambda image: (image.mean((1, 2)) > 0).float()),
        (Label(1), lambda: convolutional(2, 2, nn.Sigmoid()), lambda image: bool(image[1].mean() > 0)),
        (Region(1), partial(UNet, 2), lambda image: (image[0] > 0).long()),
        (Region(1), partial(UNet, 1), lambda image: (image[:1] > 0).float()),
        (Score(), lambda: convolutional(2, 1), lambda image: float(image[0].mean())),
    ],
)
def test_the_suite_trains_with_a_target_and_no_error(tmp_path, target, build, label):
    torch.manual_seed(0)
    images = torch.randn(160, 2, 8, 8) + torch.randn(160, 2, 1, 1)
    variant = Variant("m", build, explainers=["gradients"])
    settings = {"data": [(image, label(image)) for image in images], "folds": [(range(120), range(120, 160))]}
    experiment = make_experiment(tmp_path, task=Task(target=target), variants=[variant], learning_rate=0.05, **settings)
    job_of(experiment, trained, "m", 0).check()
    arrays = result(experiment, errors, "m")
    assert arrays["error/learned"].mean() < arrays["constant-guess"].mean() / 2


def test_labels_for_all_outputs_train_one_model_whichever_is_explained(tmp_path):
    def key(target, label):
        data = [(torch.full((2, 8, 8), float(k)), label) for k in range(4)]
        variant = Variant("m", partial(convolutional, 2, 2), explainers=["gradients"])
        return job_of(
            make_experiment(tmp_path, task=Task(target=target), data=data, variants=[variant]), trained, "m", 0
        ).key

    assert [key(Label(0), label) == key(Label(1), label) for label in (torch.ones(2), True)] == [True, False]
    assert key(Label(0), torch.ones(2)) != key(Score(lambda outputs, intact: outputs[:, 0]), torch.ones(2))
