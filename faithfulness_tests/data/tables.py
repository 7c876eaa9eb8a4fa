"""Label files as people and spreadsheets save them: CSV, TSV, JSON or Parquet."""

import csv
import io
import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from faithfulness_tests.data.folders import folded
from faithfulness_tests.problems import BadInput, NotATable, listing

SEPARATORS = ";\t,"
GROUP_COLUMNS = ("group", "groups")
NOT_USED = "Not used"
AS_JSON = "Write one object per line, or one array of objects."
LONGEST_CELL = 2**31 - 1
QUOTED = re.compile(r'"((?:[^"]|"")*)"', re.S)
Line = tuple[int, list[str]]  # its number in the file, and its cells


@dataclass(frozen=True)
class Table:
    header: list[str]  # in lower case
    rows: list[dict[str, str]]
    origins: list[str]  # of each row, for messages
    separator: str

    def unused(self, *used: str) -> list[str]:
        """Lists the columns that hold something, and are neither `used` nor name groups."""
        others = [name for name in dict.fromkeys(self.header) if name and name not in (*used, *GROUP_COLUMNS)]
        return [name for name in others if any(row.get(name) for row in self.rows)]


def not_used(columns: Sequence[str] = (), files: Sequence[str] = ()) -> dict[str, str]:
    """Gives a caveat on what the data holds, and the run leaves aside."""
    parts = []
    if columns:
        parts.append(f"The column(s) {listing(map(repr, columns))}.")
    if files:
        parts.append(f"{len(files):,} file(s): {listing(files, 4)}.")
    return {NOT_USED: " ".join(parts)} if parts else {}


def read_table(path: Path, required: Sequence[str], optional: Sequence[str] = (), *, has_prose: bool = False) -> Table:
    """The header is the first row that has the required names. Every row must fill the first of them.

    In a table that `has_prose`, a stray quotation mark is an error, since it could swallow the rows after it.
    """
    table = _in_its_format(path, required, has_prose)
    for name in (*required, *optional, *GROUP_COLUMNS):
        if table.header.count(name) > 1:
            raise BadInput(f"{path} has two columns named {name!r}. Remove one.")
    for row, origin in zip(table.rows, table.origins, strict=True):
        if not row.get(required[0]):
            raise BadInput(f"{origin} has no {required[0]}. Fill it in, or remove the row.")
    return table


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise NotATable(f"{path} is not UTF-8 text. If it is a label file, save it as CSV UTF-8.") from error


def stated_groups(cells: dict[str, str]) -> tuple[str, ...]:
    """Returns the groups that a row's `group` and `groups` cells name, whatever their case and spacing."""
    plain = {column: "".join(folded(cells.get(column, "")).split()) for column in GROUP_COLUMNS}
    return tuple(f"{column} {name}" for column, name in plain.items() if name)


def _in_its_format(path: Path, required: Sequence[str], has_prose: bool) -> Table:
    """Parquet is told by the file's suffix, and the other formats by how the text begins."""
    if path.suffix.lower() in (".parquet", ".pq"):
        return of_records(path, _parquet_rows(path), required)
    text = read_text(path)
    if re.match(r"\s*\[\s*[{\]]", text):
        return of_records(path, _json_rows(path, text), required)
    if text.lstrip().startswith("{"):
        return of_records(path, _json_lines(path, text), required)
    return _delimited(path, text, required, has_prose)


def _delimited(path: Path, text: str, required: Sequence[str], strict: bool) -> Table:
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    start, separator, header = next(_headers(lines, required), (0, "", []))
    if not header:
        beginning = text.strip().partition("\n")[0][:80]
        raise NotATable(f"{path} has no header with the columns {', '.join(required)}. It begins {beginning!r}.")
    body = [(number, line.split("\t")) for number, line in lines if number > start]
    is_plain = separator == "\t" or len(header) == 1
    if is_plain and all(len(cells) == len(header) for _, cells in body) and not _has_quoted_break(text):
        # Many such files quote nothing, so a text may begin with a quotation mark that is its own.
        records = [(number, [_unquoted(cell.strip()) for cell in cells]) for number, cells in body]
    else:
        after_header = "\n".join(text.split("\n")[start:])
        records = _as_csv(path, after_header, start, separator, strict)
    records = [(number, cells) for number, cells in records if any(cells)]
    named_width = max(position for position, name in enumerate(header) if name) + 1
    for number, cells in records:  # a comma within a number or a text would shift the cells after it
        is_too_long = any(cells[len(header) :])
        has_decimal_comma = separator == "," and any(cell.isdecimal() for cell in cells[named_width:])
        if is_too_long or has_decimal_comma:
            raise BadInput(
                f"{path}, row {number} has more cells than the header. Quote a text that holds {separator!r}. With "
                "decimal commas, separate by semicolons."
            )
    rows = [dict(zip(header, cells, strict=False)) for _, cells in records]
    origins = [f"{path}, row {number}" for number, _ in records]
    return Table(header, rows, origins, separator)


