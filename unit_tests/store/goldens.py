"""What each revised part of the suite gives on fixed inputs.

`python -m unit_tests.store.goldens` records the outputs of those whose revision was raised.
"""

import json
import random
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

import tcc_models
from benchmarks.known_truth import answering, citing
from faithfulness_tests import (
    Columns,
    Digits,
    ImageClassification,
    Label,
    QuestionAnswering,
    Region,
    Score,
    Study,
    Task,
    Variant,
)
from faithfulness_tests.criteria import adversarial, counterfactual, erasure, errors, placement, randomisation
from faithfulness_tests.criteria import measurement as own
from faithfulness_tests.criteria import wp1 as controls
from faithfulness_tests.criteria import wp2 as twins
from faithfulness_tests.criteria.citations.falls import joined_falls
from faithfulness_tests.criteria.criterion import measurements
from faithfulness_tests.criteria.deletion import controls as deletion
from faithfulness_tests.criteria.deletion.ranking import ranked
from faithfulness_tests.criteria.deletion.table import Column, Source, table_of
from faithfulness_tests.criteria.rank_similarities import explainer_ranks
from faithfulness_tests.criteria.reasons.agreement import agreement
from faithfulness_tests.criteria.reasons.deciding import deciding_places
from faithfulness_tests.criteria.reasons.reliance import reliance
from faithfulness_tests.experiments.trials import job_of
from faithfulness_tests.explainers import explainer as explainers
from faithfulness_tests.illustrations import examples, marks, pairs
from faithfulness_tests.papers.colour_constancy import ranked_bins
from faithfulness_tests.papers.colour_constancy.patch_twin import PatchTwin
from faithfulness_tests.papers.digits import alignment
from faithfulness_tests.papers.digits.networks import build_classifier
from faithfulness_tests.papers.text import TextNetwork
from faithfulness_tests.store import revisions
from faithfulness_tests.store.checkpoint_files import read_checkpoint
from faithfulness_tests.store.jobs import MODEL, with_needs
from faithfulness_tests.store.revisions import TASKS
from faithfulness_tests.store.seeds import seed_everything
from faithfulness_tests.store.store import file_digest
from faithfulness_tests.targets.predicted_class import PredictedClass
from faithfulness_tests.targets.response import Response
from tcc_models.variants import DESIGNS
from unit_tests.experiments import DELETION, experiment_of, make_experiment, result

FILE = Path(__file__).with_suffix(".json")
REVISIONS = (
    revisions.REVISIONS
    | {each.what: each.revision for each in (*measurements().values(), own.as_measurement(lambda model, batch: 0))}
    | {name: method.traits.revision for name, method in explainers.built_in().items()}
    | {
        name: number
        for kind in (PredictedClass, Label, Region, Score, Response)
        for name, number in kind.revisions.items()
    }
)


def first_scores(trial):
    table = table_of(trial)
    return table.scores_job([Column(0, "attribution", Source(trial))], table.pieces(1)[0])


def ranks(trial):
    return explainer_ranks(trial, measured=trial.split.test[:4], limit="")


MEASUREMENTS = {
    "smooth": (
        errors.errors, controls.controls, placement.placed_masks, twins.twins, ranked_bins.ranked_bins,
        lambda trial: table_of(trial).maps_jobs(Source(trial), 1)[0], erasure.erased_weights,
        DELETION, counterfactual.searched_masks, adversarial.adversaries,
        randomisation.randomised_layers, randomisation.shuffled_labels, marks.marks,
        lambda trial: examples.examples(trial, indices=trial.split.test[:2]),
    ),
    "linear/gradients": (
        errors.errors, alignment.digit_alignment, randomisation.randomised_layers, randomisation.shuffled_labels,
        deletion.other_classes, first_scores, ranks, ranked, DELETION,
        lambda trial: table_of(trial).words_jobs(1)[0],
    ),
    "linear/occlusion": (first_scores,),
}  # fmt: skip


class Smooth(nn.Module):
    """No ReLU, ties or idle parameters, which would amplify another CPU's rounding."""

    def __init__(self):
        super().__init__()
        self.score, self.spatial, self.temporal = nn.Conv2d(3, 2, 3, padding=1), nn.Sigmoid(), nn.Sigmoid()

    def forward(self, frames):
        cells = F.adaptive_avg_pool2d(frames.flatten(0, 1), 4)
        scores = 9 * self.score(cells - 0.5)
        per_frame = (self.spatial(scores[:, :1]) * cells).sum((2, 3)).unflatten(0, frames.shape[:2])
        return (self.temporal(scores[:, 1].mean((1, 2)).view(frames.shape[:2]))[..., None] * per_frame).sum(1)


