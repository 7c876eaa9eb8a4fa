"""Sending trainings out through submitit. They write to the shared store, and pytest judges what comes back."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from faithfulness_tests.harness.loading import open_lab
from faithfulness_tests.harness.options import Options
from faithfulness_tests.harness.scheduler import Scheduler, execute
from faithfulness_tests.lab.jobs import MODEL, Job, with_needs
from faithfulness_tests.lab.lab import Lab, Probe
from tcc_models.problems import BadInput, require_known

POLL = 1.0  # seconds
DEFAULTS = {"name": "faithfulness", "timeout_min": 24 * 60}
MOST_TIMEOUTS = 50  # a training outlives its time limit by resuming


@dataclass(frozen=True)
class RemoteTraining:
    """The node opens the study afresh, so it trains only if its code and data give the same key."""

    options: Options
    working_folder: Path
    origin: tuple[Probe, str, int, int]
    key: str

    def __call__(self) -> None:
        os.chdir(self.working_folder)
        lab = open_lab(self.options)
        job = next((job for job in with_needs([lab.job(*self.origin)]) if job.key == self.key), None)
        if job is None:
            raise RuntimeError("This node sees other code, library versions or data than the run that sent the job.")
        with lab.store.lock(job.key):
            if lab.store.read(MODEL, job.key) is None:
                execute(job, lab.store)

    def checkpoint(self) -> Any:
        """submitit calls this on pre-emption. The last epoch is in the store already, so just go again."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


class Cluster:
    def __init__(self, options: Options) -> None:
        import submitit

        require_known("cluster", options.cluster, ("slurm", "local"))
        self.options = options
        parameters: dict[str, Any] = dict(DEFAULTS)
        for setting in options.cluster_option:
            name, equals, value = setting.partition("=")
            if not equals:
                raise BadInput(f"The cluster option {setting!r} must read KEY=VALUE, like slurm_partition=gpu.")
            parameters[name] = int(value) if value.isdecimal() else value
        self.most_at_once = parameters.pop("max_jobs", (os.cpu_count() or 1) if options.cluster == "local" else 1000)
        try:
            retries = {f"{options.cluster}_max_num_timeout": MOST_TIMEOUTS}
            self.executor = submitit.AutoExecutor(options.store / "cluster-logs", cluster=options.cluster, **retries)
            self.executor.update_parameters(**parameters)
        except (RuntimeError, NameError, ValueError, AssertionError, TypeError) as error:
            raise BadInput(f"The {options.cluster} cluster can't be used: {error}") from error

    def train(self, jobs: list[Job], scheduler: Scheduler, lab: Lab) -> None:
        """One worker submits each training as its guide arrives. The others wait here."""
        origins = {job.key: origin for origin, root in lab.origins.items() for job in with_needs([root])}
        running: dict[Job, Any] = {}
        with FileLock(scheduler.board.folder / "cluster"):
            waiting = [job for job in jobs if job.rehearse and not scheduler.settled(job)]
            try:
                while waiting or running:
                    scheduler.drain(need for job in waiting for need in job.needs if not need.rehearse)
                    ready = [job for job in waiting if all(map(scheduler.settled, job.needs))]
                    for job in ready[: self.most_at_once - len(running)]:
                        waiting.remove(job)
                        if all(map(scheduler.stored, job.needs)):
                            remote = RemoteTraining(self.options, Path.cwd(), origins[job.key], job.key)
                            running |= self._submitted(job, remote, scheduler.fail)
                    time.sleep(POLL)
                    for job in [job for job, remote in running.items() if scheduler.stored(job) or remote.done()]:
                        _collect(job, running.pop(job), scheduler)
            finally:
                for remote in running.values():
                    remote.cancel(check=False)

    def _submitted(self, job: Job, remote: RemoteTraining, fail: Callable[[Job, str], None]) -> dict[Job, Any]:
        try:
            return {job: self.executor.submit(remote)}
        except Exception as error:
            fail(job, f"{job.label}: the cluster refused the job: {error}")
            return {}


def _collect(job: Job, remote: Any, scheduler: Scheduler) -> None:
    if not scheduler.stored(job):
        error = remote.exception()  # waits for a shared disk to show the result
        if not scheduler.stored(job):
            scheduler.fail(job, f"{job.label}: cluster job {remote.job_id} ended without a model.\n\n{error}")
    scheduler.progress.advance(job, 1)
