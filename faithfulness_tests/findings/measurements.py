"""What the report reads from the store: a run's measurements, and what an earlier report has worked out."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from typing import Any, TypeVar

import numpy as np

from faithfulness_tests.discovery import PACKAGE
from faithfulness_tests.store.store import Store

Arrays = Mapping[str, np.ndarray]
Result = TypeVar("Result")


class Measurements:
    """Each measurement is read apart from the others, since two may give their arrays the same names."""

    def __init__(
        self, store: Store, entries: Iterable[tuple[str, int, int, str, str]], illustrations: dict[str, Any] | None
    ) -> None:
        self.store = store
        self.illustrations: dict[str, Any] = {
            "picks": {},
            "scores": {},
            "keys": {},
            "faults": [],
            **(illustrations or {}),
        }
        self._arrays = cache(store.read_arrays)
        self._entries: dict[str, list[tuple[int, int, str, str]]] = {}
        for variant, fold, repeat, what, key in entries:
            self._entries.setdefault(variant, []).append((fold, repeat, what, key))

    def each(self, variant: str) -> Iterator[tuple[int, int, str, Arrays]]:
        """Yield each measurement's fold, repeat, name and arrays. A crash or an interrupt may have left some out."""
        for fold, repeat, what, key in sorted(self._entries.get(variant, ()), key=lambda entry: entry[:2]):
            if arrays := self._arrays(key):
                yield fold, repeat, what, arrays

    def of(self, variant: str, what: str) -> list[Arrays]:
        return [arrays for _, _, name, arrays in self.each(variant) if name == what]

    def stored(self, key: str | None) -> Arrays:
        return (self._arrays(key) if key else None) or {}

    def illustrating(self, explanation: str, kind: str) -> list[Arrays]:
        keys = self.illustrations["keys"].get(explanation, {}).get(kind, ())
        stored = [self._arrays(key) for key in keys]
        return [arrays for arrays in stored if arrays and "described" in arrays]


def remembered(store: Store, inputs: Any, compute: Callable[[], Result]) -> Result:
    """Return what `compute` gives, from the store if an earlier report kept it. `inputs` and the result are JSON."""
    key = hashlib.sha256(json.dumps([_code(), inputs]).encode()).hexdigest()
    content = store.read("rendered", key)
    if content is not None:
        return json.loads(content)
    result = compute()
    with suppress(OSError), store.locks.holding(key, "a figure"):  # a full store must not cost the report
        store.write("rendered", key, json.dumps(result).encode(), {"what": "figure"})
    return result


@cache
def _code() -> str:
    patterns = ("words.py", "report/**/*.py", "findings/*.py", "statistics/*.py", "papers/*/*.py")
    files = sorted(file for pattern in patterns for file in PACKAGE.glob(pattern))
    sources = [file.read_bytes() for file in files]
    libraries = [version(name) for name in ("matplotlib", "scipy", "statsmodels")]
    return hashlib.sha256(repr([libraries, sources]).encode()).hexdigest()
