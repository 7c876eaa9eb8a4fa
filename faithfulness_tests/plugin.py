"""The pytest entry point. It loads in every pytest run, so it does nothing until a faithfulness test is collected."""

from __future__ import annotations

from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

from faithfulness_tests.harness import options
from faithfulness_tests.harness.board import BOARD, Board

if TYPE_CHECKING:
    from faithfulness_tests.harness.worker import Worker
    from faithfulness_tests.judge import Case, Judge
    from faithfulness_tests.probes.trained import TrainedModel

WORKER, CONTROLLER = "faithfulness-worker", "faithfulness-controller"


def pytest_addoption(parser: pytest.Parser) -> None:
    options.declare(parser)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "faithfulness(criterion): a test that gives a verdict")
    for name in options.CRITERIA:
        config.addinivalue_line("markers", f"{name}: the faithfulness criterion of that name")
    config.stash[BOARD] = Board(getattr(config, "workerinput", {}).get("faithfulness_board"))


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput["faithfulness_board"] = str(node.config.stash[BOARD].folder)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "faithfulness_case" in metafunc.fixturenames:
        _worker(metafunc.config).parametrize(metafunc)


@pytest.hookimpl(wrapper=True)
def pytest_pycollect_makeitem(collector: pytest.Collector) -> Generator[None, Any, Any]:
    made = yield
    worker = collector.config.pluginmanager.get_plugin(WORKER)
    return worker.only_asked(made) if worker and isinstance(made, list) else made


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_collection_modifyitems(session: pytest.Session, items: list[pytest.Item]) -> Generator[None, None, None]:
    yield  # -k, -m and other plugins select here
    if worker := session.config.pluginmanager.get_plugin(WORKER):
        worker.prepare(items)
        if not hasattr(session.config, "workerinput"):
            _start_controller(session.config)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_node_collection_finished(node: Any) -> None:
    # xdist's controller collects nothing itself, so it learns from the board what its workers found.
    _start_controller(node.config)


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any, error: object) -> None:
    if error:
        node.config.stash[BOARD].lost_workers += 1


def pytest_unconfigure(config: pytest.Config) -> None:
    if BOARD in config.stash and not hasattr(config, "workerinput"):
        config.stash[BOARD].remove()


@pytest.fixture
def faithfulness_case(request: pytest.FixtureRequest) -> Case:
    """The variant and fold that a test is about."""
    return request.param


@pytest.fixture
def judge(request: pytest.FixtureRequest, faithfulness_case: Case) -> Judge:
    """A criterion's measurements, and where its verdict goes."""
    return _worker(request.config).judge(request.node)


@pytest.fixture
def trained_model(request: pytest.FixtureRequest, faithfulness_case: Case) -> TrainedModel:
    """Each variant of the study, trained on each fold."""
    return _worker(request.config).trained_model(faithfulness_case)


def _worker(config: pytest.Config) -> Worker:
    if not config.pluginmanager.has_plugin(WORKER):
        from faithfulness_tests.harness.worker import Worker

        config.pluginmanager.register(Worker(config), WORKER)
    return config.pluginmanager.get_plugin(WORKER)  # type: ignore[return-value]


def _start_controller(config: pytest.Config) -> None:
    board = config.stash[BOARD]
    if problem := board.read("usage-error"):
        raise pytest.UsageError(problem)
    if not config.pluginmanager.has_plugin(CONTROLLER) and (board.has("manifest") or board.has("dry-run")):
        from faithfulness_tests.harness.controller import start

        config.pluginmanager.register(start(config), CONTROLLER)