def linear():
    return nn.Sequential(nn.Flatten(), nn.Linear(784, 10))


def summary(values):
    """Two numbers that move with any value, and with their order."""
    values = np.nan_to_num(np.asarray(values, dtype=float).ravel(), nan=-1, posinf=-2)
    ramp = np.linspace(0, 2, len(values))
    return [float(np.abs(values).mean()), float((np.abs(values) * ramp).mean())] if len(values) else []


def _jobs(folder):
    rng = np.random.default_rng(0)
    lights = rng.uniform(0.4, 1, (16, 3))
    np.savez(folder / "data.npz", frames=rng.random((16, 3, 8, 8, 3)) * lights[:, None, None, None], illuminants=lights)
    digits = Digits(
        networks=[("linear", linear)],
        methods=["gradients", "occlusion"],
        pairs=[(1, 7)],
        per_class=3,
        epochs=1,
        batch_size=999,
    )
    settings = {
        "data": folder / "data.npz",
        "frame_size": 8,
        "folds": 2,
        "epochs": 2,
        "batch_size": 4,
        "search_steps": 2,
    }
    settings["variants"] = [Variant("smooth", Smooth, {"spatial": "spatial", "temporal": "temporal"}, twin=Smooth)]
    experiments, found = [experiment_of(each, folder) for each in Study(digits=digits, **settings).parts], {}
    for name, listed in MEASUREMENTS.items():
        experiment = experiments[name != "smooth"]
        for measurement in listed:
            result(experiment, measurement, name)
            for job in with_needs([job_of(experiment, measurement, name, 0)]):
                stored = (
                    experiment.store.read_state(MODEL, job.key)["state"] if job.kind == MODEL else experiment.load(job)
                )
                numbers = {key: array for key, array in stored.items() if np.asarray(array).dtype.kind != "U"}
                for revision in (part.partition(" ")[2] for part in job.recipe if part.startswith("revision ")):
                    is_its_own = revision != "training" if job.kind == MODEL else revision == job.what
                    if is_its_own and revision not in TASKS and (name == "smooth" or job.what != "errors"):
                        found.setdefault(revision, {})[f"{job.variant} {job.what}"] = [
                            number for key in sorted(numbers) for number in summary(numbers[key])
                        ]
    others = {"quick": {}, "paper": {"optimizer": "rmsprop", "schedule": "constant", "augment": True}, "repeat": {}}
    cycled = result(make_experiment(folder, **settings, optimizer="rmsprop"), errors.trained, "smooth")
    found["one-cycle RMSprop"] = {"losses": list(cycled.losses)}
    for name, more in others.items():
        model = result(make_experiment(folder, **settings, **more), errors.trained, "smooth", 1, int(name == "repeat"))
        found.setdefault("training", {})[name] = [*model.losses, *summary(model.model.score.weight.detach())]
    return found


