"""The page's tables of verdicts. Each is shown and downloaded from the same texts."""

from collections.abc import Mapping
from dataclasses import dataclass

from faithfulness_tests.findings.document import Document, Row, pooled
from faithfulness_tests.findings.grid import Cell, verdict_grid
from faithfulness_tests.report import overview
from faithfulness_tests.report.blocks import Table

Pair = tuple[str, str]  # an explanation and a criterion


@dataclass(frozen=True)
class Entry:
    pair: Pair
    cell: Cell
    gain: str
    remark: str

    def __str__(self) -> str:
        return " ".join(filter(None, [self.cell.status, self.gain, self.remark]))


@dataclass(frozen=True)
class Verdicts:
    name: str
    caption: str
    corner: str
    columns: dict[str, str]  # a heading for each
    rows: dict[str, str]
    entries: dict[Pair, Entry]  # by row and column

    @property
    def table(self) -> Table:
        rows = [[text, *(str(self.entries.get((row, k), "")) for k in self.columns)] for row, text in self.rows.items()]
        return Table(self.name, self.caption, [self.corner, *self.columns.values()], rows)


def of_the_study(document: Document, varying: Mapping[Pair, str]) -> list[Verdicts]:
    variants, level = document["study"]["variants"], 100 * (1 - document["study"]["settings"]["alpha"])
    caption = f"Verdicts, each with the weakest gain that it rests on, ± half of that gain's {level:g}% interval"
    weakest, tables = _weakest(document), []
    for number, part in enumerate(verdict_grid(document).parts(), 1):
        same = {name: variants.get(name, {}).get("same_as") for name in part.rows}
        rows = {
            name: " = ".join([name, *(k for k in same if same[k] == name)]) for name in same if same[name] not in same
        }
        entries = {pair: _entry(pair, cell, weakest.get(pair), varying) for pair, cell in part.cells.items()}
        columns = {name: overview.heading(document, name) for name in part.columns}
        tables.append(Verdicts(f"verdicts-{number}".removesuffix("-1"), caption, "Saliency of", columns, rows, entries))
    return tables


def beside_it(document: Document, small: tuple[str, ...]) -> dict[str, Verdicts]:
    """For each criterion, explainers by networks."""
    tables = {}
    for name, grid in overview.grids_beside(document).items():
        entries = {(m, n): _entry((f"{n}/{m}", name), cell, None, {}) for (m, n), cell in grid.cells.items()}
        columns = {network: f"small {network}" if network in small else network for network in grid.columns}
        caption, rows = (
            f"{overview.heading(document, name)}: verdicts by explainer and network",
            {k: k for k in grid.rows},
        )
        tables[name] = Verdicts(f"{name}-verdicts", caption, "Explainer", columns, rows, entries)
    return tables


def _entry(pair: Pair, cell: Cell, row: Row | None, varying: Mapping[Pair, str]) -> Entry:
    form = ".2f" if row and abs(row["gain"]) >= 0.05 else ".2g"
    gain = f"{row['gain']:+{form}}{row['unit']} ± {row['high'] - row['gain']:{form}}" if row else ""
    remarks = [cell.folds_remark, "varies with the seed" if pair in varying else ""]
    return Entry(pair, cell, gain, ", ".join(filter(None, remarks)))


def _weakest(document: Document) -> dict[Pair, Row]:
    """The comparison that a pooled verdict hangs on: the lowest among those that share the verdict."""
    result = {}
    for finding in (each for each in pooled(document) if each["criterion"] != "divergence"):
        deciding = [row for row in finding["comparisons"] if row["decides"] and row["low"] is not None]
        if rows := [row for row in deciding if row["verdict"] == finding["verdict"]]:
            result[finding["variant"], finding["criterion"]] = min(rows, key=lambda row: row["gain"])
    return result
