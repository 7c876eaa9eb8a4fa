"""A run has two short forms: one for the terminal, and one in Markdown for a pull request."""

import shlex
from collections.abc import Callable, Sequence

from faithfulness_tests.findings.changes import model_errors, overall
from faithfulness_tests.findings.document import Document
from faithfulness_tests.findings.grid import Cell, Grid, model_grid, verdict_grid
from faithfulness_tests.findings.score_changes import falls, in_words, kind_of
from faithfulness_tests.manual import address
from faithfulness_tests.problems import listing
from faithfulness_tests.report import by_class, overview, reasons, recommendation
from faithfulness_tests.report.escaping import aligned, markdown, one_line
from faithfulness_tests.report.leads import leads
from faithfulness_tests.report.next_steps import blocking, next_steps
from faithfulness_tests.words import Words

MOST_LISTED = 40


def terminal_lines(document: Document, command: Sequence[str], accepted_file: str | None) -> list[str]:
    """`command` and `accepted_file` are as typed. The document's own have lost their folders."""
    opening = [overview.setting(document), *overview.without_verdict(document), overview.explained(document)]
    lines = []
    for lead in leads(document):
        lines += [one_line(str(lead)), ""]
    lines += [one_line(text) for text in opening if text]
    for rows in _tables(document, _starred, one_line):
        lines += ["", *aligned(rows)]
    for advice, about, columns, rows, _ in recommendation.tables(document):
        escaped = [list(map(one_line, row)) for row in rows]
        lines += ["", one_line(f"{advice} {about}")]
        lines += aligned([columns, *escaped])
    if class_rows := by_class.rows(document):
        escaped = [list(map(one_line, row)) for row in class_rows]
        lines += ["", one_line(by_class.about(document)), *aligned([list(by_class.COLUMNS), *escaped])]
    closing = [overview.conclusion(document), *reasons.agreement_in_words(document)]
    lines += ["", *(one_line(text) for text in closing if text)]
    for heading, text in overview.caveats(document):
        star = " (*)" if heading == "Accepted" else ""
        lines.append(one_line(f"{heading}{star}: {text}"))
    for heading, entries in _changes(document).items():
        lines.append(one_line(f"{heading}: {listing(entries, MOST_LISTED)}"))
    for text, next_command in next_steps(document, command, accepted_file, address):
        lines.append(one_line(f"Next: {text}"))
        if next_command:
            lines.append(one_line(f"  {next_command}"))
    return lines


def brief_lines(document: Document) -> list[str]:
    advice = [ranking.advice for ranking in recommendation.tables(document)]
    fallen = [f"The {kind_of(row)} blocks the gate. {in_words(row)}." for row in falls(document)]
    texts = [*map(str, leads(document)), overview.conclusion(document), *advice, *fallen]
    return [one_line(text) for text in texts if text]


def markdown_summary(document: Document) -> str:
    opening = [
        overview.conclusion(document),
        *reasons.agreement_in_words(document),
        *overview.without_verdict(document),
        overview.setting(document),
        overview.explained(document),
    ]
    blocks = ["## Saliency faithfulness"]
    blocks += [f"**{markdown(lead.heading)}** {markdown(lead.text)}" for lead in leads(document)]
    blocks += [markdown(text) for text in opening if text]
    blocks += [f"> **{heading}:** {markdown(text)}" for heading, text in overview.caveats(document)]
    for header, *rows in _tables(document, lambda cell: f"{cell.symbol} {cell}", markdown):
        blocks.append(_markdown_table(header, rows))
    for advice, about, columns, rows, _ in recommendation.tables(document):
        escaped = [list(map(markdown, row)) for row in rows]
        blocks.append(markdown(f"{advice} {about}"))
        blocks.append(_markdown_table(columns, escaped))
    if class_rows := by_class.rows(document):
        blocks.append(markdown(by_class.about(document)))
        blocks.append(_markdown_table(by_class.COLUMNS, [list(map(markdown, row)) for row in class_rows]))
    lists = {"Blocking the gate": _blocking_reasons(document)} | _changes(document)
    for heading, entries in lists.items():
        if entries:
            blocks.append(f"### {heading}")
            blocks.append("\n".join(f"- {markdown(entry)}" for entry in entries))
    steps = next_steps(document, shlex.split(document["run"]["command"]), document["run"]["accepted_file"])
    if steps:
        blocks.append("### Next")
    for text, next_command in steps:
        blocks.append(markdown(text))
        if next_command:
            blocks.append(f"    {one_line(next_command)}")
    return "\n\n".join(blocks) + "\n"


