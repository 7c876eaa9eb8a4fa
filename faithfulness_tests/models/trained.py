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
    """A batch holds samples of one size, with what the model makes of them."""

    split: Split
    indices: np.ndarray
    inputs: Any
    targets: Any
    outputs: Tensor
    masks: dict[str, Mask]

    @property
    def values(self) -> Tensor:
        """This is the input that a site's mask is about."""
        return self.split.task.features.main.values(self.inputs)

    @property
    def names(self) -> list[str]:
        """These are the samples' names, such as their files'. `indices` are their places in the data."""
        return list(map(self.split.name_of, self.indices))

    def error(self, estimates: Tensor) -> np.ndarray:
        return self.split.task.errors(estimates, self.targets)

    def change(self, outputs: Tensor) -> np.ndarray:
        """Measure how far these outputs lie from the model's own."""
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
        """Return each held-out sample's error: with the learned masks, or with all replaced by a control."""
        if masks is None:
            return np.concatenate([batch.error(batch.outputs) for batch in self.batches()])
        require_known("control", masks, CONTROLS)
        generator = self.generator()

        def drawn(batch: Batch) -> np.ndarray:
            controls = {kind: CONTROLS[masks](mask, generator) for kind, mask in batch.masks.items()}
            return batch.error(self.predict(batch.inputs, controls)[0])

        mean_errors = []
        for batch in self.batches():
            draws = [drawn(batch) for _ in range(DRAWS)]
            mean_errors.append(np.mean(draws, axis=0))
        return np.concatenate(mean_errors)

    def batches(self, indices: np.ndarray | None = None) -> Iterator[Batch]:
        """Yield the held-out samples, or `indices`. A map explains what the target chooses, perhaps the true class."""
        split = self.split
        for batch in split.batches(split.test if indices is None else indices, self.engine.max_batch):
            inputs, targets = split.load(batch)
            outputs, masks = self._checked(inputs, {})
            explained = self.task.target.chosen(outputs, targets)
            yield Batch(split, batch, inputs, targets, outputs, masks | self.explain(inputs, explained, outputs, batch))

    def predict(self, inputs: Any, masks: Masks | None = None) -> Prediction:
        """Return the outputs with `masks` imposed, and the model's other masks."""
        outputs, site_masks = self._checked(inputs, masks or {})
        return outputs, site_masks | self.explain(inputs, self.task.target.chosen(outputs), outputs)

    def explain(
        self, inputs: Any, classes: Tensor, intact: Tensor, indices: Any = None, *, is_control: bool = False
    ) -> dict[str, Mask]:
        """Make the explainer's maps, if there is an explainer.

        `intact` are the outputs that set the target: the model's own, unless it `is_control`. `indices` are the
        samples' places in the data.
        """
        if not self.explainer:
            return {}
        pairs = zip(self.split.cut(indices, inputs), intact[:, None], strict=True)
        cuts = [replace(cut, intact=outputs) for cut, outputs in pairs]
        return {ATTRIBUTION: self.engine.maps(self.explainer, cuts, classes, is_control=is_control)}

    def layer_read(self) -> dict[str, str]:
        """Name the explainer's layer for the report, if it reads one."""
        layer = self.explainer and self.engine.layer_read(self.explainer)
        return {"layer": layer} if layer else {}

    def generator(self) -> torch.Generator:
        """It is seeded by the study and the fold, and is on the CPU, so that every device draws the same controls."""
        return torch.Generator().manual_seed(self.split.draw_seed)

    @torch.no_grad()
    def _checked(self, inputs: Any, masks: Masks) -> Prediction:
        outputs, site_masks = self.engine.with_masks(inputs, masks)
        tensors = [outputs, *(mask.values for mask in site_masks.values())]
        if not all(tensor.isfinite().all() for tensor in tensors):
            raise FloatingPointError(f"The model returns NaN or infinity{' with replaced masks' if masks else ''}.")
        for site in self.sites:
            if site.kind not in site_masks:
                continue
            lowest = site_masks[site.kind].values.min()
            if lowest < 0:
                raise site.is_wrong(
                    f"gives negative values, down to {lowest:.3g}. A mask is the weights themselves, not "
                    "logits: name the place after the softmax or sigmoid."
                )
        return outputs, site_masks


def joined(parts: Iterable[Mapping[str, Any]]) -> dict[str, np.ndarray]:
    """Join the batches' named arrays end to end."""
    columns = defaultdict(list)
    for part in parts:
        for name, values in part.items():
            columns[name].append(as_array(values) if isinstance(values, Tensor) else values)
    return {name: np.concatenate(values) for name, values in columns.items()}
