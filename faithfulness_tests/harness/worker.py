"""The part of a run that collects, trains and judges: each xdist worker, or the only process."""

import inspect
from collections.abc import Generator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from faithfulness_tests.criteria.criterion import Case, Criterion
from faithfulness_tests.criteria.trained_models import TrainedModels
from faithfulness_tests.criteria.verdict import Verdict
from faithfulness_tests.experiments.checkpoints import OtherFolds
from faithfulness_tests.findings.document import FOLDERS
from faithfulness_tests.harness import gate, intent, options
from faithfulness_tests.harness.accepted import read_accepted, read_changes
from faithfulness_tests.harness.calls import calls_needed
from faithfulness_tests.harness.cluster import Cluster
from faithfulness_tests.harness.comparing import check_comparison
from faithfulness_tests.harness.estimates import dry_run, estimate
from faithfulness_tests.harness.evidence import Evidence
from faithfulness_tests.harness.judging import new_verdict
from faithfulness_tests.harness.loading import open_experiments
from faithfulness_tests.harness.manifest import describe_run, fold_members
from faithfulness_tests.harness.picks import illustrate
from faithfulness_tests.harness.planning import check_outputs, plan
from faithfulness_tests.harness.progress import Progress
from faithfulness_tests.harness.provenance import loaded_libraries
from faithfulness_tests.harness.reasons import search_and_show
from faithfulness_tests.harness.run_state import RUN_STATE
from faithfulness_tests.harness.scheduler import Scheduler
from faithfulness_tests.harness.selection import Selection, built_in, case_of, spec_of
from faithfulness_tests.outcomes import NotPassed
from faithfulness_tests.problems import BadInput
from faithfulness_tests.report.writing import write_folds
from faithfulness_tests.store.jobs import Job, JobFailed
from faithfulness_tests.store.store import Store


