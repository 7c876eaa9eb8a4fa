"""Where the criteria of faithfulness agree, and where they don't."""

from collections.abc import Iterator
from itertools import combinations

from faithfulness_tests.report.blocks import Block, Context, Table, Text
from faithfulness_tests.report.overview import verdict_grid
from faithfulness_tests.report.sections import section_for


def agreement_blocks(context: Context) -> Iterator[Block]:
    grid = verdict_grid(context.document)
    criteria = [name for name in grid.columns if section_for(name).faithfulness]
    if len(criteria) < 2:
        return
    status = {pair: cell.status for pair, cell in grid.cells.items()}
    split = [
        [
            name,
            *(", ".join(c for c in criteria if status.get((name, c)) == v) for v in ("pass", "fail", "inconclusive")),
        ]
        for name in grid.rows
    ]
    contested = [name for name, passes, fails, _ in split if passes and fails]
    yield Text(
        f"One criterion passes and another fails for {', '.join(contested)}. Each asks its own question, so a variant "
        "is faithful only in the senses that it passes."
        if contested
        else "No variant passes one criterion of faithfulness and fails another."
    )
    yield Table("split", "Each variant's criteria, by verdict", ["Variant", "Passes", "Fails", "Inconclusive"], split)
    pairs = []
    for first, second in combinations(criteria, 2):
        decided = [n for n in grid.rows if {status.get((n, first)), status.get((n, second))} <= {"pass", "fail"}]
        differing = [name for name in decided if status[name, first] != status[name, second]]
        pairs.append([first, second, len(decided), len(decided) - len(differing), ", ".join(differing)])
    columns = ["Criterion", "And", "Both decided", "Agree", "Disagree on"]
    yield Table("agreement", "Each pair of criteria, over the variants that both decided", columns, pairs, folded=True)
