"""These tables compile in a plain LaTeX document, with no package, and stay on its page."""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence

from faithfulness_tests.report.escaping import one_line

SYMBOLS = {character: f"\\{character}" for character in "&%$#{}"} | {
    "_": r"\_", "\\": r"$\backslash$", "~": r"\~{}", "^": r"\^{}", "<": "$<$", ">": "$>$", "|": "$|$", "[": "{[}",
    "]": "{]}", "*": "{*}", '"': r"\texttt{\char34}", "`": r"\`{}", "°": r"$^\circ$", "±": r"$\pm$", "×": r"$\times$",
    "−": "$-$", "≥": r"$\geq$", "≤": r"$\leq$", "→": r"$\to$", "·": r"$\cdot$", "–": "--", "—": "---", "…": r"\dots{}",
    "“": "``", "”": "''", "‘": "`", "’": "'", "ß": r"\ss{}", "ø": r"\o{}", "Ø": r"\O{}", "æ": r"\ae{}", "ł": r"\l{}",
    "α": r"$\alpha$", "δ": r"$\delta$", "λ": r"$\lambda$", "ρ": r"$\rho$", "\xa0": "~", "†": r"\dag{}",
}  # fmt: skip
ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)
# pdfLaTeX has no glyph for other scripts, so it prints a character's number. XeLaTeX and LuaLaTeX take it as it is.
PREAMBLE = r"\providecommand{\anychar}[2]{\ifdefined\Umathcode#1\else{[U+#2]}\allowbreak\fi}"
# At each size, this many characters and lines fit a page of the article class.
SIZES = {"footnotesize": (68, 40), "scriptsize": (78, 46)}
GAP = 1  # character between two columns
LONGEST_WORD = 10


def latex(text: object) -> str:
    """Escape a text, and let its lines break after a slash or inside a long word."""
    pieces = re.findall(rf"\s+|[^\s/]{{0,{LONGEST_WORD}}}/|[^\s/]{{1,{LONGEST_WORD}}}", one_line(text))
    escaped: list[str] = []
    for piece, following in zip(pieces, [*pieces[1:], " "], strict=False):
        escaped += map(_escaped, piece)
        if not piece.isspace() and not following.isspace():
            escaped.append(r"\allowbreak{}")
    return "".join(escaped)


def _escaped(character: str) -> str:
    if character in SYMBOLS or character.isascii():
        return SYMBOLS.get(character, character)
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in ACCENTS:
        return f"\\{ACCENTS[marks[0]]}{{{letter}}}"
    return rf"\anychar{{{character}}}{{{ord(character):04X}}}"


def latex_table(
    columns: Sequence[str], rows: Sequence[Sequence[str]], numeric: Sequence[bool], caption: str, source: str
) -> str:
    lines = [PREAMBLE, rf"\noindent\begin{{minipage}}{{\linewidth}}\raggedright {latex(caption)}\end{{minipage}}"]
    lines.append(r"\par\nopagebreak\medskip")
    for part in _parts(_widths(columns, rows, 0)):
        part_columns = [columns[k] for k in part]
        part_rows = [[row[k] for k in part] for row in rows]
        part_numeric = [numeric[k] for k in part]
        lines += _tabulars(part_columns, part_rows, part_numeric)
    return "\n".join([*lines, rf"{{\footnotesize\raggedright\noindent {latex(source)}\par}}", ""])


def _parts(least: Sequence[int]) -> list[list[int]]:
    """Return the columns of each part. A table that is too wide goes on below, with its first column again."""
    room, _ = SIZES["scriptsize"]
    parts = [[0]]
    for column in range(1, len(least)):
        width = sum(least[k] + GAP for k in (*parts[-1], column))
        if len(parts[-1]) > 1 and width > room:
            parts.append([0])
        parts[-1].append(column)
    return parts


def _tabulars(columns: Sequence[str], rows: Sequence[Sequence[str]], numeric: Sequence[bool]) -> list[str]:
    """A long table becomes several tabulars, since one can't break across pages."""
    unbroken = sum(_widths(columns, rows, 10**6)) + GAP * len(columns)
    size = "footnotesize" if unbroken <= SIZES["footnotesize"][0] else "scriptsize"
    room, height = SIZES[size]
    widths = _widths(columns, rows, room)
    total = max(sum(widths) + GAP * len(widths), room)
    form = "".join(rf"p{{\dimexpr{(width + GAP) / total - 0.0005:.4f}\linewidth-2\tabcolsep}}" for width in widths)

    def line(cells: Sequence[str]) -> str:
        aligned = (
            rf"\ragged{'left' if right else 'right'}\hspace{{0pt}}{latex(cell)}"
            for cell, right in zip(cells, numeric, strict=True)
        )
        return " & ".join(aligned) + r" \tabularnewline"

    lines = [rf"\begingroup\{size}\setlength{{\tabcolsep}}{{2pt}}"]
    for page in _pages(rows, [width * room / total for width in widths], height):
        lines += [rf"\noindent\begin{{tabular}}{{{form}}}", r"\hline", line(columns), r"\hline", *map(line, page)]
        lines += [r"\hline", r"\end{tabular}\par\medskip"]
    return [*lines, r"\endgroup"]


def _widths(columns: Sequence[str], rows: Sequence[Sequence[str]], room: int) -> list[int]:
    """Return each column's width in characters. The widest give way first, down to their longest word."""
    least = []
    widths = []
    for heading, *cells in zip(columns, *rows, strict=True):
        words = " ".join([heading, *cells]).split()
        longest_word = max(map(len, words), default=0)
        floor = min(longest_word, LONGEST_WORD) + 1
        least.append(floor)
        widths.append(max([floor, *map(len, cells)]))
    while sum(widths) + GAP * len(widths) > room and widths != least:
        loosest = max(range(len(widths)), key=lambda k: widths[k] - least[k])
        widths[loosest] -= 1
    return widths


def _pages(rows: Sequence[Sequence[str]], widths: Sequence[float], most: int) -> Iterator[list[Sequence[str]]]:
    page: list[Sequence[str]] = []
    height = 0
    for row in rows:
        pairs = zip(map(_printed_length, row), widths, strict=True)
        lines = max(math.ceil(1.15 * length / width) if length > width else 1 for length, width in pairs)
        if page and height + lines > most:
            yield page
            page = []
            height = 0
        page.append(row)
        height += lines
    yield page


def _printed_length(text: str) -> int:
    return len(text) + len("[U+6A21]") * latex(text).count(r"\anychar")
