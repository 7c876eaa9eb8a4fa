"""Deletion beside the bare forward passes that it needs, and Quantus's region perturbation beside its own.

Quantus is no dependency: pip install quantus.
"""

import argparse
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import torch

from benchmarks.timing import fastest, show
from faithfulness_tests.criteria.deletion.intact import intact_outputs
from faithfulness_tests.criteria.deletion.maps import explainer_maps
from faithfulness_tests.criteria.deletion.scoring import SHARES, Scored, deletion_scores
from faithfulness_tests.experiments.trainings import trained
from faithfulness_tests.harness.published import published_study
from faithfulness_tests.models.trained import TrainedModel
from unit_tests.experiments import experiment_of, result

SAMPLES = 12


def passes_of(network: torch.nn.Module, run: object) -> list:
    """The arguments of every call that `run` makes of the network."""
    calls: list = []
    with network.register_forward_pre_hook(lambda _, *given: calls.append(given), with_kwargs=True):
        run()
    return calls


def against_bare(network: torch.nn.Module, run: object) -> tuple[float, int]:
    """The time of `run` over that of its own forward passes alone, and how many inputs those took."""
    calls = passes_of(network, run)
    ours, bare = fastest(run, torch.no_grad()(lambda: [network(*args, **kwargs) for args, kwargs in calls]), rounds=3)
    return ours / bare, sum(len(args[0] if args else kwargs["input_ids"]) for args, kwargs in calls)


def ours(model: TrainedModel) -> float:
    measured = model.split.drawn[:SAMPLES]
    intact = intact_outputs.function(model, measured, known={})
    maps = explainer_maps.function(model, measured, intact)
    scored = [Scored(maps["axis/attribution"], "attribution", stored=0)]

    def score() -> None:
        model.engine = model.engine.caching({})
        deletion_scores.function(model, measured, intact, [intact], scored, [maps])

    ratio, inputs = against_bare(model.model, score)
    assert inputs <= 2 * len(SHARES) * SAMPLES, "It makes passes that it doesn't need."
    return ratio


def theirs(model: TrainedModel) -> float:
    import quantus

    batch = next(model.batches(model.split.drawn[:SAMPLES]))
    maps = batch.masks["attribution"].values.view(-1, 1, *batch.inputs.shape[2:]).float().numpy()
    metric = quantus.RegionPerturbation(patch_size=32, regions_evaluation=6, disable_warnings=True, normalise=False)
    given = {"x_batch": batch.inputs.numpy(), "y_batch": batch.outputs.argmax(1).numpy(), "a_batch": maps}
    return against_bare(model.model, lambda: metric(model=model.model, device="cpu", **given))[0]


def main(data: Path, folder: Path) -> int:
    rows = []
    for name, explainer, file in (
        ("timm/resnet18.a1_in1k", "grad-cam", "photos/labels.csv"),
        ("distilbert/distilbert-base-uncased-finetuned-sst-2-english", "attention", "sentences/reviews.csv"),
    ):
        study = published_study(name, [explainer], data / file)
        model = result(experiment_of(study, folder), trained, f"{study.name}/{explainer}")
        rows.append((f"{study.name[:24]}: deletion / its bare passes", ours(model), 1.1))
        if explainer == "grad-cam" and find_spec("quantus"):
            print(f"Quantus's region perturbation / its bare passes: {theirs(model):.2f}")
    return show(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with photos/labels.csv and sentences/reviews.csv")
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(parser.parse_args().data, Path(scratch)))
