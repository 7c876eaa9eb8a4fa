"""The part of a run that gathers the findings, writes the report and sets the exit status."""

import json
import os
import signal
import threading
import time
import traceback
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from faithfulness_tests.findings.citations import citation_rows, shares_used
from faithfulness_tests.findings.document import assemble
from faithfulness_tests.findings.explainer_scores import ranking, sample_scores
from faithfulness_tests.findings.grid import called
from faithfulness_tests.findings.measurements import Measurements
from faithfulness_tests.findings.score_changes import falls, score_changes
from faithfulness_tests.harness import accepted, accepted_changes, options
from faithfulness_tests.harness.earlier import earlier_findings
from faithfulness_tests.harness.provenance import anonymous, provenance, rerun, typed_command, versions
from faithfulness_tests.harness.run_state import RUN_STATE
from faithfulness_tests.manual import SUITE
from faithfulness_tests.report.summary import brief_lines, terminal_lines
from faithfulness_tests.report.superseding import replace_file
from faithfulness_tests.report.writing import write_findings, write_unfinished
from faithfulness_tests.store.store import Store

FINISHED = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)


def start(config: pytest.Config) -> object:
    run_state = config.stash[RUN_STATE]
    return DryRun(**run_state.read("dry-run")) if run_state.has("dry-run") else Controller(config)


class DryRun:
    def __init__(self, lines: list[str], errors: list[str]) -> None:
        self.lines = lines + [f"\nError: {error}" for error in errors]
        self.errors = errors

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED if self.errors else pytest.ExitCode.OK

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("faithfulness: dry run, nothing was judged")
        terminalreporter.line("\n".join(self.lines))


