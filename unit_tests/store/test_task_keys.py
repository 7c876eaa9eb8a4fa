"""Whatever of a task can change a measurement is in its key: a used store gives what a fresh one does."""

import inspect
from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers
from torch import nn
from torch.utils.data import default_collate
from transformers import PreTrainedTokenizerFast

from faithfulness_tests import (
    ColourConstancy,
    ImageClassification,
    Items,
    Label,
    Patches,
    Score,
    Sentences,
    Task,
    TextClassification,
    Variant,
)
from faithfulness_tests.criteria.errors import errors
from faithfulness_tests.criteria.randomisation import randomised_layers
from faithfulness_tests.experiments.trainings import trained
from faithfulness_tests.experiments.trials import job_of
from faithfulness_tests.illustrations.examples import examples
from unit_tests.experiments import DELETION, make_experiment, result
from unit_tests.store.goldens import Smooth

WORDS = ["[UNK]", "[MASK]", "good", "bad", "fair", *(f"word{number}" for number in range(9))]
IMAGES = torch.rand(24, 3, 7, 7, generator=torch.Generator().manual_seed(0))
GROUPS = [number // 2 for number in range(24)]


def tokenizer(words=WORDS, longest=99, **special):
    splitter = Tokenizer(models.WordLevel({word: number for number, word in enumerate(words)}, "[UNK]"))
    splitter.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    special = {"unk_token": "[UNK]", "mask_token": "[MASK]"} | special
    return PreTrainedTokenizerFast(tokenizer_object=splitter, model_max_length=longest, **special)


def texts(unknown="x"):
    rng = np.random.default_rng(0)
    return [(" ".join([*rng.choice(WORDS[2:], 7), unknown]), ["no", "yes"][number % 2]) for number in range(24)]


class Bag(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(len(WORDS), 2)

    def forward(self, input_ids, **_):
        return self.words(input_ids).sum(1).tanh()


def linear():
    return nn.Sequential(nn.Flatten(), nn.Linear(147, 2))


def squared(outputs, targets):
    return (outputs - targets).square().sum(1)


def absolute(outputs, targets):
    return (outputs - targets).abs().sum(1)


def doubling(samples):
    inputs, targets = default_collate(samples)
    return 2 * inputs, targets


def of_images(targets):
    variant = Variant("m", linear, explainers=["gradient-x-input"])
    return {"data": list(zip(IMAGES, targets, strict=True)), "variants": [variant]}


STUDIES = {
    Task: (of_images(IMAGES[:, :2, 0, 0]), {"error": squared}),
    ImageClassification: (of_images(["no", "yes"] * 12), {"classes": ["no", "yes"]}),
    TextClassification: (
        {"data": texts(), "variants": [Variant("m", Bag, explainers=["gradient-x-input"])]},
        {"tokenizer": tokenizer(), "classes": ["no", "yes"]},
    ),
    ColourConstancy: (
        {
            "data": list(zip(torch.stack([IMAGES, IMAGES.flip(0)], 1), IMAGES[:, :, 0, 0] + 0.2, strict=True)),
            "variants": [Variant("m", Smooth, {"spatial": "spatial"})],
        },
        {},
    ),
}
CHANGES = [
    (Task, "error", absolute),
    *((kind, "target", Score(lambda outputs, intact: outputs[:, 0] ** 3)) for kind in STUDIES),
    *((kind, "features", Patches(3, 3)) for kind in (Task, ImageClassification)),
    (TextClassification, "features", Sentences()),
    (ColourConstancy, "features", Items()),
    (Task, "loss", absolute),
    (Task, "unit", "mm"),
    (Task, "groups", GROUPS),
    (Task, "collate", doubling),
    (Task, "remove", lambda inputs, where: inputs.masked_fill(where, 3)),
    (Task, "picture", lambda image: np.zeros((7, 7, 3), np.uint8)),
    (ImageClassification, "transform", torch.neg),
    *((kind, "groups", GROUPS) for kind in (ImageClassification, TextClassification)),
    *((kind, "classes", ["yes", "no"]) for kind in (ImageClassification, TextClassification)),
    (TextClassification, "tokenizer", tokenizer(mask_token=None)),
    (TextClassification, "tokenizer", tokenizer(unk_token=None)),
    (TextClassification, "tokenizer", tokenizer(sep_token="fair")),
    (TextClassification, "tokenizer", tokenizer(longest=5)),
    (TextClassification, "tokenizer", tokenizer([*WORDS[:2], *WORDS[:1:-1]])),
]


def opened(folder, task, **settings):
    study = next(STUDIES[kind][0] for kind in type(task).__mro__ if kind in STUDIES)
    # Given folds, since other members would renew every key by themselves.
    return make_experiment(folder, task=task, folds=[(range(12), range(12, 24))], epochs=1, **study | settings)


def measured(folder, task, **settings):
    experiment = opened(folder, task, **settings)
    measurements = errors, DELETION, randomised_layers, lambda trial: examples(trial, indices=trial.split.test[:2])
    results = [result(experiment, each, next(iter(experiment.study.explanations))) for each in measurements]
    return [{name: array.tobytes() for name, array in arrays.items()} for arrays in results]


def require_no_stale_result(folder, before, after):
    earlier, used, fresh = before(folder / "used"), after(folder / "used"), after(folder / "fresh")
    assert used == fresh
    assert earlier != fresh, "The change changes nothing, so this shows nothing."


def test_every_argument_of_every_task_is_changed():
    arguments = {(kind, name) for kind in STUDIES for name in inspect.signature(kind).parameters}
    assert arguments == {(kind, name) for kind, name, _ in CHANGES} | {(Task, "classes")}  # which has the next test


def test_the_order_of_a_bare_tasks_classes(tmp_path):
    before, after = (Task(squared, target=Label("a"), classes=list(names)) for names in ("ab", "ba"))
    require_no_stale_result(tmp_path, partial(measured, task=before), partial(measured, task=after))


@pytest.mark.parametrize(("kind", "name", "value"), CHANGES, ids=[f"{k.__name__}-{n}" for k, n, _ in CHANGES])
def test_an_argument(tmp_path, kind, name, value):
    before, after = (kind(**STUDIES[kind][1] | change) for change in ({}, {name: value}))
    require_no_stale_result(tmp_path, partial(measured, task=before), partial(measured, task=after))


def test_other_words_that_give_the_same_tokens(tmp_path):
    run = partial(measured, task=TextClassification(**STUDIES[TextClassification][1]))
    require_no_stale_result(tmp_path, run, partial(run, data=texts("extraordinarily")))


def test_a_tokenizer_that_is_changed_between_two_runs_of_one_task(tmp_path):
    given = tokenizer()
    task = TextClassification(given, classes=["no", "yes"])
    earlier = measured(tmp_path, task)
    given.model_max_length, given.mask_token = 6, "fair"
    fresh = measured(tmp_path / "fresh", TextClassification(given, classes=["no", "yes"]))
    assert measured(tmp_path, task) == fresh != earlier


@pytest.mark.parametrize("kind", STUDIES)
@pytest.mark.parametrize("method", ["errors", "training_loss"])
def test_a_subclass_that_overrides_a_method(tmp_path, kind, method):
    def scaled(self, *given):
        return getattr(kind, method)(self, *given) * self.factor

    def run(factor):
        task = type("Mine", (kind,), {method: scaled, "__module__": __name__})(**STUDIES[kind][1])
        task.factor = factor
        return partial(measured, task=task)

    require_no_stale_result(tmp_path, run(1), run(-2))
    trainings = {job_of(opened(tmp_path, run(factor).keywords["task"]), trained, "m", 0).key for factor in (1, -2)}
    assert len(trainings) == (2 if method == "training_loss" else 1)


@pytest.mark.parametrize("kind", STUDIES)
def test_a_subclass_with_a_target_of_its_own(tmp_path, kind):
    method = "evidence" if kind is Task else "change"  # which scores an explainer of any output but a probability

    def scaled(self, *given):
        return getattr(kind.target, method)(*given) * self.factor

    def run(factor):
        target = type("Scaled", (type(kind.target),), {method: scaled, "factor": factor, "__module__": __name__})()
        task = type("Mine", (kind,), {"target": target, "__module__": __name__})(**STUDIES[kind][1])
        return partial(measured, task=task)

    require_no_stale_result(tmp_path, run(1), run(-2))


@pytest.mark.parametrize("where", ["instance", "class"])
def test_a_method_that_is_replaced(tmp_path, monkeypatch, where):
    task = ImageClassification(classes=["no", "yes"])

    def after(folder):
        monkeypatch.setattr(task if where == "instance" else Task, "outputs", lambda *given: 2 * given[-2])
        return measured(folder, task)

    require_no_stale_result(tmp_path, partial(measured, task=task), after)


def test_images_that_are_added_to_a_class_between_two_runs(tmp_path):
    task, counts = ImageClassification(), []
    for numbers in (range(6), range(6, 9)):
        for number in numbers:
            (folder := tmp_path / "images" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
            Image.new("RGB", (7, 7), (number, 0, 0)).save(folder / f"{number}.png")
        counts.append(len(opened(tmp_path, task, data=tmp_path / "images").samples.groups))
    assert counts == [6, 9]
