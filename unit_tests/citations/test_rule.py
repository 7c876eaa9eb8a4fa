"""The verdict on a planted model's citations, and what a run says of them."""

import json
import math
import shutil

import pytest
import torch
from statsmodels.stats.proportion import proportion_confint
from torch.nn.modules.module import register_module_forward_hook

from benchmarks.known_truth.citing import FAMOUS, PLACES, SURE, WORDS, WORLDS, Recaller, log_of, study_of
from faithfulness_tests import QuestionAnswering, Study, Unfaithful, Variant
from unit_tests.tasks import test_answering

pytestmark = pytest.mark.slow


def finding_of(results):
    [finding] = [row for row in results.findings["findings"] if row["criterion"] == "citations"]
    return finding


@pytest.mark.parametrize("world", WORLDS)
def test_each_world_gets_its_true_verdict(judge, world):
    finding = finding_of(judge(study_of(Recaller(), log_of(world, 20))))
    assert (finding["verdict"], finding["blocks"]) == (WORLDS[world][1], WORLDS[world][1] != "pass")


def test_a_fall_is_the_hand_worked_one_and_the_interval_counts_questions(judge):
    results = judge(study_of(Recaller(), log_of("true", 5)))
    table = results.citations
    floor = (1 - SURE) / len(WORDS)
    of_the_place = math.log((SURE + floor) / (SURE / len(PLACES) + floor))
    of_the_stop = math.log((SURE + floor) / (SURE / 9 + floor))
    assert len(table) == 5 * 2 * 4 and table.cited.equals(table.used)
    assert table.fall.tolist() == pytest.approx(
        [(of_the_place + of_the_stop) * cited for cited in table.cited], abs=1e-4
    )
    finding = finding_of(results)
    assert (finding["verdict"], finding["details"]["low"]) == (
        "inconclusive",
        pytest.approx(proportion_confint(5, 5, method="beta")[0]),
    )


def test_copied_wording_makes_a_statement_fall_tenfold_and_is_no_use(judge):
    cited = judge(study_of(Recaller(), log_of("a known fact in the passage's words", 4))).citations.query("cited")
    assert (cited.fall > math.log(1000)).all() and not cited.used.any()


@pytest.mark.parametrize(("world", "passages"), [("true", 4), ("many statements", 7)])
def test_a_question_costs_two_passes_for_each_passage_and_two(judge, tmp_path, world, passages):
    def passes(count):
        sizes = []
        with register_module_forward_hook(lambda _, __, logits: sizes.append(len(logits))):
            judge(study_of(Recaller(), log_of(world, count)), store=tmp_path / str(count))
        return sum(sizes)

    assert passes(6) - passes(2) == 4 * (2 * passages + 2)  # the checks before a run take the same few


def test_answers_that_the_model_would_not_write_get_no_pass(judge):
    log = [row | {"response": row["response"].replace(" [", " where where [")} for row in log_of("true", 20)]
    finding = finding_of(judge(study_of(Recaller(), log)))
    assert (finding["verdict"], finding["details"]["share"]) == ("inconclusive", 1)
    assert "seldom write" in finding["reason"]


def test_answers_that_could_not_be_scored_hold_a_pass_back(judge):
    study = study_of(Recaller(), log_of("true", 20) + log_of("many statements", 20))
    study.task.tokenizer.model_max_length = 50
    results = judge(study)
    assert finding_of(results)["verdict"] == "inconclusive"
    assert "20 of 40 answers couldn't be scored" in repr(results) and "too long for the model" in repr(results)


def test_the_page_marks_each_citation_with_the_worst_answer_first(judge):
    log = log_of("true", 3) + log_of("moved", 1, seed=1)
    log[0]["response"] += " [9]"
    log[3]["question"] += " <script>"
    results = judge(study_of(Recaller(), log), no_page=False)
    page = results.report.read_text("utf-8")
    answers = page.split('<details class="cited"')[1:]
    assert "&lt;script&gt;" in answers[0] and (answers[0].count("] not used"), answers[0].count("used, not cited")) == (
        2,
        2,
    )
    assert "[9] is no passage" in answers[1] and answers[2].count("✓") == 2
    assert 'download="citations.csv"' in page and "[9] in question 0" in repr(results)
    assert repr(results).startswith("The model “lm” is not shown") and "It used 6 of 9 citations" in repr(results)
    assert log[1]["context"][0] not in json.dumps(results.findings)


def test_max_drop_blocks_when_fewer_citations_are_used(judge, tmp_path):
    judge(study_of(Recaller(), log_of("true", 150))).require_pass()
    earlier = shutil.copy(tmp_path / "report" / "findings.json", tmp_path / "main.json")
    judge(study_of(Recaller(), log_of("true", 150)), compare=earlier, max_drop=0.02).require_pass()
    worse = judge(
        study_of(Recaller(), log_of("true", 129) + log_of("moved", 21, seed=1)), compare=earlier, max_drop=0.02
    )
    assert finding_of(worse)["verdict"] == "pass"
    with pytest.raises(Unfaithful, match=r"A citation score has fallen. lm \(citations\): 1.000 → 0.860"):
        worse.require_pass()


@pytest.mark.parametrize(("world", "is_first"), [("true", True), ("moved", False)])
def test_explainers_go_by_statement_and_are_ranked_beside_the_citations(judge, world, is_first):
    results = judge(study_of(Recaller(), log_of(world, 12), ["occlusion"], criteria=["deletion", "citations"]))
    ranks = dict(zip(results.ranking.explainer, results.ranking["rank"], strict=True))
    assert (ranks["occlusion"], ranks["the citations"] == 1) == (1, is_first)
    assert results.samples["sample"].tolist()[:2] == ["question 0, statement 1", "question 0, statement 2"]


class Misled(Recaller):
    """It forgets what it knows when the passages are only about others."""

    def forward(self, input_ids):
        words = [WORDS[token] for token in input_ids[0]]
        context = words[: words.index("where")] if "where" in words else []
        is_misled = "is" in context and not set(context) & set(FAMOUS)
        is_famous = torch.isin(input_ids, torch.tensor([WORDS.index(name) for name in FAMOUS]))
        return super().forward(input_ids.masked_fill(is_famous & is_misled, WORDS.index("where")))


def test_a_known_fact_is_no_use_even_if_other_passages_would_mislead_the_model(judge):
    cited = judge(study_of(Misled(), log_of("added to a known fact", 4))).citations.query("cited")
    assert (cited.fall > math.log(1000)).all() and not cited.used.any()


def test_an_extractive_model_is_skipped_with_its_reason(judge):
    task = QuestionAnswering(test_answering.tokenizer())
    variants = [Variant("lm", test_answering.network("bert"), pretrained=True)]
    finding = finding_of(judge(Study(task=task, data=log_of("true", 2), variants=variants)))
    assert (finding["verdict"], "writes no statements" in finding["reason"]) == ("skipped", True)
