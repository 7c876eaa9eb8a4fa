"""The default study with four workers: cold, warm, and on request beside a release and with every criterion."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import show, timed_run

COMMAND = ("faithfulness_tests", "-n", "4")


def main(folder: Path, release: Path | None, everything: bool) -> int:
    store, cores = folder / "store", min(4, len(os.sched_getaffinity(0)))
    if store.exists():
        raise SystemExit(f"{store} exists, so the first run would not be cold.")
    cold = timed_run(store, folder / "cold", *COMMAND)
    warm = sorted((timed_run(store, folder / "warm", *COMMAND) for _ in range(3)), key=lambda run: run.seconds)[1]
    run, study = cold.document["run"], cold.document["study"]
    variants = (study["baseline"], *study["variants"])
    digits = sum(seconds for name, seconds in run["cpu_seconds_by_variant"].items() if name not in variants)
    print(f"{cores} cores; {run['cpu_seconds']:.0f} CPU seconds; warm {warm.seconds:.1f} s; exit status {cold.status}")
    missed = show(
        [
            ("cold run, minutes", cold.seconds / 60, 10),
            (
                "cold run / (CPU time of training and measuring / cores)",
                cold.seconds / (run["cpu_seconds"] / cores),
                1.15,
            ),
            ("warm run / cold run", warm.seconds / cold.seconds, 0.03),
            ("peak memory of a worker, GB", cold.resident, 1.2),
            ("the digit study's share of the cold run, minutes", cold.seconds * digits / run["cpu_seconds"] / 60, 4),
            ("from the last test to exit, with the report, seconds", cold.seconds - run["seconds"], 10),
            ("report, MB", cold.page_bytes / 1e6, 5),
        ]
    )
    if release:  # `python -m pytest` takes the suite from its working folder
        before = timed_run(folder / "release-store", folder / "release", *COMMAND, cwd=release)
        missed |= show([("cold run / the release's cold run", cold.seconds / before.seconds, 1.0)])
    if everything:
        further = timed_run(store, folder / "all", *COMMAND, "--faithfulness-criterion=all")
        print(f"with every criterion: {further.seconds / cold.seconds:.2f} times the cold run")
        missed |= show([("the further criteria on a warm store, minutes", further.seconds / 60, 12)])
    return missed or cold.status


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="leave the store and the reports in this folder")
    parser.add_argument("--release", type=Path, help="a checkout of an earlier release, to time in the same run")
    parser.add_argument("--all", action="store_true", help="then add the further criteria")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main((arguments.keep or Path(scratch)).absolute(), arguments.release, arguments.all))
