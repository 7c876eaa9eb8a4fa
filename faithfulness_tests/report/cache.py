"""Figures and statistics that an earlier report worked out already: their libraries take seconds to load."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

from faithfulness_tests.store.store import Store

Result = TypeVar("Result")
PACKAGE = Path(__file__).parent.parent


def remembered(store: Store, inputs: Any, compute: Callable[[], Result]) -> Result:
    """`inputs` and the result are JSON."""
    key = hashlib.sha256(json.dumps([_code(), inputs]).encode()).hexdigest()
    if (content := store.read("rendered", key)) is not None:
        return json.loads(content)
    result = compute()
    with suppress(OSError), store.locks.holding(key, "a figure"):  # a full store must not cost the report
        store.write("rendered", key, json.dumps(result).encode(), {"what": "figure"})
    return result


@cache
def _code() -> str:
    files = sorted([*PACKAGE.glob("report/**/*.py"), *PACKAGE.glob("statistics/*.py"), *PACKAGE.glob("papers/*/*.py")])
    libraries = [version(name) for name in ("matplotlib", "scipy", "statsmodels")]
    return hashlib.sha256(repr([libraries, [file.read_bytes() for file in files]]).encode()).hexdigest()
