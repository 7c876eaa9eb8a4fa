"""Texts in a table, and as samples that know their words."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from faithfulness_tests.data.datasets import DatasetSamples
from faithfulness_tests.data.inputs import describe
from faithfulness_tests.data.labelled import Labelled, Labeller, groups_of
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

    def encoded(self, index: int) -> Encoded:
        return self.encode(*as_texts(self.read.data[int(index)][0]))

    def words(self, index: int) -> list[str] | None:
        return self.encoded(index).words


def read_texts(path: Path, labeller: Labeller) -> Labelled:
    """A sample is a pair if the table has a column `text_pair`."""
    table = read_table(path, ["text"], ["label", SECOND], has_prose=True)
    cells = [row.get(labeller.column_of(table)) for row in table.rows]
    if cells[1:] and table.rows[-1]["text"].strip(" :").lower() in SUMS and cells[-1] not in cells[:-1]:
        raise BadInput(f"{table.origins[-1]} looks like a spreadsheet's sum, not a text. Remove it, or move it up.")
    labels, classes = labeller.of_table(path, table)
    texts: list[Any] = [row["text"] for row in table.rows]
    if any(seconds := [row.get(SECOND, "") for row in table.rows]):
        if not all(seconds):
            raise BadInput(f"{table.origins[seconds.index('')]} has no {SECOND}. Give every row one, or none.")
        texts = list(zip(texts, seconds, strict=True))
    names = [origin.rpartition(", ")[2] for origin in table.origins]
    found = Labelled(path.name, texts, lambda text: text, labels, classes, table.origins, groups_of(table), names)
    return replace(found, caveats=not_used(table.unused("text", SECOND, labeller.column_of(table))))


def as_texts(given: Any) -> tuple[str, ...]:
    texts = (given,) if isinstance(given, str) else given
    if not isinstance(texts, tuple | list) or len(texts) not in (1, 2) or not all(isinstance(t, str) for t in texts):
        raise BadInput(f"its input is {describe(given)}, not a text or a pair of texts")
    return tuple(texts)
