"""The three files of a report folder."""

import json
import os
from pathlib import Path

from faithfulness_tests.report.findings import Document
from faithfulness_tests.report.measurements import Measurements
from faithfulness_tests.report.summary import markdown_summary

UNFINISHED = (
    '<!doctype html><html lang="en"><meta charset="utf-8"><title>Incomplete run</title>'
    "<h1>Incomplete run</h1><p>The run has not finished, or was killed before it could write this report.</p></html>"
)


def write_unfinished(folder: Path, document: Document) -> None:
    write_findings(folder, document)
    _replace(folder / "index.html", UNFINISHED)


def write_findings(folder: Path, document: Document) -> None:
    _replace(folder / "findings.json", json.dumps(document, ensure_ascii=False, allow_nan=False, indent=1) + "\n")
    _replace(folder / "summary.md", markdown_summary(document))


def write_page(folder: Path, document: Document, measurements: Measurements) -> None:
    from faithfulness_tests.report.page import render  # slow to import, and the run's start needn't wait

    _replace(folder / "index.html", render(document, measurements))


def _replace(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_text(text, "utf-8")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
