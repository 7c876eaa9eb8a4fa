"""One variant on one fold: what the `trained_model` fixture gives, and what every measurement is given."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from faithfulness_tests.data.inputs import Forward, as_array, count_of, of_samples, tensors_in
from faithfulness_tests.features.features import Cut
from faithfulness_tests.problems import BadInput, NotApplicable, listing, require_known
from faithfulness_tests.saliency import site_places
from faithfulness_tests.saliency import sites as hooks
from faithfulness_tests.saliency.explainers import Explainer
from faithfulness_tests.saliency.masks import CONTROLS, DRAWS, Mask
from faithfulness_tests.saliency.places import Places, with_tokens_hidden
from faithfulness_tests.saliency.site_names import Site
from faithfulness_tests.saliency.sites import Masks
from faithfulness_tests.statistics.words import ATTRIBUTION
from faithfulness_tests.store.seeds import same_draws
from faithfulness_tests.store.users_code import Once
from faithfulness_tests.tasks.splits import Split

Prediction = tuple[Tensor, dict[str, Mask]]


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

    def __init__(
        self,
        model: nn.Module,
        split: Split,
        sites: Mapping[str, str],
        losses: Sequence[float] = (),
        explainer: Explainer | None = None,
        forward: Forward | None = None,
        max_batch: int = sys.maxsize,
        layouts: dict[Any, Any] | None = None,
        once: Once = lambda name, compute: compute(),
    ) -> None:
        self.once = once  # shares what these weights give among all of a run's jobs
        self.layouts = {} if layouts is None else layouts  # what tracing has found out about such a network
        self.model, self.split, self.task, self.losses, self.explainer = model, split, split.task, losses, explainer
        self.fold, self.repeat, self.max_batch = split.fold, split.repeat, max_batch
        self.call = forward or split.samples.forward
        self.sites = [] if explainer else [Site.find(model, kind, name) for kind, name in sorted(sites.items())]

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
        for batch in split.batches(split.test if indices is None else indices, self.max_batch):
            inputs, targets = split.load(batch)
            outputs, masks = self._checked(inputs, {})
            explained = self.task.target.chosen(outputs, targets)
            yield Batch(split, batch, inputs, targets, outputs, masks | self.explain(inputs, explained, outputs, batch))

    def predict(self, inputs: Any, masks: Masks | None = None) -> Prediction:
        """The outputs with `masks` imposed, and the model's other masks."""
        outputs, own = self._checked(inputs, masks or {})
        return outputs, own | self.explain(inputs, self.task.target.chosen(outputs), outputs)

    def run(self, inputs: Any, masks: Masks | None = None, on_site: Callable[[], object] = lambda: None) -> Prediction:
        """As `predict`, but unchecked, with gradients, and without an explainer's map."""
        for kind in masks or ():
            require_known("mask to impose", kind, [site.kind for site in self.sites])
        outputs, own, features = [], [], self.task.features.main
        for rows, part, count in self._calls(inputs):
            imposed = {kind: mask.of_samples(rows) for kind, mask in (masks or {}).items()}
            with nullcontext() if self.model.training else same_draws(self.split.draw_seed, self.split.device):
                returned, read = hooks.run(self.model, self.sites, part, count, imposed, self.call, on_site, features)
            outputs.append(self.task.outputs(returned, count))
            own.append(read)
        joined = {kind: Mask.joined([read[kind] for read in own]) for kind in own[0]}
        return torch.cat(outputs), {kind: self._with_tokens_hidden(kind, mask, inputs) for kind, mask in joined.items()}

    def forward(self, inputs: Any) -> Tensor:
        """The outputs alone, with no hook in the model."""
        outputs = [self.task.outputs(self.call(self.model, part), count) for _, part, count in self._calls(inputs)]
        return torch.cat(outputs) if len(outputs) > 1 else outputs[0]

    def explain(
        self, inputs: Any, classes: Tensor, intact: Tensor, indices: Any = None, *, is_control: bool = False
    ) -> dict[str, Mask]:
        """`intact` are the outputs that set the target: its own, unless it `is_control`. `indices` are the samples'."""
        if not self.explainer:
            return {}
        cuts = self.split.cut(indices, inputs)
        if self.task.target.reads_intact:
            cuts = [replace(cut, intact=own) for cut, own in zip(cuts, intact[:, None], strict=True)]
        try:
            return {ATTRIBUTION: self._map(inputs, classes, cuts, None if is_control else intact)}
        except (BadInput, NotApplicable):
            raise
        except Exception as error:
            if indices is not None:
                error.add_note(f"It was explaining {self._culprits(classes, cuts)}.")
            raise

    def layer_read(self) -> dict[str, str]:
        """For the report, if the explainer reads one."""
        first = self.split.test[:1]
        layer = self.explainer and self.explainer.layer_read(self, *self.split.cut(first, self.split.load(first)[0]))
        return {"layer": layer} if layer else {}

    def places_of(self, kind: str, mask: Mask, inputs: Any) -> Places | None:
        """Where in the inputs a site's cells lie."""
        features, mask = self.task.features.main, mask.on_one_grid()
        shape, [site] = features.values(inputs).shape, [site for site in self.sites if site.kind == kind]
        declared = site_places.as_declared(site, mask, shape, features)
        if declared or mask.grid or mask.layers or mask.in_windows:
            return declared
        cells = mask.values.shape[2]
        key = site.name, kind, cells, tuple(each.shape[1:] for each in tensors_in(inputs))
        if key not in self.layouts:
            with same_draws(self.split.draw_seed, self.split.device):
                first = next(self._calls(inputs))[1]
                self.layouts[key] = site_places.as_used(site, cells, self.model, first, self.call, features)
        return self.layouts[key]

    def generator(self) -> torch.Generator:
        """Seeded by the study and the fold, and on the CPU, so that every device draws the same controls."""
        return torch.Generator().manual_seed(self.split.draw_seed)

    def _map(self, inputs: Any, classes: Tensor, cuts: list[Cut], own: Tensor | None = None) -> Mask:
        assert self.explainer
        with same_draws(self.split.draw_seed, self.split.device):  # or noise would pass as a change in the map
            return self.explainer.explain(self, inputs, classes, cuts, own)

    def _culprits(self, classes: Tensor, cuts: list[Cut]) -> str:
        """The first sample of a batch on which the explainer also fails alone, or else the batch."""
        for cut, own in zip(cuts, classes[:, None], strict=True) if len(cuts) > 1 else ():
            try:
                self._map(cut.inputs, own, [cut])
            except Exception:
                return self.split.name_of(cut.index)
        return listing(self.split.name_of(cut.index) for cut in cuts)

    def _calls(self, inputs: Any) -> Iterator[tuple[slice, Any, int]]:
        """The samples of each call that the model can take: which they are, their inputs, and how many."""
        count = count_of(inputs)
        for start in range(0, count, self.max_batch):
            rows = slice(start, min(start + self.max_batch, count))
            yield rows, inputs if count <= self.max_batch else of_samples(inputs, rows), rows.stop - start

    def _with_tokens_hidden(self, kind: str, mask: Mask, inputs: Any) -> Mask:
        if mask.grid or mask.layers or not tensors_in(inputs):
            return mask
        return with_tokens_hidden(mask, self.places_of(kind, mask, inputs), self.split.samples.special_places(inputs))

    @torch.no_grad()
    def _checked(self, inputs: Any, masks: Masks) -> Prediction:
        outputs, own = self.run(inputs, masks)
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
