"""How alike a saliency's ranks stay when the model's layers are randomised, or its labels shuffled."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from faithfulness_tests.criteria.measurement import measurement
from faithfulness_tests.data.inputs import as_array
from faithfulness_tests.engine.scrambling import cascade, layers_top_down
from faithfulness_tests.models.trained import Batch, TrainedModel
from faithfulness_tests.sites.masks import DRAWS, Mask, permuted
from faithfulness_tests.sites.names import Site
from faithfulness_tests.statistics.ranks import known_mean, rank_similarity, similarity_where_marked
from faithfulness_tests.statistics.records import Ranks
from faithfulness_tests.words import ATTRIBUTION

STAGES = 4
CASCADES = 3
EXPLAINER_STAGES = 3  # of one cascade: an explainer is far dearer than a site
LARGE_MODEL = 5 * 10**6  # parameters, beyond which an explainer meets only the last stage


def ranks_by_layers(model: TrainedModel, batch: Batch) -> dict[str, Any]:
    result = _chance(batch, model.generator())
    for site in model.sites:
        layers = layers_top_down(model.model, partial(_until_site, model, site, batch.inputs))
        generator = model.generator()  # anew, so that every batch meets the same randomised networks
        curves: list[list[np.ndarray]] = []
        for _ in range(CASCADES):
            curve = [_similarity(batch, model, site.kind) for _ in cascade(model.model, layers, STAGES, generator)]
            curves.append(curve)
        result |= Ranks.stored(site.kind, similarity=known_mean(curves, axis=0).T)
    return result


def ranks_in_other(model: TrainedModel, batch: Batch, generator: torch.Generator, other: TrainedModel) -> dict:
    result = _chance(batch, generator)
    for kind in batch.masks:
        result |= Ranks.stored(kind, similarity=_similarity(batch, other, kind)[:, None])
    return result


@measurement("explainer's ranks", 1)
def explainer_ranks(
    model: TrainedModel, measured: np.ndarray, limit: str, other: TrainedModel | None = None
) -> dict[str, Any]:
    """Compare with `other`'s maps, or else a cascade's. Each map explains the class that the trained model's does."""
    seed = torch.initial_seed()
    rng = np.random.default_rng(model.split.entropy)

    def magnitudes(masks: dict[str, Mask]) -> np.ndarray:
        return np.abs(as_array(masks[ATTRIBUTION].values.flatten(1)))

    batches = list(model.batches(measured))
    learned = [magnitudes(batch.masks) for batch in batches]
    layers = layers_top_down(model.model, partial(_until_end, model, batches[0].inputs))
    is_large = sum(parameter.numel() for parameter in model.model.parameters()) > LARGE_MODEL
    generator = torch.Generator().manual_seed(seed)  # its own: all explainers meet the same networks

    def similarity(batch: Batch, before: np.ndarray) -> np.ndarray:
        explained = model.task.target.chosen(batch.outputs, batch.targets)
        after = (other or model).explain(batch.inputs, explained, batch.outputs, batch.indices, is_control=True)
        return similarity_where_marked(before, magnitudes(after))

    def all_similarities() -> np.ndarray:
        return np.concatenate(list(map(similarity, batches, learned)))

    if other:
        stages = [all_similarities()]
    else:
        stage_count = 1 if is_large else EXPLAINER_STAGES
        stages = [all_similarities() for _ in cascade(model.model, layers, stage_count, generator)]
    chance = np.concatenate([rank_similarity(maps, rng.permuted(maps, axis=1)) for maps in learned])
    result = {"ranked": np.concatenate([batch.indices for batch in batches]), "ranks_limit": limit}
    return result | model.layer_read() | Ranks.stored(ATTRIBUTION, chance=chance, similarity=np.stack(stages, axis=1))


def _until_site(model: TrainedModel, site: Site, inputs: Any, reached: Callable[[], None]) -> None:
    model.engine.at_only(site).with_masks(inputs, on_site=reached)


def _until_end(model: TrainedModel, inputs: Any, reached: Callable[[], None]) -> None:
    model.engine.forward(inputs)
    reached()


def _similarity(batch: Batch, model: TrainedModel, kind: str) -> np.ndarray:
    with torch.no_grad():  # not `predict`: a randomised model's output may be NaN, and is not needed
        return _between(batch.masks[kind], model.engine.with_masks(batch.inputs)[1][kind])


def _chance(batch: Batch, generator: torch.Generator) -> dict[str, Any]:
    """Over a few cells, unrelated masks correlate well above 0."""
    result: dict[str, Any] = {}
    for kind, mask in batch.masks.items():
        draws = [_between(mask, permuted(mask, generator)) for _ in range(DRAWS)]
        result |= Ranks.stored(kind, chance=np.mean(draws, axis=0))
    return result


def _between(learned: Mask, other: Mask) -> np.ndarray:
    """Compare layer by layer, and over the visible cells: padding is alike in any two masks."""
    by_layer = []
    for ours, theirs in zip(learned.by_layer(), other.by_layer(), strict=True):
        first = as_array(ours.merged().values)
        second = as_array(theirs.merged().values)
        seen = ours.visible.any(1).expand(len(first), -1).cpu().numpy()
        similarities: np.ndarray | list[np.ndarray]
        if seen.all():
            similarities = rank_similarity(first, second)
        else:
            samples = zip(first, second, seen, strict=True)
            similarities = [rank_similarity(a[:, kept], b[:, kept]) for a, b, kept in samples]
        by_layer.append(known_mean(similarities, axis=1))
    return known_mean(by_layer, axis=0)
