"""Texts in a table, and as samples that know their words."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from faithfulness_tests.data.datasets import DatasetSamples
from faithfulness_tests.data.inputs import largest
from faithfulness_tests.data.labelled import Labelled, groups_of, labels_of
from faithfulness_tests.data.tables import read_table
from faithfulness_tests.data.tokens import Encoded


@dataclass(eq=False, kw_only=True)
class TextSamples(DatasetSamples):
    encode: Callable[[str], Encoded]
    mask_token: int | None
    unknown_token: int | None

    def encoded(self, index: int) -> Encoded:
        return self.encode(self.read.data[int(index)][0])

    def words(self, index: int) -> list[str] | None:
        return self.encoded(index).words

    def blank_tokens(self, inputs: Any) -> Tensor | None:
        special = self.special_places(inputs)
        return None if self.mask_token is None or special is None else largest(inputs).where(special, self.mask_token)


def read_texts(path: Path, classes: Sequence[str] = ()) -> Labelled:
    table = read_table(path, ["text"], ["label"])
    labels, classes = labels_of(path, table, classes)
    texts, names = [row["text"] for row in table.rows], [origin.rpartition(", ")[2] for origin in table.origins]
    return Labelled(path.name, texts, str, labels, classes, table.origins, groups_of(table), names)
