"""Where the criteria of faithfulness agree, and where they don't."""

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
    grid, claims = verdict_grid(document, beside), document["study"]["claims"]
    variants = document["study"]["variants"]
    grid = replace(grid, rows=[name for name in grid.rows if variants.get(name, {}).get("same_as") not in grid.rows])
    headings = {name: heading(document, name) for name in grid.columns if claims[name]["of_faithfulness"]}
    if len(headings) < 2:
        return
    prefix, subject = ("beside-", "method") if beside else ("", "variant")

    def having(name: str, verdict: str) -> str:
        return "; ".join(text for criterion, text in headings.items() if grid.status(name, criterion) == verdict)

    contested = [name for name in grid.rows if having(name, "pass") and having(name, "fail")]
    yield Text(
        f"One criterion passes and another fails for {listing(contested, limit=12)}. Each asks its own question, so a "
        f"{subject} has shown only what it passes."
        if contested
        else f"No {subject} passes one criterion of faithfulness and fails another."
    )
    rows = [[name, *(having(name, verdict) for verdict in VERDICTS)] for name in grid.rows]
    columns = [subject.capitalize(), *VERDICTS.values()]
    yield Table(f"{prefix}split", f"Each {subject}'s criteria, by verdict", columns, rows, folded=beside)

    pairs = {pair: _decided(grid, *pair) for pair in combinations(headings, 2)}
    tally = {pair: f"{len(same)} of {len(same + other)}" for pair, (same, other) in pairs.items() if same or other}
    *earlier, _ = headings
    yield Table(
        f"{prefix}agreement",
        f"Of the {subject}s on which two criteria both gave a pass or a fail, how many got the same from both",
        ["Criterion", *(headings[name] for name in earlier)],
        [
            [
                headings[second],
                *(tally.get((first, second), "–" if (first, second) in pairs else "") for first in earlier),
            ]
            for second in list(headings)[1:]
        ],
    )
    if rows := [[headings[a], headings[b], ", ".join(other)] for (a, b), (_, other) in pairs.items() if other]:
        caption = f"The {subject}s on which two criteria disagree"
        yield Table(f"{prefix}disagreements", caption, ["Criterion", "And", "Disagree on"], rows, folded=True)


def _decided(grid: Grid, first: str, second: str) -> tuple[list[str], list[str]]:
    """The rows on which two criteria agree, and those on which they disagree."""
    verdicts = {name: {grid.status(name, first), grid.status(name, second)} for name in grid.rows}
    same = [name for name, found in verdicts.items() if found in ({"pass"}, {"fail"})]
    return same, [name for name, found in verdicts.items() if found == {"pass", "fail"}]