class Pooling(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.score, self.site, self.head = nn.Linear(4, 1, bias=False), nn.Softmax(1), nn.Linear(4, width)

    def forward(self, images):
        cells = images.flatten(2).mT
        return self.head((self.site(self.score(cells)) * cells).sum(1))


def one_pass(model, dataset):
    optimizer = torch.optim.SGD(model.parameters(), 0.5)
    for images, labels in torch.utils.data.DataLoader(dataset, 2, shuffle=True):
        optimizer.zero_grad()
        F.cross_entropy(model(images), labels).backward()
        optimizer.step()


def brightest(model, batch):
    return batch.masks["cells"].values.amax((1, 2))


def _tasks(folder):
    images = torch.rand(16, 4, 3, 3, generator=torch.Generator().manual_seed(0))
    tasks = {
        "bare task": (Task(lambda outputs, targets: (outputs - targets).square().sum(1)), images[:, :2, 0, 0]),
        "classification": (ImageClassification(), images[:, :2, 0, 0].argmax(1)),
    }
    found = {}
    for name, (task, targets) in tasks.items():
        settings = {"data": list(zip(images, targets, strict=True)), "folds": 2, "epochs": 2, "batch_size": 4}
        variant = Variant("pooling", partial(Pooling, 2), {"cells": "site"})
        experiment, found[name] = make_experiment(folder, task=task, variants=[variant], **settings), {}
        for measurement in (errors.errors, controls.controls, placement.placed_masks):
            arrays = result(experiment, measurement, "pooling")
            numbers = {key: array for key, array in arrays.items() if array.dtype.kind != "U"}
            found[name] |= {key: summary(array) for key, array in numbers.items() if not key.startswith("change/")}
    looped = make_experiment(folder, task=task, variants=[replace(variant, train=one_pass)], **settings)
    found["own loop"] = {"head": summary(result(looped, errors.trained, "pooling").model.head.weight.detach())}
    arrays = result(experiment, own.as_measurement(brightest), "pooling")
    return found | {"own measurement": {key: summary(array) for key, array in arrays.items()}}


def _outputs(builds, shape):
    found = {}
    for name, build in builds.items():
        seed_everything(0)
        inputs, model = torch.rand(shape), build().eval()
        found[name] = model(inputs).flatten()[:6].tolist()
    return found


def _networks(scale, names):
    builds = {
        f"{name} twin" if twin else name: partial(tcc_models.build, name, scale, twin=twin, encoder_weights="random")
        for name in names
        for twin in (False, True)
    }
    builds |= {"patch twin": partial(PatchTwin, (4, 4), ("spatial", "temporal"))} if scale == "quick" else {}
    digits = Digits().networks if scale == "quick" else ["resnet"]
    on_digits = _outputs({name: partial(build_classifier, name, scale) for name in digits}, (1, 1, 28, 28))
    return _outputs(builds, (2, 2, 3, 64, 64)) | on_digits


def _text_networks():
    seed_everything(0)
    tokens = torch.randint(100, (2, 5))
    return {str(form): TextNetwork(2, *form)(tokens).flatten().tolist() for form in ((True,), (False,), (True, False))}


class Attending(nn.Module):
    def __init__(self):
        super().__init__()
        self.cut, self.head = nn.Conv2d(1, 4, 7, 7), nn.Linear(4, 10)

    def forward(self, images):
        tokens = self.cut(images).flatten(2).mT[:, None]
        return self.head(F.scaled_dot_product_attention(tokens, tokens, tokens).mean((1, 2)))


def _explainers(folder):
    found = {}
    for name, method in explainers.built_in().items():
        seed_everything(0)
        model = Attending() if method.__module__.endswith("attention_maps") else build_classifier("resnet")
        data = [(image, 0) for image in torch.rand(2, 1, 28, 28)]
        variant = Variant("m", model, explainers=[name], pretrained=True)
        experiment = make_experiment(folder, task=ImageClassification(), data=data, variants=[variant])
        batch = next(result(experiment, errors.trained, f"m/{name}").batches())
        found[name] = {"maps": summary(100 * batch.masks["attribution"].values)}
    return found


def _targets():
    seed_everything(0)
    cases = {
        "label": (Label(1), torch.randn(2, 4, 3), torch.rand(4, 3).round()),
        "region": (Region(1), torch.randn(2, 4, 3, 5, 5), torch.randint(3, (4, 5, 5))),
        "score": (Score(lambda outputs, intact: (outputs * intact).sum(1)), torch.randn(2, 4, 3), torch.randn(4)),
    }
    found = {}
    for name, (target, (outputs, intact), labels) in cases.items():
        methods = ("scores", "change", "distance", "differentiated")
        found[name] = {method: summary(getattr(target, method)(outputs, intact)) for method in methods}
        found[name] |= {"evidence": summary(target.evidence(outputs, intact, 0))}
        found[name] |= {method: summary(getattr(target, method)(outputs, labels)) for method in ("errors", "loss")}
    return found


def _answers(folder):
    seed_everything(0)
    rows = [answering.drawn(random.Random(seed), 1) | {"response": "p1 p2"} for seed in range(2)]
    variant = Variant("lm", answering.Reader(), explainers=["occlusion"], pretrained=True)
    task = QuestionAnswering(answering.tokenizer())
    model = result(make_experiment(folder, task=task, data=rows, variants=[variant]), errors.trained, "lm/occlusion")
    batches = list(model.batches())
    [cut], (outputs, intact) = model.split.cut([0], batches[0].inputs), (batch.outputs for batch in batches)
    maps = {**task.features.blind_maps(cut.samples), **task.features.simple_maps(cut.samples)}
    served = {name: summary(batches[0].inputs[name]) for name in ("input_ids", "sources", "answer_ids")}
    served |= {name: summary(made(cut)) for name, made in maps.items()} | {"outputs": summary(outputs)}
    target = {method: summary(getattr(task.target, method)(outputs, intact)) for method in ("change", "distance")}
    return {
        "question answering": served,
        "response": target | {"evidence": summary(task.target.evidence(outputs, 0, 0))},
    }


def _citations(folder):
    log = citing.log_of("either of two sources", 2)
    task = QuestionAnswering(citing.tokenizer(), citing.PROMPT)
    variants = [Variant("lm", citing.Recaller(), pretrained=True)]
    arrays = result(make_experiment(folder, task=task, data=log, variants=variants), joined_falls, "lm")
    answers = json.loads(str(arrays["answers"]))
    first = answers[0]["statements"][0]
    return {
        "citation falls": {name: first[name] for name in ("fall", "word_fall", "gain_alone", "word_gain_alone")},
        "citations": {"tokens": [answer["tokens"] for answer in answers]},
    }


def _reasons(folder):
    seed_everything(0)
    images = torch.rand(16, 1, 28, 28)
    boxes = [[index, 4, index + 9, 15] for index in range(16)]
    variant = Variant("m", linear(), explainers=["gradients"], pretrained=True)
    data = [(image - 0.5, None) for image in images]
    settings = {"should_use": boxes, "must_not_use": torch.eye(28).bool()}
    experiment = make_experiment(folder, task=ImageClassification(), data=data, variants=[variant], **settings)
    found = {}
    for measurement, name in ((reliance, "m"), (agreement, "m/gradients")):
        arrays = result(experiment, measurement, name)
        found[measurement.what] = {key: summary(array) for key, array in arrays.items() if array.dtype.kind != "U"}

    def drawn(trial):
        return pairs.pairs(trial, shown=[[0, 1]], title="", annotation=experiment.annotation("should_use"))

    arrays = result(experiment, drawn, "m")
    found["pairs"] = {key: summary(array) for key, array in arrays.items() if array.dtype.kind != "U"}

    rows = [(row, None) for row in torch.randn(40, 3) * torch.tensor([3.0, 1, 1])]
    adding = nn.Linear(3, 1)
    nn.init.ones_(adding.weight)
    variant = Variant("m", adding, explainers=["occlusion"], pretrained=True)
    table = make_experiment(folder, task=Task(target=Score(), features=Columns()), data=rows, variants=[variant])

    def searched(trial):
        maps = table_of(trial).maps_jobs(Source(trial), 1)
        return deciding_places(trial, maps=maps, owners=["occlusion"] * len(maps), alpha=0.05)

    [place] = json.loads(str(result(table, searched, "m/occlusion")["described"]))
    return found | {"deciding places": {"first": [place["place"], place["share"], place["low"]]}}


def _checkpoint(folder):
    seed_everything(0)
    torch.save({"state_dict": {f"module.{k}": v for k, v in linear().state_dict().items()}}, folder / "saved.pt")
    state = read_checkpoint(folder / "saved.pt", linear, file_digest(folder / "saved.pt"))["state"]
    return {name: summary(values) for name, values in state.items()}


def present_outputs(folder):
    """By revision's name, then by case."""
    return (
        _jobs(folder)
        | _tasks(folder)
        | _explainers(folder)
        | _reasons(folder)
        | _citations(folder)
        | _targets()
        | _answers(folder)
        | {
            "quick networks": _networks("quick", DESIGNS),
            "paper networks": _networks("paper", ["A-ST", "CA-ST", "C-T"]),
            "text networks": _text_networks(),
            "checkpoint": _checkpoint(folder),
            "probabilities": {"half": summary(ImageClassification().outputs(torch.tensor([[0.3, 0.7]]).half(), 1))},
        }
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    recorded = json.loads(FILE.read_text()) if FILE.exists() else {}
    with tempfile.TemporaryDirectory() as scratch:
        outputs = present_outputs(Path(scratch))
    for name, revision in REVISIONS.items():
        if recorded.get(name, {}).get("revision") != revision:
            rounded = {case: [float(f"{number:.6g}") for number in values] for case, values in outputs[name].items()}
            recorded[name] = {"revision": revision, "outputs": rounded}
            print(f"Recorded {name}, revision {revision}.")
    FILE.write_text("{\n" + ",\n".join(f"{json.dumps(n)}: {json.dumps(recorded[n])}" for n in REVISIONS) + "\n}\n")
