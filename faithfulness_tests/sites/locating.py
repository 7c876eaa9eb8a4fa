"""Where in the input a site's cells lie: as its name declares, or else as the model uses them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from faithfulness_tests.data.inputs import Forward, count_of
from faithfulness_tests.features.features import Features
from faithfulness_tests.sites.calls import Weights
from faithfulness_tests.sites.lending import prepared
from faithfulness_tests.sites.masks import Mask
from faithfulness_tests.sites.names import Site
from faithfulness_tests.sites.places import Places, traced_places
from faithfulness_tests.sites.taps import form_of, run
from faithfulness_tests.sites.tracing.trace import Trace, last_axis


def as_declared(site: Site, mask: Mask, shape: Sequence[int], features: Features) -> Places | None:
    """Return the places that the name "spatial" or "temporal" declares, for an input of that shape."""
    rank = len(shape)
    if form_of(site.kind, features) == "temporal":
        has_a_cell_per_frame = mask.values.shape[2] == shape[1] and not mask.layers
        return Places((1,), (shape[1],)) if has_a_cell_per_frame else None
    if mask.grid and features.axes == 3:
        is_volume = len(mask.sides) >= 3 and min(mask.sides[-3:]) > 1
        return Places(tuple(range(rank - 3, rank)), mask.sides[-3:]) if is_volume else None
    return Places((rank - 2, rank - 1), mask.grid) if mask.grid and rank > 2 else None


def as_used(
    site: Site, cells: int, model: nn.Module, inputs: Any, forward: Forward, features: Features
) -> Places | None:
    """Trace one pass to place a site that has so many `cells`. Each cell lies in the same place as what it weighs."""
    trace = Trace(features.values(inputs))
    count = count_of(inputs)
    calls: list[Weights] = []

    def mark(weights: Weights) -> Tensor:
        values = weights.values
        earlier = sum(call.values.numel() for call in calls) // count
        calls.append(weights)
        if values.shape[-1:] == (cells,) and values.numel() > count:
            return trace.marked(values, last_axis(values), cells)
        per_sample = values.numel() // count
        numbers = (torch.arange(values.numel()) % per_sample + earlier) % cells
        return trace.marked(values, numbers.view(values.shape), cells)

    traced = features.with_values(inputs, trace.values)
    with torch.no_grad(), prepared(model), trace:
        run(model, [site], traced, count, {}, forward, features=features, on_read=mark)
    places = traced_places(trace.weighed(list(range(len(calls)))), trace.sides)
    # Nobody draws an attention without its keys, but other weights are drawn as they come. `placement` judges that.
    if not places or all(call.is_attention for call in calls):
        return places
    return places.in_own_order()