class Controller:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.run_state = config.stash[RUN_STATE]
        self.options = options.read(config)
        self.manifest = self.run_state.read("manifest")
        # The report reads the store after the workers, who kept these entries so far, have gone.
        self.store = Store(self.options.store)
        self.store.locks.keep(key for *_, key in self.manifest["measurements"])
        config.add_cleanup(self.store.locks.release)
        self.findings: dict[str, dict[str, Any]] = {}
        self.problems: dict[str, str] = {}
        self.finished: set[str] = set()
        self.judged = False
        self.lines: list[str] = []
        self.inline_html: str | None = None
        self.citations: list[dict[str, Any]] = []
        self.report = self.options.report / ("summary.md" if self.options.no_page else "index.html")
        self.provenance = provenance(config)
        self.earlier = earlier_findings(self.options)
        # If this run is killed outright, an earlier run's report must not stand in for it.
        self.document = self._document(None, ["The run has not finished."])
        write_unfinished(self.options.report, self.document)
        if threading.current_thread() is threading.main_thread():  # CI cancels a job with SIGTERM
            previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
            config.add_cleanup(partial(signal.signal, signal.SIGTERM, previous))  # type: ignore[arg-type]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        tests = self.manifest["tests"]
        nodeid = report.nodeid if report.nodeid in tests else report.nodeid.rpartition("@")[0]
        if nodeid not in tests:
            return
        criterion = tests[nodeid]["criterion"]
        finding = dict(report.user_properties).get("finding")
        if isinstance(finding, str):
            self.findings[nodeid] = json.loads(finding)
            self.judged |= _judges(self.findings[nodeid])
        elif report.failed and (report.when != "call" or criterion):
            crash = getattr(report.longrepr, "reprcrash", None)
            message = crash.message if crash else str(report.longrepr)
            self.problems[nodeid] = message.removeprefix("JobFailed: ").partition("\n")[0]
        elif report.when == "call" and not criterion:
            self.judged |= not report.skipped or hasattr(report, "wasxfail")
        if report.when == "teardown":
            self.finished.add(nodeid)

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: Any) -> tuple[str, str, str] | None:
        """A test that only checks the suite's own power stays out of pytest's count of passes, too."""
        finding = dict(getattr(report, "user_properties", ())).get("finding")
        if report.when == "call" and report.passed and isinstance(finding, str) and not json.loads(finding)["counts"]:
            return "informative", "i", "INFORMATIVE"
        return None

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        troubles = []
        if session.exitstatus not in FINISHED:
            troubles.append("The run was interrupted, or stopped early.")
        if self.run_state.lost_workers:
            troubles.append(f"{self.run_state.lost_workers} worker process(es) died.")
        measurements = Measurements(self.store, self.manifest["measurements"], self.run_state.read("illustrations"))
        document = self._document(measurements, troubles)
        self.document = document
        self.citations = citation_rows(document, measurements)
        self.lines = terminal_lines(document, typed_command(self.config), self._accepted_file())
        succeeded = document["complete"] and self.judged and not falls(document)
        try:
            write_findings(self.options.report, document)
            self._write_accepted(document)
            self._write_page(document, measurements)
            self.lines.append(f"Report: {_nearby(self.report)}")
        except Exception:
            succeeded = False
            self.lines.append(f"The report could not be written:\n{traceback.format_exc()}")
        if not succeeded and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self.options.quiet and self.document["complete"]:
            terminalreporter.line("\n".join([*brief_lines(self.document), *self.lines[-1:]]))
            return
        terminalreporter.section("faithfulness")
        terminalreporter.line("\n".join(self.lines))

    def _document(self, measurements: Measurements | None, troubles: list[str]) -> dict[str, Any]:
        findings = [self.findings[nodeid] for nodeid in self.manifest["tests"] if nodeid in self.findings]
        missing = self._missing_tests()
        run = self._run_details()
        entries = accepted.review(self.manifest["accepted"], findings, self.manifest["study"])
        document = assemble(self.manifest, findings, missing, troubles, entries, run, measurements, self.earlier)
        document["judged"] = self.judged
        document["called"] = called(document)
        document["ranking"] = ranking(document, measurements) if measurements else []
        document["sample_scores"] = sample_scores(document, measurements) if measurements else []
        document["citations"] = shares_used(document, measurements) if measurements else []
        if self.earlier:
            max_drop = None if self.options.max_drop is None else float(self.options.max_drop)
            scores = score_changes(self.earlier, document, max_drop, self.manifest["accepted_changes"])
            document["changes"] |= {"max_drop": max_drop, "scores": scores if measurements else []}
        return document

    def _missing_tests(self) -> list[dict[str, Any]]:
        """List the criteria's tests that gave no finding, and any other test that had an error or didn't finish."""
        missing = []
        for nodeid, test in self.manifest["tests"].items():
            if nodeid in self.findings:
                continue
            has_error = nodeid in self.problems
            if test["criterion"] or has_error or nodeid not in self.finished:
                reason = self.problems.get(nodeid, "The test did not finish.")
                missing.append(test | {"reason": reason, "error": has_error})
        return missing

    def _run_details(self) -> dict[str, Any]:
        """Say how to repeat this run, and what it cost."""
        study = self.manifest["study"]
        jobs_run = list(self.run_state.read_all("ran-").values())
        libraries = set(study["libraries"])
        for loaded_by_worker in self.run_state.read_all("libraries-").values():
            libraries.update(loaded_by_worker)
        revision = next((row["revision"] for row in study["variants"].values()), None)
        accepted_file = self._accepted_file()
        return self.provenance | {
            "rerun": rerun(self.config, self.options, revision),
            "libraries": versions([SUITE, *sorted(libraries)]),
            "accepted_file": anonymous(accepted_file) if accepted_file else None,
            "seconds": time.time() - self.run_state.began,
            "trained": sum(job["kind"] == "model" for job in jobs_run),
            "measured": sum(job["kind"] != "model" for job in jobs_run),
            "cpu_seconds": sum(job["cpu_seconds"] for job in jobs_run),
            "cpu_seconds_by_variant": {
                name: sum(job["cpu_seconds"] for job in jobs_run if job["variant"] == name)
                for name in sorted({job["variant"] for job in jobs_run})
            },
        }

    def _accepted_file(self) -> str | None:
        """Return the path by which to show the study's own accepted file, if it has one."""
        path = self.manifest["accepted_file"]
        return _nearby(Path(path)) if path else None

    def _write_page(self, document: dict[str, Any], measurements: Measurements) -> None:
        if self.options.no_page:
            (self.options.report / "index.html").unlink(missing_ok=True)  # which says that the run is unfinished
            return
        from faithfulness_tests.report.page import render  # slow to import, and the run's start needn't wait

        replace_file(self.options.report / "index.html", render(document, measurements))
        self.inline_html = render(document, measurements, "notebook.html") if self.provenance["from_python"] else None

    def _write_accepted(self, document: dict[str, Any]) -> None:
        target = self.options.write_accepted
        if target and not document["complete"]:
            self.lines.append(f"{_nearby(target)} was not written, because the run is incomplete.")
        elif target:
            before = accepted.read_accepted(target) if target.exists() else {}
            folds = max(document["study"]["folds"], document["study"]["beside"]["folds"])
            changes = accepted.read_changes(target) if target.exists() else []
            if self.options.max_drop is not None:
                changes = accepted_changes.needed(document["changes"]["scores"])
            accepted.write_accepted(target, accepted.updated(before, document["findings"], folds), changes)
            studys_file = self.manifest["accepted_file"]
            is_in_use = studys_file and Path(studys_file).resolve() == target.resolve()
            next_step = "run again" if is_in_use else "name it in the study"
            self.lines.append(f"Wrote the accepted file {_nearby(target)}. Review it, then {next_step}.")


def _judges(finding: dict[str, Any]) -> bool:
    """A pass that doesn't count shows something of the model only if its comparisons are clear."""
    clear = finding["counts"] or all(row["verdict"] == "pass" for row in finding["comparisons"])
    return finding["blocks"] or (finding["verdict"] == "pass" and clear and not finding["only_informs"])


def _nearby(path: Path) -> str:
    return os.path.relpath(path) if path.is_relative_to(os.getcwd()) else str(path)
