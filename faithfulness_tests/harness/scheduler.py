"""Running each job once, however many workers and runs share the store."""

import time
import traceback
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

from filelock import Timeout

from faithfulness_tests.harness.progress import Progress
from faithfulness_tests.harness.run_state import RunState
from faithfulness_tests.store.jobs import GIVEN, MODEL, Job, JobFailed, SharedWork, with_needs
from faithfulness_tests.store.seeds import default_modes
from faithfulness_tests.store.store import Store

POLL = 0.2  # seconds
ATTEMPTS = 2  # a job that takes down this many workers is given up


class Scheduler:
    """Failures go in the run's state, not in the store, so the next run tries again."""

    def __init__(self, store: Store, run_state: RunState, progress: Progress) -> None:
        self.store = store
        self.run_state = run_state
        self.progress = progress
        self._intact: set[str] = set()
        self._helped: list[SharedWork] = []

    def stored(self, job: Job) -> bool:
        if job.key not in self._intact:
            is_there = all(map(self.stored, job.needs)) if job.kind == GIVEN else self.store.holds(job.kind, job.key)
            if is_there:
                self._intact.add(job.key)
        return job.key in self._intact

    def drain(self, jobs: Iterable[Job], on_done: Callable[[Job], None] | None = None) -> None:
        """Take any job that is ready and that nobody holds. Waiting on a lock would leave cores idle.

        `on_done` is told of each job that this worker runs, if it isn't among those that the progress counts.
        """
        on_done = on_done or partial(self.progress.advance, share=1)
        pending = [job for job in with_needs(jobs) if not self.settled(job)]
        # Dear jobs first, so that the run doesn't end with one worker on a long one.
        pending.sort(key=lambda job: (job.kind != MODEL, -job.cost))
        while pending:
            waiting = [job for job in pending if not self._attempt(job, on_done)]
            if len(waiting) == len(pending) and not self._help_with(waiting):
                for job in waiting:
                    self.store.locks.announce_wait(_lock_of(job))
                time.sleep(POLL)
            pending = waiting

    def require(self, jobs: list[Job]) -> None:
        self.drain(jobs)
        for job in jobs:
            if not self.stored(job):
                raise JobFailed(self.failure(job))

    def fail(self, job: Job, message: str) -> None:
        self.run_state.write(f"failed-{job.key}", message)

    def failure(self, job: Job) -> str:
        return self.run_state.read(f"failed-{job.key}")

    def settled(self, job: Job) -> bool:
        return self.stored(job) or self.run_state.has(f"failed-{job.key}")

    def _attempt(self, job: Job, on_done: Callable[[Job], None]) -> bool:
        if self.settled(job):
            return True
        if not all(map(self.settled, job.needs)):
            return False
        with ExitStack() as claim:
            try:
                claim.enter_context(self.store.locks.holding(_lock_of(job), job.label, wait=False))
            except Timeout:
                return False
            except OSError as error:
                self.fail(
                    job, f"{job.label}: the store's folder {self.store.locks.folder} can't be written to: {error}"
                )
            if not self.settled(job):
                self._run(job)
                on_done(job)
        return True

    def _help_with(self, waiting: list[Job]) -> bool:
        """Join the work behind a job that another worker holds. Return False if there is none left to join."""
        for job in waiting:
            if job.shared and job.shared not in self._helped and all(map(self.stored, job.needs)):
                self._helped.append(job.shared)
                with suppress(Exception):  # whoever holds the job meets the same fault, and reports it
                    job.shared.do(partial(self._run_further, job.shared))
                return True
        return False

    def _run_further(self, work: SharedWork, jobs: Sequence[Job]) -> dict[Job, Exception]:
        further = with_needs(jobs)
        self.store.locks.keep(job.key for job in further)
        self.drain(jobs, on_done=partial(self.progress.advance_shared, work))
        return {job: JobFailed(self.failure(job)) for job in jobs if not self.stored(job)}

    def _run(self, job: Job) -> None:
        attempts = self.run_state.read(f"attempts-{job.key}") or 0
        if lost := [need for need in job.needs if not self.stored(need)]:
            return self.fail(job, self.failure(lost[0]))
        if attempts >= ATTEMPTS:
            return self.fail(
                job, f"{job.label}: its process died {attempts} times. It may crash, or run out of memory."
            )
        try:
            if job.shared:  # whose own jobs count their attempts and their time
                job.shared.do(partial(self._run_further, job.shared))
            self.run_state.write(f"attempts-{job.key}", attempts + 1)
            began = time.process_time()
            execute(job, self.store, lambda share: self.progress.advance(job, share))
        except JobFailed as failure:
            self.fail(job, str(failure))
        except (Exception, SystemExit) as error:
            self.fail(job, describe(job, error))
        else:
            spent = {"kind": job.kind, "variant": job.variant, "cpu_seconds": time.process_time() - began}
            self.run_state.write(f"ran-{job.key}", spent)


def _lock_of(job: Job) -> str:
    return job.shared.key if job.shared else job.key


def execute(job: Job, store: Store, on_epoch: Callable[[float], None] = lambda share: None) -> None:
    """Compute a job and store its result. The caller holds its lock."""
    with default_modes():
        result = job.compute(_Epochs(store, job, on_epoch))
    if job.kind == MODEL:
        store.write_state(MODEL, job.key, result, job.record)
        store.path("epoch", job.key).unlink(missing_ok=True)
    else:
        store.write_arrays(job.key, result, job.record)


def describe(job: Job, error: BaseException) -> str:
    """Describe a job's error with a summary line, and then the traceback."""
    out_of_memory = isinstance(error, MemoryError) or "can't allocate memory" in str(error)
    cause = "it ran out of memory; use fewer workers, or a lower `batch_size`. " if out_of_memory else ""
    notes = " ".join(getattr(error, "__notes__", ()))
    summary = " ".join(f"{job.label}: {cause}{type(error).__name__}: {error} {notes}".split())
    trace = "".join(traceback.format_exception(error, limit=-8, chain=False))
    return f"{summary}\n\n{trace}"


class _Epochs:
    def __init__(self, store: Store, job: Job, on_epoch: Callable[[float], None]) -> None:
        self.store = store
        self.job = job
        self.on_epoch = on_epoch

    def load(self) -> dict[str, Any] | None:
        return self.store.read_state("epoch", self.job.key)

    def save(self, state: dict[str, Any]) -> None:
        self.store.write_state("epoch", self.job.key, state, self.job.record)
        self.on_epoch(len(state["losses"]) / (self.job.epochs + 1))
