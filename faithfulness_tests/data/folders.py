"""Listing a data set's folders: any case, in numeric order, without the files that operating systems leave."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterator
from pathlib import Path

from faithfulness_tests.problems import BadInput, listing

STRAY = {"__macosx", "thumbs.db", "desktop.ini", "@eadir"}


def entries(folder: Path) -> list[Path]:
    """Lists a folder without its hidden and stray files, sorted so that 10 follows 9."""
    kept = [entry for entry in folder.iterdir() if not entry.name.startswith(".") and entry.name.lower() not in STRAY]
    return sorted(kept, key=_natural)


def files_in(folder: Path, suffixes: Collection[str]) -> list[Path]:
    return [entry for entry in entries(folder) if entry.suffix.lower() in suffixes and not entry.is_dir()]


def files_under(folder: Path) -> Iterator[Path]:
    for entry in entries(folder):
        yield from files_under(entry) if entry.is_dir() else [entry]


def folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def child(folder: Path, name: str) -> Path | None:
    return next((entry for entry in entries(folder) if folded(entry.name) == folded(name)), None)


def located(folder: Path, written: str) -> Path:
    """Finds a path that a table gives. It may have backslashes, or another case or Unicode form than the disk's."""
    path = Path(os.path.abspath(folder / written.replace("\\", "/")))
    if path.exists() or path.parent == path:
        return path
    parent = located(folder, str(path.parent))
    if not parent.is_dir():
        return path
    return child(parent, path.name) or path


def require_matched(where: Path, labelled: Collection[str], with_frames: Collection[str]) -> None:
    without_frames = [name for name in labelled if name not in with_frames]
    without_label = [name for name in with_frames if name not in labelled]
    problems = []
    if without_frames:
        problems.append(f"labels without frames: {listing(without_frames)}")
    if without_label:
        problems.append(f"frames without a label: {listing(without_label)}")
    if problems:
        raise BadInput(f"{where} has {'; and '.join(problems)}. Add what is missing, or remove the rest of each.")


def _natural(path: Path) -> tuple[list[int | str], str]:
    parts = re.split(r"(\d+)", path.stem.lower())
    return [int(part) if position % 2 else part for position, part in enumerate(parts)], path.name
