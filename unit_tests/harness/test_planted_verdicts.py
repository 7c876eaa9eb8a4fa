"""Models whose faithfulness is known get the right verdicts through real pytest."""

import pytest
import torch

from unit_tests.planted import CUES
from unit_tests.project import Project

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    results = {}
    for kind in ("spatial", "temporal"):
        project = Project(tmp_path_factory.mktemp(kind), kind)
        project.study(f"variants({kind!r})", epochs=10, criteria=["wp1", "wp2", "divergence"])
        results[kind] = project.run()
        assert results[kind].document["complete"], results[kind].output
    return results


@pytest.fixture(params=["spatial", "temporal"])
def run(request, runs):
    return runs[request.param]


def test_a_faithful_contextual_mask_passes_everything(run):
    assert [run.verdict("contextual", name) for name in ("wp1", "wp2", "divergence")] == ["pass"] * 3


def test_a_local_mask_fails_wp2_even_though_it_beats_the_twin(run):
    finding = run.finding("local", "wp2")
    assert run.verdict("local", "wp1") == "pass"
    assert finding["comparisons"][0]["verdict"] == "pass"
    assert finding["verdict"] == "fail"
    assert "don't depend on context" in finding["reason"]


def test_a_transformer_that_relies_on_its_attention_passes_wp1(runs):
    assert runs["temporal"].verdict("transformer", "wp1") == "pass"


def test_a_decorative_mask_cannot_hide_behind_a_useful_one(runs):
    finding = runs["spatial"].finding("decorated", "wp1")
    assert finding["verdict"] == "fail"
    assert "temporal" in finding["reason"]
    assert "spatial" not in finding["reason"]
    assert {row["verdict"] for row in finding["comparisons"] if row["mask"] != "temporal"} == {"pass"}


@pytest.mark.parametrize(
    ("name", "verdict"),
    [("ignored", "fail"), ("mean-only", "fail"), ("bypassed", "fail"), ("constant", "inconclusive")],
)
def test_an_unused_mask_does_not_pass_wp1(run, name, verdict):
    assert run.verdict(name, "wp1") == verdict
    assert all(run.finding(name, "wp2", fold)["verdict"] == "skipped" for fold in (0, 1, 2, 3, None))
    assert run.status == 1


def test_an_ignored_mask_is_explained(run):
    assert "either the model ignores it, or the site is wrong" in run.finding("ignored", "wp1")["reason"]


def test_the_papers_control_alone_passes_a_mask_of_which_only_the_mean_is_used(run):
    assert run.document["published_rule"]["verdicts"]["mean-only"]["wp1"] == "pass"


def test_a_mask_that_encodes_the_answer_does_not_pass_wp2(run):
    assert run.verdict("answer", "wp1") == "pass"
    assert run.verdict("answer", "wp2") == "inconclusive"
    assert "leak" in run.finding("answer", "wp2")["reason"]


def test_an_untrained_model_is_inconclusive(run):
    assert run.verdict("untrained", "wp1") == run.verdict("untrained", "divergence") == "inconclusive"
    assert "has not learned" in run.finding("untrained", "wp1")["reason"]


def test_twins_are_reported_even_where_wp2_is_skipped(run):
    conditions = {row["condition"] for row in run.document["errors"] if row["variant"] == "ignored"}
    assert {"twin_own", "twin_guided", "twin_swapped"} <= conditions


FURTHER = """[
    Variant("faithful", learned, {"spatial": "site"}),
    Variant("mirrored", partial(learned, "mirrored"), {"spatial": "site"}, weights="one-sided.pt"),
    Variant("edges", EdgeDetector, {"spatial": "site"}),
    variant("elsewhere", "spatial", brightest, "ignored"),
]"""


@pytest.fixture(scope="module")
def further_project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("further"))
    torch.save({"site.score.cues.weight": torch.eye(CUES)[:1]}, project.folder / "one-sided.pt")
    return project


@pytest.fixture(scope="module")
def further(further_project):
    further_project.study(FURTHER, epochs=12, learning_rate=0.05)
    run = further_project.run("--faithfulness-criterion=all", page=True)
    assert run.document["complete"], run.output
    return run


@pytest.mark.parametrize(
    ("criterion", "failing"),
    [
        ("erasure", "elsewhere"),
        ("deletion", "elsewhere"),
        ("counterfactual", "mirrored"),
        ("adversarial", "mirrored"),
        ("model_randomisation", "edges"),
        ("label_randomisation", "edges"),
    ],
)
def test_each_further_criterion_passes_one_model_and_fails_another(further, criterion, failing):
    assert further.verdict("faithful", criterion) == "pass", further.finding("faithful", criterion)
    assert further.verdict(failing, criterion) == "fail", further.finding(failing, criterion)


@pytest.mark.parametrize("criterion", ["counterfactual", "adversarial"])
def test_the_alternative_mask_is_found_where_chance_would_miss_it(further, criterion):
    assert further.verdict("mirrored", "wp1") == "pass"
    found = [row for row in further.finding("mirrored", criterion)["comparisons"] if row["decides"]]
    assert any(row["control_mean"] < 0.5 and row["divergence"] > row["threshold"] for row in found)


def test_the_report_shows_where_criteria_disagree(further):
    assert "One criterion passes and another fails for" in (further.report / "index.html").read_text("utf-8")


def test_searches_that_are_cut_short_are_inconclusive(further_project, further):
    only = '[Variant("faithful", learned, {"spatial": "site"}, weights="one-sided.pt")]'
    further_project.study(
        only, epochs=1, learning_rate=0.001, search_steps=3, criteria=["counterfactual", "adversarial"]
    )
    run = further_project.run(report="short")
    for criterion in ("counterfactual", "adversarial"):
        assert run.verdict("faithful", criterion) == "inconclusive"
        assert "not converge" in run.finding("faithful", criterion)["reason"]


def test_frames_can_be_erased_and_deleted_too(tmp_path):
    project = Project(tmp_path, "temporal")
    models = "[variant('good', 'temporal', in_band), variant('idle', 'temporal', brightest, 'ignored')]"
    project.study(models, criteria=["erasure", "deletion", "counterfactual"])
    run = project.run()
    for criterion in ("erasure", "deletion", "counterfactual"):
        assert (run.verdict("good", criterion), run.verdict("idle", criterion)) == ("pass", "fail"), criterion
