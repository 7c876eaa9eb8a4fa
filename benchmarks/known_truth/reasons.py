"""How often `right_reasons` catches a model that cheats, and clears an honest one. It was designed on seed 0."""

import argparse
import io
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import pandas as pd
import torch

from benchmarks.known_truth.shortcuts import cues_for, trained, true_share, worlds
from benchmarks.timing import show
from faithfulness_tests import Study, Variant, run

STRENGTHS = (0.5, 0.9, 0.97, 1.0)
CHEATS = 0.2  # a model with a larger true share must never pass


def judged(
    name: str, seed: int, photos: Path | None = None, strengths: Sequence[float] = STRENGTHS, samples: int = 200
) -> pd.DataFrame:
    """A row for each model, strength and setting. The honest model is judged on the same data as each other one."""
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    world = worlds(photos)[name]
    honest = trained(world, 0)
    rows = []
    for strength in strengths:
        models = {"honest": honest, "trained on the shortcut": trained(world, strength)}
        truths = {kind: true_share(world, model, strength) for kind, model in models.items()}
        drawn = world.draw(samples, True)
        inputs = drawn.render(cues_for(drawn.labels, strength))
        data = list(zip(map(world.as_sample, inputs), drawn.labels.tolist(), strict=True))
        variants = [Variant(kind, model, pretrained=True) for kind, model in models.items()]
        for setting, marks in {"should_use": drawn.evidence, "must_not_use": world.forbidden}.items():
            if marks is None:
                continue
            study = Study(task=world.task(), data=data, variants=variants, seed=seed, **{setting: marks})
            for finding in _findings(study):
                row = {"world": name, "seed": seed, "strength": strength, "setting": setting, "model": finding["model"]}
                row |= {"truth": truths[finding["model"]], "verdict": finding["verdict"]}
                rows.append(row | {name: part["share"] for name, part in finding["details"].get("shares", {}).items()})
    return pd.DataFrame(rows)


def _findings(study: Study) -> list[dict]:
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        results = run(study, store=f"{folder}/store", report=f"{folder}/report", no_page=True)
    if not results.findings["complete"]:
        raise RuntimeError(str(results))
    return results.findings["findings"]


def summary(rows: pd.DataFrame) -> int:
    print(rows.round(2).to_string(index=False, na_rep=""), end="\n\n")
    targets = []
    for setting, judged_so in rows.groupby("setting", sort=False):
        cheats = judged_so[judged_so.truth > CHEATS]
        honest = judged_so[judged_so.model == "honest"]
        passed = (cheats.verdict == "pass").sum()
        missed = (honest.verdict != "pass").mean()
        targets += [
            (f"{setting}: of {len(cheats)} models with a share over {CHEATS}, those that pass", passed, 0),
            (f"{setting}: of {len(honest)} honest ones, the share that doesn't", missed, 0.05),
            (f"{setting}: of those, the ones that fail", (honest.verdict == "fail").sum(), 0),
        ]
    return show(targets)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, help="a folder of 20 or more JPEG photos, for the digits' grounds")
    parser.add_argument("--seeds", type=int, nargs="+", default=[200, 201])
    parser.add_argument("--worlds", nargs="+")
    parser.add_argument("--strengths", type=float, nargs="+", default=STRENGTHS)
    parser.add_argument("--workers", type=int, default=2)
    given = parser.parse_args()
    cases = product(given.worlds or worlds(given.photos), given.seeds)
    with ProcessPoolExecutor(given.workers, get_context("spawn")) as workers:
        judge = partial(judged, photos=given.photos, strengths=given.strengths)
        table = pd.concat(workers.map(judge, *zip(*cases, strict=True)))
    sys.exit(summary(table))
