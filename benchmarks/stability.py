"""The default study on five seeds. Prints each verdict's stability, and can rewrite the built-in accepted file."""

import argparse
import subprocess
import sys
from collections import Counter
from pathlib import Path

from faithfulness_tests.harness.accepted import write_accepted
from faithfulness_tests.harness.options import PACKAGE
from faithfulness_tests.report.findings import Document, read_findings
from faithfulness_tests.report.overview import verdict_grid

SEEDS = range(5)


def findings_of(seed: int, folder: Path) -> Document:
    """A seed whose complete report is in the folder is not run again."""
    file = folder / f"seed{seed}" / "findings.json"
    if not file.exists() or not read_findings(file)["complete"]:
        options = [f"--faithfulness-seed={seed}", f"--faithfulness-report={file.parent}"]
        subprocess.run(
            [sys.executable, "-m", "pytest", "faithfulness_tests", "-n", "4", *options], stdout=subprocess.DEVNULL
        )
    document = read_findings(file)
    if not document["complete"]:
        raise SystemExit(f"Seed {seed} is incomplete: see {file.parent}.")
    return document


def print_tables(documents: list[Document]) -> None:
    for digits in (False, True):
        grids = [verdict_grid(document, digits) for document in documents]
        print(f"\n| Variant | {' | '.join(grids[0].columns)} |\n|{'---|' * (1 + len(grids[0].columns))}")
        for row in grids[0].rows:
            cells = [" ".join(grid.cells[row, column].symbol for grid in grids) for column in grids[0].columns]
            print(f"| {row} | {' | '.join(cells)} |")


def accepted_pairs(documents: list[Document]) -> dict[tuple[str, str], str]:
    """Every pair that misses a pass on some seed, with what was measured as its reason.

    A test that was skipped for its prerequisite has missed one too: on another CPU it may run.
    """
    pooled: dict[tuple[str, str], Counter[str]] = {}
    failed_folds: Counter[tuple[str, str]] = Counter()
    for finding in (finding for document in documents for finding in document["findings"]):
        pair = finding["variant"], finding["criterion"]
        if finding["fold"] is None:
            pooled.setdefault(pair, Counter())[finding["verdict"]] += 1
        else:
            failed_folds[pair] += finding["verdict"] == "fail"
    reasons = {}
    for pair, verdicts in pooled.items():
        inapplicable = pair[1] == "lda_digits" and set(verdicts) == {"skipped"}
        if (set(verdicts) != {"pass"} or failed_folds[pair]) and not inapplicable:
            counts = ", ".join(f"{count} {verdict}" for verdict, count in sorted(verdicts.items()))
            reasons[pair] = f"Measured on seeds 0 to {SEEDS[-1]}. Pooled: {counts}. Failed folds: {failed_folds[pair]}."
    return reasons


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="gets one report per seed")
    parser.add_argument("--write-accepted", action="store_true")
    arguments = parser.parse_args()
    results = [findings_of(seed, arguments.folder) for seed in SEEDS]
    print_tables(results)
    if arguments.write_accepted:
        write_accepted(PACKAGE / "accepted.toml", accepted_pairs(results))
