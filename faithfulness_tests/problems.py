"""The errors for input that a user can put right, and for a method that doesn't apply."""

import difflib
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from faithfulness_tests.manual import address

RECIPES = address("docs/recipes.md")


class BadInput(ValueError):
    """A path, file, name or setting is wrong. The message names the cause and the fix."""


class NotATable(BadInput):
    """A file has no header with the columns that were asked for."""


class TooLong(RuntimeError):
    """A server says that a prompt doesn't fit its model."""


class NotApplicable(Exception):
    """The method is not defined for this network."""


def require_known(kind: str, name: object, valid: Collection[str]) -> None:
    """Stop on an unknown name, and offer the nearest valid ones."""
    if isinstance(name, str) and name in valid:
        return
    by_folded = {option.casefold(): option for option in valid}
    matches = difflib.get_close_matches(str(name).casefold(), by_folded, cutoff=0.5)
    nearest = [by_folded[match] for match in matches]
    hint = f" Nearest: {', '.join(nearest)}." if nearest else ""
    raise BadInput(f"Unknown {kind} {name!r}.{hint} Valid: {listing(valid, limit=16)}.")


def listing(names: Iterable[object], limit: int = 8) -> str:
    shown = [str(name) for name in names]
    if not shown:
        return "nothing"
    rest = f" and {len(shown) - limit} more" if len(shown) > limit else ""
    return ", ".join(shown[:limit]) + rest


def require_list(name: str, value: Any) -> Sequence[Any]:
    if isinstance(value, str) or not isinstance(value, Sequence):
        raise BadInput(f"The setting `{name}` must be a list, not {type(value).__name__}.")
    return value


def require_distinct(kind: str, names: list[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise BadInput(f"Two {kind} are named {repeated[0]!r}. Give each its own name.")
