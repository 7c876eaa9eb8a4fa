"""What a ranking costs: beside its bare passes, for a further explainer, and on ViT-B beside a release.

All figures are CPU time, so other work on the machine hardly changes them.
"""

import argparse
import io
import sys
import tempfile
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

import torch

from benchmarks.bare import BarePasses
from benchmarks.timing import cpu_seconds, show
from faithfulness_tests import run
from faithfulness_tests.studies.published import published_study

VIT = "--faithfulness-model=google/vit-base-patch16-224", "--faithfulness-samples=50"


def on_resnet(data: Path, folder: Path) -> list[tuple[str, float, float]]:
    study = published_study("timm/resnet18.a1_in1k", [], data)
    [variant] = study.variants
    bare = BarePasses(variant.build())

    def timed(*further: str) -> tuple[float, float]:
        judged = replace(study, variants=[replace(variant, explainers=[*variant.explainers, *further])])
        with redirect_stdout(io.StringIO()):
            return bare.seconds(lambda: run(judged, store=folder / "store", report=folder / "resnet").ranking)

    (cold, needed), (warm, _), (further, its_own) = timed(), timed(), timed("cam")
    print(f"ResNet-18 takes {cold:.0f} s. Again it takes {warm:.0f} s, and with CAM added {further:.0f} s.")
    return [
        ("a whole run on ResNet-18 / its bare passes", cold / needed, 1.15),
        ("a further explainer / the bare passes that no other has made", (further - warm) / its_own, 1.15),
    ]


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
    parser.add_argument("data", type=Path, help="photos with ImageNet's classes")
    parser.add_argument(
        "--release", type=Path, help="a checkout of release 0.2: then ViT-B is timed, and not ResNet-18"
    )
    parser.add_argument("--keep", type=Path, help="leave the stores and the reports in this folder")
    given = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        places = given.data.absolute(), (given.keep or Path(scratch)).absolute()
        sys.exit(show(on_vit(*places, given.release) if given.release else on_resnet(*places)))
