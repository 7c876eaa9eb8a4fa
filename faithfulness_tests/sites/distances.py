"""How different two masks are."""

import math

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.data.inputs import as_array, precise
from faithfulness_tests.sites.masks import Mask


def js_divergence(a: Mask, b: Mask) -> Tensor:
    """Return the Jensen–Shannon divergence, base 2, of each row [N, rows]. A row of zeros counts as uniform."""
    p = _normalised(a)
    q = _normalised(b)
    middle = (p + q) / 2
    both_ways = (p * (p / middle).log() + q * (q / middle).log()).sum(2)
    return (both_ways / (2 * math.log(2))).clamp(0, 1)


def js_distance(a: Mask, b: Mask) -> Tensor:
    """Return the deciding measure [N]: the divergence's root, averaged over the rows."""
    distances = js_divergence(a, b).clamp_min(1e-24).sqrt()  # the root of 0 has no finite gradient
    counted = a.visible.any(2)
    return (distances * counted).sum(1) / counted.sum(1).clamp_min(1)


def published_measures(a: Mask, b: Mask) -> dict[str, np.ndarray]:
    """Return the measures of Rizzo et al., per sample. They are reported, and never decide."""
    if a.grid is None:
        return {"js_divergence": as_array(js_divergence(a, b).mean(1))}
    from skimage.metrics import structural_similarity

    x = _scaled_to_peak(a)
    y = _scaled_to_peak(b)
    likelihood = y.clip(1e-7, 1 - 1e-7)
    parts = {
        "cross_entropy": -(x * np.log(likelihood) + (1 - x) * np.log1p(-likelihood)).sum(2).mean(1),
        "soft_iou": (np.minimum(x, y).sum(2) / np.maximum(np.maximum(x, y).sum(2), 1e-30)).mean(1),
    }
    shortest = min(a.grid)
    window = min(7, shortest - 1 + shortest % 2)  # SSIM needs an odd window within the mask
    if window >= 3:
        pairs = zip(x.reshape(len(x), -1, *a.grid), y.reshape(len(y), -1, *a.grid), strict=True)
        options = {"win_size": window, "data_range": 1.0, "channel_axis": 0}
        parts["ssim"] = np.array([structural_similarity(first, second, **options) for first, second in pairs])
    return parts | {"sum": np.sum(list(parts.values()), axis=0)}


def _scaled_to_peak(mask: Mask) -> np.ndarray:
    values = as_array(mask.values)
    return values / np.maximum(values.max(2, keepdims=True), 1e-30)


def _normalised(mask: Mask) -> Tensor:
    values = precise(mask.movable)
    tiny = 1e-60 if values.dtype == torch.float64 else 1e-15  # its square must not round to 0
    values = values + tiny * precise(mask.visible) + tiny**2
    return values / values.sum(2, keepdim=True)
