"""The report's command gives the same findings, and its advice asks only for what can be had."""

import shlex
import shutil

import numpy as np
import pytest

from faithfulness_tests.criteria.paired import lead
from faithfulness_tests.harness import published
from faithfulness_tests.harness.provenance import anonymous
from faithfulness_tests.problems import BadInput
from faithfulness_tests.settings import Thresholds
from faithfulness_tests.statistics.units import Units
from unit_tests.project import Project


@pytest.mark.slow
def test_the_command_gives_the_same_findings_without_the_ini_file_and_the_store(tmp_path):
    (first := tmp_path / "first").mkdir()
    project = Project(first)
    project.study("[variant('mine', 'spatial', after_dark), variant('other', 'spatial', flat)]", data=None, epochs=1)
    project.write(
        "pytest.ini", "[pytest]\nfaithfulness_seed = 3\nfaithfulness_criterion = wp1\nfaithfulness_samples = 20"
    )
    before = project.run(f"--faithfulness-data={first / 'data.npz'}", "--faithfulness-variant=mine", "-k", "pooled")
    command = shlex.split(before.document["run"]["rerun"])
    assert command[0] == "pytest"
    assert str(tmp_path) not in before.document["run"]["rerun"]
    elsewhere = Project(
        shutil.copytree(first, tmp_path / "second", ignore=shutil.ignore_patterns(".*", "*.ini", "report"))
    )
    again = elsewhere.run(tests=command[1:])
    assert (again.document["findings"], again.trained) == (before.document["findings"], 4)
    assert (len(again.document["findings"]), again.document["study"]["seed"]) == (1, 3)
    assert {"captum", "zennit", "transformers"} & set(again.document["run"]["libraries"]) == set()


@pytest.mark.parametrize(("available", "advice"), [(10**6, "`samples="), (400, "more data, with about ")])
def test_advice_asks_for_more_data_where_the_file_has_too_few_samples(available, advice):
    noise = np.random.default_rng(0).normal(size=50)
    units = Units([0], [np.arange(50)], [np.arange(50)], [""], cap="samples", available=available)
    assert advice in lead("edges", [noise - noise.mean() + 0.05], [0 * noise], 0.05, units, Thresholds()).reason


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        ("--faithfulness-data=/home/me/lr=0.1/labels.csv", "--faithfulness-data=labels.csv"),
        ("--faithfulness-cluster-option=folder=/home/me/logs", "--faithfulness-cluster-option=folder=logs"),
        ("/home/me/seed=3/test_own.py", "test_own.py"),
        ("--faithfulness-data=runs/lr=0.1/labels.csv", "--faithfulness-data=runs/lr=0.1/labels.csv"),
    ],
)
def test_the_recorded_command_holds_no_folder_of_the_machine(typed, shown):
    assert anonymous(typed) == shown


def test_a_model_in_the_home_folder_is_named_and_its_silent_loader_is_too(tmp_path, monkeypatch):
    def silent_loader(name):
        raise AssertionError

    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "mine").mkdir()
    assert published._short_name("~/mine/") == "mine"
    monkeypatch.setattr(published, "model_folder", silent_loader)
    with pytest.raises(BadInput, match="can't be loaded: AssertionError"):
        published.published_study("~/mine/", [], tmp_path)
