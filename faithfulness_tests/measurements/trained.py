"""One variant on one fold: what the `trained_model` fixture gives, and what every probe is given."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from faithfulness_tests.problems import BadInput, require_known
from faithfulness_tests.saliency import sites as hooks
from faithfulness_tests.saliency.masks import CONTROLS, DRAWS, Mask
from faithfulness_tests.saliency.repeatable import same_draws
from faithfulness_tests.saliency.sites import Masks, Site
from faithfulness_tests.tasks.colour_constancy.angles import angular_error
from faithfulness_tests.tasks.splits import SequenceSplit


@dataclass(frozen=True)
class Batch:
    """Sequences of one length, with what the model makes of them."""

    indices: np.ndarray
    frames: Tensor
    illuminants: np.ndarray
    estimates: Tensor
    masks: dict[str, Mask]

    def error(self, estimates: Tensor) -> np.ndarray:
        return angular_error(as_array(estimates), self.illuminants)


class TrainedModel:
    variant = ""  # the fixture names it: variants that are one network share their jobs

    def __init__(
        self, model: nn.Module, split: SequenceSplit, sites: Mapping[str, str], losses: Sequence[float] = ()
    ) -> None:
        self.model, self.split, self.losses = model, split, losses
        self.sites = [Site.find(model, kind, name) for kind, name in sorted(sites.items())]

    @property
    def fold(self) -> int:
        return self.split.fold

    @property
    def repeat(self) -> int:
        return self.split.repeat

    def errors(self, masks: str | None = None) -> np.ndarray:
        """Each held-out sequence's angular error: with the learned masks, or with all replaced by a control."""
        if masks is None:
            return np.concatenate([batch.error(batch.estimates) for batch in self.batches()])
        require_known("control", masks, CONTROLS)
        generator = self.generator()

        def drawn(batch: Batch) -> np.ndarray:
            controls = {kind: CONTROLS[masks](mask, generator) for kind, mask in batch.masks.items()}
            return batch.error(self.predict(batch.frames, controls)[0])

        return np.concatenate([np.mean([drawn(batch) for _ in range(DRAWS)], axis=0) for batch in self.batches()])

    def batches(self, indices: np.ndarray | None = None) -> Iterator[Batch]:
        """The held-out sequences, unless `indices` names others."""
        split = self.split
        for batch in split.batches(split.test if indices is None else indices):
            frames = split.frames(batch)
            yield Batch(batch, frames, split.data.illuminants[batch], *self.predict(frames))

    @torch.no_grad()
    def predict(self, frames: Tensor, masks: Masks | None = None) -> tuple[Tensor, dict[str, Mask]]:
        """The estimates [N, 3] with `masks` imposed, and the model's own masks at the other sites."""
        estimates, own = self.run(frames, masks)
        if not all(values.isfinite().all() for values in (estimates, *(mask.values for mask in own.values()))):
            raise FloatingPointError(f"The model returns NaN or infinity{' with replaced masks' if masks else ''}.")
        for site in self.sites:
            if site.kind in own and (lowest := own[site.kind].values.min()) < 0:
                raise BadInput(
                    f"{site} gives negative values, down to {lowest:.3g}. A mask is the weights themselves, not "
                    "logits: name the module after the softmax or sigmoid."
                )
        return estimates, own

    def run(self, frames: Tensor, masks: Masks | None = None) -> tuple[Tensor, dict[str, Mask]]:
        """As `predict`, but unchecked and with gradients."""
        with nullcontext() if self.model.training else same_draws(self.split.draw_seed, frames.device):
            return hooks.run(self.model, self.sites, frames, masks or {})

    def generator(self) -> torch.Generator:
        """Seeded by the study and the fold, and on the CPU, so that every device draws the same controls."""
        return torch.Generator().manual_seed(self.split.draw_seed)


def as_array(values: Tensor) -> np.ndarray:
    return values.detach().cpu().double().numpy()


def joined(parts: Iterable[Mapping[str, Any]]) -> dict[str, np.ndarray]:
    """Each batch's named arrays, end to end."""
    columns = defaultdict(list)
    for part in parts:
        for name, values in part.items():
            columns[name].append(as_array(values) if isinstance(values, Tensor) else values)
    return {name: np.concatenate(values) for name, values in columns.items()}
