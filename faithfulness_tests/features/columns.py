"""The columns of a table's row."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.data.folds import MOST_FITTED, spread_over
from faithfulness_tests.data.inputs import as_array
from faithfulness_tests.data.samples import Samples
from faithfulness_tests.features.features import BlindMap, Cut, Features, View
from faithfulness_tests.problems import BadInput

ANOTHER_ROW = "another row's value"


class Columns(Features):
    """Cuts the last axis. A removed column takes its median over the data."""

    noun = "column"
    removals = ("median",)
    removes_whole_numbers = True

    def __init__(self, names: Sequence[str] = ()) -> None:
        if isinstance(names, str) or not hasattr(names, "__iter__"):
            raise BadInput(f'Columns({names!r}) needs a list of names. Write Columns(["age", "dose"]), or Columns().')
        self.column_names = list(map(str, names))

    def described(self, cut: Cut) -> str:
        return f"{cut.count} columns along its last axis"

    def why_unfit(self, values: Tensor) -> str | None:
        if self.column_names and values.shape[-1:] != (len(self.column_names),):
            return f"Columns has {len(self.column_names)} names for the last axis"
        return None if values.ndim else "Columns needs a last axis"

    def blind_maps(self, samples: Samples) -> Mapping[str, BlindMap]:
        def distance(cut: Cut) -> Tensor:
            median, spread = _typical(self, samples)
            return cut.gathered((cut.values.cpu() - median).abs() / spread)

        return {"distance from the median": distance}

    def ids(self, cut: Cut) -> Tensor:
        return torch.arange(cut.values.shape[-1]).view(*[1] * (cut.values.ndim - 1), -1)

    def other_removal(self, samples: Samples, how: str) -> str | None:
        return ANOTHER_ROW

    def filling(self, cut: Cut, how: str) -> Tensor:
        if how != ANOTHER_ROW:
            return _typical(self, cut.samples)[0].to(cut.values)
        rows = _rows(self, cut.samples)
        return rows[np.random.default_rng(cut.index or 0).integers(len(rows))].to(cut.values)

    def names(self, cut: Cut) -> list[str]:
        return self.column_names or [f"column {number}" for number in range(cut.count)]

    def views(self, cut: Cut, weights: Tensor, outline: Tensor | None = None) -> list[View]:
        means = cut.values.cpu().double().reshape(-1, cut.count).mean(0)
        cells = [f"{mean:.4g}" for mean in means.tolist()]
        return [{"form": "columns", "values": as_array(weights.flatten()), "names": self.names(cut), "cells": cells}]


@lru_cache(maxsize=8)
def _typical(columns: Columns, samples: Samples) -> tuple[Tensor, Tensor]:
    """Return each column's median, which is a value that it takes, and its standard deviation."""
    rows = _rows(columns, samples)
    return rows.median(0).values, rows.std(0, correction=0).clamp_min(1e-300)


@lru_cache(maxsize=8)
def _rows(columns: Columns, samples: Samples) -> Tensor:
    read = spread_over(np.flatnonzero(samples.sizes >= 0), MOST_FITTED)
    batches = [columns.values(samples.load(index, torch.device("cpu"))[0]) for index in read[:, None]]
    return torch.cat([values.reshape(-1, values.shape[-1]) for values in batches]).double()