def _blocking_reasons(document: Document) -> list[str]:
    lines = []
    for (variant, criterion), row in blocking(document).items():
        fold = "" if row["fold"] is None else f"Fold {row['fold']}: "
        lines.append(f"{variant} {criterion}: {fold}{row['reason']}")
    return lines


def _markdown_table(header: Sequence[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _starred(cell: Cell) -> str:
    return str(cell).replace(" (accepted)", "*").replace(", accepted)", ")*")


def _changes(document: Document) -> dict[str, list[str]]:
    """List what has changed since the earlier run or the accepted file, by heading."""
    changes = document["changes"]
    lists = {}
    if changes and changes["verdicts"]:
        lists["Changed verdicts"] = [
            f"{row['variant']} {row['criterion']}: {row['before'] or 'not run'} → {row['now'] or 'not run'}"
            for row in changes["verdicts"]
        ]
    for row in (changes or {}).get("scores", ()):
        lists.setdefault(f"{kind_of(row).capitalize()}s", []).append(in_words(row))
    return lists | overview.stale_entries(document)


def _tables(document: Document, show: Callable[[Cell], str], escape: Callable[[str], str]) -> list[list[list[str]]]:
    """Return the tables of verdicts, and then that of errors. Each begins with its header."""
    tables = [_rows(corner, grid, show, escape) for corner, grid in _grids(document)]
    errors = _error_table(document, escape)
    if len(errors) > 1:
        tables.append(errors)
    return tables


def _error_table(document: Document, escape: Callable[[str], str]) -> list[list[str]]:
    changes = {}
    if document["changes"]:
        changes = {row["variant"]: row for row in document["changes"]["errors"]}
    accuracies = {row["variant"]: row["accuracy"] for row in document["errors"] if "accuracy" in row}
    header = ["model", "mean error"]
    if accuracies:
        header.append("accuracy")
    if changes:
        header += ["before", "change"]
    table = [header]
    for (name, unit), by_fold in model_errors(document).items():
        task = document["study"]["task"]
        words = Words(unit=unit, decimals=task["decimals"] if unit == task["unit"] else 2)
        cells = [escape(name), escape(words.amount(overall(by_fold)))]
        if accuracies:
            cells.append(f"{accuracies[name]:.1%}" if name in accuracies else "")
        if name in changes:
            before = changes[name]["before"]
            now = changes[name]["now"]
            sign = "+" if now >= before else ""
            change = sign + words.amount(now - before)
            cells += [escape(words.amount(before)), change.replace(unit, escape(unit))]
        elif changes:
            cells += ["", "new"]
        table.append(cells)
    return table


def _grids(document: Document) -> list[tuple[str, Grid]]:
    models = [("model", part) for part in model_grid(document).parts()]
    variants = [("variant", part) for part in verdict_grid(document).parts()]
    return models + variants + list(overview.grids_beside(document).items())


def _rows(corner: str, grid: Grid, show: Callable[[Cell], str], escape: Callable[[str], str]) -> list[list[str]]:
    cells = {place: show(cell) for place, cell in grid.cells.items()}
    rows = [[escape(row), *(cells.get((row, column), "") for column in grid.columns)] for row in grid.rows]
    return [[escape(name) for name in (corner, *grid.columns)], *rows]
