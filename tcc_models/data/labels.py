"""Label files are read as people and spreadsheets save them."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from faithfulness_tests.data.tables import SEPARATORS, read_table, read_text, stated_groups
from faithfulness_tests.problems import BadInput

NUMBER = r"[-+]?(?:\.?\d[-+.\deE]*|nan|inf)"
COLOURS = ("r", "g", "b", "red", "green", "blue")
GROUPED = r"[1-9]\d{{0,2}}\{mark}\d{{3}}"  # 1,234 or 1.234: thousands, or decimals


@dataclass(frozen=True)
class Label:
    key: str
    illuminant: np.ndarray
    group: str
    stated_groups: tuple[str, ...]
    origin: str


def read_labels(path: Path, key: str, colours: Sequence[str]) -> list[Label]:
    """Read rows with a `key` column, three colour columns and an optional `group` or `groups`."""
    table = read_table(path, [key, *colours])
    colour_cells = [[row.get(name, "") for name in colours] for row in table.rows]
    lights = _numbers(colour_cells, table.origins, table.separator)
    return [
        Label(row[key], light, row.get("group", ""), stated_groups(row), origin)
        for row, light, origin in zip(table.rows, lights, table.origins, strict=True)
    ]


def read_ground_truth(path: Path) -> np.ndarray:
    """Read the first line of numbers in a TCC groundtruth.txt, in the order that a header above it gives."""
    order = "rgb"
    for number, written in enumerate(read_text(path).splitlines(), 1):
        line = re.sub(r"[][(){}\"']", " ", written).strip(" \t;,")
        origin = f"{path}, line {number}"
        first_word = re.split(r"[;,\s]", line)[0]
        if re.fullmatch(NUMBER, first_word, re.IGNORECASE):
            light = _three_numbers(written, origin)
            return light[[order.index(channel) for channel in "rgb"]]
        words = re.split(r"[;,=\s]|:(?!\d\d\b(?!\.))", line)
        if sum(bool(re.fullmatch(NUMBER, word)) for word in words) >= 3:
            raise BadInput(
                f"{origin} mixes words and numbers: {written.strip()!r}. Write the illuminant as r,g,b alone."
            )
        order = _channel_order(line) or order
    raise BadInput(f"{path} has no line of numbers. Its first line must be r,g,b.")


def _three_numbers(written: str, origin: str) -> np.ndarray:
    line = re.sub(r"[][(){}']", " ", written).strip()
    separator = next((mark for mark in SEPARATORS if mark in line), " ")
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    cells = [cell.strip() for cell in cells if cell.strip()]
    if len(cells) != 3:
        raise BadInput(f"{origin} has {len(cells)} values, not r,g,b. With decimal commas, use semicolons.")
    return _numbers([cells], [origin], separator)[0]


def _channel_order(header: str) -> str | None:
    """Return the order in which a header names the channels, such as "bgr", if it names them."""
    letters = ""
    for word in re.findall(r"[a-z]+", header.lower()):
        if word in COLOURS:
            letters += word[0]
        elif sorted(word) == ["b", "g", "r"]:
            letters += word
    order = letters[-3:]
    return order if sorted(order) == ["b", "g", "r"] else None


def _numbers(rows: list[list[str]], origins: list[str], separator: str) -> np.ndarray:
    cells = [(cell, origin) for row, origin in zip(rows, origins, strict=True) for cell in row]
    usual = "," if separator == ";" else "."
    unusual = "." if usual == "," else ","
    suspects = [(cell, origin) for cell, origin in cells if unusual in cell]
    mixed = suspects and any(usual in cell for cell, _ in cells)
    grouped = suspects and all(re.fullmatch(GROUPED.format(mark=unusual), cell) for cell, _ in suspects)
    # If every number has the mark, its meaning only changes the scale, which doesn't matter.
    if mixed or (grouped and len(suspects) < len(cells)):
        cell, origin = suspects[0]
        raise BadInput(
            f"{origin}: {cell!r} is ambiguous, since {unusual!r} may mark decimals or thousands. Write all numbers "
            "with one decimal mark, and no thousands separator."
        )
    values = []
    for cell, origin in cells:
        try:
            values.append(float(cell.replace(",", ".")))
        except ValueError:
            raise BadInput(f"{origin}: {cell!r} is not a number. An illuminant is three numbers.") from None
    return np.reshape(values, (-1, 3))
