"""The pytest entry point. It loads in every pytest run, so it does nothing until a faithfulness test is collected."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

import pytest

from faithfulness_tests.fixtures import WORKER, faithfulness_case, trained_model, trained_models, verdict
from faithfulness_tests.harness import intent, options
from faithfulness_tests.harness.garbage import lasting
from faithfulness_tests.harness.run_state import RUN_STATE, RunState
from faithfulness_tests.problems import BadInput

if TYPE_CHECKING:
    from faithfulness_tests.harness.worker import Worker

__all__ = ["faithfulness_case", "trained_model", "trained_models", "verdict"]  # pytest finds the fixtures here
CONTROLLER = "faithfulness-controller"
MEANT = pytest.StashKey[bool]()  # whether the run was meant to judge, where its course shows more than its arguments


def pytest_addoption(parser: pytest.Parser) -> None:
    options.declare(parser)


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    # It is added this early so that it also runs after a misspelt option or a broken conftest.
    early_config.add_cleanup(partial(_supersede_older_report, early_config))


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    if not any(getattr(config.option, f"faithfulness_{name}") for name in options.COMMANDS):
        return None
    try:
        if config.option.faithfulness_sites:
            from faithfulness_tests.harness.commands import site_lines

            lines = site_lines(options.read(config), options.given_study(config))
        elif config.args_source == config.ArgsSource.ARGS:
            raise BadInput("Listing or pruning the store runs no tests. Name none, and run them in another command.")
        else:
            from faithfulness_tests.harness.commands import store_lines

            lines = list(store_lines(options.read(config)))
        print("\n".join(lines))
    except (BadInput, OSError) as problem:
        raise pytest.UsageError(str(problem)) from problem
    return pytest.ExitCode.OK


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "faithfulness: a test that gives a verdict")
    for name in options.CRITERIA:
        config.addinivalue_line("markers", f"{name}: the faithfulness criterion of that name")
    from_controller = getattr(config, "workerinput", {})
    config.stash[RUN_STATE] = RunState(from_controller.get("faithfulness_run_state"))


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    if intent.names_the_suite(session.config) and not hasattr(session.config, "workerinput"):
        session.config.stash[RUN_STATE].write("begun", True)  # a worker could not report that it is unwritable


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput["faithfulness_run_state"] = str(node.config.stash[RUN_STATE].folder)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "faithfulness_case" in metafunc.fixturenames:
        _worker(metafunc.config).parametrize(metafunc)


@pytest.hookimpl(wrapper=True)
def pytest_pycollect_makeitem(collector: pytest.Collector) -> Generator[None, Any, Any]:
    made = yield
    worker = collector.config.pluginmanager.get_plugin(WORKER)
    return worker.only_asked(made) if worker and isinstance(made, list) else made


@pytest.hookimpl(wrapper=True)
def pytest_collection(session: pytest.Session) -> Generator[None, Any, Any]:
    config = session.config
    collects = not config.pluginmanager.has_plugin("dsession")
    if collects and intent.names_the_suite(config):
        with lasting():
            import_module("torch")
    collected = yield
    if collects and not hasattr(config, "workerinput"):
        _start_controller(session)
    return collected


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_node_collection_finished(node: Any) -> None:
    # xdist's controller collects nothing itself, so it learns from the run's state what its workers found.
    _start_controller(node.config.pluginmanager.get_plugin("session"))


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any, error: object) -> None:
    if error:
        node.config.stash[RUN_STATE].lost_workers += 1


@pytest.hookimpl(trylast=True)
def pytest_sessionfinish(session: pytest.Session) -> None:
    config = session.config
    if hasattr(config, "workerinput") or not intent.writes_report(config.option):
        return
    collected = config.stash[RUN_STATE].has("collected")
    ended_normally = session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
    if not collected and not intent.typed_options(config) and ended_normally:
        config.stash[MEANT] = False  # the suite's name was only some option's value
    if collected and session.exitstatus == pytest.ExitCode.INTERNAL_ERROR:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
    only_others_ran = intent.typed_options(config) and not config.pluginmanager.has_plugin(CONTROLLER)
    if session.exitstatus == pytest.ExitCode.OK and only_others_ran:
        session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED


def pytest_unconfigure(config: pytest.Config) -> None:
    if RUN_STATE in config.stash and not hasattr(config, "workerinput"):
        config.stash[RUN_STATE].remove()


def _worker(config: pytest.Config) -> Worker:
    if not config.pluginmanager.has_plugin(WORKER):
        from faithfulness_tests.harness.worker import Worker

        config.pluginmanager.register(Worker(config), WORKER)
    return config.pluginmanager.get_plugin(WORKER)  # type: ignore[return-value]


def _start_controller(session: pytest.Session) -> None:
    config = session.config
    run_state = config.stash[RUN_STATE]
    typed = intent.typed_options(config)
    if problem := run_state.read("usage-error"):
        config.stash[MEANT] = True
        raise pytest.UsageError(problem)
    if typed and not run_state.has("collected") and not session.testsfailed and intent.writes_report(config.option):
        raise pytest.UsageError(
            f"{typed[0]} was given, but no faithfulness test was collected, so nothing would be judged. Name the "
            "suite's tests: pytest --pyargs faithfulness_tests."
        )
    if not config.pluginmanager.has_plugin(CONTROLLER) and (run_state.has("manifest") or run_state.has("dry-run")):
        from faithfulness_tests.harness.controller import start

        config.pluginmanager.register(start(config), CONTROLLER)


def _supersede_older_report(config: pytest.Config) -> None:
    """Supersedes the report if this run was meant to judge, and ended before its controller could replace it."""
    meant = config.stash.get(MEANT, intent.names_the_suite(config))
    arguments = config.known_args_namespace
    if not meant or hasattr(config, "workerinput") or config.pluginmanager.has_plugin(CONTROLLER):
        return
    report = options.value(config, "report", arguments)
    if options.is_reports_own(options.value(config, "compare", arguments), report):
        return
    if intent.writes_report(arguments) and not options.value(config, "dry_run", arguments):
        from faithfulness_tests.report.superseding import supersede

        with suppress(OSError):  # a report folder that can't be written to may be the very error
            supersede(report)
