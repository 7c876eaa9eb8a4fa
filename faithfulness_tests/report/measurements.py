"""A run's stored measurements, as the report reads them."""

from collections.abc import Iterable
from functools import cache

import numpy as np

from faithfulness_tests.store.store import Store


class Measurements:
    def __init__(self, store: Store, entries: Iterable[tuple[str, int, int, str]], data_key: str | None) -> None:
        self.store, self.data_key = store, data_key
        self._arrays = cache(store.read_arrays)
        self.keys: dict[str, dict[tuple[int, int], list[str]]] = {}
        for variant, fold, repeat, key in entries:
            self.keys.setdefault(variant, {}).setdefault((fold, repeat), []).append(key)

    def of(self, variant: str) -> dict[tuple[int, int], dict[str, np.ndarray]]:
        """The arrays of each fold and repeat. A crash or an interrupt may have left some out."""
        return {
            training: {name: array for key in keys for name, array in (self._arrays(key) or {}).items()}
            for training, keys in sorted(self.keys.get(variant, {}).items())
        }

    def stored_keys(self, variant: str) -> list[str]:
        keys = [key for _, keys in sorted(self.keys.get(variant, {}).items()) for key in keys]
        return [key for key in keys if self.store.path("measurement", key).exists()]
