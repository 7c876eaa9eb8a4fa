"""One variant on one fold: what the `trained_model` fixture gives, and what every measurement is given."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.data.inputs import as_array
from faithfulness_tests.engine.engine import Engine, Prediction
from faithfulness_tests.explainers.explainer import Explainer
from faithfulness_tests.problems import require_known
from faithfulness_tests.sites.masks import CONTROLS, DRAWS, Mask
from faithfulness_tests.sites.taps import Masks
from faithfulness_tests.tasks.splits import Split
from faithfulness_tests.words import ATTRIBUTION


@dataclass(frozen=True)
class Batch:
    """Samples of one size, with what the model makes of them."""

    split: Split
    indices: np.ndarray
    inputs: Any
    targets: Any
    outputs: Tensor
    masks: dict[str, Mask]

    @property
    def values(self) -> Tensor:
        """The input that a site's mask is about."""
        return self.split.task.features.main.values(self.inputs)

    @property
    def names(self) -> list[str]:
        """Of the samples, such as their files'. `indices` are their places in the data."""
        return list(map(self.split.name_of, self.indices))

    def error(self, estimates: Tensor) -> np.ndarray:
        return self.split.task.errors(estimates, self.targets)

    def change(self, outputs: Tensor) -> np.ndarray:
        """How far these lie from the model's own."""
        return self.split.task.target.distances(outputs, self.outputs)


class TrainedModel:
    variant = ""  # the fixture names it: variants that are one network share their jobs

    def __init__(self, engine: Engine, losses: Sequence[float] = (), explainer: Explainer | None = None) -> None:
        self.engine = engine
        self.losses = losses
        self.explainer = explainer
        self.model = engine.model
        self.sites = engine.sites
        self.split = engine.split
        self.task = engine.task
        self.fold = engine.split.fold
        self.repeat = engine.split.repeat

    def errors(self, masks: str | None = None) -> np.ndarray:
        """Each held-out sample's error: with the learned masks, or with all replaced by a control."""
        if masks is None:
            return np.concatenate([batch.error(batch.outputs) for batch in self.batches()])
        require_known("control", masks, CONTROLS)
        generator = self.generator()

        def drawn(batch: Batch) -> np.ndarray:
            controls = {kind: CONTROLS[masks](mask, generator) for kind, mask in batch.masks.items()}
            return batch.error(self.predict(batch.inputs, controls)[0])

        return np.concatenate([np.mean([drawn(batch) for _ in range(DRAWS)], axis=0) for batch in self.batches()])

    def batches(self, indices: np.ndarray | None = None) -> Iterator[Batch]:
        """The held-out samples, or `indices`. A map explains what the target chooses, perhaps the true class."""
        split = self.split
        for batch in split.batches(split.test if indices is None else indices, self.engine.max_batch):
            inputs, targets = split.load(batch)
            outputs, masks = self._checked(inputs, {})
            explained = self.task.target.chosen(outputs, targets)
            yield Batch(split, batch, inputs, targets, outputs, masks | self.explain(inputs, explained, outputs, batch))

    def predict(self, inputs: Any, masks: Masks | None = None) -> Prediction:
        """The outputs with `masks` imposed, and the model's other masks."""
        outputs, own = self._checked(inputs, masks or {})
        return outputs, own | self.explain(inputs, self.task.target.chosen(outputs), outputs)

    def explain(
        self, inputs: Any, classes: Tensor, intact: Tensor, indices: Any = None, *, is_control: bool = False
    ) -> dict[str, Mask]:
        """`intact` are the outputs that set the target: its own, unless it `is_control`. `indices` are the samples'."""
        if not self.explainer:
            return {}
        pairs = zip(self.split.cut(indices, inputs), intact[:, None], strict=True)
        cuts = [replace(cut, intact=outputs) for cut, outputs in pairs]
        return {ATTRIBUTION: self.engine.maps(self.explainer, cuts, classes, is_control=is_control)}

    def layer_read(self) -> dict[str, str]:
        """For the report, if the explainer reads one."""
        layer = self.explainer and self.engine.layer_read(self.explainer)
        return {"layer": layer} if layer else {}

    def generator(self) -> torch.Generator:
        """Seeded by the study and the fold, and on the CPU, so that every device draws the same controls."""
        return torch.Generator().manual_seed(self.split.draw_seed)

    @torch.no_grad()
    def _checked(self, inputs: Any, masks: Masks) -> Prediction:
        outputs, own = self.engine.with_masks(inputs, masks)
        if not all(values.isfinite().all() for values in (outputs, *(mask.values for mask in own.values()))):
            raise FloatingPointError(f"The model returns NaN or infinity{' with replaced masks' if masks else ''}.")
        for site in self.sites:
            if site.kind in own and (lowest := own[site.kind].values.min()) < 0:
                raise site.is_wrong(
                    f"gives negative values, down to {lowest:.3g}. A mask is the weights themselves, not "
                    "logits: name the place after the softmax or sigmoid."
                )
        return outputs, own


def joined(parts: Iterable[Mapping[str, Any]]) -> dict[str, np.ndarray]:
    """Each batch's named arrays, end to end."""
    columns = defaultdict(list)
    for part in parts:
        for name, values in part.items():
            columns[name].append(as_array(values) if isinstance(values, Tensor) else values)
    return {name: np.concatenate(values) for name, values in columns.items()}
