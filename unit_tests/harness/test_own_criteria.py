"""A user's own task and criteria, under real pytest."""

import shutil

import pytest

from unit_tests.project import ROOT, Project

pytestmark = pytest.mark.slow

STUDY = """
from functools import partial
from faithfulness_tests import *
from unit_tests.tasks.planted import *

ignoring = partial(Pooling, shown=lambda own: own.flip(1), used=lambda weights, own: own)
variants = [Variant("honest", Pooling, {"items": "site"}), Variant("ignoring", ignoring, {"items": "site"})]
study = Study(task=ABSOLUTE, data=bags(), variants=variants, folds=2, epochs=8, learning_rate=0.1)
images = Study(
    task=ImageClassification(), data=images(), folds=[(range(160), range(160, 240))], epochs=4,
    variants=[Variant("<b>net", Gated, explainers=["grad-cam", ("edges", edges)])],
)
"""
HEADER = "import numpy as np, pytest\nfrom faithfulness_tests import *\n"
POINTING = """
def pointing(model, batch):
    return {name: mask.values[:, 0].argmax(1) == batch.inputs[..., 0].argmax(1) for name, mask in batch.masks.items()}

@criterion(needs=Readable, source="<i>us</i>", measures=[pointing])
def test_pointing(trained_models, verdict, tmp_path):
    "The highest weight is on the marked item."
    verdict.require_above(trained_models["pointing/items"], 0.5)
"""
SUITE = ("--pyargs", "faithfulness_tests")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("own"))
    project.write("study.py", STUDY)
    return project


def run_own(project, text, *extra, tests=(), **options):
    project.write("test_own.py", HEADER + text)
    return project.run(*extra, tests=[*tests, "test_own.py"], **options)


def test_one_function_gets_verdicts_a_section_and_an_accepted_entry(project):
    options = "--strict-markers", "-m", "pointing", "--faithfulness-write-accepted=known.toml"
    run = run_own(project, POINTING, *options, page=True)
    assert (run.status, "3 failed, 3 passed" in run.output) == (1, True), run.output
    assert (run.verdict("honest", "pointing"), run.verdict("ignoring", "pointing")) == ("pass", "fail")
    assert "2 of 2 trainings pass alone" in run.finding("honest", "pointing")["reason"]
    page = (run.report / "index.html").read_text("utf-8")
    assert ("on the marked item." in page, "&lt;i&gt;us" in page, "<svg" in page, "°" in page) == (
        True,
        True,
        True,
        False,
    )
    again = run_own(project, POINTING, "--faithfulness-accepted=known.toml")
    assert (again.status, again.trained, again.document["run"]["measured"]) == (0, 0, 0), again.output
    without = project.run("--faithfulness-accepted=known.toml", "--faithfulness-variant=honest")
    assert (without.status, without.document["accepted"][0]["status"]) == (0, "not run"), without.output


def test_each_way_to_end_a_criterion(project):
    bodies = {
        "controls": (
            'verdict.require_gain(trained_models.errors(), trained_models.errors("items", "constant"))',
            "pass",
        ),
        "models": ("verdict.require_gain([m.errors() for m in trained_models], trained_models.errors())", "fail"),
        "asserts": ('assert trained_models.errors().mean() < 0, "Too high."', "fail"),
        "doubts": ('raise Inconclusive("Who knows?")', "inconclusive"),
        "skips": ('pytest.skip("Not here.")', "skipped"),
        "states": ('verdict.passes("Fine.")', "pass"),
        "overstates": ('verdict.require_above(trained_models.errors(), 99); verdict.passes("Fine.")', "fail"),
        "carries": (
            'assert len(trained_models) > 1 or next(iter(trained_models)).fold; verdict.passes("Fine.")',
            "fail",
        ),
        "empty": ("pass", None),
        "ragged": ("verdict.require_above([np.ones(3)] * len(trained_models), 0)", None),
        "nan": ("verdict.require_above([each * np.nan for each in trained_models.errors()], 0)", None),
    }
    text = "".join(
        f"@criterion(needs=Imposable)\ndef test_{name}(trained_models, verdict):\n    {body}\n"
        for name, (body, _) in bodies.items()
    )
    run = run_own(project, text, "--faithfulness-variant=honest")
    found = {row["criterion"]: row["verdict"] for row in run.document["findings"] if row["fold"] is None}
    assert found == {name: verdict for name, (_, verdict) in bodies.items() if verdict}, run.output
    assert {row["criterion"] for row in run.document["missing"]} == {"empty", "ragged", "nan"}


@pytest.mark.parametrize(
    ("text", "extra", "message"),
    [
        (POINTING.replace("test_pointing", "test_wp1"), [], "test_wp1 is taken"),
        (POINTING.replace("test_pointing", "test_class_sensitivity"), [], "test_class_sensitivity is taken"),
        (POINTING.replace("test_pointing", "test_skip"), [], "test_skip is taken"),
        (POINTING.replace("def test", "@pytest.mark.parametrize('tmp_path', 'ab')\ndef test"), [], "or parametrized"),
        (POINTING, ["--faithfulness-criterion=pointng"], "Nearest: pointing"),
        (POINTING, ["--faithfulness-criterion=wp2"], "it needs a twin"),
        (POINTING, ["-m", "lda_alignment"], "it needs the discriminant"),
    ],
    ids=[
        "built-in name",
        "informing criterion's name",
        "pytest's name",
        "parametrized",
        "misspelt",
        "no twin",
        "other task",
    ],
)
def test_what_cannot_be_judged_says_why_before_any_work(project, text, extra, message):
    run = run_own(project, text, *extra, "--faithfulness-store=unused", tests=SUITE)
    assert (run.status, message in run.output) == (4, True), run.output
    assert not list(project.folder.glob("unused/v2/*.model"))


def test_the_defaults_leave_out_what_does_not_apply_and_say_so(project):
    run = project.run("-m", "not wp2", "--faithfulness-variant=honest")
    assert {row["criterion"] for row in run.document["findings"]} == {"wp1", "placement", "divergence"}
    assert (run.status, "wp2 criterion doesn't apply to honest" in run.output) == (0, True), run.output


def test_explainers_of_a_classifier_on_given_folds(project):
    run = project.run(study="study:images", page=True)
    finding = run.finding("<b>net/edges", "model_randomisation")
    assert (finding["verdict"], finding["model"], finding["explainer"]) == ("fail", "<b>net", "edges"), run.output
    assert run.document["folds"] == [{"fold": 0, "indices": [*range(160, 240)], "train": [*range(160)]}]
    assert (run.trained, run.document["errors"][-1]["accuracy"] > 0.9) == (1, True)
    page = (run.report / "index.html").read_text("utf-8")
    assert ("It reads " in page, "<b>net" in page) == (True, False)


def test_the_example(project):
    shutil.copy(ROOT / "examples/own_task/test_bags.py", project.folder)
    assert len((project.folder / "test_bags.py").read_text().splitlines()) < 40
    run = project.run(tests=[*SUITE, "test_bags.py"], study="test_bags:study")
    assert (run.status, run.verdict("mil", "pointing")) == (0, "pass"), run.output
