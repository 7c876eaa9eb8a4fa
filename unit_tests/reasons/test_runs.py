"""What a whole run says of a model that cheats, and when it blocks."""

import re

import pytest
import torch

from benchmarks.known_truth.reasons import judged
from benchmarks.known_truth.shortcuts import text_task
from faithfulness_tests import GivenMaps, ImageClassification, Study, Variant, WrongReasons, run
from faithfulness_tests.problems import BadInput
from unit_tests.reasons.planted import Function, as_logits, bars, by_shape, by_tag, study_of
from unit_tests.reasons.test_rule import _count, _texts, rows, table

pytestmark = pytest.mark.slow


class Tagged(torch.nn.Module):
    """Its weights find the tag, so that its maps can be shown to come from them."""

    def __init__(self):
        super().__init__()
        self.head = torch.nn.Linear(3 * 28 * 28, 2)
        weights = torch.zeros(3, 28, 28)
        weights[0, :3, :3] = 1
        self.head.weight.data = torch.stack([-weights, weights]).flatten(1)
        self.head.bias.data = torch.tensor([4.5, -4.5])

    def forward(self, images):
        return self.head(images.flatten(1))


def tagged_bars():
    data, masks = bars()
    for image, label in data:
        image[0, :3, :3] = 2 * label - 0.5  # so that either class has something to remove
    return data, masks


@pytest.fixture
def judge(tmp_path):
    def judged(study, **options):
        return run(study, store=tmp_path / "store", report=tmp_path / "report", **{"no_page": True} | options)

    return judged


def test_a_cheat_with_a_faithful_map_leads_every_output_and_blocks(judge):
    data, masks = tagged_bars()
    results = judge(study_of(Tagged(), data, explainers=["occlusion"], should_use=masks), no_page=False)
    page = results.report.read_text("utf-8")
    summary = results.report.with_name("summary.md").read_text("utf-8")
    heading = "The model “m” relies on something"
    assert results.findings["called"] == {"m/occlusion": "faithful"}
    assert repr(results).startswith(heading) and summary.split("\n\n")[1].startswith(f"**{heading}")
    assert page.index(heading) < page.index("The saliency is faithful") and not re.search(r"\btrust", page, re.I)
    assert "The saliency is right, and the model looks elsewhere" in repr(results)
    assert (page.count("With the evidence hidden</h4>"), "A picture is missing" in page) == (4, False)
    assert page.partition('id="viewer"')[0].count("occlusion: its map") == 4
    assert results.verdicts.query("blocks").criterion.tolist() == ["right_reasons"]
    with pytest.raises(WrongReasons, match="apart 100% as well"):
        results.require_pass()


def test_an_annotation_is_judged_whatever_the_study_lists_unless_that_is_agreement(judge):
    data, masks = bars()

    def verdicts(**settings):
        study = study_of(by_tag, data, explainers=[("x", GivenMaps(1 - masks.float()))], should_use=masks, **settings)
        return {row.criterion: row.blocks for row in judge(study, samples=40).verdicts.itertuples()}

    listed = verdicts(criteria=["deletion"])
    assert (listed["right_reasons"], listed["agreement"]) == (True, False)
    assert verdicts(criteria=["agreement"]) == {"agreement": True}


def test_a_model_needs_no_saliency_and_a_verdict_can_be_accepted(judge, tmp_path):
    models = {"a": lambda rows: rows[:, 0], "b": lambda rows: rows.sum(1)}
    variants = [Variant(name, Function(model), pretrained=True) for name, model in models.items()]
    study = Study(task=table(), data=rows(), variants=variants)
    with pytest.raises(BadInput, match="or give the study `should_use`"):
        judge(study)
    judge(study, must_not_use="site", variant="a").require_pass()
    both = judge(study, must_not_use=["site", "age"], write_accepted=tmp_path / "known.toml", no_page=False)
    assert both.verdicts.verdict.tolist() == ["pass", "fail"]
    assert "Does the model cheat?" in both.report.read_text("utf-8")
    accepted = judge(study, must_not_use=["site", "age"], accepted=tmp_path / "known.toml")
    accepted.require_pass()
    assert (accepted.findings["run"]["measured"], "This is accepted" in repr(accepted)) == (0, True)
    judge(study, must_not_use="site", allowed_share=0.9).require_pass()


def test_a_bad_annotation_stops_the_run_before_any_training(judge, tmp_path):
    data, masks = bars()
    variants = [Variant("m", lambda: torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(2352, 2)))]
    with pytest.raises(BadInput, match="`should_use` of image 79 has shape"):
        judge(Study(task=ImageClassification(), data=data, variants=variants, should_use=[*masks[:-1], masks[0, :9]]))
    assert not list((tmp_path / "store").rglob("*.model"))


def test_without_annotations_the_place_that_decides_is_named_first(judge):
    data, _ = tagged_bars()
    cheat = judge(study_of(Tagged(), data, explainers=["occlusion"]), no_page=False)
    assert repr(cheat).startswith("For “m”, the patch in row 1 of 7, column 1 of 7 decides")
    [place] = cheat.findings["deciding_places"][0]["places"]
    assert place["share"] == pytest.approx(1)
    assert cheat.report.read_text("utf-8").count("column 1 of 7 exchanged</h4>") == 4
    cheat.require_pass()
    honest = judge(study_of(by_shape, data, explainers=["occlusion"]), criterion="deletion")
    assert honest.findings["deciding_places"] == [{"model": "m", "places": [], "fault": None}]


def test_and_so_is_a_word(judge):
    study = study_of(lambda x: as_logits(8 * _count(x, "w3") - 4), _texts(), text_task(), ["occlusion"])
    results = judge(study, criterion="deletion", no_page=False)
    assert repr(results).startswith("For “m”, the word “w3” decides")
    assert results.report.read_text("utf-8").count("With the word “w3” exchanged</h4>") == 4


@pytest.mark.parametrize("world", ["a planted word", "a column"])
def test_trained_models_where_the_truth_is_known(world):
    rows = judged(world, seed=0, strengths=[1.0])
    assert rows.verdict.tolist() == ["pass", "fail"] * 2
    assert (rows.truth > 0.2).tolist() == [False, True] * 2
