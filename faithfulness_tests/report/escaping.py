"""Users' names and reasons stay text in every format. Jinja does the same for HTML."""

import re


def one_line(text: object) -> str:
    """Replace line breaks, and the control characters that would steer a terminal or break XML, with spaces."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", str(text))


def aligned(rows: list[list[str]]) -> list[str]:
    """Lay a table out as lines for a terminal."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def markdown(text: object) -> str:
    return re.sub(r"[\\`*_\[\]<>|#$~&@!]|:(?=\S)|^[-+=]", r"\\\g<0>", one_line(text))


def spreadsheet(text: str) -> str:
    """A spreadsheet would run a cell that begins like a formula."""
    is_number = re.fullmatch(r"-\d+(\.\d+)?(e-\d+)?%?", text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) and not is_number else text
