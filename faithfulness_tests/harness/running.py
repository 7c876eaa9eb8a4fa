"""`run`: the suite's tests, called from a script or a notebook."""

import gc
import os
import shlex
import sys
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import fields
from functools import partial
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pytest
import torch
from threadpoolctl import threadpool_limits

from faithfulness_tests import plugin
from faithfulness_tests.experiments.experiment import Experiment
from faithfulness_tests.harness.loading import open_experiments
from faithfulness_tests.harness.options import COMMANDS, GIVEN_STUDY, PACKAGE, PICKLED_STUDY, Options
from faithfulness_tests.harness.provenance import CALL, anonymous
from faithfulness_tests.harness.results import Results
from faithfulness_tests.models.pretrained import is_for_inference
from faithfulness_tests.models.variant import is_model
from faithfulness_tests.problems import BadInput, require_known
from faithfulness_tests.sites.lending import borrowed
from faithfulness_tests.store.seeds import default_modes, same_draws
from faithfulness_tests.store.store import Store
from faithfulness_tests.study import Study
from faithfulness_tests.words import without_secrets

BY_NAME = ("model", "endpoint", "label", "cluster", "cluster_option")  # other processes must find their study
UNWANTED = ("terminal", "cacheprovider", "faulthandler", "logging", "warnings", "unraisableexception")


def run(study: Study | str | None = None, *, workers: int | None = None, **options: Any) -> Results:
    """Judge a study, or a published `model`. Keywords are the options' names, as in `criterion=["wp1"]`.

    `workers` is pytest's `-n`.
    """
    if isinstance(study, str):
        options = {"study": study} | options
        study = None
    if not isinstance(study, Study) and (study is not None or not options):
        raise BadInput(f'`run` takes a Study, not a {type(study).__name__}. Or name a published model="NAME".')
    for name in BY_NAME if study else ():
        if options.get(name):
            raise BadInput(f"`run({name}=)` doesn't go with a Study that is given as an object. Leave one out.")
    if workers is not None and (not isinstance(workers, int) or workers < 0):
        raise BadInput(f"`workers` is {workers!r}. Give a number of processes, such as 2.")
    arguments: list[str] = []
    for name, value in options.items():
        arguments += _as_arguments(name, value)
    session = _Session(study, options)
    with _as_it_was(study), TemporaryDirectory() as folder:
        if workers and workers > 1 and not any(map(options.get, COMMANDS)):
            arguments += ["-pxdist.plugin", f"-n{workers}"]
            session.pickled = _pickled(session.given, Path(folder)) if study else ""
        tests = [] if options.get("list_store") or options.get("prune") else [str(PACKAGE)]
        status = pytest.main([*tests, f"-p{plugin.__name__}", *arguments], plugins=[session])
    if session.crash:
        raise session.crash
    if session.problem:
        raise BadInput(session.problem)
    if status == pytest.ExitCode.INTERRUPTED:
        raise KeyboardInterrupt
    results = Results(int(status), session.controller, partial(_reopened, session))
    if not options.get("quiet"):
        results.show()
    return results


@contextmanager
def _reopened(session: "_Session") -> Iterator[Experiment]:
    """Open a finished run's study again, in this process."""
    options = session.controller.options
    with _as_it_was(session.given[0] if session.given else None):
        if not session.experiment:
            session.experiment = open_experiments(options, Store(options.store), given=session.given)[0]
        session.experiment.store.create()
        try:
            yield session.experiment
        finally:
            session.experiment.store.locks.release()


class _Session:
    """This plugin hands the study in to pytest, and the outcome back."""

    def __init__(self, study: Study | None, options: dict[str, Any]) -> None:
        script = getattr(sys.modules["__main__"], "__file__", "")
        self.given = (study, script) if study else None
        self.experiment: Experiment | None = None
        self.options = options
        self.pickled = ""
        self.problem: str | None = None
        self.crash: BaseException | None = None
        self.controller: Any = None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, Any, Any]:
        config.stash[GIVEN_STUDY] = self.given
        config.stash[CALL] = _call_text(self.options, bool(self.given))
        try:
            return (yield)
        except pytest.UsageError as error:
            self.problem = str(error)
            return pytest.ExitCode.USAGE_ERROR
        finally:
            self.controller = config.pluginmanager.get_plugin(plugin.CONTROLLER)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[PICKLED_STUDY] = self.pickled

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> bool:
        self.crash = excinfo.value
        return True

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:  # with no terminal, nobody else would say so
            self.problem = str(report.longrepr)


def _call_text(options: dict[str, Any], has_study: bool) -> str:
    """Write the call of `run` for the report, without this machine's folders."""
    arguments = ["study"] if has_study else []
    for name, value in options.items():
        shown = anonymous(without_secrets(str(value))) if isinstance(value, str | PathLike) else value
        arguments.append(f"{name}={shown!r}")
    return f"run({', '.join(arguments)})"


def _pickled(given: object, folder: Path) -> str:
    """Write the study to a file for the workers, and return its path.

    The file includes the classes and functions of a script or a notebook, which no worker could import.
    """
    import cloudpickle

    file = folder / "study"
    try:
        file.write_bytes(cloudpickle.dumps(given))
    except Exception as error:
        raise BadInput(f"The study can't be sent to workers: {error!r}. Leave out `workers`.") from error
    os.environ["PYTHONPATH"] = os.pathsep.join(os.path.abspath(path) for path in sys.path)
    return str(file)


def _as_arguments(name: str, value: Any) -> list[str]:
    require_known("option", name, [option.name for option in fields(Options)])
    flag = f"--faithfulness-{name.replace('_', '-')}"
    entries = value if isinstance(value, list | tuple) else [value]
    are_texts = all(isinstance(entry, str | PathLike | None) for entry in entries)
    if name in ("should_use", "must_not_use") and not are_texts:
        raise BadInput(f"`run({name}=)` takes a path or names. Give masks as the study's `{name}`.")
    if value is None or isinstance(value, bool):
        return [flag] if value else []
    if name == "model" and not isinstance(value, str | PathLike):
        raise BadInput("`run(model=)` takes a published model's name or folder. Give your own in a Study's Variant.")
    if name == "data" and not isinstance(value, str | PathLike):
        raise BadInput("`run(data=)` takes a path. Give a Dataset as the study's `data`.")
    return [f"{flag}={entry}" for entry in entries]


@contextmanager
def _as_it_was(study: Study | None) -> Iterator[None]:
    """The caller goes on with their own threads, generators, environment and models."""
    plain = ["-c", os.devnull, f"--rootdir={PACKAGE.parent}", "--noconftest", "--assert=plain", "--capture=no"]
    with ExitStack() as restore:
        restore.callback(_set_environment, dict(os.environ))
        restore.callback(setattr, sys, "path", list(sys.path))
        restore.callback(gc.unfreeze)
        restore.callback(torch.set_num_threads, torch.get_num_threads())
        restore.enter_context(threadpool_limits())
        restore.enter_context(same_draws(0, torch.device("cpu")))
        restore.enter_context(default_modes())
        for variant in study.judged.values() if study else ():
            if is_model(variant.build) and not is_for_inference(variant.build):  # type: ignore[arg-type]
                restore.enter_context(borrowed(variant.build, with_weights=False))  # type: ignore[arg-type]
        os.environ["PYTEST_ADDOPTS"] = shlex.join([*plain, *(f"-pno:{name}" for name in UNWANTED)])
        os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        yield


def _set_environment(variables: dict[str, str]) -> None:
    os.environ.clear()
    os.environ.update(variables)
