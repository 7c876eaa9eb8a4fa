"""Our ranking on timm's ResNet-50, beside the scores of Blücher, Vielhaben and Strodthoff (2024)."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

from faithfulness_tests import run
from faithfulness_tests.harness.published import published_study

THEIRS = {"lrp": 0.36, "smoothgrad": 0.33, "gradients": 0.29, "integrated-gradients": 0.18, "gradient-x-input": 0.02}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="photos with ImageNet's classes")
    parser.add_argument("--samples", type=int, default=20)
    parser.add_argument("--keep", type=Path, help="leave the store and the report in this folder")
    given = parser.parse_args()
    study = published_study("timm/resnet50.a1_in1k", [], given.data)
    study = replace(study, variants=[replace(study.variants[0], explainers=list(THEIRS))], samples=given.samples)
    with tempfile.TemporaryDirectory() as scratch:
        folder = given.keep or Path(scratch)
        results = run(study, criterion="deletion", store=folder / "s", report=folder / "r", no_page=True)
    ranking = results.ranking.set_index("explainer")
    print(ranking.assign(theirs=ranking.index.map(THEIRS)).to_string())
