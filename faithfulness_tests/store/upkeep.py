"""Listing a store, and pruning it by age or size."""

import math
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from faithfulness_tests.problems import BadInput
from faithfulness_tests.store.store import Record, Store, read_record

SECONDS = {"h": 3600, "d": 86400, "w": 7 * 86400}
BYTES = {"b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "tb": 10**12}


@dataclass(frozen=True)
class Entry:
    """All files of one key, such as a data set's frames and their index."""

    key: str
    files: list[Path]
    size: int
    used: float

    @property
    def record(self) -> Record:
        return next(filter(None, (read_record(file) for file in self.files if file.suffix != ".frames")), {})


@dataclass(frozen=True)
class Limits:
    age: float = math.inf  # seconds since the last use
    size: float = math.inf

    @classmethod
    def parse(cls, texts: Iterable[str]) -> "Limits":
        limits = {}
        for text in texts:
            match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([a-z]+)", text.strip().lower())
            if not match or match[2] not in SECONDS | BYTES:
                raise BadInput(
                    f"Can't prune to {text!r}. Give an age like 12h, 30d or 4w, or a size like 500MB or 2GB."
                )
            limits["age" if match[2] in SECONDS else "size"] = float(match[1]) * (SECONDS | BYTES)[match[2]]
        return cls(**limits)


def entries(store: Store) -> list[Entry]:
    """The most recently used first."""
    files: dict[str, list[Path]] = {}
    for file in store.root.glob("?" * 64 + ".*"):
        files.setdefault(file.name[:64], []).append(file)
    found = []
    for key, own in files.items():
        with suppress(FileNotFoundError):  # a running study has just finished or replaced it
            stats = [file.stat() for file in own]
            found.append(Entry(key, own, sum(s.st_size for s in stats), max(s.st_mtime for s in stats)))
    return sorted(found, key=lambda entry: -entry.used)


def prune(store: Store, limits: Limits) -> tuple[list[Entry], list[Entry]]:
    """Remove the least recently used entries. Returns those, and the ones spared for a running study."""
    removed, spared = [], []
    with store.locks.needed() as needed:
        present = entries(store)
        size, now = sum(entry.size for entry in present), time.time()
        # Frames that could never fit go first, or every model used before them would go in vain.
        for entry in sorted(present, key=lambda entry: (entry.size <= limits.size, entry.used)):
            if size <= limits.size and now - entry.used <= limits.age:
                break
            if entry.key in needed or store.locks.is_held(entry.key):
                spared.append(entry)
                continue
            for file in (*entry.files, *store.locks.folder.glob(f"{entry.key}*")):
                file.unlink(missing_ok=True)
            size -= entry.size
            removed.append(entry)
    return removed, spared


def size_text(size: float) -> str:
    unit = max((unit for unit, scale in BYTES.items() if scale <= max(size, 1)), key=BYTES.__getitem__)
    scaled = size / BYTES[unit]
    return f"{scaled:,.{int(scaled < 10 and unit != 'b')}f} {unit.upper().replace('KB', 'kB')}"
