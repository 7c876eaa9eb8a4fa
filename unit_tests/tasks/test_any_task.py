"""Verdicts on other tasks than colour constancy."""

from functools import partial

import numpy as np
import pytest
import torch
from sklearn.model_selection import KFold
from torch import nn

from faithfulness_tests import ImageClassification, Study, Task, Variant
from faithfulness_tests.criteria.errors import errors
from faithfulness_tests.experiments.trainings import trained
from faithfulness_tests.experiments.trials import job_of
from faithfulness_tests.problems import BadInput
from unit_tests.experiments import by_rule, judged, make_experiment, result
from unit_tests.simulated import identified
from unit_tests.tasks.planted import ABSOLUTE, Gated, Pooling, bags, edges, images

SITES = {"items": "site"}
MODELS = {
    "honest": {},
    "ignored": {"used": lambda weights, own: own},
    "inverted": {"shown": lambda own: 1 - own, "used": lambda weights, own: 1 - weights},
    "moved": {"shown": lambda own: own.roll(1, 1), "used": lambda weights, own: weights.roll(-1, 1)},
}


def of_bags(folder, build=Pooling, **settings):
    settings = {"task": ABSOLUTE, "data": bags(), "epochs": 8, "learning_rate": 0.1} | settings
    return make_experiment(folder, variants=[Variant("mine", build, SITES)], **settings)


def verdicts(experiment, name="mine", criteria=("wp1", "placement")):
    return [judged(experiment, name, criterion).verdict for criterion in criteria]


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
@pytest.mark.parametrize("name", MODELS)
def test_only_the_honest_model_is_green_in_any_unit(tmp_path, name, scale):
    task = Task(ABSOLUTE.error, loss=lambda outputs, targets: (outputs - targets).abs() / scale)
    experiment = of_bags(tmp_path, partial(Pooling, **MODELS[name], scale=scale), task=task, data=bags(scale=scale))
    used, placed = verdicts(experiment)
    assert used == ("fail" if name == "ignored" else "pass")
    assert name == "ignored" or placed == ("pass" if name == "honest" else "fail")


@pytest.mark.parametrize(
    "form",
    [lambda items: (items, 0.0), lambda items: {"offset": 0.0, "items": items}, lambda items: items.double().numpy()],
    ids=["tuple", "dict", "array"],
)
def test_inputs_of_any_form_give_the_same_errors(tmp_path, form):
    plain, other = (result(of_bags(tmp_path, data=data), errors, "mine") for data in (bags(), bags(form=form)))
    assert other["error/learned"] == pytest.approx(plain["error/learned"], abs=1e-5)


def test_a_bare_tasks_guess_and_margins_by_hand(tmp_path):
    experiment = of_bags(tmp_path)
    arrays, split = result(experiment, errors, "mine"), experiment.splits[0]
    targets = np.array([float(target) for _, target in bags()])
    assert arrays["constant-guess"] == pytest.approx(
        np.abs(targets[split.test] - targets[split.train].mean()), abs=1e-6
    )
    outputs = torch.cat([batch.outputs for batch in result(experiment, trained, "mine").batches()])
    assert arrays["spread"] == pytest.approx(outputs.std(correction=0).item(), rel=1e-5)


def test_a_coin_does_not_pass_accuracy():
    def folds(error):
        noise = np.random.default_rng(0).normal(0, 0.01, (4, 100))
        return identified([{"error/learned": error + each, "constant-guess": np.full(100, 0.66)} for each in noise])

    options = {"task": ImageClassification(), "baseline": folds(0.1)}
    assert [by_rule("accuracy", folds(error), **options).verdict for error in (0.5, 0.11)] == ["fail", "pass"]


def test_a_classifiers_error_distance_and_guess_by_hand():
    task, first, second = ImageClassification(), torch.tensor([[0.7, 0.2, 0.1]]), torch.tensor([[0.2, 0.2, 0.6]])
    for returned in (first.log() + 3, first):  # logits, or probabilities
        assert task.errors(task.outputs(returned, 1), torch.tensor([1])) == pytest.approx([0.8])
    assert task.target.distances(first.log(), second.log()) == pytest.approx([0.5])


