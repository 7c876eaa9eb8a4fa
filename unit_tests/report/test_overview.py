"""The headline, the verdict tables and the agreement, on hand-made verdicts."""

from faithfulness_tests.harness.options import CRITERIA
from faithfulness_tests.report.agreement import agreement_blocks
from faithfulness_tests.report.blocks import Context, Table
from faithfulness_tests.report.overview import conclusion, verdict_grid

VERDICTS = {"+": "pass", "-": "fail", "?": "inconclusive"}


def document(criteria, **rows):
    findings = [
        {"variant": name, "criterion": criterion, "fold": None, "verdict": VERDICTS[mark], "reason": ""}
        for name, marks in rows.items()
        for criterion, mark in zip(criteria, marks, strict=True)
    ]
    study = {"variants": list(rows), "digit_variants": []}
    return {"complete": True, "study": study, "findings": findings, "missing": []}


def test_the_headline_does_not_call_a_variant_faithful_and_leave_out_a_further_fail():
    found = conclusion(document(["wp1", "wp2", "adversarial"], a="++-", b="++?"))
    assert found == "Faithful by both WP1 and WP2: a, b (2 of 2). At least one further criterion fails for a."


def test_many_criteria_are_shown_in_narrow_tables():
    parts = verdict_grid(document(CRITERIA, a="+" * len(CRITERIA))).parts()
    assert sorted(name for part in parts for name in part.columns) == CRITERIA
    assert max(len(part.columns) for part in parts) == 6
    assert len(verdict_grid(document(["wp1", "erasure"], a="++")).parts()) == 1


def test_agreement_counts_only_decided_verdicts_on_faithfulness():
    made = document(["accuracy", "wp1", "deletion", "erasure"], a="-++?", b="++-?", c="+--?", d="+?+-")
    text, *tables = agreement_blocks(Context(made, None))
    rows = {table.name: table.rows for table in tables if isinstance(table, Table)}
    assert text.text.startswith("One criterion passes and another fails for b, d.")
    assert rows["agreement"] == [["Deletion", "2 of 3", ""], ["Erasure", "–", "0 of 1"]]
    assert rows["disagreements"] == [["WP1: used", "Deletion", "b"], ["Deletion", "Erasure", "d"]]
