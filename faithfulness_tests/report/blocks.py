"""A section of the page is made of blocks: texts, figures and tables."""

import base64
import csv
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, ClassVar

from faithfulness_tests.findings.document import Document, Row, part_of, pooled
from faithfulness_tests.findings.measurements import Measurements, remembered
from faithfulness_tests.report import escaping
from faithfulness_tests.report.latex import latex_table
from faithfulness_tests.words import shown


@dataclass(frozen=True)
class Text:
    kind: ClassVar[str] = "text"
    text: str


@dataclass(frozen=True)
class Figure:
    kind: ClassVar[str] = "figure"
    name: str
    caption: str
    svg: str
    wide: bool = False


@dataclass(frozen=True)
class Table:
    kind: ClassVar[str] = "table"
    name: str
    caption: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    folded: bool = False  # A long table is shown on request.
    source: str = ""  # It is set if the numbers don't come from this run.
    in_numbers: "Table | None" = None  # for the CSV file, if a cell here holds more than a number or a text

    @property
    def cells(self) -> list[list[str]]:
        return [[shown(value) for value in row] for row in self.rows]

    @property
    def numeric(self) -> list[bool]:
        return [any(isinstance(row[k], int | float) for row in self.rows) for k in range(len(self.columns))]

    def csv(self, source: str) -> str:
        """The caption and source fill the first two rows. Without a byte-order mark, Excel garbles other scripts."""
        if self.in_numbers:
            return self.in_numbers.csv(source)
        text = io.StringIO()
        rows = ([self.caption], [self.source or source], self.columns, *self.cells)
        csv.writer(text).writerows(map(escaping.spreadsheet, row) for row in rows)
        return "\ufeff" + text.getvalue()

    def latex(self, source: str) -> str:
        return latex_table(self.name, self.columns, self.cells, self.numeric, self.caption, self.source or source)


Block = Text | Figure | Table


@dataclass(frozen=True)
class Context:
    document: Document
    measurements: Measurements

    @property
    def settings(self) -> Row:
        return self.document["study"]["settings"]

    @property
    def words(self) -> Row:
        return self.document["study"]["task"]

    def with_unit(self, axis: str) -> str:
        return f"{axis} ({self.words['unit'].strip()})" if self.words["unit"] else axis

    def findings(self, criterion: str, beside: bool = False) -> list[Row]:
        """Return a criterion's pooled findings, in the main study or in the one beside it."""
        names = part_of(self.document, beside)["explanations"]
        return [finding for finding in pooled(self.document, criterion) if finding["variant"] in names]

    def resting_on(self, findings: Iterable[Row], beside: bool = False) -> str:
        """Say how many samples some pooled findings rest on. Their comparisons may be given instead."""
        counts = sorted({row["samples"] if "control" in row else row["details"]["samples"] for row in findings})
        span = f"{counts[0]:,}"
        if len(counts) > 1:
            span += f" to {counts[-1]:,}"
        return f"{span} {part_of(self.document, beside)['task']['sample']}s"

    def figure(self, name: str, caption: str, on: str, drawing: str, wide: bool = False, **data: Any) -> Figure:
        """Draw a figure, or take it from the store.

        `on` names the samples that it rests on. `drawing` names a function in report/drawing, as "module.function".
        """
        caption = f"{caption.rstrip('.')}. It rests on {on}."

        def draw() -> str:
            module, function = drawing.split(".")
            canvas = import_module(f"{__package__}.drawing.canvas")
            drawings = import_module(f"{__package__}.drawing.{module}")
            return canvas.as_svg(name, getattr(drawings, function), data)

        svg = remembered(self.measurements.store, [name, drawing, data], draw)
        return Figure(name, caption, svg, wide)


def data_uri(kind: str, content: str | bytes) -> str:
    raw = content.encode() if isinstance(content, str) else content
    return f"data:{kind};base64,{base64.b64encode(raw).decode()}"
