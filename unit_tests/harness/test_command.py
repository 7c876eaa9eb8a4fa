"""`faithfulness` is the same run as pytest's."""

import json
import subprocess
import sys
from argparse import Namespace
from types import SimpleNamespace

import pytest

from faithfulness_tests import run
from faithfulness_tests.harness import command
from faithfulness_tests.manual import address
from unit_tests.hub import require_on_the_hub
from unit_tests.project import ROOT, environment_of_a_run

STUDY = """
import torch
from faithfulness_tests import *
torch.manual_seed(0)
variants = [Variant("m", torch.nn.Linear(8, 1), explainers=["occlusion"], pretrained=True)]
rows = [(row, None) for row in torch.randn(6, 8)]
study = Study(task=Task(target=Score(), features=Columns()), data=rows, variants=variants)
"""


def typed(folder, *words):
    whole = [sys.executable, "-m", "faithfulness_tests", *words]
    return subprocess.run(whole, cwd=folder, env=environment_of_a_run(), capture_output=True, text=True)


@pytest.mark.parametrize(("word", "text"), [("--help", "are its citations real?"), ("--version", "faithfulness 0.")])
def test_help_and_version_are_short(capsys, word, text):
    with pytest.raises(SystemExit, match="0"):
        command.main([word])
    output = capsys.readouterr().out
    assert text in output and len(output.splitlines()) < 40


def test_the_options_lose_their_prefix_and_keep_their_text(monkeypatch):
    monkeypatch.setattr(pytest, "main", lambda words, plugins: calls.append(words) or 3)
    calls = []
    words = ["a/b", "--explainer=x", "--faithfulness-explainer", "y", "my data.csv", "--no-page", "-n", "3"]
    assert command.main(words) == 3
    ours = ["model=a/b", "explainer=x", "explainer=y", "data=my data.csv", "no-page"]
    assert calls[0][-6:] == [*(f"--faithfulness-{option}" for option in ours), "-n3"]


@pytest.mark.parametrize(
    ("gigabytes", "weights", "gpus", "workers"), [(64, 0, 0, 6), (9, 0, 0, 4), (64, 14, 0, 1), (64, 0, 2, 2)]
)
def test_the_workers_fit_the_cores_the_memory_and_the_gpus(monkeypatch, gigabytes, weights, gpus, workers):
    monkeypatch.setattr(command.os, "sched_getaffinity", lambda _: range(6), raising=False)
    monkeypatch.setattr(command.psutil, "virtual_memory", lambda: SimpleNamespace(available=gigabytes * 2**30))
    monkeypatch.setattr(command, "_weights_size", lambda _: weights * 2**30)
    monkeypatch.setattr(command, "_gpus", lambda: gpus)
    given = Namespace(**dict.fromkeys(["endpoint", "dry_run", "list_store", "prune", "sites", "device", "model"]))
    assert command.workers_for(given) == workers


def test_advice_is_at_an_address_that_exists_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    assert address("docs/advice.md#wp1") == "docs/advice.md#wp1"
    monkeypatch.chdir(tmp_path)
    assert address("docs/advice.md#wp1") == f"{ROOT / 'docs/advice.md'}#wp1"


@pytest.mark.slow
def test_its_advice_can_be_pasted_and_quiet_says_only_the_conclusion(tmp_path):
    (tmp_path / "study.py").write_text(STUDY)
    first = typed(tmp_path, "--study=study:study", "--no-page", "-n1")
    [advised] = [line.split() for line in first.stdout.splitlines() if "write-accepted" in line]
    assert (first.returncode, advised[0]) == (1, "faithfulness"), first.stdout
    typed(tmp_path, *advised[1:])
    quiet = typed(tmp_path, "--study=study:study", "--no-page", "--accepted=accepted.toml", "--quiet")
    assert (quiet.returncode, quiet.stderr, len(quiet.stdout.splitlines()) <= 4) == (0, "", True), quiet.stdout
    assert str(ROOT) not in "".join(file.read_text("utf-8") for file in (tmp_path / "reports/latest").iterdir())


@pytest.mark.slow
def test_run_takes_a_published_model_and_can_be_quiet(tmp_path, monkeypatch, capfd):
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    require_on_the_hub(name)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "texts.jsonl").write_text("\n".join(json.dumps({"text": text}) for text in ("A fine day", "A sad day")))
    results = run(model=name, data="texts.jsonl", explainer="occlusion", criterion="deletion", no_page=True, quiet=True)
    assert results.findings["complete"] and capfd.readouterr() == ("", "")
    assert results.explain(["The soup was awful"], "occlusion")[0].idxmax() == "awful"
