"""The one command's CPU time on photos, texts and questions, beside that of an earlier checkout, and of a release."""

import argparse
import json
import math
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import torch

from benchmarks.timing import cpu_seconds, show
from faithfulness_tests.data.devices import has_bfloat16
from faithfulness_tests.models.hub import model_folder

COMMANDS = {
    "photos": ("timm/resnet18.a1_in1k", "photos/labels.csv"),
    "texts": ("distilbert/distilbert-base-uncased-finetuned-sst-2-english", "sentences/reviews.csv"),
    "questions": ("google/flan-t5-small", "questions/xquad.jsonl"),
}
SAMPLES = 50
OF_THE_RELEASE = {"photos": 0.6, "texts": math.inf, "questions": 0.6}


class Run(NamedTuple):
    seconds: float
    verdicts: dict[tuple[str, str], str]  # by explanation and criterion


def timed(name: str, data: Path, folder: Path, checkout: Path | None, *plugins: str) -> Run:
    """`python -m pytest` takes the suite from its working folder."""
    hub_name, file = COMMANDS[name]
    model = model_folder(hub_name)
    options = f"--faithfulness-model={model}", f"--faithfulness-data={data / file}", f"--faithfulness-samples={SAMPLES}"
    seconds = cpu_seconds(folder / "store", folder / "report", "faithfulness_tests", *options, *plugins, cwd=checkout)
    document: dict[str, Any] = json.loads((folder / "report/findings.json").read_bytes())
    return Run(seconds, {(row["variant"], row["criterion"]): row["verdict"] for row in document["findings"]})


def compared(
    name: str, data: Path, folder: Path, before: Path, release: Path | None, rounds: bool
) -> list[tuple[str, float, float]]:
    """Two run at once, each with a core to itself, so that a busy moment slows them alike."""
    plugins = [] if rounds else ["-pbenchmarks.without_bfloat16"]
    with ThreadPoolExecutor(2) as threads:
        current = threads.submit(timed, name, data, folder / name / "now", None, *plugins)
        running = threads.submit(timed, name, data, folder / name / "before", before)
        releasing = release and threads.submit(timed, name, data, folder / name / "release", release)
        plainly = threads.submit(timed, name, data, folder / name / "plain", None, "-pbenchmarks.plain_way")
    now = current.result()
    earlier = running.result()
    print(f"The command on {name} takes {now.seconds:.0f} s, and took {earlier.seconds:.0f} s.", flush=True)
    target = 1 / 3 if rounds else 1 / 2
    plain = plainly.result()
    changed = [key for key, verdict in plain.verdicts.items() if now.verdicts.get(key) != verdict]
    rows = [
        (f"{name}: CPU time / the earlier checkout's", now.seconds / earlier.seconds, target),
        (f"{name}: verdicts that aren't the plain way's, of {len(plain.verdicts)}", len(changed), 0),
    ]
    if releasing:
        rows.append(
            (f"{name}: CPU time / the release's", now.seconds / releasing.result().seconds, OF_THE_RELEASE[name])
        )
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"a folder with {', '.join(file for _, file in COMMANDS.values())}")
    parser.add_argument("before", type=Path, help="the earlier checkout")
    parser.add_argument("--release", type=Path, help="a checkout of the latest release")
    parser.add_argument("--only", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    parser.add_argument("--keep", type=Path, help="leave the stores and the reports in this folder")
    parser.add_argument("--without-bfloat16", action="store_true", help="run as on a CPU that lacks it")
    given = parser.parse_args()
    rounds = has_bfloat16(torch.device("cpu")) and not given.without_bfloat16
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for command in given.only:
            folder = (given.keep or Path(scratch)).absolute()
            rows += compared(command, given.data.absolute(), folder, given.before, given.release, rounds)
    sys.exit(show(rows))
