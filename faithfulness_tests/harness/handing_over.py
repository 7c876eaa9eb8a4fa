"""The maps themselves, after a run: for new inputs, or as files for the samples that were measured."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from faithfulness_tests.criteria.deletion.intact import classes_of
from faithfulness_tests.data.datasets import DatasetSamples
from faithfulness_tests.data.frames import FrameRows, is_frame
from faithfulness_tests.data.image_files import open_image
from faithfulness_tests.data.inputs import are_alike, as_array, describe
from faithfulness_tests.data.sample_files import stem_to_write
from faithfulness_tests.data.samples import Samples, Source
from faithfulness_tests.experiments.experiment import Experiment
from faithfulness_tests.experiments.networks import Network
from faithfulness_tests.experiments.trials import Trial
from faithfulness_tests.features.features import Cut
from faithfulness_tests.models.trained import TrainedModel
from faithfulness_tests.problems import BadInput
from faithfulness_tests.store.jobs import MODEL
from faithfulness_tests.tasks.classification import ImageClassification

Map = tuple[Cut, Tensor | None]  # a weight per place, or None if the target has nothing to explain there
SAME_OUTPUTS = 0.02  # of the largest: a batch of one rounds differently


def maps_for(experiment: Experiment, manifest: dict[str, Any], name: str, inputs: Any, fold: int) -> Any:
    trial = Trial(experiment, name, fold, 0)
    judged = _as_judged(trial, manifest)
    samples = _opened(experiment, inputs)
    everything = np.arange(len(samples.groups))
    split = replace(trial.split, samples=samples, train=everything[:0], test=everything, held_out=None)
    model = Network(trial).view(judged.model, split, explainer=trial.explainer)
    maps = {
        cut.index: None if weights is None else cut.features.readable(cut, weights) for cut, weights in _maps(model)
    }
    in_order = [maps[index] for index in everything]
    if is_frame(inputs) and samples.columns:
        return pd.DataFrame([pd.Series(dtype=float) if row is None else row for row in in_order], index=inputs.index)
    return in_order


def save_maps(experiment: Experiment, manifest: dict[str, Any], name: str, folder: Path) -> list[Path]:
    """Each sample's map comes from the training that held it out. One with nothing to explain gets zeros."""
    trials = [Trial(experiment, name, fold, 0) for fold, repeat in experiment.trainings(name, None) if not repeat]
    indices = np.concatenate([trial.split.test for trial in trials]).tolist()
    files = {index: folder / f"{stem_to_write(experiment.samples, index)}.npy" for index in indices}
    if taken := next((file for file in files.values() if file.exists()), None):
        raise BadInput(f"{taken} exists, and isn't overwritten. Name an empty folder.")
    for trial in trials:
        for cut, weights in _maps(_as_judged(trial, manifest)):
            if weights is None:
                values = np.zeros(cut.count)
            elif experiment.task.needs_completing:  # its places are one model's tokens
                values = cut.pooled(weights, flat_as_zero=False)
            else:
                values = as_array(weights.squeeze())
            files[cut.index].parent.mkdir(parents=True, exist_ok=True)
            np.save(files[cut.index], values)
    return [files[index] for index in sorted(files)]


def _as_judged(trial: Trial, manifest: dict[str, Any]) -> TrainedModel:
    network = Network(trial)
    store = trial.experiment.store
    whose = [trial.variant.name, trial.fold]
    key = next((key for *owner, key in manifest["trainings"] if owner == whose), None)
    if key is None:
        raise BadInput(f"The run has no model {trial.variant.name!r} of fold {trial.fold}.")
    if trial.variant.pretrained:
        model = network.view(network.untrained(), trial.split, explainer=trial.explainer)
    elif state := store.read_state(MODEL, key):
        model = network.opened(state)
    else:
        raise BadInput(f"The store no longer has the model {trial.variant.name!r}. Run the study again.")
    for *owner, repeat, what, errors_key in manifest["measurements"]:
        if (owner, repeat, what) == (whose, 0, "errors"):
            _require_unchanged(model, store.read_arrays(errors_key) or {})
    return model


def _require_unchanged(model: TrainedModel, errors: Any) -> None:
    """The caller still holds the model, and may have trained it further."""
    if "outputs" not in errors:
        return
    stored = errors["outputs"][0]
    [now] = as_array(model.engine.intact_outputs(model.split.load(errors["outputs_of"][:1])[0]))
    if not are_alike(stored, now, SAME_OUTPUTS):
        raise BadInput("The model or its data has changed since the run, so the verdicts aren't about it. Run again.")


def _opened(experiment: Experiment, inputs: Any) -> Samples:
    """Read new inputs as the study's own are read. What replaces a removed feature still comes from the study's."""
    study = experiment.study
    task = copy.copy(experiment.task)
    task.groups = None
    if isinstance(study.data, FrameRows):
        if not is_frame(inputs):
            raise BadInput(f"The inputs are {describe(inputs)}. Give a DataFrame, as the study's data is.")
        data: Any = FrameRows(inputs, study.data.for_black_boxes, like=study.data)
    elif task.needs_completing:
        data = inputs
    else:
        data = [(_read(task, sample), None) for sample in _listed(inputs)]
    source = Source(data, study.seed, None, False, study, experiment.store, lambda _, compute: compute(), _silently)
    samples = task.open(source)
    samples.background = experiment.samples
    samples.classes = experiment.samples.classes
    if isinstance(samples, DatasetSamples) and isinstance(experiment.samples, DatasetSamples):
        samples.special_tokens = experiment.samples.special_tokens
    return samples


def _listed(inputs: Any) -> Sequence[Any]:
    is_one = isinstance(inputs, str | PathLike | dict) or not hasattr(inputs, "__len__")
    if is_one or not len(inputs):
        raise BadInput(
            f"`explain` takes a list of inputs, and got {describe(inputs)}. For one, write explain([input])."
        )
    return list(inputs)


def _read(task: Any, sample: Any) -> Any:
    is_a_file = isinstance(task, ImageClassification) and isinstance(sample, str | PathLike)
    return open_image(str(sample)) if is_a_file else sample


def _silently(done: int, total: int) -> None:
    """A few inputs need no progress line."""


def _maps(model: TrainedModel) -> Iterator[Map]:
    assert model.explainer
    split = model.split
    target = model.task.target
    for indices in model.engine.batches(split.test):
        inputs = split.load(indices)[0]
        model.task.features.require_fit(split.samples, indices[0], inputs)
        outputs = model.engine.intact_outputs(inputs)
        whys = split.samples.observations(indices, outputs).get("why_left_out", "")
        applies = target.applies(outputs).numpy() & (whys == "")
        cuts = []
        for cut, intact, is_explained in zip(split.cut(indices, inputs), outputs[:, None], applies, strict=True):
            if is_explained:
                cuts.append(replace(cut, intact=intact))
            else:
                yield cut, None
        if cuts:
            classes = torch.tensor(classes_of(target, cuts), device=split.device)
            mask = model.engine.maps(model.explainer, cuts, classes)
            yield from ((cut, row.reshape(cut.ids.shape)) for cut, row in zip(cuts, mask.values.cpu(), strict=True))
