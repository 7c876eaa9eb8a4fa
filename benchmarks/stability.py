"""The default study on five seeds, or every criterion on three. Further arguments go to pytest."""

import argparse
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pandas as pd

from faithfulness_tests import QUICK
from faithfulness_tests.findings.document import Document, pooled, read_findings
from faithfulness_tests.findings.grid import verdict_grid
from faithfulness_tests.harness.accepted import Accepted, Entry, write_accepted
from faithfulness_tests.harness.loading import BUILT_IN_ACCEPTED
from faithfulness_tests.papers.colour_constancy.chapters import SEEDS

MOST_INCONCLUSIVE = 0.1


def findings_of(seed: int, folder: Path, arguments: list[str]) -> Document:
    """A seed whose complete report is in the folder is not run again."""
    file = folder / f"seed{seed}" / "findings.json"
    if not file.exists() or not read_findings(file)["complete"]:
        options = [f"--faithfulness-seed={seed}", f"--faithfulness-report={file.parent}", *arguments]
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
        if not grids[0].rows:
            continue
        print(f"\n| Variant | {' | '.join(grids[0].columns)} |\n|{'---|' * (1 + len(grids[0].columns))}")
        for row in grids[0].rows:
            cells = [" ".join(grid.cells[row, column].symbol for grid in grids) for column in grids[0].columns]
            print(f"| {row} | {' | '.join(cells)} |")


def inconclusive_share(document: Document) -> float:
    """Of the pooled verdicts about these trained models, without those that were skipped."""
    verdicts = Counter(row["verdict"] for row in pooled(document) if row["criterion"] not in ("accuracy", "wp2"))
    judged = verdicts.total() - verdicts["skipped"]
    print(f"Seed {document['study']['seed']}: {verdicts['inconclusive']} of {judged} are inconclusive.")
    return verdicts["inconclusive"] / judged


def accepted_pairs(documents: list[Document]) -> Accepted:
    """Each pair's worst pooled verdict. Which fold fails depends on the CPU, so one that did stands for all."""
    verdicts: dict[tuple[str, str], Counter[str]] = {}
    worst: dict[tuple[str, str], str] = {}
    seeds_with_failed_folds: dict[tuple[str, str], set[int]] = {}
    for document in documents:
        for row in document["findings"]:
            pair = row["variant"], row["criterion"]
            if row["fold"] is None:
                verdicts.setdefault(pair, Counter())[row["verdict"]] += 1
                if row["blocks"] and worst.get(pair) != "fail":
                    worst[pair] = row["verdict"]
            elif row["blocks"]:
                seeds_with_failed_folds.setdefault(pair, set()).add(document["study"]["seed"])
    entries = {}
    for pair in worst.keys() | seeds_with_failed_folds.keys():
        counts = ", ".join(f"{count} {verdict}" for verdict, count in sorted(verdicts[pair].items()))
        verdict, reason = worst.get(pair, "pass"), f"Pooled verdicts on seeds 0 to {len(documents) - 1}: {counts}."
        any_fold = pair in seeds_with_failed_folds and verdict != "fail"
        entries[pair] = Entry(reason, verdict, tuple(range(QUICK.folds)) if any_fold else ())
    return entries


def write_varying(documents: list[Document]) -> None:
    """The verdicts that differ between seeds, for the report to say so. Those of other criteria stay."""
    found = pd.DataFrame(row for document in documents for row in pooled(document) if not row["explainer"])
    found = found.groupby(["variant", "criterion"]).verdict.agg(" ".join).rename("verdicts").reset_index()
    kept = pd.read_csv(SEEDS)
    kept = kept[~kept.criterion.isin(found.criterion) | (kept.verdicts.str.count(" ") >= len(documents))]
    rows = pd.concat([kept, found[[len(set(own.split())) > 1 for own in found.verdicts]]])
    rows.drop_duplicates(["variant", "criterion"]).sort_values(["variant", "criterion"]).to_csv(SEEDS, index=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("folder", type=Path, help="gets one report per seed")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--write-accepted", action="store_true", help="rewrite the built-in accepted file")
    mode.add_argument("--all", action="store_true", help="every criterion, on the rendered scenes alone")
    parser.add_argument("--write-seeds", action="store_true", help="record the verdicts that vary, for the report")
    arguments, extra = parser.parse_known_args()
    if arguments.all:
        extra += ["--faithfulness-criterion=all", *(f"--faithfulness-variant={name}" for name in QUICK.judged)]
    results = [findings_of(seed, arguments.folder, extra) for seed in range(3 if arguments.all else 5)]
    print_tables(results)
    if arguments.write_accepted:
        write_accepted(BUILT_IN_ACCEPTED, accepted_pairs(results))
    if arguments.write_seeds:
        write_varying(results)
    sys.exit(int(max(map(inconclusive_share, results)) > MOST_INCONCLUSIVE))
