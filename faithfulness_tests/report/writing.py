"""These functions write the files of a report folder."""

import json
from pathlib import Path

from faithfulness_tests.findings.document import Document, Row
from faithfulness_tests.report.summary import markdown_summary
from faithfulness_tests.report.superseding import UNFINISHED, replace_file


def write_unfinished(folder: Path, document: Document) -> None:
    write_findings(folder, document)
    replace_file(folder / "index.html", UNFINISHED)


def write_findings(folder: Path, document: Document) -> None:
    replace_file(folder / "findings.json", json.dumps(document, ensure_ascii=False, allow_nan=False, indent=1) + "\n")
    replace_file(folder / "summary.md", markdown_summary(document))


def write_folds(folder: Path, folds_id: str, folds: list[Row]) -> None:
    """Write the folds alone, for a run that stops because its checkpoints need training on them."""
    document = {"format": 1, "folds_id": folds_id, "folds": folds}
    replace_file(folder / "folds.json", json.dumps(document, ensure_ascii=False, indent=1) + "\n")
