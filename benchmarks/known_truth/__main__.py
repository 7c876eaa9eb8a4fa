"""How often the suite's word for a map is the right one. The rules were designed on the seeds below 100."""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import pandas as pd

from benchmarks.known_truth.judging import HONEST, IGNORING, MISLEADING, MISREADING, WORLDS, judged
from benchmarks.timing import show


def summary(rows: pd.DataFrame) -> int:
    rows = rows.assign(faithful=rows.called == "faithful", unfaithful=rows.called == "unfaithful")
    counts = {"runs": ("green", "size")} | {name: (name, "sum") for name in ("faithful", "unfaithful", "green")}
    print(rows.groupby(["truth", "map"], sort=False).agg(**counts).to_string(), end="\n\n")
    honest = rows[rows.truth == HONEST]
    ignoring = rows[rows.truth == IGNORING]
    false = rows[rows.truth.isin([IGNORING, MISREADING])]
    misleading = rows[rows.truth == MISLEADING]
    wrong = [honest[~honest.faithful], false[false.faithful], misleading[misleading.faithful], ignoring[ignoring.green]]
    for row in pd.concat(wrong).drop_duplicates().itertuples():
        print(f"{row.world}, seed {row.seed}: {row.map} is {row.called}. {row.reasons}\n")
    is_given_away = honest.world == "a single object"  # where `model_randomisation` can't tell, by its own rule
    others = honest[~is_given_away]
    return show(
        [
            (f"Of {len(false)} false maps, those called faithful", false.faithful.sum(), 0),
            (f"Of {len(misleading)} misleading maps, the share called faithful", misleading.faithful.mean(), 0.025),
            (f"Of {len(ignoring)} that ignore the model, those with a green gate", ignoring.green.sum(), 0),
            (f"Of {len(others)} honest maps, the share not called faithful", (~others.faithful).mean(), 0.05),
            (
                "Of the honest maps of a single object, those called unfaithful",
                honest[is_given_away].unfaithful.sum(),
                0,
            ),
        ]
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[200, 201])
    parser.add_argument("--worlds", nargs="+", choices=WORLDS, default=list(WORLDS))
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--table", type=Path, help="gets every map's verdicts, as CSV")
    given = parser.parse_args()
    with ProcessPoolExecutor(given.workers, get_context("spawn")) as workers:
        table = pd.concat(workers.map(judged, *zip(*product(given.worlds, given.seeds), strict=True)))
    if given.table:
        table.to_csv(given.table, index=False)
    sys.exit(summary(table))
