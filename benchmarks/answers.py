"""How the memory for a language model's maps grows with the length of the context."""

import argparse
import json
import multiprocessing
import resource
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import torch

from benchmarks.timing import show
from faithfulness_tests.experiments.trainings import trained
from faithfulness_tests.harness.published import FOR_ANSWERS, published_study
from unit_tests.experiments import experiment_of, result

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SHORT = 2000  # tokens
LONG = 8000
PASSAGES = 2
SLACK = 1.2  # over linear growth. Growth with the square would be 4


def gigabytes(explainer: str, length: int, data: Path) -> float:
    """Return the peak while one map is made, over what the loaded model takes. It needs a fresh process."""
    torch.set_num_threads(1)
    study = published_study(SMOL, [explainer], data)
    rows = list(map(json.loads, data.read_text("utf-8").splitlines()))
    tokenizer = study.task.tokenizer
    text = " ".join(dict.fromkeys(row["context"] for row in rows))
    tokens = torch.tensor(tokenizer(text, verbose=False)["input_ids"][:length])
    passages = list(map(tokenizer.decode, tokens.chunk(PASSAGES)))
    question = {"question": rows[0]["question"], "context": passages, "response": "Nobody knows."}
    with tempfile.TemporaryDirectory() as folder:
        [name] = study.explanations
        model = result(experiment_of(replace(study, data=[question]), Path(folder)), trained, name)
    inputs = model.split.load(np.array([0]))[0]
    assert inputs["input_ids"].shape[1] > length
    before = psutil.Process().memory_info().rss
    model.explain(inputs, torch.tensor([0]), torch.zeros(1, 1), [0], is_control=True)
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - before) / 1e9


def growth(explainer: str, data: Path) -> tuple[str, float, float]:
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as processes:
        short, long = (processes.apply(gigabytes, (explainer, length, data)) for length in (SHORT, LONG))
    print(f"{explainer} takes {short:.2f} GB on {SHORT:,} tokens, and {long:.2f} GB on {LONG:,}.", flush=True)
    return f"{explainer}: growth of memory / growth of length", long / short / (LONG / SHORT), SLACK


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="questions, as JSON Lines")
    parser.add_argument("--only", nargs="+", choices=FOR_ANSWERS, default=FOR_ANSWERS)
    given = parser.parse_args()
    sys.exit(show([growth(explainer, given.data) for explainer in given.only]))