@pytest.fixture(scope="module")
def classifiers(tmp_path_factory):
    explainers = ["grad-cam", "grad-cam:features", "gradients", ("a/b c", edges)]
    variants = [Variant("gated", Gated, {"spatial": "gate"}, explainers=explainers)]
    variants += [Variant("channels", Gated, {"channels": "channels"})]
    settings = {"task": ImageClassification(), "data": images(), "epochs": 4, "variants": variants}
    return make_experiment(tmp_path_factory.mktemp("images"), **settings)


def test_sites_and_explainers_of_one_classifier(classifiers):
    assert verdicts(classifiers, "gated") == ["pass", "pass"]
    assert judged(classifiers, "gated/a/b c", "model_randomisation").verdict == "fail"
    assert "features" in judged(classifiers, "gated/grad-cam:features", "model_randomisation").details["layer"]
    assert (
        len({job_of(classifiers, trained, name, 0).key for name in ("gated", "gated/grad-cam", "gated/gradients")}) == 1
    )


def test_a_channel_gate_has_no_places(classifiers):
    assert "aren't places in the input" in judged(classifiers, "channels", "placement").reason


class Tokens(nn.Module):
    def __init__(self, shift=0):
        super().__init__()
        self.embedding, self.site, self.head, self.shift = nn.Embedding(12, 4), nn.Identity(), nn.Linear(4, 1), shift

    def forward(self, tokens):
        weights = self.site((4.0 * (tokens < 2)).softmax(1).roll(self.shift, 1)).roll(-self.shift, 1)
        return self.head((weights[..., None] * self.embedding(tokens.T).transpose(0, 1)).sum(1))[:, 0]


@pytest.mark.parametrize(("shift", "verdict"), [(0, "pass"), (1, "fail")])
def test_reliance_on_a_token_is_through_its_embedding(tmp_path, shift, verdict):
    tokens = torch.randint(2, 12, (160, 8), generator=torch.Generator().manual_seed(0))
    tokens[range(160), np.arange(160) % 7] = torch.arange(160) % 2
    data = [(row, float(number % 2)) for number, row in enumerate(tokens)]
    assert verdicts(of_bags(tmp_path, partial(Tokens, shift), data=data)) == ["pass", verdict]


def test_given_folds_are_kept_but_for_samples_whose_copy_is_trained_on(tmp_path):
    data = bags(20)
    data[15] = data[0]
    (split,) = of_bags(tmp_path, data=data, folds=[(range(12), range(12, 20))]).splits
    assert (sorted(split.train), sorted(split.test)) == ([*range(12)], [12, 13, 14, 16, 17, 18, 19])
    assert Study(task=ABSOLUTE, variants=[], folds=KFold(5).split(data)).fold_count == 5


def test_copies_and_groups_share_a_fold(tmp_path):
    task = Task(ABSOLUTE.error, groups=[f"patient {number // 4}" for number in range(40)] + list("abcdefgh"))
    cut = of_bags(tmp_path, task=task, data=bags(40) + bags(8)).assignment
    assert (cut[40:] == cut[:8]).all()
    assert (cut[:40].reshape(10, 4) == cut[:40:4, None]).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"folds": [([0, 1], [1, 2])]}, "both trains on sample 1 and tests on it"),
        ({"folds": [([0], [1]), ([2], [1])]}, "a second time"),
        ({"folds": [([0], [999])]}, "has only 160"),
        ({"folds": KFold(4)}, r"cv\.split"),
        ({"data": None}, "needs a Dataset"),
        ({"data": [torch.zeros(3)] * 8}, "not a pair"),
        ({"data": [*bags(8), (torch.full((5, 3), torch.nan), 0.0)]}, "Sample 8 of the data holds NaN"),
        ({"task": Task(lambda outputs, targets: (outputs - targets).abs().mean())}, "one number per sample"),
        ({"task": Task(lambda outputs, targets: (outputs > targets).float())}, "no gradient"),
        ({"task": ImageClassification()}, "not the index of a class"),
        ({"task": ImageClassification}, r"task=ImageClassification\(\)"),
        ({"frame_size": 64}, "is for colour constancy"),
    ],
)
def test_bad_input_is_named_before_any_training(tmp_path, settings, message):
    with pytest.raises(BadInput, match=message):
        job_of(of_bags(tmp_path, **settings), trained, "mine", 0).check()
