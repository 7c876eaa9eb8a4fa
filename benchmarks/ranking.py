"""What a further explainer costs a ranking, in CPU time, beside the bare passes that no other has made."""

import argparse
import io
import sys
import tempfile
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

import torch

from benchmarks.bare import BarePasses
from benchmarks.timing import show
from faithfulness_tests import run
from faithfulness_tests.harness.published import published_study

SAMPLES = 20


def further_explainer(data: Path, folder: Path) -> list[tuple[str, float, float]]:
    """All runs share one store. The second finds everything stored, so it gives the cost of a run as such."""
    study = replace(published_study("timm/resnet18.a1_in1k", [], data), samples=SAMPLES)
    [variant] = study.variants
    bare = BarePasses(variant.build())

    def timed(*further: str) -> tuple[float, float]:
        judged = replace(study, variants=[replace(variant, explainers=[*variant.explainers, *further])])
        with redirect_stdout(io.StringIO()):
            return bare.seconds(lambda: run(judged, store=folder / "store", report=folder / "report"))

    timed()
    warm, _ = timed()
    spent, its_own = timed("gradient-x-input")
    return [("a further explainer / the bare passes that no other has made", (spent - warm) / its_own, 1.15)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="photos with ImageNet's classes")
    data = parser.parse_args().data.absolute()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(show(further_explainer(data, Path(scratch))))
