"""What worked with c4f7af2 works in every later release. Add to these tests, and never weaken them."""

import json
import subprocess
import sys

import pytest

from unit_tests.released.checkouts import as_left_by, checked_out, entries_of, run_release
from unit_tests.released.test_released import keys_in

pytestmark = pytest.mark.slow

SMALL = {"study": "studies:small"}


@pytest.fixture
def project(tmp_path):
    return as_left_by("c4f7af2", tmp_path)


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    return checked_out("c4f7af2", tmp_path_factory.mktemp("release"))


def verdicts(document):
    return {(row["variant"], row["criterion"]): row["verdict"] for row in document["findings"] if row["fold"] is None}


def test_the_stored_files_keep_their_meaning(project):
    before, earlier = entries_of(project), json.loads((project.folder / "findings.json").read_bytes())
    listed = project.run("--faithfulness-store=store", "--faithfulness-list-store", tests=(), **SMALL)
    assert (listed.status, "gated" in listed.output, "peaks/white" in listed.output) == (0, True, True), listed.output
    options = ["store=store", "accepted=accepted.toml", "compare=findings.json"]
    run = project.run(*(f"--faithfulness-{option}" for option in options), **SMALL)
    assert run.status == 0, run.output
    assert before.items() <= entries_of(project).items()
    assert (run.document["changes"]["verdicts"], run.document["changes"]["warnings"]) == ([], [])
    assert {entry["status"] for entry in run.document["accepted"]} == {"needed"}
    lost = keys_in(earlier) - keys_in(run.document)
    assert (run.document["format"], {key for key in lost if not key.startswith(".run.cpu_")}) == (1, set())
    assert run.document["folds"] == earlier["folds"]
    assert project.run("--faithfulness-store=store", **SMALL).status == 1


@pytest.mark.parametrize("study", ["everything", "bags", "texts"])
def test_the_releases_own_store_retrains_nothing_and_its_passes_stand(checkout, project, study):
    """The keys hold library versions, so the release must write this store here."""
    earlier = run_release(checkout, project, study=f"studies:{study}")
    assert (earlier["complete"], earlier["run"]["trained"] > 0) == (True, True)
    run = project.run(study=f"studies:{study}")
    assert (run.document["complete"], run.trained) == (True, 0), run.output
    now = verdicts(run.document)
    assert verdicts(earlier).keys() <= now.keys()
    passes = [test for test, verdict in verdicts(earlier).items() if verdict == "pass" and test[1] == "deletion"]
    assert {now[test] for test in passes} == {"pass"}


def test_a_criterion_of_ones_own(project):
    run = project.run("--faithfulness-variant=gated", tests=["own_criteria.py"], **SMALL)
    assert (run.status, run.verdict("gated", "peak")) == (0, "pass"), run.output
    assert run.finding("gated", "peak")["details"]["models seen"] == 2


def test_a_script(project):
    ended = subprocess.run([sys.executable, "script.py"], cwd=project.folder, capture_output=True, text=True)
    assert "The script ran to its end." in ended.stdout, ended.stderr