class Worker:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.run_state = config.stash[RUN_STATE]
        worker_id = getattr(config, "workerinput", {}).get("workerid", "gw0")
        self.number = int(worker_id[2:])
        self.progress = Progress(self.run_state)
        self.jobs: list[Job] = []
        self.reported: list[tuple[Criterion, Case]] = []
        self.problem: BadInput | None = None
        self.run_state.write("collected", True)
        try:
            self.options = options.read(config)
            self.progress.is_quiet = self.options.quiet
            store = Store(self.options.store, self.run_state.folder.name, self.progress.say)
            config.add_cleanup(store.locks.release)
            given = options.given_study(config)
            self.experiments = open_experiments(
                self.options, store, self.number, given, once=self.run_state.once, progress=self.progress.decoding
            )
            self.experiment = self.experiments[0]
            self.selection = Selection(self.experiment.study, self.options, config)
            accepted_file = self._accepted_file()
            self.accepted = read_accepted(accepted_file) if accepted_file else {}
            self.accepted_changes = read_changes(accepted_file) if accepted_file else []
            self.scheduler = Scheduler(self.experiment.store, self.run_state, self.progress)
            self.evidence = Evidence(self.experiments, self.scheduler)
            self.cluster = Cluster(self.options) if self.options.cluster else None
        except BadInput as problem:  # raised here, it would be one collection error per file and worker
            self.problem = problem

    def parametrize(self, metafunc: pytest.Metafunc) -> None:
        cases = []
        try:
            cases = [] if self.problem else self.selection.cases(metafunc)
        except BadInput as problem:
            self.problem = problem
        metafunc.parametrize("faithfulness_case", cases, ids=[case.id for case in cases], indirect=True)

    def only_asked(self, items: list[pytest.Item]) -> list[pytest.Item]:
        """A criterion that the study doesn't ask for is not collected at all. Any other gets its marker."""
        if self.problem:
            return list(items)
        kept = [item for item in items if not _is_ours(item) or case_of(item)]
        spec = spec_of(kept[0]) if kept else None
        if spec:
            self.config.addinivalue_line("markers", f"{spec.name}: the faithfulness criterion of that name")
            for item in kept:
                item.add_marker(spec.name)
        return kept

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, None, None]:
        """Check all input, and work out the jobs of the selected tests.

        This plugin is registered last, so it wraps all others: -k, -m and --lf have selected by the time it goes on.
        """
        yield
        try:
            if self.problem:
                raise self.problem
            self.selection.check(items, [criterion for _, criterion in self.accepted])
            self.selection.add_prerequisites(items)
            if not intent.only_lists(self.config.option) and any(map(case_of, items)):
                self._plan(items)
        except (BadInput, OSError, MemoryError) as problem:  # such as a disk that fills while frames are decoded
            if isinstance(problem, OtherFolds):
                write_folds(self.options.report, self.experiment.folds_id, fold_members(self.experiment))
            message = str(problem)
            if isinstance(problem, MemoryError):
                advice = "Memory ran out before training. Use smaller inputs (`frame_size`), or fewer workers. "
                message = advice + message
            self.run_state.write("usage-error", message)
            self.jobs = []
            items.clear()

    def trained_models(self, item: pytest.Item) -> TrainedModels:
        spec, case = _criterion_and_case(item)
        try:
            return self.evidence.trained_models(spec, case)
        except JobFailed as failure:
            if not self.selection.only_informs(spec):
                raise
            cause = FOLDERS.sub("…/", str(failure).partition("\n")[0])
            return self.evidence.unmeasured(spec, case, f"It couldn't be measured. {cause}")

    def verdict(self, item: pytest.Item, models: TrainedModels) -> Verdict:
        spec, _ = _criterion_and_case(item)
        return new_verdict(spec, models)

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> bool | None:
        """A criterion's outcome follows from its verdict."""
        if not spec_of(pyfuncitem):
            return None
        spec, case = _criterion_and_case(pyfuncitem)
        parameters = inspect.signature(pyfuncitem.obj).parameters
        fixtures: dict[str, Any] = {name: value for name, value in pyfuncitem.funcargs.items() if name in parameters}
        body = partial(pyfuncitem.obj, **fixtures)
        judgement = self.evidence.judgement(spec, case, fixtures["trained_models"], body, fixtures["verdict"])
        if spec.after:
            prerequisite_verdict = self.evidence.pooled_verdict(built_in()[spec.after], case.variant)
            if prerequisite_verdict != "pass":
                reason = f"Not judged: the pooled {spec.after} verdict is {prerequisite_verdict}, not pass."
                judgement = replace(judgement, verdict="skipped", reason=reason, comparisons=())
        why_it_informs = self._why_it_informs(spec, case)
        gate.conclude(pyfuncitem, self.experiment.study, spec, case, self.accepted, why_it_informs, judgement)
        return True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        """All workers share the training first. The tests then only read the store."""
        stops_after_collection = session.testsfailed and not self.config.getoption("continue_on_collection_errors")
        if self.jobs and not stops_after_collection:
            self.progress.jobs = self.jobs
            self.progress.begin([job for job in self.jobs if not self.scheduler.stored(job)])
            if self.cluster:
                self.cluster.train(self.jobs, self.scheduler, self.experiments)
            self.scheduler.drain(self.jobs)
            if self.reported:
                has_page = not self.options.no_page
                pictures = illustrate(self.evidence, self.reported) if has_page else {}
                remarks = search_and_show(self.evidence, self.reported, has_page)
                self.run_state.write("illustrations", pictures | remarks)
            self.progress.end()
            self.run_state.write(f"libraries-{self.number}", loaded_libraries())
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        report = yield
        if call.excinfo and isinstance(call.excinfo.value, NotPassed | JobFailed):
            call.excinfo.traceback = call.excinfo.traceback[-1:]
            report.longrepr = call.excinfo.getrepr(style="value", chain=False, tbfilter=False)
            error = call.excinfo.value
            report.longrepr.reprcrash.message = f"{type(error).__name__}: {error}"
            report.longrepr.reprtraceback.reprentries[0].lines[:] = report.longrepr.reprcrash.message.splitlines()
        return report

    def _why_it_informs(self, spec: Criterion, case: Case) -> str | None:
        """Say why a test can't block the gate, or return None if it can."""
        is_part_of_one_model = case.fold is not None and not spec.of_recipe and self.evidence.is_one_model(case)
        if self.selection.only_informs(spec):
            return gate.UNNAMED
        return gate.ONE_MODEL if is_part_of_one_model else None

    def _plan(self, items: list[pytest.Item]) -> None:
        check_outputs(self.options, self.experiment.store)
        check_comparison(self.options, self.experiment, self.accepted_changes)
        for notes in self.selection.not_applying().values():
            for note in notes:
                self.progress.say(note)
        tests = [_criterion_and_case(item) for item in items if spec_of(item)]
        roots: list[Job] = []
        for spec, case in tests:
            roots += self.evidence.all_jobs(spec, case)
        roots += self.evidence.ranking_jobs(tests)
        model_cases = [case_of(item) for item in items if "trained_model" in getattr(item, "fixturenames", ())]
        roots += [self.evidence.training(case) for case in model_cases if case]
        calls = []
        if not all(map(self.scheduler.stored, roots)):
            calls = self.run_state.once("calls", lambda: calls_needed(self.experiment, tests))
        for line in () if self.options.dry_run else calls:
            self.progress.say(line)
        jobs, raised = plan(roots, self.experiments, self.options, self.scheduler)
        if self.options.dry_run:
            items.clear()
            if not self.number:
                self.run_state.write("dry-run", dry_run(jobs, self.scheduler, raised, calls))
            return
        self.jobs = jobs
        is_one_local_model = self.options.model and not self.options.endpoint
        has_default_explainers = is_one_local_model and not self.options.explainer and self.selection.chosen
        if has_default_explainers and not raised and not all(map(self.scheduler.stored, roots)):
            workers = getattr(self.config, "workerinput", {}).get("workercount", 1)
            if notice := self.run_state.once("estimate", lambda: estimate(self.experiment, workers)):
                self.progress.say(notice)
        if intent.writes_report(self.config.option):
            self.reported = tests
            manifest = describe_run(self.evidence, self.selection, items, self.accepted)
            self.run_state.write("manifest", manifest | {"accepted_changes": self.accepted_changes})

    def _accepted_file(self) -> Path | None:
        if not self.experiment.study.accepted:
            return None
        path = Path(self.experiment.study.accepted)
        target = self.options.write_accepted
        to_be_created = target and target.resolve() == path.resolve() and not path.exists()
        return None if to_be_created else path


def _criterion_and_case(item: pytest.Item) -> tuple[Criterion, Case]:
    spec = spec_of(item)
    case = case_of(item)
    if not spec or not case:
        raise TypeError(f"{item.name} uses `trained_models` or `verdict`, so it needs the @criterion decorator.")
    return spec, case


def _is_ours(item: pytest.Item) -> bool:
    return "faithfulness_case" in getattr(item, "fixturenames", ())
