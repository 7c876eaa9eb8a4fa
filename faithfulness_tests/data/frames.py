"""A pandas DataFrame as rows of numbers, and such rows as a DataFrame again."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.data.inputs import as_array
from faithfulness_tests.problems import BadInput, listing, require_distinct

if TYPE_CHECKING:
    import pandas as pd

LABEL = "label"
EXACT = 2**53  # larger whole numbers don't fit a double


def is_frame(data: Any) -> bool:
    return hasattr(data, "iloc") and hasattr(data, "columns")


class FrameColumns:
    """It knows each column's type. A column that holds no numbers is a category, and has a code for each value."""

    def __init__(self, frame: pd.DataFrame, known: FrameColumns | None = None) -> None:
        """The values of the `known` columns keep their codes."""
        import pandas as pd

        self.keys = list(frame.columns)
        self.names = list(map(str, self.keys))
        require_distinct("columns", self.names)
        self.types = list(frame.dtypes)
        self.values: dict[int, pd.Index] = {}  # of each category, by its column's number
        for number, (_, column) in enumerate(frame.items()):
            if known and known.types[number].name == "category":
                self.values[number] = known.values[number]
                if unknown := sorted(map(repr, set(column.dropna()) - set(known.values[number]))):
                    raise BadInput(f"The column {self.names[number]} has no category {listing(unknown)}.")
            elif known and number in known.values:
                self.values[number] = known.values[number].append(pd.Index(column.dropna().tolist())).unique()
            elif isinstance(column.dtype, pd.CategoricalDtype):
                self.values[number] = column.cat.categories
            elif column.dtype == bool:
                self.values[number] = pd.Index([False, True])
            elif not _holds_numbers(column):
                self.values[number] = pd.Index(column.dropna().unique())
        if known:  # a new row's whole number may stand in a column of fractions, and get one as its filling
            self.types = [_wider(ours, theirs) for ours, theirs in zip(self.types, known.types, strict=True)]

    @property
    def texts(self) -> list[str]:
        """Name the columns whose codes are the suite's own, and mean nothing to a network."""
        return [self.names[number] for number in self.values if self.types[number].name not in ("category", "bool")]

    def encoded(self, frame: pd.DataFrame) -> np.ndarray:
        rows = np.empty(frame.shape)
        for number, (_, column) in enumerate(frame.items()):
            if number in self.values:
                codes = self.values[number].get_indexer(column)
                rows[:, number] = np.where(codes < 0, np.nan, codes)
            else:
                rows[:, number] = column.to_numpy(float, na_value=np.nan)
        return rows

    def decoded(self, rows: Tensor) -> pd.DataFrame:
        import pandas as pd

        columns = {}
        for number, numbers in enumerate(as_array(rows).T):
            column = pd.Series(numbers)
            if number in self.values:
                codes = np.nan_to_num(numbers, nan=-1).astype(int)
                column = pd.Series(pd.Categorical.from_codes(codes, self.values[number]))
            kind = self.types[number]
            lacks_room = isinstance(kind, np.dtype) and kind.kind in "iub" and column.isna().any()
            columns[self.keys[number]] = column if lacks_room else column.astype(kind)
        return pd.DataFrame(columns)

    def cell(self, number: int, value: float) -> str | None:
        """Return a category's value as text, or None for a number."""
        return str(self.values[number][int(value)]) if number in self.values and not np.isnan(value) else None

    def described(self) -> list[Any]:
        """Give what two frames with the same codes may still differ in."""
        return [self.names, list(map(str, self.types)), [list(map(repr, values)) for values in self.values.values()]]


class FrameRows:
    """This Dataset has a frame's rows. Its column `label` is no feature.

    Rows that are `for_black_boxes` keep double precision, so that they can become the frame's own values again.
    `classes` are the labels in the order of the model's outputs, if it says so.
    """

    def __init__(
        self, frame: pd.DataFrame, for_black_boxes: bool, classes: Sequence[Any] = (), like: FrameRows | None = None
    ) -> None:
        self.frame = frame
        self.for_black_boxes = for_black_boxes
        self.classes = list(classes)
        features = frame.drop(columns=LABEL, errors="ignore")
        if like:
            if lacking := [str(key) for key in like.columns.keys if key not in features]:
                raise BadInput(f"The rows lack these columns of the study's data: {listing(lacking)}.")
            features = features[like.columns.keys]
        if features.empty:
            raise BadInput("The DataFrame has no rows, or no column but `label`.")
        self.columns: FrameColumns = FrameColumns(features, like.columns if like else None)
        self.rows = torch.from_numpy(self.columns.encoded(features))
        self.labels = _labels(frame, self.classes) if LABEL in frame and not like else []

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[Tensor, Any]:
        dtype = torch.float64 if self.for_black_boxes else torch.get_default_dtype()
        return self.rows[index].to(dtype, copy=True), self.labels[index] if self.labels else None


def _holds_numbers(column: pd.Series) -> bool:
    return column.dtype.kind == "f" or (column.dtype.kind in "iu" and not (column.abs() > EXACT).any())


def _wider(new: Any, known: Any) -> Any:
    """Choose the study's type for new rows, unless it can't hold their values."""
    return new if new.kind == "f" and known.kind in "iu" else known


def _labels(frame: pd.DataFrame, classes: list[Any]) -> list[Any]:
    column = frame[LABEL]
    if column.isna().any():
        raise BadInput(f"Row {column.isna().argmax()} of the DataFrame has no label. Give every row one, or none.")
    labels = column.tolist()
    if not classes:
        return labels
    if unknown := sorted({repr(label) for label in labels if label not in classes}):
        raise BadInput(
            f"The labels {listing(unknown)} aren't among the model's classes: {listing(map(repr, classes))}."
        )
    return list(map(classes.index, labels))
