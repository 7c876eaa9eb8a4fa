"""What a ranking costs: beside its bare passes, for a further explainer, and on ViT-B beside a release.

All figures are CPU time, so other work on the machine hardly changes them.
"""

import argparse
import io
import sys
import tempfile
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from benchmarks.bare import BarePasses
from benchmarks.timing import cpu_seconds, show
from faithfulness_tests import run
from faithfulness_tests.harness.published import published_study

VIT = "--faithfulness-model=google/vit-base-patch16-224", "--faithfulness-samples=50"


def on_resnet(data: Path, folder: Path, samples: int | None, *runs: tuple[str, ...]) -> list[tuple[float, float]]:
    """Each run's time, and that of its bare passes. It has the default explainers and some more, in one store."""
    study = replace(published_study("timm/resnet18.a1_in1k", [], data), samples=samples)
    [variant] = study.variants
    bare = BarePasses(variant.build())

    def timed(further: tuple[str, ...]) -> tuple[float, float]:
        judged = replace(study, variants=[replace(variant, explainers=[*variant.explainers, *further])])
        with redirect_stdout(io.StringIO()):
            return bare.seconds(lambda: run(judged, store=folder / "store", report=folder / "resnet"))

    return list(map(timed, runs))


def whole_run(data: Path, folder: Path) -> list[tuple[str, float, float]]:
    [(spent, needed)] = on_resnet(data, folder, None, ())
    print(f"ResNet-18 takes {spent:.0f} s.")
    return [("a whole run on ResNet-18 / its bare passes", spent / needed, 1.15)]


def further_explainer(data: Path, folder: Path) -> list[tuple[str, float, float]]:
    _, (warm, _), (spent, its_own) = on_resnet(data, folder, 20, (), (), ("gradient-x-input",))
    return [("a further explainer / the bare passes that no other has made", (spent - warm) / its_own, 1.15)]


def on_vit(data: Path, folder: Path, release: Path) -> list[tuple[str, float, float]]:
    """The release is stopped once it has taken three times as long, since it may go on for hours."""
    options = "faithfulness_tests", "-n", "2", *VIT, f"--faithfulness-data={data}"
    now = cpu_seconds(folder / "store", folder / "vit", *options, "--faithfulness-explainer=gradient-rollout")
    print(f"ViT-B with gradient-rollout takes {now:.0f} s.", flush=True)
    before = cpu_seconds(folder / "release-store", folder / "release", *options, cwd=release, most=3 * now)
    print(f"The release's default command {'was stopped after' if before > 3 * now else 'takes'} {before:.0f} s.")
    return [("gradient-rollout on ViT-B / the release's default command", now / before, 1 / 3)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["whole", "further", "vit"])
    parser.add_argument("data", type=Path, help="photos with ImageNet's classes")
    parser.add_argument("--release", type=Path, help="for ViT-B: a checkout of release 0.2")
    parser.add_argument("--keep", type=Path, help="leave the stores and the reports in this folder")
    given = parser.parse_args()
    if given.measure == "vit" and not given.release:
        parser.error("vit needs --release")
    measures = {"whole": whole_run, "further": further_explainer, "vit": partial(on_vit, release=given.release)}
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(show(measures[given.measure](given.data.absolute(), (given.keep or Path(scratch)).absolute())))
