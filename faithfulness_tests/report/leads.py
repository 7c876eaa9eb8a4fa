"""What leads every output: the verdicts on each model itself."""

from typing import NamedTuple

from faithfulness_tests.findings.document import Document, Row, pooled
from faithfulness_tests.findings.grid import model_grid
from faithfulness_tests.words import CITATIONS, FORBIDDEN_EXCHANGED

CLAIMS = {  # for a pass, a fail, and anything else
    "right_reasons": (
        "is right for the right reasons",
        "relies on something that it shouldn't",
        "is not shown to be right for the right reasons",
    ),
    CITATIONS: (
        "uses the passages that it cites",
        "doesn't use enough of the passages that are cited",
        "is not shown to use the passages that are cited",
    ),
}
ONLY_FORBIDDEN = "keeps off what is forbidden"


class Lead(NamedTuple):
    status: str
    heading: str
    text: str
    section: str  # of the page

    def __str__(self) -> str:
        return f"{self.heading} {self.text}"


def leads(document: Document) -> list[Lead]:
    """The models that fail come first."""
    verdicts = []
    shares = {row["model"]: row["details"].get("shares", {}) for row in pooled(document, "right_reasons")}
    for (model, criterion), cell in model_grid(document).cells.items():
        passed, failed, undecided = CLAIMS[criterion]
        if list(shares.get(model, ())) == [FORBIDDEN_EXCHANGED]:
            passed = ONLY_FORBIDDEN
        claim = {"pass": passed, "fail": failed}.get(cell.status, undecided)
        heading = f"The model “{model}” {claim}."
        accepted = " This is accepted, and doesn't block the gate." if cell.accepted else ""
        verdicts.append(Lead(cell.status, heading, cell.reason + accepted, criterion))
    verdicts.sort(key=lambda lead: (lead.status != "fail", lead.status == "pass"))
    noun = document["study"]["task"]["sample"]
    remarks = [_deciding(row, noun) for row in document.get("deciding_places", ()) if row["places"]]
    return verdicts + remarks


def _deciding(row: Row, noun: str) -> Lead:
    first, *others = row["places"]
    text = (
        f"When two {noun}s exchange it, {first['share']:.0%} of the difference between the model's answers changes "
        "sides."
    )
    if others:
        shares = [f"{place['name']} ({place['share']:.0%})" for place in others]
        text += f" Much also hangs on {' and '.join(shares)}."
    text += " This is no verdict. But if the evidence doesn't lie there, the model cheats."
    return Lead("inconclusive", f"For “{row['model']}”, {first['name']} decides much of the answer.", text, "deciding")
