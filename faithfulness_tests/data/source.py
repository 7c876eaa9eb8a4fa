"""What it takes to open a study's data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from faithfulness_tests.settings import Settings
from faithfulness_tests.store.store import Store
from faithfulness_tests.store.users_code import Once


@dataclass(frozen=True)
class Source:
    data: Any  # a path, or a Dataset
    seed: int
    most_read: int | None  # of its samples. None is all
    is_trained_on: bool
    settings: Settings  # the study's, for a task that has some of its own
    store: Store
    once: Once
    progress: Callable[[int, int], None]
