"""This chapter shows where the criteria of faithfulness agree, and where they don't."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

from faithfulness_tests.findings.document import Document
from faithfulness_tests.findings.grid import Grid, verdict_grid
from faithfulness_tests.problems import listing
from faithfulness_tests.report.blocks import Block, Context, Table, Text
from faithfulness_tests.report.overview import heading

VERDICTS = {"pass": "Passes", "fail": "Fails", "inconclusive": "Inconclusive"}


def agreement_blocks(context: Context) -> Iterator[Block]:
    yield from _compared(context.document, beside=False)
    yield from _compared(context.document, beside=True)


def _compared(document: Document, beside: bool) -> Iterator[Block]:
    grid = verdict_grid(document, beside)
    claims = document["study"]["claims"]
    variants = document["study"]["variants"]
    distinct = [name for name in grid.rows if variants.get(name, {}).get("same_as") not in grid.rows]
    grid = replace(grid, rows=distinct)
    headings = {name: heading(document, name) for name in grid.columns if claims[name]["of_faithfulness"]}
    if len(headings) < 2:
        return
    prefix = "beside-" if beside else ""
    subject = "method" if beside else "variant"

    def having(name: str, verdict: str) -> str:
        return "; ".join(text for criterion, text in headings.items() if grid.status(name, criterion) == verdict)

    contested = [name for name in grid.rows if having(name, "pass") and having(name, "fail")]
    if contested:
        yield Text(
            f"One criterion passes and another fails for {listing(contested, limit=12)}. Each asks its own question, "
            f"so a {subject} has shown only what it passes."
        )
    else:
        yield Text(f"No {subject} passes one criterion of faithfulness and fails another.")
    rows = [[name, *(having(name, verdict) for verdict in VERDICTS)] for name in grid.rows]
    columns = [subject.capitalize(), *VERDICTS.values()]
    yield Table(f"{prefix}split", f"Each {subject}'s criteria, by verdict", columns, rows, folded=beside)
    yield from _pair_tables(grid, headings, prefix, subject)


def _pair_tables(grid: Grid, headings: dict[str, str], prefix: str, subject: str) -> Iterator[Table]:
    """Count how often each two criteria agree, and list where they don't."""
    tallies: dict[tuple[str, str], str] = {}
    counts: list[list[object]] = []
    disagreements: list[list[str]] = []
    for first, second in combinations(headings, 2):
        agreeing, disagreeing = _decided(grid, first, second)
        decided = len(agreeing) + len(disagreeing)
        tallies[first, second] = f"{len(agreeing)} of {decided}" if decided else "–"
        counts.append([headings[first], headings[second], len(agreeing), decided])
        if disagreeing:
            disagreements.append([headings[first], headings[second], ", ".join(disagreeing)])

    criteria = list(headings)
    earlier = criteria[:-1]
    rows = []
    for second in criteria[1:]:
        cells = [tallies.get((first, second), "") for first in earlier]
        rows.append([headings[second], *cells])
    caption = f"Of the {subject}s on which two criteria both gave a pass or a fail, how many got the same from both"
    in_numbers = Table(f"{prefix}compared", caption, ["Criterion", "And", "The same", "Of"], counts)
    columns = ["Criterion", *(headings[name] for name in earlier)]
    yield Table(f"{prefix}compared", caption, columns, rows, in_numbers=in_numbers)
    if disagreements:
        caption = f"The {subject}s on which two criteria disagree"
        yield Table(f"{prefix}disagreements", caption, ["Criterion", "And", "Disagree on"], disagreements, folded=True)


def _decided(grid: Grid, first: str, second: str) -> tuple[list[str], list[str]]:
    """Return the rows on which two criteria agree, and those on which they disagree."""
    verdicts = {name: {grid.status(name, first), grid.status(name, second)} for name in grid.rows}
    agreeing = [name for name, statuses in verdicts.items() if statuses in ({"pass"}, {"fail"})]
    disagreeing = [name for name, statuses in verdicts.items() if statuses == {"pass", "fail"}]
    return agreeing, disagreeing
