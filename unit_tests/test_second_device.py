"""Each kind of task runs on a GPU, or on a stand-in for one, as far as its report. It gives the CPU's findings."""

from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import pytest
import torch
from torch import nn

from faithfulness_tests import (
    QUICK,
    Digits,
    ImageClassification,
    QuestionAnswering,
    Study,
    Task,
    TextClassification,
    Variant,
    run,
)
from faithfulness_tests.criteria.measurement import as_measurement
from faithfulness_tests.explainers.explainer import built_in
from faithfulness_tests.papers.text import text_study
from unit_tests.engine.callers import calls_from_elsewhere
from unit_tests.experiments import experiment_of, result
from unit_tests.second_device import DEVICE, SecondDevice
from unit_tests.tasks import aimed, planted, shortcuts, test_answering

BRIEF = {"epochs": 1, "folds": 2, "search_steps": 2, "samples": 6}


@pytest.mark.parametrize(
    "mixing",
    [
        lambda there: there + torch.ones(2),
        lambda there: torch.cat([torch.ones(2), there[:1]]),
        lambda there: torch.ones(2)[there.long()],
        lambda there: (there * 2).numpy(),
        lambda there: nn.Linear(2, 1)(there),
        lambda there: nn.Linear(2, 1).to(there.device)(there.cpu()),
        lambda there: torch.rand(2, generator=torch.Generator(), device=there.device),
    ],
)
def test_the_stand_in_refuses_what_a_gpu_does(mixing):
    with SecondDevice(), pytest.raises((RuntimeError, TypeError), match="cpu:1"):
        mixing(torch.ones(2).to(DEVICE))


def test_the_stand_in_allows_what_a_gpu_does():
    with SecondDevice():
        there = nn.Linear(2, 2).to(DEVICE)(torch.ones(2, device=DEVICE)) * torch.tensor(2.0)
        assert (there[torch.tensor([0])].device, torch.ones(2).to(there).device) == (DEVICE, DEVICE)
        assert there.detach().cpu().numpy().shape == (2,)


def of_case(name, folder):
    case = aimed.CASES[name]
    variant = Variant("m", case.build().eval(), explainers=list(built_in()), pretrained=True)
    return Study(task=case.task, data=[(each, None) for each in case.inputs()[:4]], variants=[variant])


def of_texts(folder):
    rows = [f"{text},{label}" for text, label in shortcuts.sentences(24)]
    (folder / "texts.csv").write_text("\n".join(["text,label", *rows]))
    return replace(text_study(folder / "texts.csv"), **BRIEF)


def of_bert(folder):
    sites, explainers = {"attention": "*.self:attention"}, ["attention", "integrated-gradients"]
    variant = Variant("m", shortcuts.small_bert(), sites, explainers=explainers, pretrained=True)
    return Study(task=TextClassification(shortcuts.tokenizer()), data=shortcuts.sentences(6), variants=[variant])


def of_images(folder):
    variant = Variant("m", planted.Gated, {"spatial": "gate"}, explainers=["grad-cam"], twin=planted.Gated)
    return Study(task=ImageClassification(), data=planted.images(24), variants=[variant], **BRIEF)


def of_bags(folder):
    variant = Variant("m", planted.Pooling, {"items": "site"}, explainers=["gradients"])
    task = Task(lambda outputs, targets: (outputs - targets).abs())
    return Study(task=task, data=planted.bags(24), variants=[variant], **BRIEF)


def small_digit_reader():
    return nn.Sequential(nn.Conv2d(1, 4, 4, 4), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(196, 10))


def of_colour_constancy(folder):
    sequences = [(torch.rand(3, 3, 32, 32), torch.rand(3) + 0.5) for _ in range(16)]
    networks = [("small", small_digit_reader)]
    digits = Digits(networks=networks, methods=["grad-cam"], pairs=[(1, 7)], per_class=2, epochs=1, batch_size=256)
    return replace(QUICK, data=sequences, variants=["CA-ST"], digits=digits, **BRIEF)


