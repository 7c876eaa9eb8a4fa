"""How often the suite's word for a map is the right one. The rules were designed on the seeds below 100."""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import pandas as pd

from benchmarks.known_truth.judging import HONEST, IGNORING, MISREADING, WORLDS, judged
from benchmarks.timing import show


def summary(rows: pd.DataFrame) -> int:
    rows = rows.assign(faithful=rows.called == "faithful")
    counts = {"runs": ("green", "size"), "faithful": ("faithful", "sum"), "green": ("green", "sum")}
    print(rows.groupby(["truth", "map"], sort=False).agg(**counts).to_string(), end="\n\n")
    honest, false = rows[rows.truth == HONEST], rows[rows.truth.isin([IGNORING, MISREADING])]
    ignoring = false[false.truth == IGNORING]
    wrong = pd.concat([honest[~honest.faithful], false[false.faithful], ignoring[ignoring.green]]).drop_duplicates()
    for row in wrong.itertuples():
        print(f"{row.world}, seed {row.seed}: {row.map} is {row.called}. {row.reasons}\n")
    return show(
        [
            (f"Of {len(false)} false maps, those called faithful", false.faithful.sum(), 0),
            (f"Of {len(ignoring)} that ignore the model, those with a green gate", ignoring.green.sum(), 0),
            (f"Of {len(honest)} honest maps, the share not called faithful", 1 - honest.faithful.mean(), 0.05),
        ]
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[100, 101, 102])
    parser.add_argument("--worlds", nargs="+", choices=WORLDS, default=list(WORLDS))
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--table", type=Path, help="gets every map's verdicts, as CSV")
    given = parser.parse_args()
    with ProcessPoolExecutor(given.workers, get_context("spawn")) as workers:
        table = pd.concat(workers.map(judged, *zip(*product(given.worlds, given.seeds), strict=True)))
    if given.table:
        table.to_csv(given.table, index=False)
    sys.exit(summary(table))
