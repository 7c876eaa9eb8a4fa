"""How to reproduce a run, without the paths of the machine that it ran on."""

import platform
import shlex
import subprocess
from importlib.metadata import version
from pathlib import PurePath
from typing import Any

import pytest

CALL = pytest.StashKey[str]()  # of `run`, in place of a command
PACKAGES = (
    "saliency-faithfulness",
    "pytest",
    "torch",
    "numpy",
    "scipy",
    "statsmodels",
    "scikit-learn",
    "captum",
    "zennit",
)


def provenance(config: pytest.Config) -> dict[str, Any]:
    return {
        "command": config.stash.get(CALL, None) or shlex.join(map(anonymous, typed_command(config))),
        "from_python": CALL in config.stash,
        "versions": {"python": platform.python_version()} | {name: version(name) for name in PACKAGES},
        "commit": _commit(config),
    }


def typed_command(config: pytest.Config) -> list[str]:
    return ["pytest", *map(str, config.invocation_params.args)]


def anonymous(argument: str) -> str:
    option, equals, value = argument.rpartition("=")
    return f"{option}{equals}{PurePath(value).name}" if PurePath(value).is_absolute() else argument


def _commit(config: pytest.Config) -> str | None:
    """Of the working folder, which is where a user's model lives."""
    command = ["git", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
    try:
        done = subprocess.run(command, cwd=config.invocation_params.dir, capture_output=True, text=True)
        return done.stdout.strip() or None
    except OSError:
        return None
