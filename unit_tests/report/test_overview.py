"""The headline, the verdict tables and the agreement, on hand-made verdicts."""

import re

import pytest

from faithfulness_tests.findings.explainer_scores import TO_BEAT
from faithfulness_tests.findings.grid import called, verdict_grid
from faithfulness_tests.harness.options import CRITERIA
from faithfulness_tests.harness.selection import built_in
from faithfulness_tests.report.blocks import Context, Table
from faithfulness_tests.report.criteria_compared import agreement_blocks
from faithfulness_tests.report.figures import FIGURES
from faithfulness_tests.report.introduction import findings_in_words, headline, to_use
from faithfulness_tests.report.leads import leads
from faithfulness_tests.report.overview import conclusion
from faithfulness_tests.report.recommendation import tables

VERDICTS = {"+": "pass", "-": "fail", "?": "inconclusive", "_": "skipped"}
NOT_OF_CLASS = "faithful to where the model looks, but not shown to be about the class"
NOT_OF_MODEL = "marks what matters, but not shown to come from the model"


def document(criteria, **rows):
    findings = [
        {"variant": name, "criterion": criterion, "fold": None, "verdict": VERDICTS[mark], "reason": ""}
        | {"counts": criterion != "divergence", "explainer": name.partition("/")[2] or None}
        | {"model": name.partition("/")[0], "accepted": None}
        | {"comparisons": [], "details": {"has_other_class": not name.endswith("one")}}
        for name, marks in rows.items()
        for criterion, mark in zip(criteria, marks, strict=True)
    ]
    study = {"explanations": list(rows), "beside": {"explanations": []}}
    study["variants"] = {
        name.partition("/")[0]: {"same_as": name[:-1] if name.endswith("'") else None, "sites": {}} for name in rows
    }
    study["claims"] = {name: built_in()[name].described() for name in criteria}
    return {"complete": True, "study": study, "findings": findings, "missing": []}


def test_the_headline_does_not_call_a_variant_faithful_and_leave_out_a_further_fail():
    found = conclusion(document(["wp1", "placement", "wp2", "adversarial"], a="+++-", b="+++?"))
    assert found.endswith("carrying context (WP2): a, b. At least one further criterion fails for a.")


def test_only_wp1_and_placement_together_earn_the_word_faithful():
    assert conclusion(document(["wp1", "placement"], a="++")) == "Faithful by WP1 and placement: a."
    assert "aithful" not in conclusion(document(["wp1", "wp2"], a="++"))
    assert "aithful" not in conclusion(document(["wp1", "placement", "wp2"], a="+?+", b="?+?"))
    assert conclusion(document(["wp1", "placement", "wp2"], a="+-+")) == "Unfaithful, as placement fails: a."


@pytest.mark.parametrize(
    ("name", "marks", "words"),
    [
        ("a/x", "+++", "faithful"),
        ("a/one", "++_", "faithful"),
        ("a/one", "++", "faithful"),
        *(("a/x", f"++{third}", NOT_OF_CLASS) for third in ("-", "?", "_", "")),
        *(("a/x", marks, NOT_OF_MODEL) for marks in ("+?+", "+_+", "+")),
        *(("a/x", marks, "unfaithful") for marks in ("-++", "+-+", "?-+", "-")),
        *(("a/x", marks, "undecided") for marks in ("?++", "_+_", "??+")),
    ],
)
def test_what_an_explainer_is_called(name, marks, words):
    made = document(["deletion", "model_randomisation", "class_sensitivity"][: len(marks)], **{name: marks})
    assert called(made) == {name: words}
    assert "further" not in conclusion(made)
    assert conclusion(made).startswith("Faithful by") == (words == "faithful")
    assert (headline(made) == "The saliency is faithful.") == (words == "faithful")


def test_a_headline_keeps_the_qualified_word_apart():
    made = document(["deletion", "model_randomisation", "class_sensitivity"], **{"a/x": "+++", "a/y": "++-"})
    assert headline(made) == "Of 2 kinds of saliency, 1 is faithful and 1 is faithful to where the model looks."


def test_one_network_under_two_names_counts_once():
    made = document(["wp1", "placement"], **{"a": "++", "a'": "++", "b": "-+", "c": "+?"})
    assert headline(made) == "Of 3 kinds of saliency, 1 is faithful, 1 is not faithful and 1 is undecided."


def test_divergence_is_in_no_count_of_passes():
    made = document(["divergence", "erasure"], a="+-", b="++")
    assert conclusion(made).startswith("1 of 2 verdicts are passes.")
    assert verdict_grid(made).status("a", "divergence") == "can tell"


def test_many_criteria_are_shown_in_narrow_tables():
    of_variants = [name for name in CRITERIA if name != "lda_digits" and not built_in()[name].of_model]
    parts = verdict_grid(document(of_variants, a="+" * len(of_variants))).parts()
    assert sorted(name for part in parts for name in part.columns) == of_variants
    assert max(len(part.columns) for part in parts) == 6
    assert len(verdict_grid(document(["wp1", "erasure"], a="++")).parts()) == 1


