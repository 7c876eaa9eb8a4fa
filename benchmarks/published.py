"""The one-command runs from a cold store, and how memory grows with the number of files."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import show, timed_run

RESNET = "--faithfulness-model=timm/resnet18.a1_in1k"
DISTILBERT = "--faithfulness-model=distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def commands(data: Path, folder: Path) -> list[tuple[str, float, float]]:
    rows = []
    for name, option, file, minutes in (
        ("ResNet-18", RESNET, "photos/labels.csv", 5.5),
        ("DistilBERT", DISTILBERT, "sentences/reviews.csv", 5.5),
        ("the text study", "--faithfulness-study=text", "sentences/movies.csv", 3.3),
    ):
        arguments = "faithfulness_tests", "-n", "2", option, f"--faithfulness-data={data / file}"
        run = timed_run(folder / name / "store", folder / name, *arguments)
        rows += [(f"{name}, minutes", run.seconds / 60, minutes), (f"{name}, a worker's memory, GB", run.resident, 2)]
    return rows


def memory(data: Path, folder: Path) -> list[tuple[str, float, float]]:
    header, *rows = (data / "photos/labels.csv").read_text().splitlines()
    peaks = []
    for copies in (1, 10):
        for copy in range(copies):
            shutil.copytree(data / "photos/images", folder / str(copy) / "images", dirs_exist_ok=True)
        (folder / "all.csv").write_text("\n".join([header, *(f"{k}/{row}" for k in range(copies) for row in rows)]))
        options = RESNET, f"--faithfulness-data={folder / 'all.csv'}", "--faithfulness-explainer=grad-cam"
        arguments = "faithfulness_tests", "-n", "2", *options, "-m", "model_randomisation"
        peaks.append(timed_run(folder / f"store{copies}", folder / "report", *arguments).resident)
    return [("a worker's memory with ten times the files", peaks[1] / peaks[0], 1.5)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with photos/labels.csv and sentences/{reviews,movies}.csv")
    parser.add_argument("--only", choices=["commands", "memory"])
    parser.add_argument("--keep", type=Path, help="leave the stores and the reports in this folder")
    given = parser.parse_args()
    parts = {"commands": commands, "memory": memory}
    with tempfile.TemporaryDirectory() as scratch:
        places = given.data.absolute(), (given.keep or Path(scratch)).absolute()
        sys.exit(show([row for name, part in parts.items() if given.only in (None, name) for row in part(*places)]))
