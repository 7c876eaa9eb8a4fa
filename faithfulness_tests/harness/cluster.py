"""Sending trainings out through submitit. They write to the shared store, and pytest judges what comes back."""

import os
import subprocess
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock

from faithfulness_tests.experiments.experiment import Experiments
from faithfulness_tests.experiments.trials import Plan, job_of
from faithfulness_tests.harness.loading import open_experiments
from faithfulness_tests.harness.options import Options
from faithfulness_tests.harness.scheduler import Scheduler, execute
from faithfulness_tests.problems import BadInput, require_known
from faithfulness_tests.store.jobs import MODEL, Job, with_needs
from faithfulness_tests.store.store import Store

POLL = 1.0  # seconds
DEFAULTS = {"name": "faithfulness", "timeout_min": 24 * 60}
MOST_TIMEOUTS = 50  # a training outlives its time limit by resuming
VISIBLE_GPUS = "CUDA_VISIBLE_DEVICES"
INTERVAL = 10.0  # seconds between questions to the scheduler
ENDED = {
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
}


@dataclass(frozen=True)
class RemoteTraining:
    """The node opens the study afresh, so it trains only if its code and data give the same key."""

    options: Options
    working_folder: Path
    run: str
    origin: tuple[int, Plan, str, int, int]  # the study's number, and the arguments of `job_of`
    key: str
    slot: int | None = None  # among the jobs on this machine, which take its GPUs in turn
    visible_gpus: str | None = None  # as pytest saw them; submitit's local executor hides them all

    def __call__(self) -> None:
        os.chdir(self.working_folder)
        if self.slot is not None:
            os.environ.pop(VISIBLE_GPUS, None)
            if self.visible_gpus is not None:
                os.environ[VISIBLE_GPUS] = self.visible_gpus
        experiments = open_experiments(self.options, Store(self.options.store, self.run), self.slot or 0)
        experiment = experiments[self.origin[0]]
        root = job_of(experiment, *self.origin[1:])
        job = next((job for job in with_needs([root]) if job.key == self.key), None)
        if job is None:
            raise RuntimeError("This node sees other code, library versions or data than the run that sent the job.")
        experiment.store.locks.keep(need.key for need in with_needs([job]))
        with experiment.store.locks.holding(job.key, job.label):
            if not experiment.store.holds(MODEL, job.key):
                execute(job, experiment.store)
        experiment.store.locks.release()

    def checkpoint(self) -> Any:
        """submitit calls this on pre-emption. The last epoch is in the store already, so just go again."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


class Cluster:
    def __init__(self, options: Options) -> None:
        import submitit

        require_known("cluster", options.cluster, ("slurm", "local"))
        self.options = options
        self.queue = Queue() if options.cluster == "slurm" else None
        parameters: dict[str, Any] = DEFAULTS | dict(map(cluster_parameter, options.cluster_option))
        self.shares_gpus = options.cluster == "local" and not any(name.endswith("gpus_per_node") for name in parameters)
        gpus = 0 if options.device == "cpu" else torch.cuda.device_count()
        local_slots = gpus or os.cpu_count() or 1
        self.most_at_once = parameters.pop("max_jobs", 1000 if self.queue else local_slots)
        if type(self.most_at_once) is not int or self.most_at_once < 1:
            raise BadInput(
                f"The cluster option max_jobs is {self.most_at_once!r}. It must be a whole number, at least 1."
            )
        try:
            retries = {f"{options.cluster}_max_num_timeout": MOST_TIMEOUTS}
            self.executor = submitit.AutoExecutor(options.store / "cluster-logs", cluster=options.cluster, **retries)
            self.executor.update_parameters(**parameters)
        except (RuntimeError, NameError, ValueError, AssertionError, TypeError, OSError) as error:
            raise BadInput(f"The {options.cluster} cluster can't be used: {error}") from error

    def train(self, jobs: list[Job], scheduler: Scheduler, experiments: Experiments) -> None:
        """One worker submits each training as its guide arrives. The others wait here."""
        origins = _origins(experiments)
        running: dict[int, tuple[Job, Any]] = {}  # by slot
        with FileLock(scheduler.run_state.folder / "cluster"):
            waiting = [job for job in jobs if job.trains and not scheduler.settled(job)]
            try:
                while waiting or running:
                    scheduler.drain(need for job in waiting for need in job.needs if not need.trains)
                    ready = [job for job in waiting if all(map(scheduler.settled, job.needs))]
                    free = (slot for slot in range(self.most_at_once) if slot not in running)
                    for job, slot in zip(ready, free, strict=False):
                        waiting.remove(job)
                        if all(map(scheduler.stored, job.needs)):
                            running |= self._submitted(job, slot, origins[job.key], scheduler)
                    time.sleep(POLL)
                    self._collect(running, scheduler)
            finally:
                for _, submitted in running.values():
                    submitted.cancel(check=False)

    def _submitted(self, job: Job, slot: int, origin: Any, scheduler: Scheduler) -> dict[int, tuple[Job, Any]]:
        remote = RemoteTraining(self.options, Path.cwd(), scheduler.store.locks.run, origin, job.key)
        if self.shares_gpus:
            remote = replace(remote, slot=slot, visible_gpus=os.environ.get(VISIBLE_GPUS))
        try:
            return {slot: (job, self.executor.submit(remote))}
        except Exception as error:
            scheduler.fail(job, f"{job.label}: the cluster refused the job: {error}")
            return {}

    def _collect(self, running: dict[int, tuple[Job, Any]], scheduler: Scheduler) -> None:
        ended = self.queue.ended([remote for _, remote in running.values()]) if self.queue else {}
        for slot, (job, remote) in list(running.items()):
            answered = remote.paths.result_pickle.exists() if self.queue else remote.done()
            if not (answered or remote.job_id in ended or scheduler.stored(job)):
                continue
            del running[slot]
            if not scheduler.stored(job):
                lost = f"It left no result, and is {ended.get(remote.job_id)}. Its logs are in {remote.paths.folder}."
                error = remote.exception() if answered else lost  # which waits for a shared disk to show the result
                if not scheduler.stored(job):
                    scheduler.fail(job, f"{job.label}: cluster job {remote.job_id} ended without a model.\n\n{error}")
            scheduler.progress.advance(job, 1)


def _origins(experiments: Experiments) -> dict[str, tuple[int, Plan, str, int, int]]:
    """Map each job's key to the first origin from which a node can make that job again."""
    origins: dict[str, tuple[int, Plan, str, int, int]] = {}
    for number, experiment in enumerate(experiments):
        for origin, root in experiment.origins.items():
            for job in with_needs([root]):
                origins.setdefault(job.key, (number, *origin))
    return origins