def test_agreement_counts_only_decided_verdicts_on_faithfulness():
    made = document(["accuracy", "wp1", "deletion", "erasure"], a="-++?", b="++-?", c="+--?", d="+?+-")
    text, *blocks = agreement_blocks(Context(made, None))
    rows = {table.name: table.rows for table in blocks if isinstance(table, Table)}
    assert text.text.startswith("One criterion passes and another fails for b, d.")
    assert rows["compared"] == [["Deletion", "2 of 3", ""], ["Erasure", "–", "0 of 1"]]
    assert rows["disagreements"] == [["WP1", "Deletion", "b"], ["Deletion", "Erasure", "d"]]


def test_a_fail_of_wp1_names_only_the_controls_that_fail():
    made = document(["wp1", "placement"], a="-+")
    outcomes = {"random": "fail", "permuted": "pass", "constant": "fail"}
    rows = [{"control": name, "mask": "temporal", "verdict": own, "decides": True} for name, own in outcomes.items()]
    made["findings"][0]["details"]["models"] = {"fold 0": "pass", "fold 1": "fail"}
    made["findings"].append(made["findings"][0] | {"fold": 1, "comparisons": rows})
    assert findings_in_words(made)[0]["standing"].meaning == (
        "In 1 of 2 trainings, its temporal mask can be replaced by a random or constant one at little cost."
    )


@pytest.mark.parametrize(("site", "explainer", "label"), [("++", "?+", "Undecided"), ("-+", "++", "Not faithful")])
def test_one_attention_is_called_by_the_weaker_of_its_two_standings(site, explainer, label):
    made, other = (
        document(["wp1", "placement"], a=site),
        document(["deletion", "model_randomisation"], **{"a/attention": explainer}),
    )
    made["findings"] += other["findings"]
    made["study"] |= {
        "explanations": ["a", "a/attention"],
        "claims": made["study"]["claims"] | other["study"]["claims"],
    }
    made["study"]["variants"]["a"]["sites"] = {"attention": "last:attention"}
    assert [row["standing"].label for row in findings_in_words(made)] == [label]


@pytest.mark.parametrize(("similarity", "figures"), [([1.0, 0.2], 0), ([1.0, 0.5, 0.2], 1)])
def test_no_curve_is_drawn_through_stages_that_were_not_measured(similarity, figures, monkeypatch):
    made = document(["model_randomisation"], a="+")
    made["findings"][0]["details"] |= {"samples": 9, "curves": {"m": {"similarity": similarity, "chance": 0.1}}}
    made["study"]["task"] = {"sample": "image"}
    monkeypatch.setattr(Context, "figure", lambda *given, **data: data)
    assert len(list(FIGURES["model_randomisation"](Context(made, None), "model_randomisation"))) == figures


@pytest.mark.parametrize("criterion", ["right_reasons", "citations"])
@pytest.mark.parametrize(
    ("mark", "words"),
    [("+", "is right for|uses the"), ("-", "relies on|doesn't use"), ("?", "is not shown"), ("_", "is not shown")],
)
def test_a_models_own_verdict_is_worded_by_its_outcome(criterion, mark, words):
    made = document([criterion], a=mark)
    made["study"]["task"] = {"sample": "image"}
    [lead] = leads(made)
    assert re.match(f"The model “a” ({words})", lead.heading) and lead.section == criterion


def test_a_mask_whose_verdict_varies_with_the_seed_is_not_recommended():
    made = document(["wp1", "placement"], **{"a": "++", "a'": "++", "b": "++"})
    assert to_use(made, [("b", "wp1"), ("a", "wp2")]) == (
        "You can show the saliency of a = a' as what the model used. Not b: its verdict varies with the seed."
    )


@pytest.mark.parametrize(
    ("ranks", "matches", "words"),
    [
        ((2, 1), [], "But a baseline that costs nothing does better: free."),
        ((1, 1), [], "But a baseline that costs nothing shares that rank: free."),
        ((1, 2), ["edges"], "Here a/x does no better than a baseline that costs nothing: edges."),
        ((1, 2), [], "faithful explainer of rank 1."),
    ],
)
def test_the_recommendation_names_a_free_baseline_that_does_as_well(ranks, matches, words):
    made = document(["deletion", "model_randomisation", "class_sensitivity"], **{"a/x": "+++"})
    made["findings"][0]["details"]["only_matches"] = matches
    made["study"]["task"] = {"sample": "image"}
    shared = {"model": "a", "reading": "change", "score": 0.5, "samples": 50, "no_better_than_random": 0, "passes": 1}
    shared |= dict.fromkeys(["low", "share_of_reference", "by_removal", "why_not_recommended"])
    made["ranking"] = [
        shared | {"variant": "a/x", "explainer": "x", "called": "faithful", "rank": ranks[0], "has_best_word": True},
        shared | {"variant": "free", "explainer": "free", "called": TO_BEAT, "rank": ranks[1], "has_best_word": False},
    ]
    assert tables(made)[0].advice.endswith(words)
    assert ("costs nothing" in findings_in_words(made)[0]["standing"].meaning) == bool(matches)
