"""Each table is one float, with its caption and label. Only a very wide or long one needs a standard package."""

import math
import re
import unicodedata
from collections.abc import Sequence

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
SIZES = {"footnotesize": (68, 38), "scriptsize": (78, 44)}
GAP = 1  # character between two columns
LONGEST_WORD = 24  # a longer one may break anywhere
SMALLEST_FONT = 5  # points


def latex(text: object) -> str:
    """Escape a text. Its lines may break after a slash, a hyphen or an underscore, but not inside a word."""
    pieces = _pieces(one_line(text))
    escaped: list[str] = []
    for piece, following in zip(pieces, [*pieces[1:], " "], strict=False):
        escaped += map(_escaped, piece)
        if not piece.isspace() and not following.isspace():
            escaped.append(r"\allowbreak{}")
    return "".join(escaped)


def _pieces(text: str) -> list[str]:
    """Cut a text where its lines may break. A number's hyphen is a minus sign."""
    text = re.sub(r"(?:(?<!\S)|(?<=\de))-(?=\d)", "−", text)
    return re.findall(rf"\s+|[^\s/_-]{{0,{LONGEST_WORD}}}[/_-]|[^\s/_-]{{1,{LONGEST_WORD}}}", text)


def _escaped(character: str) -> str:
    if character in SYMBOLS or character.isascii():
        return SYMBOLS.get(character, character)
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in ACCENTS:
        return f"\\{ACCENTS[marks[0]]}{{{letter}}}"
    return rf"\anychar{{{character}}}{{{ord(character):04X}}}"


def latex_table(
    name: str, columns: Sequence[str], rows: Sequence[Sequence[str]], numeric: Sequence[bool], caption: str, source: str
) -> str:
    unbroken = sum(_widths(columns, rows, 10**6)) + GAP * len(columns)
    size = "footnotesize" if unbroken <= SIZES["footnotesize"][0] else "scriptsize"
    room, height = SIZES[size]
    widths = _widths(columns, rows, room)
    total = max(sum(widths) + GAP * len(widths), room)
    is_long = _height(rows, widths) * room / total > height

    def form(of_so_many: int) -> str:
        shares = [(width + GAP) / of_so_many - 0.0005 for width in widths]
        return "".join(rf"p{{\dimexpr{share:.4f}\linewidth-2\tabcolsep}}" for share in shares)

    def line(cells: Sequence[str]) -> str:
        aligned = (
            rf"\ragged{'left' if right else 'right'}\hspace{{0pt}}{latex(cell)}"
            for cell, right in zip(cells, numeric, strict=True)
        )
        return " & ".join(aligned) + r" \tabularnewline"

    title = rf"\caption{{{latex(caption.rstrip('.'))}.}}\label{{tab:{name}}}"
    header = [r"\hline", line(columns), r"\hline"]
    body = [*map(line, rows), r"\hline"]
    credit = rf"\par\smallskip{{\scriptsize\raggedright\noindent {latex(source)}\par}}"
    if is_long:
        font = (
            rf"\{size}" if total == room else rf"\fontsize{{{max(7 * room // total, SMALLEST_FONT)}}}{{7}}\selectfont"
        )
        lines = [r"% This table runs over pages, so it needs \usepackage{longtable}.", PREAMBLE]
        lines += [rf"\begingroup{font}\setlength{{\tabcolsep}}{{1pt}}", rf"\begin{{longtable}}{{{form(total)}}}"]
        lines += [rf"{title}\\", *header, r"\endfirsthead", *header, r"\endhead", *body, r"\end{longtable}"]
        return "\n".join([*lines, credit, r"\endgroup", ""])
    lines = [PREAMBLE, r"\begin{table}[htbp]", title, rf"\centering\smallskip\{size}\setlength{{\tabcolsep}}{{2pt}}"]
    tabular = [rf"\begin{{tabular}}{{{form(room)}}}", *header, *body, r"\end{tabular}"]
    if total > room:
        lines.insert(0, r"% This table is scaled to the line's width, so it needs \usepackage{graphicx}.")
        tabular = [r"\resizebox{\linewidth}{!}{%", *tabular[:-1], tabular[-1] + "}"]
    return "\n".join([*lines, *tabular, credit, r"\end{table}", ""])


def _widths(columns: Sequence[str], rows: Sequence[Sequence[str]], room: int) -> list[int]:
    """Return each column's width in characters. The widest give way first, down to their longest word."""
    least = []
    widths = []
    for heading, *cells in zip(columns, *rows, strict=True):
        words = [piece.strip() for piece in _pieces(" ".join([heading, *cells]))]
        floor = max(map(len, words), default=0) + 1
        least.append(floor)
        widths.append(max([floor, *map(len, cells)]))
    while sum(widths) + GAP * len(widths) > room and widths != least:
        loosest = max(range(len(widths)), key=lambda k: widths[k] - least[k])
        widths[loosest] -= 1
    return widths


def _height(rows: Sequence[Sequence[str]], widths: Sequence[float]) -> int:
    """Estimate the lines that the rows take."""
    height = 0
    for row in rows:
        pairs = zip(map(_printed_length, row), widths, strict=True)
        height += max(math.ceil(1.15 * length / width) if length > width else 1 for length, width in pairs)
    return height


def _printed_length(text: str) -> int:
    return len(text) + len("[U+6A21]") * latex(text).count(r"\anychar")
