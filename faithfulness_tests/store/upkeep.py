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
    """Holds all files of one key, such as a data set's frames and their index."""

    key: str
    files: list[Path]
    size: int
    used: float

    @property
    def record(self) -> Record:
        records = (read_record(file) for file in self.files if file.suffix != ".frames")
        return next((record for record in records if record), {})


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
            number, unit = match.groups()
            if unit in SECONDS:
                limits["age"] = float(number) * SECONDS[unit]
            else:
                limits["size"] = float(number) * BYTES[unit]
        return cls(**limits)


def entries(store: Store) -> list[Entry]:
    """Lists the store's entries, with the most recently used first."""
    files_by_key: dict[str, list[Path]] = {}
    for file in store.root.glob("?" * 64 + ".*"):
        files_by_key.setdefault(file.name[:64], []).append(file)
    present = []
    for key, files in files_by_key.items():
        with suppress(FileNotFoundError):  # a running study has just finished or replaced it
            stats = [file.stat() for file in files]
            size = sum(stat.st_size for stat in stats)
            used = max(stat.st_mtime for stat in stats)
            present.append(Entry(key, files, size, used))
    return sorted(present, key=lambda entry: -entry.used)


def prune(store: Store, limits: Limits) -> tuple[list[Entry], list[Entry]]:
    """Remove the least recently used entries. Returns those, and the ones spared for a running study."""
    removed = []
    spared = []
    with store.locks.needed() as needed:
        present = entries(store)
        size = sum(entry.size for entry in present)
        now = time.time()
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
    fitting_units = [unit for unit, scale in BYTES.items() if scale <= max(size, 1)]
    unit = max(fitting_units, key=BYTES.__getitem__)
    scaled = size / BYTES[unit]
    decimals = 1 if scaled < 10 and unit != "b" else 0
    symbol = unit.upper().replace("KB", "kB")
    return f"{scaled:,.{decimals}f} {symbol}"
