"""A run's stored measurements, as the report reads them."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any

import numpy as np

from faithfulness_tests.store.store import Store

Arrays = Mapping[str, np.ndarray]


class Measurements:
    """Each is read apart from the others, since two may give their arrays the same names."""

    def __init__(
        self, store: Store, entries: Iterable[tuple[str, int, int, str, str]], illustrations: dict[str, Any] | None
    ) -> None:
        self.store, self.illustrations = store, illustrations or {"picks": {}, "keys": {}, "faults": []}
        self._arrays = cache(store.read_arrays)
        self._entries: dict[str, list[tuple[int, int, str, str]]] = {}
        for variant, fold, repeat, what, key in entries:
            self._entries.setdefault(variant, []).append((fold, repeat, what, key))

    def each(self, variant: str) -> Iterator[tuple[int, int, str, Arrays]]:
        """With its fold, repeat and name. A crash or an interrupt may have left some out."""
        for fold, repeat, what, key in sorted(self._entries.get(variant, ()), key=lambda entry: entry[:2]):
            if arrays := self._arrays(key):
                yield fold, repeat, what, arrays

    def of(self, variant: str, what: str) -> list[Arrays]:
        return [arrays for _, _, name, arrays in self.each(variant) if name == what]

    def illustrating(self, explanation: str, kind: str) -> list[Arrays]:
        keys = self.illustrations["keys"].get(explanation, {}).get(kind, ())
        return [arrays for key in keys if (arrays := self._arrays(key)) and "described" in arrays]
