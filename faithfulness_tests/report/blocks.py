"""What a section of the page is made of."""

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
    folded: bool = False  # long, and shown on request
    source: str = ""  # if it isn't this run

    @property
    def cells(self) -> list[list[str]]:
        return [[shown(value) for value in row] for row in self.rows]

    @property
    def numeric(self) -> list[bool]:
        return [any(isinstance(row[k], int | float) for row in self.rows) for k in range(len(self.columns))]

    def csv(self, source: str) -> str:
        """Under two rows with its caption and source. Without a byte-order mark, Excel garbles other scripts."""
        text = io.StringIO()
        rows = ([self.caption], [self.source or source], self.columns, *self.cells)
        csv.writer(text).writerows(map(escaping.spreadsheet, row) for row in rows)
        return "\ufeff" + text.getvalue()

    def latex(self, source: str) -> str:
        return latex_table(self.columns, self.cells, self.numeric, self.caption, self.source or source)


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
        """The pooled ones, of the main study or the one beside it."""
        names = part_of(self.document, beside)["explanations"]
        return [finding for finding in pooled(self.document, criterion) if finding["variant"] in names]

    def resting_on(self, findings: Iterable[Row], beside: bool = False) -> str:
        """How many samples each of some pooled findings, or of their comparisons, rests on."""
        counts = sorted({row["samples"] if "control" in row else row["details"]["samples"] for row in findings})
        span = f"{counts[0]:,}" + (f" to {counts[-1]:,}" if counts[1:] else "")
        return f"{span} {part_of(self.document, beside)['task']['sample']}s"

    def figure(self, name: str, caption: str, on: str, drawing: str, wide: bool = False, **data: Any) -> Figure:
        """It rests `on` those samples. `drawing` names a function in report/drawing, as "module.function"."""
        caption = f"{caption.rstrip('.')}. It rests on {on}."

        def draw() -> str:
            module, function = drawing.split(".")
            canvas = import_module(f"{__package__}.drawing.canvas")
            return canvas.as_svg(name, getattr(import_module(f"{__package__}.drawing.{module}"), function), data)

        return Figure(name, caption, remembered(self.measurements.store, [name, drawing, data], draw), wide)


def data_uri(kind: str, content: str | bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content.encode() if isinstance(content, str) else content).decode()}"
