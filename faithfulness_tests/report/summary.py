"""The short forms of a run: for the terminal, and in Markdown for a pull request."""

from collections.abc import Callable

from faithfulness_tests.report import overview
from faithfulness_tests.report.escaping import markdown, one_line
from faithfulness_tests.report.findings import Document
from faithfulness_tests.report.overview import Cell, Grid
from tcc_models.problems import listing

MOST_LISTED = 40


def terminal_lines(document: Document) -> list[str]:
    lines = [one_line(overview.setting(document))]
    for corner, grid in _grids(document):
        rows = _rows(
            corner, grid, lambda cell: str(cell).replace(" (accepted)", "*").replace(", accepted)", ")*"), one_line
        )
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines += ["", *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)]
    lines += ["", one_line(overview.conclusion(document))]
    lines += [one_line(f"{head}{' (*)' * (head == 'Accepted')}: {text}") for head, text in overview.caveats(document)]
    return lines + [
        one_line(f"{why}: {listing(names, MOST_LISTED)}") for why, names in overview.stale_entries(document).items()
    ]


def markdown_summary(document: Document) -> str:
    blocks = ["## Saliency faithfulness", markdown(overview.conclusion(document)), markdown(overview.setting(document))]
    blocks += [f"> **{head}:** {markdown(text)}" for head, text in overview.caveats(document)]
    for corner, grid in _grids(document):
        header, *rows = _rows(corner, grid, lambda cell: f"{cell.symbol} {cell}", markdown)
        blocks.append("\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)))
    blocking: dict[str, str] = {}
    for row in sorted(document["findings"], key=lambda row: row["fold"] is not None):
        if row["blocks"] and not row["accepted"]:
            fold = "" if row["fold"] is None else f"Fold {row['fold']}: "
            blocking.setdefault(f"{row['variant']} {row['criterion']}", fold + row["reason"])
    changes = document["changes"]["verdicts"] if document["changes"] else []
    lists = {
        "Blocking the gate": [f"{pair}: {reason}" for pair, reason in blocking.items()],
        "Changed verdicts": [
            f"{row['variant']} {row['criterion']}: {row['before'] or 'not run'} → {row['now'] or 'not run'}"
            for row in changes
        ],
    } | overview.stale_entries(document)
    for heading, entries in lists.items():
        if entries:
            blocks += [f"### {heading}", "\n".join(f"- {markdown(entry)}" for entry in entries)]
    return "\n\n".join(blocks) + "\n"


def _grids(document: Document) -> list[tuple[str, Grid]]:
    variants = [("variant", part) for part in overview.verdict_grid(document).parts()]
    return variants + list(overview.digit_grids(document).items())


def _rows(corner: str, grid: Grid, show: Callable[[Cell], str], escape: Callable[[str], str]) -> list[list[str]]:
    return [[escape(name) for name in (corner, *grid.columns)]] + [
        [
            escape(row),
            *(show(grid.cells[row, column]) if (row, column) in grid.cells else "" for column in grid.columns),
        ]
        for row in grid.rows
    ]
