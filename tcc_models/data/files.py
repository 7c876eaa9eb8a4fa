"""Listing a data set's folders: any case, in numeric order, without the files that operating systems leave."""

import re
from collections.abc import Collection
from pathlib import Path

from faithfulness_tests.problems import BadInput, listing

STRAY = {"__macosx", "thumbs.db", "desktop.ini", "@eadir"}


def entries(folder: Path) -> list[Path]:
    """Sorted so that 10 follows 9."""
    kept = [entry for entry in folder.iterdir() if not entry.name.startswith(".") and entry.name.lower() not in STRAY]
    return sorted(kept, key=_natural)


def files_in(folder: Path, suffixes: Collection[str]) -> list[Path]:
    return [entry for entry in entries(folder) if entry.suffix.lower() in suffixes and not entry.is_dir()]


def child(folder: Path, name: str) -> Path | None:
    return next((entry for entry in entries(folder) if entry.name.lower() == name.lower()), None)


def require_matched(where: Path, labelled: Collection[str], with_frames: Collection[str]) -> None:
    problems = [
        f"{problem}: {listing(names)}"
        for problem, names in (
            ("labels without frames", [name for name in labelled if name not in with_frames]),
            ("frames without a label", [name for name in with_frames if name not in labelled]),
        )
        if names
    ]
    if problems:
        raise BadInput(f"{where} has {'; and '.join(problems)}. Add what is missing, or remove the rest of each.")


def _natural(path: Path) -> tuple[list[int | str], str]:
    parts = re.split(r"(\d+)", path.stem.lower())
    return [int(part) if position % 2 else part for position, part in enumerate(parts)], path.name
