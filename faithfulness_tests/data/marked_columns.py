"""A table's columns that mark a part of each sample: `mask`, `box` and `spans`."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from faithfulness_tests.data.folders import located
from faithfulness_tests.data.tables import Table
from faithfulness_tests.problems import BadInput

OF_IMAGES = ("mask", "box")
OF_TEXTS = ("spans",)
NUMBERS = {"box": ("x0", "y0", "x1", "y1"), "spans": ("start", "end")}
EXAMPLES = {"box": "[10, 20, 110, 90]", "spans": "[[0, 4], [10, 15]]"}
NOTHING = re.compile(r"|none|null|nan|n/?a|-", re.I)
NUMBER = r"(?<![\d.])-?\d+(?:\.\d+)?"  # a hyphen after a number joins a range
ONLY_NUMBERS = re.compile(r"[-–\d\s.,;:|()\[\]]*")


@dataclass(frozen=True)
class Extents:
    """Each row is a box (x0, y0, x1, y1), or a span (start, end). An end lies just past what is marked."""

    rows: Sequence[Sequence[float]]


@dataclass(frozen=True)
class MarkedColumn:
    """A cell is read only when it is asked for, so a run that needs none isn't stopped by one."""

    name: str
    cells: Sequence[str]
    origins: Sequence[str]
    folder: Path

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, index: int) -> Path | Extents | None:
        cell = self.cells[index]
        if NOTHING.fullmatch(cell):
            return None
        if self.name == "mask":
            return located(self.folder, cell)
        try:
            return Extents(_rows(cell, NUMBERS[self.name]))
        except (ValueError, KeyError, TypeError) as error:
            raise BadInput(
                f"{self.origins[index]} has the {self.name} {cell!r}. Write {', '.join(NUMBERS[self.name])} for each, "
                f"as in {EXAMPLES[self.name]}. Leave the cell empty if nothing is marked."
            ) from error


def marked_columns(path: Path, table: Table, names: Sequence[str]) -> dict[str, MarkedColumn]:
    columns = {}
    for name in names:
        if name in table.header:
            cells = [row.get(name, "") for row in table.rows]
            columns[name] = MarkedColumn(name, cells, table.origins, path.parent)
    return columns


def _rows(cell: str, keys: Sequence[str]) -> list[list[float]]:
    """A cell holds JSON objects with those keys, or else just their numbers, in any brackets."""
    if not ONLY_NUMBERS.fullmatch(cell):
        parsed: Any = json.loads(cell)
        objects = parsed if isinstance(parsed, list) else [parsed]
        return [[float(entry[key]) for key in keys] for entry in objects]
    groups = re.findall(r"[(\[]([^()\[\]]*)[)\]]", cell) or [cell]
    rows = []
    for group in groups:
        numbers = list(map(float, re.findall(NUMBER, group)))
        if len(numbers) % len(keys):
            raise ValueError(cell)
        rows += [numbers[start : start + len(keys)] for start in range(0, len(numbers), len(keys))]
    return rows
