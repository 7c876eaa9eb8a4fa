"""What a pytest run is for, as far as its arguments tell. This loads in every run, so it imports nothing heavy."""

from argparse import Namespace
from collections.abc import Iterable
from pathlib import PurePath

import pytest

from faithfulness_tests.harness.options import COMMANDS

LISTINGS = ("collectonly", "showfixtures", "show_fixtures_per_test", "setupplan", "markers", "cacheshow", "help")


def only_lists(arguments: Namespace) -> bool:
    """A run that only lists things must neither train nor touch the report."""
    commands = [f"faithfulness_{name}" for name in COMMANDS]
    return any(getattr(arguments, name, None) for name in (*LISTINGS, "version", *commands))


def writes_report(arguments: Namespace) -> bool:
    return not only_lists(arguments) and not getattr(arguments, "setuponly", False)


def typed_options(config: pytest.Config) -> list[str]:
    """Return our options on the command line. Those in an ini file also stand when the user runs other tests."""
    return [argument for argument in _typed(config) if argument.startswith("--faithfulness-")]


def names_the_suite(config: pytest.Config) -> bool:
    names: list[str] = []
    for argument in _typed(config):
        names += [part.partition(".")[0] for part in PurePath(argument).parts]
    return bool(typed_options(config)) or "faithfulness_tests" in names


def _typed(config: pytest.Config) -> Iterable[str]:
    return map(str, config.invocation_params.args)
