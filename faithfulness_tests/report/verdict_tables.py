"""Each of the page's tables of verdicts is shown and downloaded from the same texts."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from faithfulness_tests.findings.document import Document, Row, pooled
from faithfulness_tests.findings.grid import Cell, verdict_grid
from faithfulness_tests.report import overview
from faithfulness_tests.report.blocks import Table
from faithfulness_tests.words import WINS

NUMBERS = ("Verdict", "Against", "Gain", "Low", "High", "Unit", "Folds that failed", "Varies with the seed")
Pair = tuple[str, str]  # an explanation and a criterion


@dataclass(frozen=True)
class Entry:
    pair: Pair
    cell: Cell
    gain: str
    remark: str
    comparison: Row | None = None  # that the gain is of
    varies: bool = False

    def __str__(self) -> str:
        return " ".join(filter(None, [self.cell.status, self.gain, self.remark and f"({self.remark})"]))

    @property
    def numbers(self) -> list[Any]:
        row = self.comparison or {}
        gain = [row.get(key) for key in ("control", "gain", "low", "high")]
        unit = row.get("scale") or row.get("unit", "").strip()
        return [self.cell.status, *gain, unit, self.cell.failed_folds, "yes" if self.varies else ""]


@dataclass(frozen=True)
class Verdicts:
    name: str
    caption: str
    corner: str
    columns: dict[str, str]  # a heading for each
    rows: dict[str, str]
    entries: dict[Pair, Entry]  # by row and column
    across: str = "Criterion"  # what the columns are

    @property
    def table(self) -> Table:
        rows = []
        for row, text in self.rows.items():
            cells = [str(self.entries.get((row, column), "")) for column in self.columns]
            rows.append([text, *cells])
        in_numbers = [
            [self.rows[row], self.columns[column], *entry.numbers]
            for (row, column), entry in self.entries.items()
            if row in self.rows and column in self.columns
        ]
        caption = "Verdicts, each with the weakest gain that it rests on. Low and High bound the gain"
        download = Table(self.name, caption, [self.corner, self.across, *NUMBERS], in_numbers)
        return Table(self.name, self.caption, [self.corner, *self.columns.values()], rows, in_numbers=download)


def of_the_study(document: Document, varying: Mapping[Pair, str]) -> list[Verdicts]:
    level = 100 * (1 - document["study"]["settings"]["alpha"])
    caption = f"Verdicts, each with the weakest gain that it rests on, ± half of that gain's {level:g}% interval"
    if document["study"]["folds"] > 1:
        caption += ". Where one training decides a fail, the gain is that training's"
    weakest = _weakest(document)
    tables = []
    for number, part in enumerate(verdict_grid(document).parts(), 1):
        rows = _row_headings(document, part.rows)
        entries = {pair: _entry(pair, cell, weakest.get(pair), varying) for pair, cell in part.cells.items()}
        columns = {name: overview.heading(document, name) for name in part.columns}
        name = "verdicts" if number == 1 else f"verdicts-{number}"
        tables.append(Verdicts(name, caption, "Saliency of", columns, rows, entries))
    return tables


def _row_headings(document: Document, names: list[str]) -> dict[str, str]:
    """The names of one network share a row, whose heading joins them with "="."""
    variants = document["study"]["variants"]
    same_as = {name: variants.get(name, {}).get("same_as") for name in names}
    headings = {}
    for name, original in same_as.items():
        if original not in same_as:
            aliases = [other for other in same_as if same_as[other] == name]
            headings[name] = " = ".join([name, *aliases])
    return headings


def beside_it(document: Document, small: tuple[str, ...]) -> dict[str, Verdicts]:
    """Make a table of explainers by networks for each criterion of the study beside the main one."""
    tables = {}
    for criterion, grid in overview.grids_beside(document).items():
        entries = {}
        for (method, network), cell in grid.cells.items():
            entries[method, network] = _entry((f"{network}/{method}", criterion), cell, None, {})
        columns = {network: f"small {network}" if network in small else network for network in grid.columns}
        rows = {method: method for method in grid.rows}
        caption = f"{overview.heading(document, criterion)}: verdicts by explainer and network"
        tables[criterion] = Verdicts(f"{criterion}-verdicts", caption, "Explainer", columns, rows, entries, "Network")
    return tables


def _entry(pair: Pair, cell: Cell, row: Row | None, varying: Mapping[Pair, str]) -> Entry:
    remarks = [cell.folds_remark, "varies with the seed" if pair in varying else ""]
    remark = ", ".join(filter(None, remarks))
    gain = ""
    if row:
        form = ".2f" if abs(row["gain"]) >= 0.05 else ".2g"
        half_interval = row["high"] - row["gain"]
        if row["scale"] == WINS:  # whose interval is lopsided
            gain = f"works on {row['candidate_mean']:.0%}"
        else:
            gain = f"{row['gain']:+{form}}{row['unit']} ± {half_interval:{form}}"
    return Entry(pair, cell, gain, remark, row, pair in varying)


def _weakest(document: Document) -> dict[Pair, Row]:
    """Find the comparison that each pooled verdict hangs on: the lowest among those that share the verdict."""
    weakest = {}
    for finding in pooled(document):
        if finding["criterion"] == "divergence":
            continue
        deciding = [row for row in finding["comparisons"] if row["decides"] and row["low"] is not None]
        if finding["explainer"] == "occlusion":  # whose gain over the reference is over itself
            deciding = [row for row in deciding if not row["control"].endswith("of the reference")]
        agreeing = [row for row in deciding if row["verdict"] == finding["verdict"]]
        if finding["verdict"] == "fail" and not agreeing:  # one training decides it
            failed = [row for _, rows in overview.failures(document, finding) for row in rows]
            agreeing = [row for row in failed if row["low"] is not None]
        agreeing = [row for row in agreeing if not row["scale"]] or agreeing  # gains on other scales don't compare
        if agreeing:
            weakest[finding["variant"], finding["criterion"]] = min(agreeing, key=lambda row: row["gain"])
    return weakest
