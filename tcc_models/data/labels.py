"""Label files as people and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from faithfulness_tests.problems import BadInput, NotATable
from tcc_models.data.groups import GROUP_COLUMNS, stated_groups

SEPARATORS = ";\t,"
GROUPED = r"[1-9]\d{{0,2}}\{mark}\d{{3}}"  # 1,234 or 1.234: thousands, or decimals


@dataclass(frozen=True)
class Label:
    key: str
    illuminant: np.ndarray
    group: str
    stated_groups: tuple[str, ...]
    origin: str


def read_table(path: Path, key: str, colours: Sequence[str]) -> list[Label]:
    """Rows with a `key` column, three colour columns and an optional `group` or `groups`."""
    separator, header, rows = _parsed(path, [key, *colours])
    for name in (key, *colours, *GROUP_COLUMNS):
        if header.count(name) > 1:
            raise BadInput(f"{path} has two columns named {name!r}. Remove one.")
    origins, records = [f"{path}, row {number}" for number, _ in rows], []
    width = max(position for position, name in enumerate(header) if name) + 1
    for origin, (_, cells) in zip(origins, rows, strict=True):
        # Decimal commas would spill into further cells, and shift the colours.
        if any(cells[len(header) :]) or (separator == "," and any(cell.isdecimal() for cell in cells[width:])):
            raise BadInput(f"{origin} has more cells than the header. With decimal commas, separate by semicolons.")
        records.append(dict(zip(header, cells, strict=False)))
        if not records[-1].get(key):
            raise BadInput(f"{origin} has no {key}. Fill it in, or remove the row.")
    lights = _numbers([[record.get(name, "") for name in colours] for record in records], origins, separator)
    return [
        Label(record[key], light, record.get("group", ""), stated_groups(record), origin)
        for record, light, origin in zip(records, lights, origins, strict=True)
    ]


def read_ground_truth(path: Path) -> np.ndarray:
    """The first line of numbers in a TCC groundtruth.txt."""
    for number, line in enumerate(_text(path).splitlines(), 1):
        first = re.split(r"[;,\s]", line.strip(' \t";,'))[0].strip('"')
        if re.fullmatch(r"[-+.\d][-+.\deE]*|nan|inf", first, re.IGNORECASE) and not re.fullmatch(r"\W+", first):
            separator = next((mark for mark in SEPARATORS if mark in line.strip()), " ")
            cells = [
                cell.strip() for cell in next(csv.reader([line.strip()], delimiter=separator, skipinitialspace=True))
            ]
            cells, origin = [cell for cell in cells if cell], f"{path}, line {number}"
            if len(cells) != 3:
                raise BadInput(f"{origin} has {len(cells)} values, not r,g,b. With decimal commas, use semicolons.")
            return _numbers([cells], [origin], separator)[0]
    raise BadInput(f"{path} has no line of numbers. Its first line must be r,g,b.")


def _text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise NotATable(f"{path} is not UTF-8 text. If it is a label file, save it as CSV UTF-8.") from error


def _parsed(path: Path, required: list[str]) -> tuple[str, list[str], list[tuple[int, list[str]]]]:
    """The header is the first row that has the required names, under whichever separator shows them."""
    text = _text(path)
    for separator in SEPARATORS:
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader if any(map(str.strip, row))]
        except csv.Error as error:
            raise NotATable(f"{path}, row {reader.line_num}, can't be read as CSV: {error}.") from error
        for position, (_, cells) in enumerate(rows):
            if set(required) <= set(header := [cell.lower() for cell in cells]):
                return separator, header, rows[position + 1 :]
    beginning = text.strip().partition("\n")[0][:80]
    raise NotATable(f"{path} has no header with the columns {', '.join(required)}. It begins {beginning!r}.")


def _numbers(rows: list[list[str]], origins: list[str], separator: str) -> np.ndarray:
    cells = [(cell, origin) for row, origin in zip(rows, origins, strict=True) for cell in row]
    marked = {mark: [(cell, origin) for cell, origin in cells if mark in cell] for mark in ",."}
    usual = "," if separator == ";" else "."
    unusual = "." if usual == "," else ","
    suspects = marked[unusual]
    mixed = marked[usual] and suspects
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