def cluster_parameter(setting: str) -> tuple[str, Any]:
    name, equals, text = setting.partition("=")
    if not equals:
        raise BadInput(f"The cluster option {setting!r} must read KEY=VALUE, like slurm_partition=gpu.")
    name = name.strip()
    text = text.strip()
    if text.lower() in ("true", "false"):
        return name, text.lower() == "true"
    with suppress(ValueError):
        if name.endswith("mem_gb") and not text.isdecimal():
            return name, float(text)
        return name, int(text)
    return name, text


class Queue:
    def __init__(self) -> None:
        self._asked = -INTERVAL
        self._suspects: set[str] = set()

    def ended(self, jobs: Collection[Any]) -> dict[str, str]:
        """Return the last state of each of submitit's jobs that has ended, by its id.

        A job that is being requeued can look ended, but only once. So it must look ended twice in a row.
        """
        if not jobs or time.monotonic() - self._asked < INTERVAL:
            return {}
        self._asked = time.monotonic()
        ids = [job.job_id for job in jobs]
        states = _queued(ids)
        if states is None:
            states = {job.job_id: job.state.partition(" ")[0] for job in jobs}  # the accounting's, or UNKNOWN
        look_ended: dict[str, str] = {}
        for job_id in ids:
            if job_id not in states:
                look_ended[job_id] = "gone from the queue"
            elif states[job_id] in ENDED:
                look_ended[job_id] = states[job_id]
        confirmed = {job_id: state for job_id, state in look_ended.items() if job_id in self._suspects}
        self._suspects = set(look_ended)
        return confirmed


def _queued(ids: Collection[str]) -> dict[str, str] | None:
    """Ask Slurm for each job's state. Return None if it doesn't answer, which says nothing about any job."""
    command = ["squeue", "--noheader", "--states=all", "--format=%i %T", f"--jobs={','.join(ids)}"]
    try:
        done = subprocess.run(command, capture_output=True, text=True)
    except OSError:
        return None
    if done.returncode and "Invalid job id" not in done.stderr:
        return None
    rows = [line.split() for line in done.stdout.splitlines()]
    return {row[0]: row[1] for row in rows if len(row) > 1}
