"""The part of a run that collects, trains and judges: each xdist worker, or the only process."""

from collections.abc import Generator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from faithfulness_tests.harness import gate, intent, options
from faithfulness_tests.harness.accepted import Accepted, read_accepted
from faithfulness_tests.harness.cluster import Cluster
from faithfulness_tests.harness.dry_run import dry_run
from faithfulness_tests.harness.loading import open_experiment
from faithfulness_tests.harness.manifest import describe_run, fold_members
from faithfulness_tests.harness.planning import check_outputs, plan
from faithfulness_tests.harness.progress import Progress
from faithfulness_tests.harness.run_state import RUN_STATE
from faithfulness_tests.harness.scheduler import JobFailed, Scheduler
from faithfulness_tests.harness.selection import Selection, case_of, spec_of
from faithfulness_tests.judge import Case, Judge
from faithfulness_tests.measurements.checkpoints import OtherFolds, is_one_checkpoint
from faithfulness_tests.measurements.models import trained
from faithfulness_tests.measurements.trained import TrainedModel
from faithfulness_tests.outcomes import NotPassed
from faithfulness_tests.problems import BadInput
from faithfulness_tests.report.writing import write_folds
from faithfulness_tests.store.jobs import Job
from faithfulness_tests.store.store import Store


class Worker:
    def __init__(self, config: pytest.Config) -> None:
        self.config, self.run_state = config, config.stash[RUN_STATE]
        self.number = int(getattr(config, "workerinput", {}).get("workerid", "gw0")[2:])
        self.progress = Progress(self.run_state)
        self.jobs: list[Job] = []
        self.verdicts: dict[pytest.Item, str] = {}  # of prerequisites
        self.problem: BadInput | None = None
        self.run_state.write("collected", True)
        try:
            self.options = options.read(config)
            store = Store(self.options.store, self.run_state.folder.name, self.progress.say)
            config.add_cleanup(store.locks.release)
            self.experiment = open_experiment(
                self.options, store, self.number, progress=self.progress.decoding, once=self.run_state.once
            )
            self.selection = Selection(self.experiment.study, self.options, config)
            self.accepted = self._read_accepted()
            self.scheduler = Scheduler(self.experiment.store, self.run_state, self.progress)
            self.cluster = Cluster(self.options) if self.options.cluster else None
        except BadInput as problem:  # raised here, it would be one collection error per file and worker
            self.problem = problem

    def parametrize(self, metafunc: pytest.Metafunc) -> None:
        cases = [] if self.problem else self.selection.cases(spec_of(metafunc.definition))
        metafunc.parametrize("faithfulness_case", cases, ids=[case.id for case in cases], indirect=True)

    def only_asked(self, items: list[pytest.Item]) -> list[pytest.Item]:
        """A criterion that the study doesn't ask for is not collected at all."""
        return [item for item in items if self.problem or not _is_ours(item) or self.selection.is_asked(item)]

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, None, None]:
        """Check all input, and work out the jobs of the selected tests.

        This plugin is registered last, so it wraps all others: -k, -m and --lf have selected by the time it goes on.
        """
        yield
        try:
            if self.problem:
                raise self.problem
            self.prerequisites = self.selection.add_prerequisites(items)
            if not intent.only_lists(self.config.option) and any(map(case_of, items)):
                self._plan(items)
        except (BadInput, OSError, MemoryError) as problem:  # such as a disk that fills while frames are decoded
            if isinstance(problem, OtherFolds):
                write_folds(self.options.report, self.experiment.folds_id, fold_members(self.experiment))
            memory = "Memory ran out before training. Lower `frame_size`, or use fewer workers. "
            self.run_state.write(
                "usage-error", f"{memory}{problem}" if isinstance(problem, MemoryError) else str(problem)
            )
            self.jobs = []
            items.clear()

    def judge(self, item: pytest.Item) -> Judge:
        judge = self._measured(self._judge(item))
        prerequisite = self.prerequisites.get(item)
        if prerequisite and (verdict := self._verdict_of(prerequisite)) != "pass":
            reason = f"Not judged: the pooled {judge.spec.after} verdict is {verdict}, not pass."
            conclude = judge.conclude
            judge.conclude = lambda found: conclude(replace(found, verdict="skipped", reason=reason, comparisons=()))
        return judge

    def trained_model(self, case: Case) -> TrainedModel:
        job = self._training(case)
        self.scheduler.require([job])
        model = self.experiment.load(job)
        model.variant = case.variant
        return model

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        """All workers share the training first. The tests then only read the store."""
        if self.jobs and not (session.testsfailed and not self.config.getoption("continue_on_collection_errors")):
            self.progress.jobs = self.jobs
            self.progress.begin([job for job in self.jobs if not self.scheduler.stored(job)])
            if self.cluster:
                self.cluster.train(self.jobs, self.scheduler, self.experiment)
            self.scheduler.drain(self.jobs)
            self.progress.end()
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

    def _plan(self, items: list[pytest.Item]) -> None:
        check_outputs(self.options, self.experiment.store)
        judges = [self._judge(item) for item in items if spec_of(item)]
        roots = [job for judge in judges for jobs in (judge.jobs(), *judge.family_jobs().values()) for job in jobs]
        models = [case_of(item) for item in items if "trained_model" in getattr(item, "fixturenames", ())]
        roots += [self._training(case) for case in models if case]
        jobs, raised = plan(roots, self.experiment, self.options, self.scheduler)
        if self.options.dry_run:
            items.clear()
            if not self.number:
                self.run_state.write("dry-run", dry_run(jobs, self.scheduler, raised))
            return
        self.jobs = jobs
        if not intent.writes_report(self.config.option):
            return
        baseline = self.experiment.study.baseline_variant
        measured = [(judge.spec, judge.case) for judge in judges]
        measured += [
            (spec, replace(case, variant=baseline.name)) for spec, case in measured if spec.baseline and baseline
        ]
        self.run_state.write("manifest", describe_run(self.experiment, self.selection, items, self.accepted, measured))

    def _training(self, case: Case) -> Job:
        if case.fold is None:
            raise BadInput("A criterion has a pooled test, so it can't use `trained_model`, which gives one fold.")
        return self.experiment.job(trained, case.variant, case.fold, case.repeat)

    def _read_accepted(self) -> Accepted:
        if not self.experiment.study.accepted:
            return {}
        path, target = Path(self.experiment.study.accepted), self.options.write_accepted
        to_be_created = target and target.resolve() == path.resolve() and not path.exists()
        return {} if to_be_created else read_accepted(path)

    def _judge(self, item: pytest.Item) -> Judge:
        spec, case = spec_of(item), case_of(item)
        if not spec or not case:
            raise TypeError(f"{item.name} uses the `judge` fixture, so it needs the @criterion decorator.")
        only_informs = case.fold is not None and not (spec.of_recipe or spec.digits) and self._is_one_model(case)
        conclude = partial(gate.conclude, item, self.experiment.study, spec, case, self.accepted, only_informs)
        return Judge(self.experiment, spec, case, conclude)

    def _is_one_model(self, case: Case) -> bool:
        variant = self.experiment.study.judged[case.variant]
        return variant.weights is not None and is_one_checkpoint(self.experiment, variant)

    def _verdict_of(self, item: pytest.Item) -> str:
        """Another worker may run that test, so its rule is applied here too."""
        if item not in self.verdicts:
            judge = self._measured(self._judge(item))
            judge.conclude = lambda judgement: self.verdicts.update({item: judgement.verdict})
            item.function(judge=judge)  # type: ignore[attr-defined]
        return self.verdicts[item]

    def _measured(self, judge: Judge) -> Judge:
        self.scheduler.require(judge.jobs())
        for name, jobs in judge.family_jobs().items():
            try:
                self.scheduler.require(jobs)
            except JobFailed:
                judge.crashed.add(name)
        return judge


def _is_ours(item: pytest.Item) -> bool:
    return "faithfulness_case" in getattr(item, "fixturenames", ())
