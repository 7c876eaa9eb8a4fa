"""The short forms of a run: for the terminal, and in Markdown for a pull request."""

import shlex
from collections.abc import Callable, Sequence

from faithfulness_tests.findings.changes import model_errors, overall
from faithfulness_tests.findings.document import Document
from faithfulness_tests.findings.grid import Cell, Grid, verdict_grid
from faithfulness_tests.findings.score_changes import in_words
from faithfulness_tests.problems import listing
from faithfulness_tests.report import overview, recommendation
from faithfulness_tests.report.escaping import aligned, markdown, one_line
from faithfulness_tests.report.next_steps import blocking, next_steps
from faithfulness_tests.words import Words

MOST_LISTED = 40


def terminal_lines(document: Document, command: Sequence[str], accepted_file: str | None) -> list[str]:
    """`command` and `accepted_file` are as typed. The document's own have lost their folders."""
    first = overview.setting(document), *overview.without_verdict(document), overview.explained(document)
    lines = [one_line(text) for text in first if text]
    for rows in _tables(document, _starred, one_line):
        lines += ["", *aligned(rows)]
    for *sentences, rows in recommendation.tables(document):
        lines += [
            "",
            one_line(" ".join(sentences)),
            *aligned([list(recommendation.COLUMNS), *([*map(one_line, row)] for row in rows)]),
        ]
    lines += ["", one_line(overview.conclusion(document))]
    lines += [
        one_line(f"{head}{' (*)' if head == 'Accepted' else ''}: {text}") for head, text in overview.caveats(document)
    ]
    lines += [one_line(f"{head}: {listing(entries, MOST_LISTED)}") for head, entries in _changes(document).items()]
    for text, then in next_steps(document, command, accepted_file):
        lines += [one_line(f"Next: {text}"), *([one_line(f"  {then}")] if then else [])]
    return lines


def markdown_summary(document: Document) -> str:
    first = overview.conclusion(document), *overview.without_verdict(document), overview.setting(document)
    blocks = ["## Saliency faithfulness", *map(markdown, filter(None, [*first, overview.explained(document)]))]
    blocks += [f"> **{head}:** {markdown(text)}" for head, text in overview.caveats(document)]
    for header, *rows in _tables(document, lambda cell: f"{cell.symbol} {cell}", markdown):
        blocks.append(_markdown_table(header, rows))
    for *sentences, rows in recommendation.tables(document):
        blocks += [
            markdown(" ".join(sentences)),
            _markdown_table(recommendation.COLUMNS, [list(map(markdown, row)) for row in rows]),
        ]
    reasons = [
        f"{' '.join(pair)}: " + ("" if row["fold"] is None else f"Fold {row['fold']}: ") + row["reason"]
        for pair, row in blocking(document).items()
    ]
    for heading, entries in ({"Blocking the gate": reasons} | _changes(document)).items():
        if entries:
            blocks += [f"### {heading}", "\n".join(f"- {markdown(entry)}" for entry in entries)]
    if steps := next_steps(document, shlex.split(document["run"]["command"]), document["run"]["accepted_file"]):
        blocks.append("### Next")
        for text, then in steps:
            blocks += [markdown(text), *([f"    {one_line(then)}"] if then else [])]
    return "\n\n".join(blocks) + "\n"


def _markdown_table(header: Sequence[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _starred(cell: Cell) -> str:
    return str(cell).replace(" (accepted)", "*").replace(", accepted)", ")*")


def _changes(document: Document) -> dict[str, list[str]]:
    changed = [
        f"{row['variant']} {row['criterion']}: {row['before'] or 'not run'} → {row['now'] or 'not run'}"
        for row in (document["changes"]["verdicts"] if document["changes"] else [])
    ]
    scores = list(map(in_words, (document["changes"] or {}).get("scores", ())))
    found = {"Changed verdicts": changed, "Deletion scores": scores}
    return {heading: entries for heading, entries in found.items() if entries} | overview.stale_entries(document)


def _tables(document: Document, show: Callable[[Cell], str], escape: Callable[[str], str]) -> list[list[list[str]]]:
    tables = [_rows(corner, grid, show, escape) for corner, grid in _grids(document)]
    changes = {row["variant"]: row for row in (document["changes"]["errors"] if document["changes"] else [])}
    accuracies = {row["variant"]: row["accuracy"] for row in document["errors"] if "accuracy" in row}
    errors = [
        ["model", "mean error", *(["accuracy"] if accuracies else []), *(["before", "change"] if changes else [])]
    ]
    for (name, unit), by_fold in model_errors(document).items():
        own = document["study"]["task"]
        words = Words(unit=unit, decimals=own["decimals"] if unit == own["unit"] else 2)
        errors.append([escape(name), escape(words.amount(overall(by_fold)))])
        if accuracies:
            errors[-1].append(f"{accuracies[name]:.1%}" if name in accuracies else "")
        if row := changes.get(name):
            change = ("+" if row["now"] >= row["before"] else "") + words.amount(row["now"] - row["before"])
            errors[-1] += [escape(words.amount(row["before"])), change.replace(unit, escape(unit))]
        elif changes:
            errors[-1] += ["", "new"]
    return tables + ([errors] if len(errors) > 1 else [])


def _grids(document: Document) -> list[tuple[str, Grid]]:
    variants = [("variant", part) for part in verdict_grid(document).parts()]
    return variants + list(overview.grids_beside(document).items())


def _rows(corner: str, grid: Grid, show: Callable[[Cell], str], escape: Callable[[str], str]) -> list[list[str]]:
    cells = {place: show(cell) for place, cell in grid.cells.items()}
    rows = [[escape(row), *(cells.get((row, column), "") for column in grid.columns)] for row in grid.rows]
    return [[escape(name) for name in (corner, *grid.columns)], *rows]
