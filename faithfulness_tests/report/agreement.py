"""Where the criteria of faithfulness agree, and where they don't."""

from collections.abc import Iterator
from itertools import combinations

from faithfulness_tests.problems import listing
from faithfulness_tests.report.blocks import Block, Context, Table, Text
from faithfulness_tests.report.overview import Grid, verdict_grid
from faithfulness_tests.report.sections import section_for

VERDICTS = {"pass": "Passes", "fail": "Fails", "inconclusive": "Inconclusive"}


def agreement_blocks(context: Context) -> Iterator[Block]:
    yield from _compared(verdict_grid(context.document), digits=False)
    yield from _compared(verdict_grid(context.document, digits=True), digits=True)


def _compared(grid: Grid, digits: bool) -> Iterator[Block]:
    headings = {name: section.heading for name in grid.columns if (section := section_for(name)).faithfulness}
    if len(headings) < 2:
        return
    prefix, subject = ("digit-", "digit method") if digits else ("", "variant")

    def having(name: str, verdict: str) -> str:
        return "; ".join(heading for criterion, heading in headings.items() if grid.status(name, criterion) == verdict)

    contested = [name for name in grid.rows if having(name, "pass") and having(name, "fail")]
    yield Text(
        f"One criterion passes and another fails for {listing(contested, limit=12)}. Each asks its own question, so a "
        f"{subject} has shown only what it passes."
        if contested
        else f"No {subject} passes one criterion of faithfulness and fails another."
    )
    rows = [[name, *(having(name, verdict) for verdict in VERDICTS)] for name in grid.rows]
    columns = [subject.capitalize(), *VERDICTS.values()]
    yield Table(f"{prefix}split", f"Each {subject}'s criteria, by verdict", columns, rows, folded=digits)

    pairs = {pair: _decided(grid, *pair) for pair in combinations(headings, 2)}
    tally = {pair: f"{len(same)} of {len(same + other)}" for pair, (same, other) in pairs.items() if same or other}
    *earlier, _ = headings
    yield Table(
        f"{prefix}agreement",
        f"Of the {subject}s on which two criteria both gave a pass or a fail, how many got the same from both",
        ["Criterion", *(headings[name] for name in earlier)],
        [
            [headings[second], *(tally.get((first, second), "–" * ((first, second) in pairs)) for first in earlier)]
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
