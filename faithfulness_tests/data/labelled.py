"""Data in files: what each sample is, and its label."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from faithfulness_tests.data.folders import folded
from faithfulness_tests.data.folds import linked
from faithfulness_tests.data.tables import Table, stated_groups
from faithfulness_tests.problems import BadInput, listing, require_known

UNLABELLED, NO_LABEL = -1, "(no label)"  # in place of a class, and of any other label
NUMBER = re.compile(r"[-+]?\d+(?:[.,]\d+)?(?:e[-+]?\d+)?", re.I)  # a spreadsheet may add decimals, or an exponent
NO_VALUE = re.compile(r"|nan|null|n/a|#.*[!?]|#n/a", re.I)
OTHER_LABEL_COLUMNS = ("labels", "class", "target", "category", "sentiment", "y")


@dataclass(frozen=True)
class Labelled:
    """A Dataset that reads each sample only when it is asked for."""

    title: str
    sources: Sequence[Any]  # paths, or texts
    read: Callable[[Any], Any]
    labels: Sequence[Any]  # empty if there are none
    classes: Sequence[str]  # empty if they are known only by their indices
    origins: Sequence[str]
    groups: Sequence[int] | None = None
    names: Sequence[str] | None = None
    credits: dict[int, str] = field(default_factory=dict)
    caveats: dict[str, str] = field(default_factory=dict)  # by their headings

    def __len__(self) -> int:
        return len(self.sources)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        return self.read(self.sources[index]), self.labels[index] if self.labels else None


@dataclass(frozen=True)
class Labeller:
    """From cells or folders' names to labels. `parse` also gives the classes' names."""

    classes: Sequence[str] = ()
    parse: Callable[[Sequence[str], Sequence[str], Sequence[str]], tuple[list[Any], Sequence[str]]] | None = None
    column: str = "label"  # a table's, if it has it

    def __call__(self, cells: Sequence[str], origins: Sequence[str]) -> tuple[list[Any], Sequence[str]]:
        return (self.parse or class_indices)(cells, origins, self.classes) if any(cells) else ([], self.classes)

    def column_of(self, table: Table) -> str:
        return self.column if self.column in table.header else "label"

    def of_table(self, path: Path, table: Table) -> tuple[list[Any], Sequence[str]]:
        column = self.column_of(table)
        if not table.rows:
            raise BadInput(f"{path} has a header, but no rows.")
        if column not in table.header and (other := [name for name in table.header if name in OTHER_LABEL_COLUMNS]):
            raise BadInput(f"{path} has a column {other[0]!r}, but none named 'label'. Rename it, or remove it.")
        return self([row.get(column, "") for row in table.rows], table.origins)


def groups_of(table: Table) -> list[int]:
    return linked([stated_groups(row) for row in table.rows]).tolist()


def class_indices(
    labels: Sequence[str], origins: Sequence[str], classes: Sequence[str]
) -> tuple[list[int], Sequence[str]]:
    """Labels are all indices, or all names. Without `classes`, names are numbered in sorted order."""
    by_name = _by_name(classes)
    for label, origin in zip(labels, origins, strict=True):
        if NO_VALUE.fullmatch(label) and _plain(label) not in by_name:
            raise BadInput(f"{origin} has no label. Label every row, or none.")
    values = [float(label.replace(",", ".")) for label in labels if NUMBER.fullmatch(label)]
    numbers = [int(value) for value in values if value.is_integer() and value >= 0]
    if len(numbers) == len(labels) and not all(_plain(label) in by_name for label in labels):
        if classes and max(numbers) >= len(classes):
            raise BadInput(
                f"{origins[numbers.index(max(numbers))]} has the label {max(numbers)}, but the model's classes are 0 "
                f"to {len(classes) - 1}."
            )
        return numbers, classes
    if not classes:
        classes = _classes_named_by(labels, origins)
        by_name = {_plain(name): [index] for index, name in enumerate(classes)}
    for label, origin in dict(zip(reversed(labels), reversed(origins), strict=True)).items():
        if len(matches := by_name.get(_plain(label), [])) > 1:
            raise BadInput(f"{origin}: the label {label!r} names the classes {listing(matches)}. Use their indices.")
        if not matches:
            try:
                require_known("label", label, [name.partition(",")[0] for name in classes])
            except BadInput as problem:
                raise BadInput(f"{origin}: {problem} Use the model's class names, or their indices.") from None
    return [by_name[_plain(label)][0] for label in labels], classes


def _classes_named_by(labels: Sequence[str], origins: Sequence[str]) -> list[str]:
    """Each in its commonest spelling. Numbers that are no indices, such as −1 and 1, go by their values."""
    names = {_plain(label): label for label, _ in reversed(Counter(labels).most_common())}.values()
    words = [label for label in labels if not NUMBER.fullmatch(label)]
    if words and len(words) < len(labels) / 2:
        raise BadInput(f"{origins[labels.index(words[0])]} has the label {words[0]!r}, where most rows have a number.")
    return sorted(names) if words else sorted(names, key=lambda name: float(name.replace(",", ".")))


def _by_name(classes: Sequence[str]) -> dict[str, list[int]]:
    """A class such as "tabby, tabby cat" answers to each of its names. A first name goes before another's second."""
    found: dict[str, list[int]] = {}
    ranks: list[Callable[[list[str]], list[str]]] = [lambda n: [",".join(n)], lambda n: n[:1], lambda n: n[1:]]
    for rank in ranks:
        taken = set(found)
        for index, name in enumerate(classes):
            for synonym in set(map(_plain, rank(name.split(",")))) - taken:
                found.setdefault(synonym, []).append(index)
    return found


def _plain(name: str) -> str:
    return " ".join(folded(name).replace("_", " ").split()).rstrip(".")
