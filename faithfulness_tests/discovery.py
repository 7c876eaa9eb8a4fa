"""Finding what the suite's files define, so that a new measurement or explainer is listed nowhere else."""

from importlib import import_module
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).parent


def defined_in(*patterns: str) -> list[Any]:
    """Imports the suite's files that match these patterns, and lists the values of all their names."""
    files: list[Path] = []
    for pattern in patterns:
        files += [file for file in PACKAGE.glob(pattern) if file.stem != "__init__"]
    modules = [import_module(_module_name(file)) for file in sorted(files)]
    return [value for module in modules for value in vars(module).values()]


def _module_name(file: Path) -> str:
    return ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts)
