"""How to reproduce a run, without the paths of the machine that it ran on."""

import platform
import shlex
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path, PurePath
from typing import Any

import pytest

from faithfulness_tests.discovery import PACKAGE
from faithfulness_tests.harness.options import Options
from faithfulness_tests.manual import SUITE
from faithfulness_tests.store.packages import FRAMEWORKS
from faithfulness_tests.words import without_secrets

CALL = pytest.StashKey[str]()  # of `run`, in place of a command
COMMAND = pytest.StashKey[list[str]]()  # as it was typed, if it was `faithfulness` and not `pytest`
PACKAGES = (SUITE, "pytest", "torch", "numpy", "scipy", "statsmodels", "scikit-learn", "captum", "zennit")
# By import name: those that a finding can depend on.
LIBRARIES = {name: distribution for name, distribution in FRAMEWORKS.items() if name != "matplotlib"}
LIBRARIES |= {name: name for name in ("statsmodels", "tokenizers", "sentencex", "av")}
LIBRARIES |= {"pytorch_grad_cam": "grad-cam"}
DECIDING = ["study", "model", "endpoint", "label", "explainer", "data", "variant", "criterion", "samples", "seed"]
DECIDING += ["should_use", "must_not_use", "allowed_share", "longest_answer", "encoder_weights", "accepted"]


def provenance(config: pytest.Config) -> dict[str, Any]:
    return {
        "command": config.stash.get(CALL, None) or shlex.join(map(anonymous, typed_command(config))),
        "from_python": CALL in config.stash,
        "versions": versions(PACKAGES),
        "commit": _commit(config),
    }


def versions(distributions: Iterable[str]) -> dict[str, str]:
    installed = {"python": platform.python_version()}
    for name in distributions:
        with suppress(PackageNotFoundError):  # a user's own module may have a library's name
            installed[name] = version(name)
    return installed


def loaded_libraries() -> list[str]:
    return [distribution for name, distribution in LIBRARIES.items() if name in sys.modules]


def rerun(config: pytest.Config, options: Options, revision: str | None) -> str:
    """Write a command that holds all that decides the findings, also what an ini file set, and nothing else."""
    if CALL in config.stash:
        return config.stash[CALL]
    folder = config.invocation_params.dir
    tests = [_portable(text, folder) for text in config.args]
    words = ["pytest", "--pyargs"]
    if tests and config.args_source == config.ArgsSource.ARGS:
        words += dict.fromkeys(tests)
    else:
        words.append(PACKAGE.name)
    for flag, name in (("-k", "keyword"), ("-m", "markexpr")):
        if expression := config.getoption(name):
            words += [flag, expression]
    for name in DECIDING:
        setting = getattr(options, name)
        if setting == getattr(Options, name):
            continue
        values = setting if isinstance(setting, tuple) else (setting,)
        for value in values:
            shown = f"{value.partition('@')[0]}@{revision}" if name == "model" and revision else _within(value, folder)
            words.append(f"--faithfulness-{name.replace('_', '-')}={without_secrets(shown)}")
    return shlex.join(words)


def typed_command(config: pytest.Config) -> list[str]:
    words = config.stash.get(COMMAND, ["pytest", *config.invocation_params.args])
    return [without_secrets(str(word)) for word in words]


def anonymous(argument: str) -> str:
    """Shorten an absolute path to its last part. It may follow an option or a key, and hold "=" itself."""
    starts = [0, *(position + 1 for position, character in enumerate(argument) if character == "=")]
    for start in starts:
        path = PurePath(argument[start:])
        if path.is_absolute():
            return argument[:start] + path.name
    return argument


def _portable(test: str, folder: Path) -> str:
    """The suite's own files go by their modules, which any installed copy has."""
    file, colons, rest = test.partition("::")
    path = (folder / file).resolve()
    if path.exists() and path.is_relative_to(PACKAGE):
        return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts) + colons + rest
    return _within(file, folder) + colons + rest


def _within(value: object, folder: Path) -> str:
    """Show a path from the working folder. If it lies elsewhere, show only its last part."""
    path = PurePath(str(value))
    if not path.is_absolute():
        return str(value)
    if path.is_relative_to(folder) and ".." not in path.parts:
        return path.relative_to(folder).as_posix()
    return path.name


def _commit(config: pytest.Config) -> str | None:
    """Return the commit of the working folder, which is where a user's model lives."""
    command = ["git", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
    try:
        done = subprocess.run(command, cwd=config.invocation_params.dir, capture_output=True, text=True)
        return done.stdout.strip() or None
    except OSError:
        return None
