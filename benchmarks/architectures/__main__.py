"""Every family at a square and an odd size, or with a short and a longer text. A skip is no fault."""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import pandas as pd

from benchmarks.architectures.checks import MISREAD, RAISED, SIZES, SKIPPED, UNCLEAR, swept
from benchmarks.architectures.families import FAMILIES
from benchmarks.timing import show


def summary(rows: pd.DataFrame, families: list[str]) -> int:
    print(pd.crosstab(rows.check, rows.outcome).to_string(), end="\n\n")
    for (check, reason), group in rows[rows.outcome == SKIPPED].groupby(["check", "detail"]):
        print(f"{check}: {reason}\n  {', '.join(group.family.unique())}\n")
    for row in rows[rows.outcome.isin([MISREAD, RAISED, UNCLEAR])].itertuples():
        print(f"{row.outcome}: {row.family}, {row.size}, {row.check}: {row.detail}\n")
    sizes = rows.groupby("family")["size"].nunique()
    print(f"{len(sizes)} families. These take no odd size: {', '.join(sizes.index[sizes < 2]) or 'none'}.\n")
    faults = [(f"Checks that end in {outcome}", (rows.outcome == outcome).sum(), 0) for outcome in (MISREAD, RAISED)]
    return show([*faults, ("Families that could not be built", len(families) - len(sizes), 0)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--families", nargs="+", default=[""], help="only those whose names hold one of these")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--table", type=Path, help="gets every outcome, as CSV")
    given = parser.parse_args()
    chosen = [family for family in FAMILIES if any(part in family for part in given.families)]
    with ProcessPoolExecutor(given.workers, get_context("spawn")) as workers:
        table = pd.DataFrame(
            [row for rows in workers.map(swept, *zip(*product(chosen, SIZES), strict=True)) for row in rows]
        )
    if given.table:
        table.to_csv(given.table, index=False)
    sys.exit(summary(table, chosen))
