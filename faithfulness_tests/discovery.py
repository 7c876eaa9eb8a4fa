"""Finding what the suite's files define, so that a new measurement or explainer is listed nowhere else."""

from importlib import import_module
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).parent


def defined_in(*patterns: str) -> list[Any]:
    files = sorted(file for pattern in patterns for file in PACKAGE.glob(pattern) if file.stem != "__init__")
    modules = [import_module(".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts)) for file in files]
    return [value for module in modules for value in vars(module).values()]
