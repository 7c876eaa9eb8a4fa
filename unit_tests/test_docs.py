"""The docs' examples run as they are written."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest
import torch

from examples.gate.model import MyNet
from faithfulness_tests import Cause, Digits, Study
from faithfulness_tests.harness.options import CRITERIA, Options
from unit_tests.hub import require_on_the_hub
from unit_tests.project import ROOT, Project, environment_of_a_run

PAGES = {
    page: page.read_text("utf-8")
    for page in (ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md")))
}
EXAMPLES = dict(
    example
    for text in PAGES.values()
    for example in re.findall(r'```\w+ title="(?!recipe:|tutorial/)(.+?)"\n(.*?)```', text, re.S)
)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("docs"))
    shutil.copy(ROOT / "examples/gate/model.py", project.folder)
    for name, text in EXAMPLES.items():
        project.write(name, text)
    for fold in range(4):
        torch.save(MyNet().state_dict(), project.folder / f"fold{fold}.pt")
    return project


@pytest.mark.slow
def test_the_example_project_passes_the_gate(project):
    assert all((ROOT / "examples/gate" / name).read_text() == EXAMPLES[name] for name in ("study.py", "pytest.ini"))
    run = project.run("--faithfulness-accepted=accepted.toml")
    assert (run.status, "25 passed, 5 informative" in run.output) == (0, True), run.output
    assert "now passing: mine wp2" in run.output


@pytest.mark.slow
def test_the_example_of_a_new_checkpoint_against_the_released_one(project):
    shutil.copy(ROOT / "examples/gate/release.py", project.folder)
    for name in ("new.pt", "released.pt"):
        shutil.copy(project.folder / "fold0.pt", project.folder / name)
    few = "--faithfulness-samples=20"
    shutil.copy(project.run(few, study="release:study").report / "findings.json", project.folder / "main.json")
    run = project.run(few, "--faithfulness-compare=main.json", "--faithfulness-max-drop=0.1", study="release:study")
    [change] = run.document["changes"]["scores"]
    assert (change["fall"], change["paired"], change["blocks"]) == (0, 20, False)
    assert [
        row["gain"] for f in run.document["findings"] if f["criterion"] == "accuracy" for row in f["comparisons"]
    ] == [0]


@pytest.mark.slow
def test_a_criterion_of_ones_own(project):
    run = project.run(tests=["test_exposure.py", "test_flat.py"])
    assert (run.status, "9 passed" in run.output, run.verdict("mine", "exposure")) == (0, True, "pass"), run.output


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "selection", "findings"), [("transformer", "wp1 and fold0", 1), ("digits", "fold0", 3)]
)
def test_the_other_studies(project, module, selection, findings):
    run = project.run("-k", selection, study=f"{module}:study")
    assert (run.document["complete"], len(run.document["findings"])) == (True, findings), run.output


@pytest.mark.slow
def test_a_key_of_ones_own(project):
    trained = []
    for text in ("1", "1", "2"):
        project.write("tables/lookup.txt", text)
        trained.append(project.run("-k", "wp1 and fold0", study="keyed:study").trained)
    assert trained == [1, 0, 1]


@pytest.mark.slow
def test_checkpoints_are_not_trained_and_are_flagged(project):
    run = project.run("-k", "wp1 and released", study="checkpoints:study", page=True)
    assert run.verdict("released", "wp1") == "inconclusive"
    assert not run.document["losses"]
    assert "know that the test data was held out" in (run.report / "index.html").read_text("utf-8")


@pytest.mark.slow
def test_the_shortened_paper_study_collects(project):
    assert "test_wp1[C-ST-pooled]" in project.run("--collect-only", study="short:study").output


def follow(text, folder, dry=False):
    """Does what a page says, block by block. Returns each command's exit status, with its output."""
    done, environment = [], environment_of_a_run() | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    environment |= {"PYTEST_ADDOPTS": "--faithfulness-dry-run"} if dry else {}
    for language, title, code in re.findall(r'```(\w+)(?: title="(.+?)")?\n(.*?)```', text, re.S):
        if title:
            (folder / Path(title).name).write_text(code)
        elif language in ("sh", "python"):
            command = ["bash", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
            done.append(subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True))
    return [(each.returncode, each.stdout + each.stderr) for each in done]


