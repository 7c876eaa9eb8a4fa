"""An answer as statements, each with the passages that its markers cite."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from faithfulness_tests.data.tokens import sentence_starts

NUMBERS = r"\s*\^?\d{1,3}(?:\s*[,;，、–-]\s*\^?\d{1,3})*\s*"
MARKER = rf"(?:\[\[{NUMBERS}\]\]|\[{NUMBERS}\])(?:\((?:https?://|#)[^\s)]*\))?|【{NUMBERS}(?:†[^】]*)?】"
RUN = rf"(?:{MARKER})(?:[ \t]*[,–-]?[ \t]*(?:{MARKER}))*"
MARKERS = re.compile(rf"[ \t]*(?:\({RUN}\)|{RUN})")
CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]+`", re.S)
A_VARIABLE = re.compile(r"(?<![\w'’])(?:[a-z]|\w*_\w*)\Z", re.A)  # just before a bracket
CODE_GOES_ON = re.compile(r"[ \t]*(?:[-+*/]?=|\[\w)|\(|\.[a-z_]+\(")
BULLET = re.compile(r"[ \t]*(?:[-*+•]|\d{1,3}[.)]|#{1,6})[ \t]+")
REFERENCES = re.compile(
    r"\n[ \t#*]*(?:references?|sources?|citations?|footnotes?)[ \t*:]*\n"
    r"(?:\s*(?:[-*]\s*)?(?:\[\^?\d|【\d|\d+[.)]).*)+\s*\Z"
    r"|^[ \t]*\[\^\d+\]:.*$",
    re.I | re.M,
)
LONGEST_RANGE = 50


@dataclass(frozen=True)
class Statements:
    """`text` is the answer without its markers. Passages count from 1, and a marker may point at none."""

    text: str
    starts: tuple[int, ...] = (0,)
    cited: tuple[tuple[int, ...], ...] = ((),)
    gaps: tuple[int, ...] = ()  # where a marker was taken out

    @property
    def texts(self) -> list[str]:
        return [self.text[start:end].strip() for start, end in pairwise([*self.starts, len(self.text)])]


@lru_cache(maxsize=4096)
def statements_of(answer: str, reads_markers: bool = True) -> Statements:
    """A marker belongs to what comes before it in its line, and else to what follows."""
    text, markers = _without_markers(answer) if reads_markers else (answer, [])
    starts = _starts(text)
    cited: list[list[int]] = [[] for _ in starts]
    for position, numbers in markers:
        line = text[:position].rpartition("\n")[2]
        opens_a_line = not BULLET.sub("", f"{line} ", count=1).strip()
        has_more = bool(text[position:].partition("\n")[0].strip())
        if opens_a_line and has_more:
            character = len(text) - len(text[position:].lstrip())
        else:
            character = max(len(text[:position].rstrip()) - 1, 0)
        cited[bisect_right(starts, character) - 1] += numbers
    distinct = tuple(tuple(sorted(set(numbers))) for numbers in cited)
    return Statements(text, tuple(starts), distinct, tuple(position for position, _ in markers))


def _without_markers(answer: str) -> tuple[str, list[tuple[int, list[int]]]]:
    """Return the text, and each marker's place in it with its numbers. A closing list of references cites nothing."""
    if not MARKERS.search(answer):
        return answer, []
    answer = REFERENCES.sub("", answer).strip()
    code = [block.span() for block in CODE.finditer(answer)]
    text = ""
    markers = []
    copied = 0
    for match in MARKERS.finditer(answer):
        numbers = _numbers(match[0])
        is_in_code = any(start <= match.start() < end for start, end in code)
        if is_in_code or not numbers or _is_an_index(match, numbers):
            continue
        text += answer[copied : match.start()]
        copied = match.end()
        markers.append((len(text), numbers))
        following = answer[copied : copied + 1]
        if not text.strip():
            copied = len(answer) - len(answer[copied:].lstrip())
        elif following.isascii() and following.isalnum() and not text[-1].isspace():
            text += " "
    return (text + answer[copied:]).rstrip(), markers


def _numbers(run: str) -> list[int]:
    """The list is empty if the brackets hold no citation, as in the interval [0, 1]."""
    bare = re.sub(r"\]\([^\s)]*\)|†[^】]*", "]", run)
    numbers: list[int] = []
    for first, last in re.findall(r"(\d+)(?:[\s\]】]*[–-][\s\[【^]*(\d+))?", bare):
        span = range(int(first), int(last or first) + 1)
        if not 0 < len(span) <= LONGEST_RANGE:
            return []
        numbers += span
    return [] if 0 in numbers and len(numbers) > 1 else numbers


def _is_an_index(match: re.Match[str], numbers: list[int]) -> bool:
    """Code need not stand in backticks. But many systems set a marker hard against the word before it."""
    before = match.string[: match.start()]
    is_attached = match[0].startswith("[") and bool(re.search(r"[\w)\]]\Z", before[-1:]))
    looks_like_code = A_VARIABLE.search(before[-40:]) or CODE_GOES_ON.match(match.string, match.end())
    return is_attached and (numbers == [0] or bool(looks_like_code))


def _starts(text: str) -> list[int]:
    """Find where each statement begins. One without a letter or a number goes with the one before it."""
    starts: list[int] = []
    for start, end, is_whole in _blocks(text):
        within = [0] if is_whole else sentence_starts(text[start:end].replace("\n", " ")) or [0]
        starts += [start + offset for offset in within]
    kept = []
    for start, end in pairwise([*starts, len(text)]):
        statement = text[start:end]
        if any(letter.isalnum() for letter in statement):
            kept.append(start + len(statement) - len(statement.lstrip()))
    return [0, *kept[1:]]


def _blocks(text: str) -> Iterator[tuple[int, int, bool]]:
    """Yield each paragraph, list item and block of code, and whether it is one statement."""
    code = [block.span() for block in CODE.finditer(text)]
    starts = [0]
    for line_end in re.finditer(r"\n\s*\n|\n", text):
        position = line_end.end()
        if any(start < position < end for start, end in code):
            continue
        is_in_an_item = BULLET.match(text, starts[-1]) and not text[position : position + 1].isspace()
        opens_a_block = BULLET.match(text, position) or text.startswith("```", position)
        if len(line_end[0]) > 1 or opens_a_block or is_in_an_item:
            starts.append(position)
    for start, end in pairwise([*starts, len(text)]):
        yield start, end, bool(BULLET.match(text, start)) or text.startswith("```", start)
