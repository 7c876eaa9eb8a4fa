"""Whether a Slurm job has ended. submitit asks only the accounting, which may be absent, and ends a suspended job."""

import subprocess
import time
from collections.abc import Collection
from typing import Any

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


class Queue:
    def __init__(self) -> None:
        self._asked = -INTERVAL
        self._suspects: set[str] = set()

    def ended(self, jobs: Collection[Any]) -> dict[str, str]:
        """submitit's jobs by id, each with its last state. One being requeued can look ended, but only once."""
        if not jobs or time.monotonic() - self._asked < INTERVAL:
            return {}
        self._asked, ids = time.monotonic(), [job.job_id for job in jobs]
        if (states := _queued(ids)) is None:
            states = {job.job_id: job.state.partition(" ")[0] for job in jobs}  # the accounting's, or UNKNOWN
        over = {job: states.get(job, "gone from the queue") for job in ids if states.get(job, "FAILED") in ENDED}
        confirmed = {job: state for job, state in over.items() if job in self._suspects}
        self._suspects = set(over)
        return confirmed


def _queued(ids: Collection[str]) -> dict[str, str] | None:
    """None if the scheduler doesn't answer, which says nothing about any job."""
    command = ["squeue", "--noheader", "--states=all", "--format=%i %T", f"--jobs={','.join(ids)}"]
    try:
        done = subprocess.run(command, capture_output=True, text=True)
    except OSError:
        return None
    if done.returncode and "Invalid job id" not in done.stderr:
        return None
    return {row[0]: row[1] for row in map(str.split, done.stdout.splitlines()) if len(row) > 1}
