"""Each explainer's scores and wins by class, and the classes that removal couldn't test."""

from collections.abc import Iterator
from typing import Any

from faithfulness_tests.findings.document import Document, Row, pooled
from faithfulness_tests.problems import listing
from faithfulness_tests.words import ATTRIBUTION, shown

COLUMNS = ("saliency", "predicted class", "score", "works on", "of so many")
IN_NUMBERS = ("Saliency", "Predicted class", "Score", "Works on", "Of so many", "Enough to test")
MOST_CLASSES = 10


def about(document: Document) -> str:
    noun = document["study"]["task"]["sample"]
    return (
        f"By class: the deletion score, and the share of {noun}s on which it is above 0. That share counts only the "
        f"measured {noun}s in which removal finds anything."
    )


def numbers(document: Document) -> list[list[Any]]:
    table = []
    for name, classes in _by_explanation(document):
        for row in classes:
            table.append(
                [name, row["class"], row["score"], row["wins"], row["samples"], "yes" if row["tested"] else "no"]
            )
    return table


def rows(document: Document) -> list[list[str]]:
    table = []
    for name, class_name, score, share, samples, tested in numbers(document):
        wins = "" if share is None else f"{share:.0%}"
        if tested == "no":
            wins = f"{wins} (untested)".strip()
        table.append([name, class_name, shown(score), wins, f"{samples:,}"])
    return table


def untested(document: Document) -> list[tuple[str, str]]:
    """Return a caveat for each set of untested classes, which names the explanations that it holds for."""
    by_classes: dict[str, list[str]] = {}
    for name, classes in _by_explanation(document):
        names = [row["class"] for row in classes if not row["tested"]]
        if names:
            by_classes.setdefault(listing(names, MOST_CLASSES), []).append(name)
    why = f"Under ten such {document['study']['task']['sample']}s have anything that removal finds."
    return [
        ("Untested classes", f"For {listing(names, 12)}, no pass covers {classes}. {why}")
        for classes, names in by_classes.items()
    ]


def _by_explanation(document: Document) -> Iterator[tuple[str, list[Row]]]:
    for finding in pooled(document, "deletion"):
        if finding["variant"] in document["study"]["explanations"]:
            scores = finding["details"].get("scores", {}).get(ATTRIBUTION, {})
            yield finding["variant"], scores.get("classes", [])