@pytest.mark.slow
def test_the_tutorial_and_the_ranking_that_continues_it(tmp_path):
    one, ranked, gate = follow(PAGES[ROOT / "docs/tutorial.md"], tmp_path)
    assert (one[0], "Faithful by deletion, model randomisation and class sensitivity" in one[1]) == (0, True), one[1]
    assert (ranked[0], "as deletion fails: reader/grad-cam" in ranked[1]) == (1, True), ranked[1]
    assert "use integrated-gradients" in ranked[1]
    assert (gate[0], "Deletion scores:" in gate[1], "Partial selection" in gate[1]) == (0, True, False), gate[1]
    [(status, output)] = follow(PAGES[ROOT / "docs/ranking.md"].partition("\n## ")[0], tmp_path)
    assert (status, "deeplift" in output) == (0, True), output


@pytest.mark.slow
def test_the_second_tutorial_catches_the_model_that_cheats(tmp_path):
    both, careful, penguins = follow(PAGES[ROOT / "docs/cheating.md"], tmp_path)
    assert (both[0], "“hasty” relies on something" in both[1], "“careful” is right" in both[1]) == (1, True, True), both
    assert "Faithful by deletion, model randomisation and class sensitivity: hasty/occlusion" in both[1]
    assert (careful[0], "1 passed" in careful[1]) == (0, True), careful[1]
    assert (penguins[0], "“with island” relies" in penguins[1], "“without” keeps off" in penguins[1]) == (1, True, True)


# Those that train or download for minutes are only checked and planned. Other tests run the same studies.
OPENINGS = dict.fromkeys(
    ["advice", "ci", "criteria", "method", "published", "questions", "variants", "citations"], True
)
OPENINGS |= dict.fromkeys(["data", "paper-scale", "recipes", "reference", "store", "tasks"], False)


@pytest.mark.slow
@pytest.mark.parametrize("page", OPENINGS)
def test_a_page_opens_with_an_example_that_runs_as_printed(tmp_path, page):
    opening = PAGES[ROOT / f"docs/{page}.md"].partition("\n## ")[0]
    for name in re.findall(r"^faithfulness (\w[\w.-]+/[\w.-]+)", opening, re.M):
        require_on_the_hub(name)
    shutil.copytree(ROOT / "examples", tmp_path / "examples", ignore=shutil.ignore_patterns(".faithfulness"))
    if page in ("method", "paper-scale"):
        (tmp_path / "faithfulness_tests").symlink_to(ROOT / "faithfulness_tests")
    [(status, output)] = follow(opening, tmp_path, dry=OPENINGS[page])
    assert (status, "of 116 models" in output) == (0, False), output


@pytest.mark.parametrize(
    "page", [page.stem for page in PAGES if page.stem not in ("README", "CHANGELOG", "tutorial", "cheating")]
)
def test_a_page_opens_with_what_the_reader_can_do_and_an_example(page):
    opening = PAGES[ROOT / f"docs/{page}.md"].partition("\n## ")[0]
    assert (opening.split("\n\n")[1].startswith("You can"), "```" in opening) == (True, True)


def test_every_option_and_setting_is_documented():
    reference = PAGES[ROOT / "docs/reference.md"]
    names = [field.name.replace("_", "-") for field in fields(Options)] + [
        f.name for f in (*fields(Study), *fields(Digits))
    ]
    assert [name for name in names if f"`{name}" not in reference] == []


def test_links_lead_somewhere():
    for page, text in PAGES.items():
        for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
            path = (page.parent / target).resolve() if target else page
            assert path.exists(), (page, target)
            headings = [
                re.sub(r"[^\w -]", "", h).lower().replace(" ", "-")
                for h in re.findall(r"^#+ (.+)", PAGES.get(path, ""), re.M)
            ]
            assert not anchor or anchor in headings, (page, anchor)


def test_every_entry_that_a_message_can_name_is_on_the_page_of_advice():
    headings = re.findall(r"^#+ (.+)", PAGES[ROOT / "docs/advice.md"], re.M)
    entries = {*Cause, *CRITERIA, "a-criterion-of-your-own"}
    assert entries - {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings} == set()