def _headers(lines: list[tuple[int, str]], required: Sequence[str]) -> Iterator[tuple[int, str, list[str]]]:
    """Yields each line that could be the header, as its number, its separator and its columns' names."""
    for number, line in lines:
        for separator in reversed(SEPARATORS):
            cells = [_unquoted(cell.strip()).strip().lower() for cell in line.split(separator)]
            if set(required) <= set(cells):
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                yield number, separator, [cell.strip().lower() for cell in cells]


def _as_csv(path: Path, text: str, start: int, separator: str, strict: bool) -> list[Line]:
    """Pandas won't do: one of its parsers joins rows at a stray quotation mark, and the other can't be lenient."""
    csv.field_size_limit(LONGEST_CELL)
    text = re.sub(rf'(?<=[^"])" +(?={separator}|$)', '"', text, flags=re.M)  # spaces after a cell's closing mark
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)
    try:
        return [(start + reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise BadInput(
            f"{path}, row {start + reader.line_num}, can't be read as CSV: {error}. Put quotation marks around a text "
            "that holds any, and double those within it."
        ) from error


def _has_quoted_break(text: str) -> bool:
    """Tells whether a quoted cell holds a line break, which is how a spreadsheet writes one of several lines."""
    cells = re.findall(r'(?:^|\t)"((?:[^"\t]|"")*)"(?=\t|$)', text, re.M)
    return any("\n" in cell for cell in cells)


def _unquoted(cell: str) -> str:
    quoted = QUOTED.fullmatch(cell)
    return quoted[1].replace('""', '"').strip() if quoted else cell


def _json_lines(path: Path, text: str) -> Iterator[tuple[str, object]]:
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            yield f"line {number}", json.loads(line)
        except ValueError as error:
            raise BadInput(f"{path}, line {number} is not a JSON object: {error}. {AS_JSON}") from error


def _json_rows(path: Path, text: str) -> list[tuple[str, object]]:
    try:
        return [(f"row {number}", row) for number, row in enumerate(json.loads(text), 1)]
    except ValueError as error:
        raise BadInput(f"{path} can't be read as JSON: {error}. {AS_JSON}") from error


def _parquet_rows(path: Path) -> list[tuple[str, object]]:
    import pandas as pd

    try:
        frame = pd.read_parquet(path, dtype_backend="numpy_nullable").astype(object)
    except ImportError as error:
        raise BadInput(f"{path} is a Parquet table. To read it, run `pip install pyarrow`.") from error
    except ValueError as error:
        raise BadInput(f"{path} can't be read as Parquet: {error}") from error
    rows = frame.where(frame.notna(), None).to_dict("records")
    return [(f"row {number}", row) for number, row in enumerate(rows, 1)]


def of_records(path: Path | str, records: Iterable[tuple[str, object]], required: Sequence[str]) -> Table:
    rows = []
    origins = []
    for place, record in records:
        origins.append(f"{path}, {place}")
        if not isinstance(record, dict):
            raise BadInput(f"{origins[-1]} is not a JSON object. {AS_JSON}")
        rows.append({str(name).strip().lower(): _as_cell(value) for name, value in record.items()})
    header = list(dict.fromkeys(name for row in rows for name in row))
    if not set(required) <= set(header):
        raise NotATable(f"{path} has the keys {listing(header, 16)}, and needs {', '.join(required)}.")
    return Table(header, rows, origins, ",")


def _as_cell(value: object) -> str:
    if value is None or isinstance(value, str):
        return (value or "").strip()
    if type(value).__name__ in ("NAType", "NaTType") or (isinstance(value, float) and math.isnan(value)):
        return ""  # as pandas gives an empty cell
    if isinstance(value, float) and value.is_integer():  # and the whole numbers beside one
        value = int(value)
    return json.dumps(value, ensure_ascii=False, default=_as_json)


def _as_json(value: object) -> object:
    """JSON knows no arrays, so they become lists. Any other unknown value becomes an ellipsis."""
    return value.tolist() if hasattr(value, "tolist") else "…"
