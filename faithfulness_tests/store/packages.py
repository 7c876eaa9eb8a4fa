"""Whose code a module is, and what stands for that code in a key. Nothing here imports it."""

import csv
import hashlib
import importlib.metadata
import sys
import sysconfig
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

# Revisions stand for these. A file that someone adds to tcc_models in their clone is theirs.
NETWORK_MODULES = {"tcc_models"} | {
    f"tcc_models.{name}" for name in ("variants", "network", "encoders", "convlstm", "convolution", "saliency")
}
STUDIES = tuple(f"faithfulness_tests.papers.{name}" for name in ("text", "digits.settings", "digits.networks"))
# This maps import names to distributions. These count by their minor version, except timm, whose releases differ
# only in the third number.
FRAMEWORKS = {
    name: name
    for name in (
        "torch", "torchvision", "torchaudio", "transformers", "timm", "numpy", "scipy", "pandas", "matplotlib",
        "captum", "zennit", "pytest",
    )
} | {"sklearn": "scikit-learn", "skimage": "scikit-image", "PIL": "pillow", "_pytest": "pytest"}  # fmt: skip


@dataclass(frozen=True)
class Owner:
    kind: Literal["python", "suite", "framework", "installed", "user"]
    name: str = ""  # of the distribution
    version: str = ""  # or a digest of its RECORD
    direct: bool = False  # installed from a path or a URL, as a user's own package is


def holds_networks(module: str) -> bool:
    return module in NETWORK_MODULES or module.startswith(STUDIES)


def owner_of(module: str, file: str | None = None) -> Owner:
    """`file` is that of the loaded module, unless it is given."""
    if module in NETWORK_MODULES or module.partition(".")[0] == "faithfulness_tests":
        return Owner("suite")
    loaded = sys.modules.get(module)
    if not file:
        file = vars(loaded).get("__file__") if loaded else None
    return _owner(module.partition(".")[0], file)


@cache
def framework_version(distribution: str) -> str:
    numbers = importlib.metadata.version(distribution).split(".")
    counted = 3 if distribution == "timm" else 2
    return ".".join(numbers[:counted])


def frameworks(*distributions: str) -> dict[str, str]:
    return {f"package {name}": framework_version(name) for name in distributions}


@cache
def _owner(top: str, file: str | None) -> Owner:
    # The user's code.py or random.py may shadow Python's, and their own copy of timm the installed one.
    standard = (sysconfig.get_path("stdlib"), sysconfig.get_path("platstdlib"))
    if top in sys.stdlib_module_names and (not file or file.startswith(standard)):
        return Owner("python")
    if top in FRAMEWORKS and (not file or _is_installed_framework(top, file)):
        return Owner("framework", FRAMEWORKS[top], framework_version(FRAMEWORKS[top]))
    installed = _installed(top, Path(file)) if file else None
    return installed or Owner("user")


def _is_installed_framework(top: str, file: str) -> bool:
    """Torch also makes modules at run time, whose `__file__` is no path."""
    return not Path(file).is_absolute() or _import_root(top, Path(file)) is not None


def _installed(top: str, file: Path) -> Owner | None:
    """An editable install's RECORD doesn't list its source, which therefore counts as the user's."""
    root = _import_root(top, file)
    if root is None:
        return None
    line = f"\n{file.relative_to(root).as_posix()},"
    for record in _records(root):
        if line in _listing(record):
            return _distribution(record)
    return None


def _import_root(top: str, file: Path) -> Path | None:
    """Finds the folder of installed distributions that holds this file's package, if one does."""
    packages = [part for part in (file, *file.parents) if part.name.partition(".")[0] == top]
    return next((package.parent for package in packages if _has_distributions(package.parent)), None)


@cache
def _has_distributions(folder: Path) -> bool:
    return any(folder.glob("*.dist-info")) or folder.name in ("site-packages", "dist-packages")


@cache
def _records(root: Path) -> list[Path]:
    return sorted(root.glob("*.dist-info/RECORD"))


@cache
def _listing(record: Path) -> str:
    return "\n" + record.read_text("utf-8")


@cache
def _distribution(record: Path) -> Owner:
    """The digest leaves out metadata, scripts and bytecode, which differ between two installs of the same code."""
    metadata_folder = record.parent.name
    hashed_files = []
    for row in csv.reader(_listing(record).splitlines()):
        has_hash = len(row) > 1 and row[1]
        if has_hash and not row[0].startswith(("..", metadata_folder)) and not row[0].endswith(".pyc"):
            hashed_files.append(row[:2])
    name = metadata_folder.partition("-")[0]
    digest = hashlib.sha256(repr(sorted(hashed_files)).encode()).hexdigest()
    return Owner("installed", name, digest, direct=record.with_name("direct_url.json").exists())
