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

UNLABELLED = -1  # in place of a class
NO_LABEL = "(no label)"  # in place of any other label
NUMBER = re.compile(r"[-+]?\d+(?:[.,]\d+)?(?:e[-+]?\d+)?", re.I)  # a spreadsheet may add decimals, or an exponent
NO_VALUE = re.compile(r"|nan|null|n/a|#.*[!?]|#n/a", re.I)
OTHER_LABEL_COLUMNS = ("labels", "class", "target", "category", "sentiment", "y")


@dataclass(frozen=True)
class Labelled:
    """This Dataset reads each sample only when it is asked for."""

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
    marked_columns: dict[str, Any] = field(default_factory=dict)  # each has an annotation per sample

    def __len__(self) -> int:
        return len(self.sources)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        inputs = self.read(self.sources[index])
        label = self.labels[index] if self.labels else None
        return inputs, label


@dataclass(frozen=True)
class Labeller:
    """Turns a table's cells, or folders' names, into labels. `parse` also gives the classes' names."""

    classes: Sequence[str] = ()
    parse: Callable[[Sequence[str], Sequence[str], Sequence[str]], tuple[list[Any], Sequence[str]]] | None = None
    column: str = "label"  # a table's, if it has it

    def __call__(self, cells: Sequence[str], origins: Sequence[str]) -> tuple[list[Any], Sequence[str]]:
        if not any(cells):
            return [], self.classes
        parse = self.parse or class_indices
        return parse(cells, origins, self.classes)

    def column_of(self, table: Table) -> str:
        return self.column if self.column in table.header else "label"

    def of_table(self, path: Path, table: Table) -> tuple[list[Any], Sequence[str]]:
        column = self.column_of(table)
        if not table.rows:
            raise BadInput(f"{path} has a header, but no rows.")
        others = [name for name in table.header if name in OTHER_LABEL_COLUMNS]
        if column not in table.header and others:
            raise BadInput(f"{path} has a column {others[0]!r}, but none named 'label'. Rename it, or remove it.")
        cells = [row.get(column, "") for row in table.rows]
        return self(cells, table.origins)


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
            highest = max(numbers)
            origin = origins[numbers.index(highest)]
            raise BadInput(f"{origin} has the label {highest}, but the model's classes are 0 to {len(classes) - 1}.")
        return numbers, classes
    if not classes:
        classes = _classes_named_by(labels, origins)
        by_name = {_plain(name): [index] for index, name in enumerate(classes)}
    first_origins = dict(zip(reversed(labels), reversed(origins), strict=True))
    for label, origin in first_origins.items():
        matches = by_name.get(_plain(label), [])
        if len(matches) > 1:
            raise BadInput(f"{origin}: the label {label!r} names the classes {listing(matches)}. Use their indices.")
        if not matches:
            try:
                require_known("label", label, [name.partition(",")[0] for name in classes])
            except BadInput as problem:
                raise BadInput(f"{origin}: {problem} Use the model's class names, or their indices.") from None
    return [by_name[_plain(label)][0] for label in labels], classes


def _classes_named_by(labels: Sequence[str], origins: Sequence[str]) -> list[str]:
    """Sorts the classes, each in its commonest spelling. Numbers that are no indices, like −1 and 1, go by value."""
    counts = Counter(labels)
    cases = Counter(map(_case, labels))  # which settle a tie: capitals sort before all small letters
    commonest_first = sorted(counts, key=lambda label: (-counts[label], -cases[_case(label)]))
    commonest_spellings = {_plain(label): label for label in reversed(commonest_first)}
    names = commonest_spellings.values()
    words = [label for label in labels if not NUMBER.fullmatch(label)]
    if words and len(words) < len(labels) / 2:
        raise BadInput(f"{origins[labels.index(words[0])]} has the label {words[0]!r}, where most rows have a number.")
    if words:
        return sorted(names)
    return sorted(names, key=lambda name: float(name.replace(",", ".")))


def _case(label: str) -> tuple[bool, bool]:
    return label.islower(), label.isupper()


def _by_name(classes: Sequence[str]) -> dict[str, list[int]]:
    """A class such as "tabby, tabby cat" answers to each of its names. A first name goes before another's second."""
    whole_names = [[name] for name in classes]
    first_names = [name.split(",")[:1] for name in classes]
    later_names = [name.split(",")[1:] for name in classes]
    indices: dict[str, list[int]] = {}
    for names_by_class in (whole_names, first_names, later_names):
        taken = set(indices)
        for index, names in enumerate(names_by_class):
            for synonym in set(map(_plain, names)) - taken:
                indices.setdefault(synonym, []).append(index)
    return indices


def _plain(name: str) -> str:
    return " ".join(folded(name).replace("_", " ").split()).rstrip(".")
