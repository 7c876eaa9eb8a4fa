"""A user's project in a temporary folder, on which real pytest runs."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest

from unit_tests import planted

ROOT = Path(__file__).parent.parent
HEADER = """
from functools import partial
import torch
from torch import nn
from faithfulness_tests import *
from unit_tests.misleading import *
from unit_tests.planted import *
"""
# Each run is a fresh process, forked from one that has loaded the slow libraries and nothing of the project.
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    ["torch", "torch._dynamo", "matplotlib.figure", "scipy.stats", "sklearn.linear_model", "statsmodels.formula.api"]
)


@dataclass
class Run:
    status: int
    output: str
    report: Path

    @property
    def document(self):
        return json.loads((self.report / "findings.json").read_bytes())

    @property
    def trained(self):
        return self.document["run"]["trained"]

    def finding(self, variant, criterion, fold=None):
        wanted = variant, criterion, fold
        return next(f for f in self.document["findings"] if (f["variant"], f["criterion"], f["fold"]) == wanted)

    def verdict(self, variant, criterion):
        return self.finding(variant, criterion)["verdict"]


class Project:
    may_run = True  # not in a quick test

    def __init__(self, folder, kind="spatial"):
        self.folder = folder
        planted.write_data(folder / "data.npz", kind)

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(textwrap.dedent(text), "utf-8")

    def study(self, variants, before="", **settings):
        """Arguments are source code."""
        settings = {"data": "'data.npz'", "frame_size": 16, "epochs": 6} | settings
        arguments = ", ".join(f"{name}={value}" for name, value in settings.items())
        self.write("study.py", f"{HEADER}{textwrap.dedent(before)}\nstudy = Study(variants={variants}, {arguments})\n")

    def arguments(
        self, *extra, tests=("--pyargs", "faithfulness_tests"), study="study:study", report="report", page=False
    ):
        """Only a test that reads the `page` waits for it."""
        assert self.may_run, "A whole run takes seconds. Mark this test `slow`."
        without_page = [] if page else ["--faithfulness-no-page"]
        return [*tests, f"--faithfulness-study={study}", f"--faithfulness-report={report}", *without_page, *extra]

    def run(self, *extra, **options):
        log = self.folder / "pytest.log"
        process = FORKS.Process(target=_pytest, args=(self.folder, self.arguments(*extra, **options), log))
        process.start()
        process.join()
        return Run(process.exitcode, log.read_text("utf-8"), self.folder / options.get("report", "report"))

    def start(self, *extra, **options):
        """As a process group of its own, for tests that signal it."""
        command = [sys.executable, "-m", "pytest", *self.arguments(*extra, **options)]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        # A shell's background job ignores interrupts, and its children would inherit that.
        streams["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        return subprocess.Popen(command, cwd=self.folder, env=environment_of_a_run(), start_new_session=True, **streams)

    def finish(self, process, report="report"):
        output = process.communicate(timeout=240)[0]
        return Run(process.returncode, output, self.folder / report)

    def stored(self, kind):
        return sorted((self.folder / ".faithfulness").glob(f"v2/*.{kind}"))


def environment_of_a_run():
    kept = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    return kept | {"PYTHONPATH": str(ROOT), "COLUMNS": "200"}


def _pytest(folder, arguments, log):
    os.chdir(folder)
    environment = environment_of_a_run()
    os.environ.clear()
    os.environ.update(environment)
    sys.dont_write_bytecode = True  # tests edit a module faster than its cached bytecode would notice
    with open(log, "w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
        sys.exit(int(pytest.main([*arguments, "-W", "ignore::pytest.PytestAssertRewriteWarning"])))
