"""`class_sensitivity` in whole runs: it turns no gate red unless it is named."""

import pytest
import torch

from faithfulness_tests import ImageClassification, Study, Unfaithful, Variant, run
from unit_tests.project import Project
from unit_tests.released.c4f7af2.program import parts

pytestmark = pytest.mark.slow

LOOKS = "faithful to where the model looks, but not shown to be about the class"


def any_class(model, images, classes):
    return model.colours(images).amax(1).detach()


def only_the_prediction(model, images, classes):
    if model.colours.weight[0, 0].item() == 8 and not model(images).argmax(1).equal(classes):
        raise KeyError("no map was saved for that class")
    return parts.exact(model, images, classes)


def study_of(explain, **settings):
    variant = Variant("m", parts.Peaks(), explainers=[("x", explain)], pretrained=True)
    return Study(task=ImageClassification(), data=parts.images(50), variants=[variant], **settings)


unnamed = study_of(any_class)


@pytest.fixture
def judge(tmp_path):
    return lambda study, **options: run(study, store=tmp_path / "store", report=tmp_path / "report", **options)


def test_it_runs_by_default_and_only_qualifies_the_word(judge):
    for options in ({}, {"criterion": "all"}):
        results = judge(unnamed, **options)
        results.require_pass()
        assert results.verdicts.query("criterion == 'class_sensitivity'").verdict.tolist() == ["fail"]
        assert (results.findings["called"], "fail (only informs)" in str(results)) == ({"m/x": LOOKS}, True)
        assert f"The saliency is {LOOKS}." in results.report.read_text("utf-8")
    for study, options in (
        (unnamed, {"criterion": "class_sensitivity"}),
        (study_of(any_class, criteria=["all", "class_sensitivity"]), {}),
    ):
        with pytest.raises(Unfaithful, match="another class"):
            judge(study, **options).require_pass()


@pytest.mark.parametrize("option", ["-m", "-k"])
def test_selecting_it_names_it(tmp_path, option):
    ended = Project(tmp_path).run(option, "class_sensitivity", study=f"{__name__}:unnamed")
    assert (ended.status, ended.finding("m/x", "class_sensitivity")["blocks"]) == (1, True), ended.output


def test_its_pass_alone_makes_no_gate_green(tmp_path):
    ended = Project(tmp_path).run("-m", "not deletion and not model_randomisation", study=f"{__name__}:honest")
    assert (ended.verdict("m/x", "class_sensitivity"), ended.status, ended.document["judged"]) == ("pass", 1, False)


honest = study_of(parts.exact)


def test_an_explainer_that_cannot_explain_another_class_keeps_its_green_gate(judge):
    results = judge(study_of(only_the_prediction))
    results.require_pass()
    [row] = results.verdicts.query("criterion == 'class_sensitivity'").itertuples()
    assert (row.verdict, "no map was saved" in row.reason, results.findings["called"]) == (
        "skipped",
        True,
        {"m/x": LOOKS},
    )
    assert not judge(study_of(only_the_prediction), criterion="class_sensitivity").findings["complete"]


@pytest.mark.parametrize("fault", ["NaN", "raising"])
def test_the_sample_on_which_an_explainer_fails_is_named(judge, fault):
    unlucky = parts.images(50)[37][0]

    def explain(model, images, classes):
        is_unlucky = (images == unlucky).flatten(1).all(1)
        if fault == "raising" and is_unlucky.any():
            raise ValueError("no convergence")
        return torch.rand_like(images).masked_fill(is_unlucky.view(-1, 1, 1, 1), torch.nan)

    study = study_of(explain, criteria=["model_randomisation"], randomised_samples=None)
    [missing] = judge(study).findings["missing"]
    assert missing["reason"].endswith("It was explaining image 37.")
