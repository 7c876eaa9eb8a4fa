"""The outputs for the intact inputs, from which a sample's class is chosen, and its other class."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.criteria.measurement import measurement
from faithfulness_tests.experiments.trials import Trial
from faithfulness_tests.features.features import Cut
from faithfulness_tests.models.trained import TrainedModel
from faithfulness_tests.store.store import Arrays
from faithfulness_tests.targets.target import Target
from faithfulness_tests.tasks.splits import Split


@measurement("outputs", 2, cost=0.2, of_model=True)
def intact_outputs(model: TrainedModel, measured: np.ndarray, known: Arrays) -> dict[str, Any]:
    """Store each sample's outputs under its index. Those that are `known` from measuring the errors don't run again."""
    by_sample = known_outputs(known)
    if all(index in by_sample for index in measured):
        return {str(index): by_sample[index].astype(np.float32) for index in measured}
    arrays: dict[str, Any] = {}
    for indices in model.engine.batches(measured):
        outputs = model.engine.intact_outputs(model.split.load(indices)[0])
        arrays |= {str(index): output.numpy() for index, output in zip(indices, outputs, strict=True)}
    return arrays


def known_outputs(errors: Mapping[str, Any]) -> dict[int, np.ndarray]:
    """Return the outputs that were kept when the errors were measured, by sample."""
    return dict(zip(errors.get("outputs_of", ()), errors.get("outputs", ()), strict=True))


@measurement("samples in words", 1, cost=0.1, of_model=True, given=lambda trial: {"classes": class_names_of(trial)})
def samples_in_words(model: TrainedModel, measured: np.ndarray, intact: Arrays) -> dict[str, Any]:
    """Store each sample's chosen class, and its label and prediction as a reader sees them."""
    task = model.task
    samples = model.split.samples
    columns: dict[str, list[Any]] = {"class": [], "label": [], "prediction": []}
    for index in measured[:, None]:
        output = torch.from_numpy(intact[str(index[0])])
        labels = samples.targets(index)
        is_labelled = isinstance(labels, Tensor) and not task.is_unlabelled(labels)
        columns["class"].append(int(task.target.chosen(output[None])))
        columns["label"].append(task.scorer.label_in_words(samples, labels[0]) if is_labelled else "")
        columns["prediction"].append(task.target.prediction_in_words(samples, output))
    return columns


def class_names_of(trial: Trial) -> np.ndarray:
    return np.array(trial.split.samples.classes, dtype=str)


def cuts_of(split: Split, indices: np.ndarray, intact: Arrays, axis: int | None = None) -> list[Cut]:
    """Cut the samples of one batch, and give each its stored outputs."""
    cuts = split.cut(indices, split.load(indices)[0], axis)
    return [replace(cut, intact=torch.from_numpy(intact[str(cut.index)])[None]) for cut in cuts]


def with_other_classes(split: Split, cuts: Sequence[Cut], first_intact: Sequence[Arrays]) -> list[Cut]:
    """Give each cut its other class, drawn from those of the first look's samples, whose outputs are `first_intact`."""
    target = split.task.target
    first_classes = np.array([int(target.chosen(output[None])) for output in outputs_in(first_intact)])
    with_classes = []
    for cut, chosen in zip(cuts, classes_of(target, cuts), strict=True):
        assert cut.intact is not None
        count = count_of_scores(target, cut.intact[0])
        other = other_class(chosen, count, first_classes, [split.draw_seed, cut.index])
        with_classes.append(replace(cut, other_class=other))
    return with_classes


def outputs_in(pieces: Iterable[Arrays]) -> list[Tensor]:
    return [torch.from_numpy(output) for piece in pieces for output in piece.values()]


def classes_of(target: Target, cuts: Sequence[Cut]) -> list[int]:
    return [int(target.chosen(cut.intact)) for cut in cuts if cut.intact is not None]


def count_of_scores(target: Target, output: Tensor) -> int:
    return target.scores(output[None], output[None]).shape[1]


def other_class(chosen: int, count: int, predicted: np.ndarray, seed: list[int]) -> int:
    """Draw another class among those `predicted` for other samples, or else among all. With one output, it is that."""
    rng = np.random.default_rng(seed)
    others = np.sort(predicted[(predicted != chosen) & (predicted < count)])
    if len(others):
        return int(rng.choice(others))
    return (chosen + int(rng.integers(1, max(count, 2)))) % count
