"""The page's section on citations: each answer, with its citations marked as used or not."""

from faithfulness_tests.criteria.citations.usage import Citations, Use, uses_in
from faithfulness_tests.findings.citations import CITATION_COLUMNS, citation_rows, citations_of
from faithfulness_tests.findings.document import Row, pooled
from faithfulness_tests.report.blocks import Context, Table
from faithfulness_tests.words import CITATIONS

MOST_SHOWN = 50  # answers of one model
COLUMNS = (
    "Model",
    "Answers",
    "Citations",
    "Used",
    "Share",
    "Low",
    "High",
    "Perhaps only wording",
    "Used but not cited",
)
KEYS = ("answers", "citations", "used", "share", "low", "high", "only_wording", "used_but_uncited")


def section(context: Context) -> Row:
    document = context.document
    counted = [row for row in pooled(document, CITATIONS) if "share" in row["details"]]
    counts = [[row["model"], *(row["details"][key] for key in KEYS)] for row in counted]
    rows = [list(row.values()) for row in citation_rows(document, context.measurements)]
    by_model = citations_of(document, context.measurements)
    return {
        "counts": Table(
            "citation-shares", "The share of the citations that was used, with its interval", COLUMNS, counts
        ),
        "download": Table("citations", "Each statement's fall without each source, in nats", CITATION_COLUMNS, rows),
        "answers": {model: _worst_first(citations) for model, citations in by_model.items()},
    }


def _worst_first(citations: Citations) -> list[Row]:
    answers = [_marked(answer) for answer in citations.answers if answer["statements"]]
    answers.sort(key=lambda answer: (-answer["unused"] / max(answer["cited"], 1), -answer["unused"]))
    return answers[:MOST_SHOWN]


def _marked(answer: Row) -> Row:
    uses = [use for use in uses_in(answer) if use.cited or use.used]
    statements = []
    for number, statement in enumerate(answer["statements"], 1):
        marks = [_mark(use) for use in sorted(uses, key=lambda use: not use.cited) if use.statement == number]
        statements.append({"text": statement["text"], "marks": marks})
    cited = [use for use in uses if use.cited]
    return answer | {"statements": statements, "cited": len(cited), "unused": sum(not use.used for use in cited)}


def _mark(use: Use) -> Row:
    if not use.cited:
        return {"status": "inconclusive", "text": f"+ [{use.source}] used, not cited"}
    if use.used:
        return {"status": "pass", "text": f"✓ [{use.source}] used"}
    if use.shapes:
        return {"status": "inconclusive", "text": f"? [{use.source}] perhaps only its wording"}
    why = "is no passage" if use.fall is None else "not used"
    return {"status": "fail", "text": f"✗ [{use.source}] {why}"}