def of_answers(kind, folder):
    variant = Variant("m", test_answering.network(kind), explainers=["gradients", "attention", "lime"], pretrained=True)
    return Study(task=QuestionAnswering(test_answering.tokenizer(kind)), data=test_answering.ROWS, variants=[variant])


STUDIES = {name: partial(of_case, name) for name in aimed.CASES}
STUDIES |= {"texts": of_texts, "bert": of_bert, "images": of_images, "bags": of_bags, "colour": of_colour_constancy}
STUDIES |= {f"answers of {kind}": partial(of_answers, kind) for kind in ("llama", "bert")}


def judged(name, folder, **options):
    folder.mkdir(exist_ok=True)
    torch.manual_seed(0)
    return run(STUDIES[name](folder), criterion="all", store=folder / "store", report=folder / "report", **options)


@pytest.fixture(scope="module", params=STUDIES)
def on_the_cpu(request, tmp_path_factory):
    """The study's name, its results, and whoever ran a model without the engine."""
    with calls_from_elsewhere() as callers:
        results = judged(request.param, tmp_path_factory.mktemp("cpu"), no_page=True, device="cpu")
    return request.param, results, callers


@contextmanager
def a_gpu(monkeypatch):
    """Yields a real one's name. Otherwise the stand-in serves, and lacks double precision as Apple's GPUs do."""
    if torch.accelerator.is_available():
        yield torch.accelerator.current_accelerator().type
        return
    monkeypatch.setattr("faithfulness_tests.harness.loading.choose_device", lambda *_: DEVICE)
    monkeypatch.setattr("faithfulness_tests.data.inputs.has_doubles", lambda device: device != DEVICE)
    with SecondDevice(has_doubles=False):
        yield None


def verdicts_and_gains(results):
    findings = results.findings["findings"]
    gains = [comparison["gain"] for finding in findings for comparison in finding["comparisons"]]
    return {(row["variant"], row["criterion"], row["fold"]): row["verdict"] for row in findings}, gains


@pytest.mark.slow
def test_a_task_on_a_second_device(on_the_cpu, tmp_path, monkeypatch):
    name, expected, _ = on_the_cpu
    with a_gpu(monkeypatch) as device, calls_from_elsewhere() as callers:
        results = judged(name, tmp_path, device=device)
    assert results.findings["complete"], [row["reason"] for row in results.findings["missing"]]
    assert not [reason for reason in results.verdicts.reason if "cpu:1" in reason]
    assert "A picture is missing" not in results.report.read_text("utf-8"), results
    assert callers == set()
    verdicts, gains = verdicts_and_gains(results)
    expected_verdicts, expected_gains = verdicts_and_gains(expected)
    assert verdicts == expected_verdicts
    assert gains == pytest.approx(expected_gains, rel=1e-3, abs=1e-4)


@pytest.mark.slow
def test_only_the_engine_runs_a_model_to_measure_it(on_the_cpu):
    _, results, callers = on_the_cpu
    assert (results.findings["complete"], callers) == (True, set())


def test_a_planted_call_from_elsewhere_is_seen(tmp_path):
    def planted_call(model, batch):
        return model.model(batch.inputs).detach()[:, 0]

    experiment = experiment_of(of_images(tmp_path), tmp_path)
    with calls_from_elsewhere() as callers:
        result(experiment, as_measurement(planted_call), "m")
    assert callers == {"planted_call", "forward"}


@pytest.mark.slow
def test_a_run_that_mixes_devices_is_seen_to(tmp_path, monkeypatch):
    monkeypatch.setattr("faithfulness_tests.harness.loading.choose_device", lambda *_: DEVICE)
    mixing = ("mixing", lambda model, images, classes: images * torch.ones(images.shape))
    variant = Variant("m", planted.Gated(), explainers=[mixing], pretrained=True)
    with SecondDevice():
        study = Study(task=ImageClassification(), data=planted.images(4), variants=[variant])
        results = run(study, criterion="deletion", store=tmp_path / "store", report=tmp_path / "report", no_page=True)
    assert "found cpu:1 and cpu" in results.verdicts.reason[0]
