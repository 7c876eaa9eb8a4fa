"""The columns of a table's row."""

from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.data.folds import MOST_FITTED, spread_over
from faithfulness_tests.data.inputs import as_array
from faithfulness_tests.data.samples import Samples
from faithfulness_tests.features.features import BlindMap, Cut, Features, View
from faithfulness_tests.problems import BadInput, listing, require_known, require_list

ANOTHER_ROW = "another row's value"
FEWEST_ROWS = 12  # from which one-hot columns are told. In fewer, two others might be opposite by chance


class Survey(NamedTuple):
    """It holds what the data says about each column."""

    rows: Tensor
    ids: Tensor  # its feature
    is_category: Tensor
    typical: Tensor  # a value that it takes
    spread: Tensor


class Columns(Features):
    """Cuts the last axis. A removed number takes its median over the data, and a removed category the commonest.

    Each entry of `categories` is a column that holds a category's code, or a list of columns that encode one together.
    """

    noun = "column"
    removals = ("median",)
    removes_whole_numbers = True
    takes_missing_values = True
    categories: Sequence[Sequence[int]] = ()

    def __init__(self, names: Sequence[str] = (), categories: Sequence[str | Sequence[str]] = ()) -> None:
        if isinstance(names, str) or not hasattr(names, "__iter__"):
            raise BadInput(f'Columns({names!r}) needs a list of names. Write Columns(["age", "dose"]), or Columns().')
        self.column_names = list(map(str, names))
        if require_list("categories", categories):  # or no attribute is set, so that stored keys hold
            self.categories = [self._numbers_of(entry) for entry in categories]
            numbers = [number for group in self.categories for number in group]
            if len(set(numbers)) < len(numbers):
                raise BadInput(f"`categories` names a column twice: {categories!r}.")

    def described(self, cut: Cut) -> str:
        text = f"{cut.values.shape[-1]} columns along its last axis"
        joined = [name for name, size in zip(self.names(cut), cut.ids.flatten().bincount(), strict=True) if size > 1]
        return f"{text}. Those of one category go together: {listing(joined)}" if joined else text

    def why_unfit(self, values: Tensor) -> str | None:
        if self.column_names and values.shape[-1:] != (len(self.column_names),):
            return f"Columns has {len(self.column_names)} names for the last axis"
        return None if values.ndim else "Columns needs a last axis"

    def require_fit(self, samples: Samples, index: int, inputs: Any) -> None:
        if samples.columns and self.column_names and self.column_names != samples.columns.names:
            raise BadInput(
                f"The DataFrame's columns are {listing(samples.columns.names)}. Give Columns those, in that order, or "
                "none."
            )
        super().require_fit(samples, index, inputs)

    def columns_of(self, samples: Samples) -> list[str]:
        """List the columns' names, if they have any."""
        return samples.columns.names if samples.columns else self.column_names

    def blind_maps(self, samples: Samples) -> Mapping[str, BlindMap]:
        def distance(cut: Cut) -> Tensor:
            survey = _survey(self, samples)
            gaps = (cut.values.cpu() - survey.typical).abs().nan_to_num()
            return cut.gathered((gaps / survey.spread).where(~survey.is_category, gaps.sign()))

        return {"distance from the median": distance}

    def ids(self, cut: Cut) -> Tensor:
        return _survey(self, cut.samples).ids.view(*[1] * (cut.values.ndim - 1), -1)

    def other_removal(self, samples: Samples, how: str) -> str | None:
        return ANOTHER_ROW

    def filling(self, cut: Cut, how: str) -> Tensor:
        survey = _survey(self, cut.samples)
        if how != ANOTHER_ROW:
            return survey.typical.to(cut.values)
        return survey.rows[np.random.default_rng(cut.index or 0).integers(len(survey.rows))].to(cut.values)

    def ranges(self, cut: Cut) -> Tensor | None:
        survey = _survey(self, cut.samples)
        known = survey.rows.where(~survey.rows.isnan(), survey.typical)
        return (known.amax(0) - known.amin(0)).nan_to_num().to(cut.values)

    def names(self, cut: Cut) -> list[str]:
        ids = cut.ids.flatten().tolist()
        members: list[list[str]] = [[] for _ in range(cut.count)]
        columns = self.columns_of(cut.samples)
        for number, feature in enumerate(ids):
            members[feature].append(columns[number] if columns else f"column {number}")
        return [" / ".join(names) for names in members]

    def named(self, cut: Cut, names: Collection[str]) -> np.ndarray:
        features = cut.ids.flatten().numpy()[[name in names for name in self.columns_of(cut.samples)]]
        return np.isin(np.arange(cut.count), features)

    def views(self, cut: Cut, weights: Tensor, outline: Tensor | None = None) -> list[View]:
        means = as_array(cut.values).reshape(-1, cut.values.shape[-1]).mean(0)
        ids = cut.ids.flatten().numpy()
        texts = np.array([_cell(cut.samples, number, mean) for number, mean in enumerate(means)])
        cells = [" / ".join(texts[ids == feature]) for feature in range(cut.count)]
        values = cut.pooled(weights, flat_as_zero=False)
        return [{"form": "columns", "values": values, "names": self.names(cut), "cells": cells}]

    def _numbers_of(self, entry: str | Sequence[str]) -> list[int]:
        if not self.column_names:
            raise BadInput("`categories` goes by the columns' names. Write Columns(names, categories=[...]).")
        names = list(entry) if isinstance(entry, list | tuple) else [entry]
        for name in names:
            require_known("column", str(name), self.column_names)
        return [self.column_names.index(str(name)) for name in names]


