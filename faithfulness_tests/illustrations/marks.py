"""What the saliency marks: kinds of patch, or words, with their share among the most salient and among all."""

import json
from collections import Counter
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F

from faithfulness_tests.criteria.deletion.maps import Maps
from faithfulness_tests.criteria.deletion.scoring import by_salience, counts_removed
from faithfulness_tests.criteria.deletion.table import Source, table_of
from faithfulness_tests.criteria.measurement import measurement
from faithfulness_tests.experiments.trials import Trial
from faithfulness_tests.features.items import Items
from faithfulness_tests.features.patches import Patches
from faithfulness_tests.models.trained import TrainedModel
from faithfulness_tests.statistics.looks import LOOKS
from faithfulness_tests.store.store import Arrays

MOST_SALIENT = 0.1  # of each sample's features
CLUSTERS = 6
EXEMPLARS = 6
THUMBNAIL = 12
MOST_WORDS = 12


def _first_looks(trial: Trial) -> dict[str, Any]:
    """Take the maps of deletion's first looks. A site's come cheap, so it has more, and most if they are of words."""
    table = table_of(trial)
    is_text = trial.split.samples.words(trial.split.test[0]) is not None
    if trial.explainer:
        enough = LOOKS[0]
    elif is_text:
        enough = LOOKS[-1]
    else:
        enough = LOOKS[1]
    pieces = table.maps_jobs(Source(trial), table.looks_nearest(enough))
    return {"pieces": pieces, "picture": trial.study.task.picture}


@measurement("marks", 5, cost=0.2, given=_first_looks)
def marks(model: TrainedModel, pieces: list[Arrays]) -> dict[str, Any]:
    """`described` is JSON. It names the array that has some patches of each cluster."""
    result: dict[str, Any] = {}
    described: list[dict[str, Any]] = []
    maps = Maps(*pieces)
    for mask, axis in maps.axes.items():
        saliency = maps.values[mask]
        chosen = np.concatenate(
            [_most_salient(values, model.split.draw_seed, index) for index, values in saliency.items()]
        )
        description: dict[str, Any] = {"mask": mask, "samples": len(saliency), "fold": model.fold}
        split = model.split
        cuts = (split.cut([index], split.load(np.array([index]))[0], axis)[0] for index in saliency)
        first = next(cuts)
        if first.features.names(first):
            names = [name for cut in (first, *cuts) for name in cut.features.names(cut)]
            described.append(description | {"form": f"{first.features.noun}s", "rows": _commonest(names, chosen)})
            continue
        over_grid = isinstance(first.features, Patches) and first.features.axes == 2
        counts = first.features.counts if isinstance(first.features, Patches) else (1, 1)
        has_thumbnails = over_grid or type(first.features) is Items
        patches = _patches(model, list(saliency), counts) if has_thumbnails else None
        if patches is not None and len(patches) == len(chosen) >= CLUSTERS and chosen.any():
            name = f"array {len(result)}"
            rows, exemplars = _clusters(patches, chosen)
            result[name] = exemplars
            description["exemplars"] = name
            described.append(description | {"form": "patches" if over_grid else "frames", "rows": rows})
    return result | {"described": json.dumps(described)}


def _most_salient(values: np.ndarray, seed: int, index: int) -> np.ndarray:
    count = counts_removed(len(values), [MOST_SALIENT])[0]
    return np.isin(np.arange(len(values)), by_salience(values, seed, index)[:count])


def _commonest(words: list[str], chosen: np.ndarray) -> list[dict[str, Any]]:
    everywhere = Counter(words)
    salient = Counter(word for word, is_chosen in zip(words, chosen, strict=True) if is_chosen)
    return [
        {"name": word, "salient": count / salient.total(), "all": everywhere[word] / len(words)}
        for word, count in salient.most_common(MOST_WORDS)
    ]


def _patches(model: TrainedModel, indices: list[int], counts: tuple[int, ...]) -> np.ndarray | None:
    """Return a thumbnail of each feature, in the features' order: [features, side, side, 3]."""
    thumbnails = []
    for index in indices:
        pictures = model.split.pictures(model.split.load(np.array([index]))[0])
        if pictures is None:
            return None
        frames = torch.from_numpy(pictures).permute(0, 3, 1, 2).float()
        rows, columns = map(min, counts, frames.shape[2:])
        whole = F.interpolate(frames, (rows * THUMBNAIL, columns * THUMBNAIL), mode="area")
        cut = whole.view(-1, 3, rows, THUMBNAIL, columns, THUMBNAIL).permute(0, 2, 4, 3, 5, 1)
        thumbnails.append(cut.reshape(-1, THUMBNAIL, THUMBNAIL, 3).round().byte().numpy())
    return np.concatenate(thumbnails)


def _clusters(patches: np.ndarray, chosen: np.ndarray) -> tuple[list[dict[str, Any]], np.ndarray]:
    """Cluster all patches by colour and contrast, so that the clusters owe nothing to the saliency."""
    from skimage.color import rgb2lab
    from sklearn.cluster import KMeans

    colours = rgb2lab(patches.mean((1, 2))[None] / 255)[0]
    lightness = patches.mean(3) * (100 / 255)
    contrast = lightness.std((1, 2))
    detail = np.abs(np.diff(lightness, axis=1)).mean((1, 2))
    looks = np.column_stack([colours, 2 * contrast, 2 * detail])  # all in units of lightness
    cluster_count = min(CLUSTERS, len(np.unique(looks, axis=0)))
    kmeans = KMeans(cluster_count, n_init=1, random_state=0).fit(looks)
    distances = kmeans.transform(looks)
    salient_counts = np.bincount(kmeans.labels_[chosen], minlength=kmeans.n_clusters)
    rows: list[dict[str, Any]] = []
    exemplars: list[np.ndarray] = []
    for cluster in np.argsort(-salient_counts, kind="stable"):
        members = np.flatnonzero(kmeans.labels_ == cluster)
        typical = members[np.lexsort((distances[members, cluster], ~chosen[members]))]  # the salient ones first
        exemplars.append(np.concatenate(patches[np.resize(typical, EXEMPLARS)], axis=1))
        rows.append({"salient": float(chosen[members].sum() / chosen.sum()), "all": len(members) / len(patches)})
    return rows, np.stack(exemplars)
