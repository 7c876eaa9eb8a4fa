"""The citations of each model that was judged on them."""

from dataclasses import asdict

import numpy as np

from faithfulness_tests.criteria.citations.usage import Citations, uses_in
from faithfulness_tests.findings.document import Document, Row, pooled
from faithfulness_tests.findings.measurements import Measurements
from faithfulness_tests.words import CITATIONS

CITATION_COLUMNS = ("model", "sample", "statement", "source", "cited", "fall", "used", "shapes", "text")


def citations_of(document: Document, measurements: Measurements) -> dict[str, Citations]:
    by_model = {}
    for finding in pooled(document, CITATIONS):
        for arrays in measurements.of(finding["model"], CITATIONS):
            if "answers" in arrays:
                by_model[finding["model"]] = Citations(arrays)
    return by_model


def citation_rows(document: Document, measurements: Measurements) -> list[Row]:
    """Give a row for each answer, statement and source."""
    rows = []
    for model, citations in citations_of(document, measurements).items():
        for answer, use in citations.uses:
            text = answer["statements"][use.statement - 1]["text"]
            rows.append({"model": model, "sample": answer["name"]} | asdict(use) | {"text": text})
    return rows


def shares_used(document: Document, measurements: Measurements) -> list[Row]:
    """List the share of each answer's citations that was used, for a later run to compare with. No text is kept."""
    rows = []
    for model, citations in citations_of(document, measurements).items():
        columns: Row = {"indices": [], "groups": [], "scores": []}
        for answer in citations.answers:
            if are_used := [use.used for use in uses_in(answer) if use.cited]:
                columns["indices"].append(answer["index"])
                columns["groups"].append(answer["group"])
                columns["scores"].append(float(np.mean(are_used)))
        rows.append({"variant": model} | columns)
    return rows
