"""What a user's own training loop is given."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.data import Dataset

from faithfulness_tests.data.inputs import count_of
from faithfulness_tests.data.samples import Samples
from faithfulness_tests.models.trained import TrainedModel
from faithfulness_tests.sites import taps
from faithfulness_tests.sites.taps import NotImposed


class TrainingSamples(Dataset[tuple[Any, Any]]):
    """It serves the training samples on the CPU, and in the data's order."""

    def __init__(self, samples: Samples, indices: np.ndarray, labels_from: np.ndarray) -> None:
        order = np.argsort(indices)
        self._samples = samples
        self._indices = indices[order]
        self._labels_from = labels_from[order]

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, position: int) -> tuple[Any, Any]:
        index = self._indices[position]
        labelled_as = self._labels_from[position]
        inputs, target = self._samples.one(index)
        if labelled_as != index:
            target = self._samples.one(labelled_as)[1]
        return inputs, target


@contextmanager
def plain_dataset(model: TrainedModel, labels_from: np.ndarray | None = None) -> Iterator[TrainingSamples]:
    split = model.split
    yield TrainingSamples(split.samples, split.train, split.train if labels_from is None else labels_from)


@contextmanager
def guided_dataset(twin: TrainedModel, guide: TrainedModel) -> Iterator[TrainingSamples]:
    """Within it, each call of the twin runs the guide on the same arguments, and imposes its masks."""
    plain = twin.model.forward
    passes = 0

    def run(model: TrainedModel, function: Callable[..., Any], arguments: Any, masks: taps.Masks) -> Any:
        def forward(_: nn.Module, given: Any) -> Any:
            return function(*given[0], **given[1])

        count = 1 if model.engine.max_batch == 1 else count_of(arguments)
        return taps.run(model.model, model.sites, arguments, count, masks, forward, features=model.task.features.main)

    def guided(*args: Any, **kwargs: Any) -> Any:
        nonlocal passes
        modes = {module: module.training for module in twin.model.modules()}
        with torch.no_grad():
            guide_masks = run(guide, guide.model, (args, kwargs), {})[1]
            twin.model.eval()  # so that this pass leaves no trace in the training
            twin_masks = run(twin, plain, (args, kwargs), {})[1]
        for module, mode in modes.items():
            module.training = mode
        passes += 1
        imposed = {kind: mask.like(twin_masks[kind]) for kind, mask in guide_masks.items()}
        return run(twin, plain, (args, kwargs), imposed)[0]

    twin.model.forward = guided
    try:
        with plain_dataset(twin) as dataset:
            yield dataset
    finally:
        del twin.model.forward
    if not passes:
        raise NotImposed("`train` never called the twin or its `forward`, so the model's masks could not be imposed.")