def _cell(samples: Samples, number: int, value: float) -> str:
    category = samples.columns.cell(number, value) if samples.columns else None
    return category or ("missing" if np.isnan(value) else f"{value:.4g}")


@lru_cache(maxsize=8)
def _survey(columns: Columns, samples: Samples) -> Survey:
    """In a tensor of whole numbers every column is a category, since that is what an embedding takes."""
    samples = samples.background or samples
    read = spread_over(np.flatnonzero(samples.sizes >= 0), MOST_FITTED)
    batches = [columns.values(samples.load(index, torch.device("cpu"))[0]) for index in read[:, None]]
    rows = torch.cat([values.reshape(-1, values.shape[-1]) for values in batches]).double()
    width = rows.shape[1]

    categories = [list(group) for group in columns.categories]
    for group in _one_hot_groups(rows):
        if not any(number in stated for stated in categories for number in group):
            categories.append(group)
    coded = [] if batches[0].is_floating_point() else list(range(width))
    if samples.columns:
        coded = list(samples.columns.values)
    categories += [[number] for number in coded if not any(number in group for group in categories)]

    typical = rows.nanmedian(0).values
    leaders = torch.arange(width)
    is_category = torch.zeros(width, dtype=torch.bool)
    for group in categories:
        complete = rows[:, group][~rows[:, group].isnan().any(1)]
        if len(complete):
            kinds, counts = complete.unique(dim=0, return_counts=True)
            typical[group] = kinds[counts.argmax()]
        leaders[group] = min(group)
        is_category[group] = True
    spread = (rows - rows.nanmean(0)).square().nanmean(0).sqrt().nan_to_num().clamp_min(1e-300)
    return Survey(rows, leaders.unique(return_inverse=True)[1], is_category, typical, spread)


def _one_hot_groups(rows: Tensor) -> list[list[int]]:
    """Find neighbouring columns of two values each, of which exactly one is high in every row."""
    if len(rows) < FEWEST_ROWS:
        return []
    lowest = rows.amin(0)
    is_high = rows > lowest
    has_two_values = ((rows == lowest) | (rows == rows.amax(0))).all(0)
    groups: list[list[int]] = []
    start = 0
    while start < rows.shape[1]:
        end = start
        highs = torch.zeros(len(rows))
        while end < rows.shape[1] and has_two_values[end] and highs.min() == 0 and highs.max() <= 1:
            highs += is_high[:, end]
            end += 1
        is_group = bool((highs == 1).all() and is_high[:, start].any())
        if is_group:
            groups.append(list(range(start, end)))
        start = end if is_group else start + 1
    return groups
