"""A language model's answers: a whole run beside its bare passes, and the memory for a long context."""

import argparse
import json
import resource
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import torch

from benchmarks.bare import BarePasses
from benchmarks.timing import show
from faithfulness_tests import run
from faithfulness_tests.experiments.trainings import trained
from faithfulness_tests.harness.published import published_study
from unit_tests.experiments import experiment_of, result

SMOL, LONG, PASSAGES = "HuggingFaceTB/SmolLM2-135M-Instruct", 2000, 4


def speed(given: argparse.Namespace, folder: Path) -> tuple[str, float, float]:
    study = replace(published_study(given.model, [], given.data), samples=given.samples)
    bare = BarePasses(study.variants[0].build())
    spent, needed = bare.seconds(lambda: run(study, store=folder / "store", report=folder / study.name))
    print(f"It takes {spent:.0f} s of CPU time.")
    return f"a whole run on {study.name[:24]} / its bare passes", spent / needed, 1.2


def memory(given: argparse.Namespace, folder: Path) -> tuple[str, float, float]:
    study = published_study(SMOL, ["gradients", "occlusion"], given.data)
    rows, tokenizer = list(map(json.loads, given.data.read_text("utf-8").splitlines())), study.task.tokenizer
    tokens = torch.tensor(tokenizer(" ".join(row["context"] for row in rows[:40]))["input_ids"][:LONG])
    question = {"question": rows[0]["question"], "context": list(map(tokenizer.decode, tokens.chunk(PASSAGES)))}
    experiment = experiment_of(replace(study, data=[question]), folder)
    for name in study.explanations:
        [batch] = result(experiment, trained, name).batches()
        assert batch.inputs["input_ids"].shape[1] > LONG
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return f"gradients and occlusion on {LONG:,} tokens: peak memory, GB", peak, 4


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["speed", "memory"])
    parser.add_argument("data", type=Path, help="questions, as JSON Lines")
    parser.add_argument("--model", default=SMOL, help="for the speed")
    parser.add_argument("--samples", type=int, help="for the speed")
    parser.add_argument("--keep", type=Path, help="leave the store and the report in this folder")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(
            show([(speed if arguments.measure == "speed" else memory)(arguments, arguments.keep or Path(scratch))])
        )
