"""Texts in a table, and as samples that know their words."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from faithfulness_tests.data.datasets import DatasetSamples
from faithfulness_tests.data.inputs import describe
from faithfulness_tests.data.labelled import Labelled, Labeller, groups_of
from faithfulness_tests.data.marked_columns import OF_TEXTS, marked_columns
from faithfulness_tests.data.tables import not_used, read_table
from faithfulness_tests.data.tokens import Encoded
from faithfulness_tests.problems import BadInput

SECOND = "text_pair"
SUMS = ("total", "totals", "grand total", "sum")


@dataclass(eq=False, kw_only=True)
class TextSamples(DatasetSamples):
    encode: Callable[..., Encoded]
    mask_token: int | None
    unknown_token: int | None
    fills: ClassVar[Mapping[str, int] | None] = {}

    def encoded(self, index: int) -> Encoded:
        return self.encode(*as_texts(self.read.data[int(index)][0]))

    def words(self, index: int) -> list[str] | None:
        return self.encoded(index).words


def read_texts(path: Path, labeller: Labeller) -> Labelled:
    """A sample is a pair if the table has a column `text_pair`."""
    table = read_table(path, ["text"], ["label", SECOND, *OF_TEXTS], has_prose=True)
    label_column = labeller.column_of(table)
    cells = [row.get(label_column) for row in table.rows]
    ends_in_a_sum = len(cells) > 1 and table.rows[-1]["text"].strip(" :").lower() in SUMS
    if ends_in_a_sum and cells[-1] not in cells[:-1]:
        raise BadInput(f"{table.origins[-1]} looks like a spreadsheet's sum, not a text. Remove it, or move it up.")
    labels, classes = labeller.of_table(path, table)
    texts: list[Any] = [row["text"] for row in table.rows]
    seconds = [row.get(SECOND, "") for row in table.rows]
    if any(seconds):
        if not all(seconds):
            raise BadInput(f"{table.origins[seconds.index('')]} has no {SECOND}. Give every row one, or none.")
        texts = list(zip(texts, seconds, strict=True))
    names = [origin.rpartition(", ")[2] for origin in table.origins]
    return Labelled(
        title=path.name,
        sources=texts,
        read=lambda text: text,
        labels=labels,
        classes=classes,
        origins=table.origins,
        groups=groups_of(table),
        names=names,
        caveats=not_used(table.unused("text", SECOND, label_column, *OF_TEXTS)),
        marked_columns=marked_columns(path, table, OF_TEXTS),
    )


def as_texts(given: Any) -> tuple[str, ...]:
    texts = (given,) if isinstance(given, str) else given
    is_one_or_two = isinstance(texts, tuple | list) and len(texts) in (1, 2)
    if not is_one_or_two or not all(isinstance(text, str) for text in texts):
        raise BadInput(f"its input is {describe(given)}, not a text or a pair of texts")
    return tuple(texts)
