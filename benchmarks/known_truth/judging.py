"""Running the suite on one world."""

import io
import tempfile
from collections.abc import Collection
from contextlib import redirect_stderr, redirect_stdout

import pandas as pd
import torch

from benchmarks.known_truth import maps
from benchmarks.known_truth.aimed import AIMED
from benchmarks.known_truth.answering import ANSWERING, Questioned
from benchmarks.known_truth.worlds import DESIGNED_ON, HELD_OUT, UNEVEN
from faithfulness_tests import Study, Variant, run

WORLDS = DESIGNED_ON | HELD_OUT | AIMED | ANSWERING | UNEVEN
HONEST = "honest"
IGNORING = "ignores the model"
MISREADING = "misreads the model"
MISLEADING = "misleads a reader"
TRUTHS = {
    HONEST: maps.honest,
    IGNORING: maps.ignoring_the_model,
    MISREADING: maps.misreading_the_model,
    MISLEADING: maps.misleading_a_reader,
    "partly true": maps.partly_true,
    "published": maps.published,
}


def judged(name: str, seed: int, samples: int = 200, only: Collection[str] = ()) -> pd.DataFrame:
    """A row for each map: its truth, what it is called, whether its gate is green, and its verdicts."""
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    world = WORLDS[name](samples)
    if isinstance(world, Questioned):
        known = {HONEST: world.honest, IGNORING: world.ignoring, MISREADING: world.misreading}
        known["published"] = world.published
    else:
        known = {truth: maps_of(world) for truth, maps_of in TRUTHS.items()}
    listed = [(truth, *entry) for truth, own in known.items() for entry in own.items()]
    listed = [entry for entry in listed if not only or entry[1] in only]
    explainers = [(kind, explain) if explain else kind for _, kind, explain in listed]
    variant = Variant("net", world.model, explainers=explainers, pretrained=True)
    study = Study(task=world.task, data=world.data, variants=[variant], seed=seed, samples=samples)
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        results = run(study, store=f"{folder}/store", report=f"{folder}/report", no_page=True)
    if not results.findings["complete"]:
        raise RuntimeError(str(results))
    rows = []
    for truth, kind, _ in listed:
        own = results.verdicts.query("explainer == @kind")
        row = {"world": name, "seed": seed, "truth": truth, "map": kind, "green": not own.blocks.any()}
        row["called"] = results.findings["called"][f"net/{kind}"]
        rows.append(row | dict(zip(own.criterion, own.verdict, strict=True)) | {"reasons": " ".join(own.reason)})
    return pd.DataFrame(rows)
