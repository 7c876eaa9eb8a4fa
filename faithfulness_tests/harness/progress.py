"""Progress on standard error, which xdist's workers share with the terminal. Whoever advances, reports."""

import shutil
import sys
import time

from faithfulness_tests.harness.run_state import RunState
from faithfulness_tests.report.escaping import one_line
from faithfulness_tests.store.jobs import MODEL, Job

PLAIN_INTERVAL, TERMINAL_INTERVAL = 15.0, 0.5  # seconds between lines
BAR, NOTEBOOK_WIDTH = 12, 100  # characters


class Progress:
    def __init__(self, run_state: RunState) -> None:
        self.run_state = run_state
        self.jobs: list[Job] = []
        self.added: set[str] = set()
        self.on_terminal = False
        self._said: set[str] = set()

    def say(self, line: str) -> None:
        """Once in a run, however many workers have it to say."""

        def show() -> None:
            self._clear()
            print(f"faithfulness: {one_line(line)}.", file=sys.stderr, flush=True)

        if line not in self._said:
            self._said.add(line)
            self.run_state.once(f"said {line}", show)

    def decoding(self, done: int, total: int) -> None:
        if done == total:
            self._clear()
        elif self._due():
            self._show(f"reading the data: {done} of {total}", done / total)

    def begin(self, pending: list[Job]) -> None:
        """The first worker to arrive fixes the total, before any job has finished."""
        if pending and not self.run_state.has("pending"):
            self.run_state.write("pending", [job.key for job in pending])
            self.run_state.write("clock", {"began": time.time(), "shown": 0.0})

    def add(self, jobs: list[Job]) -> None:
        """Those that turn out to be needed."""
        self.jobs, self.added = [*self.jobs, *jobs], self.added | {job.key for job in jobs}

    def advance(self, job: Job, share: float) -> None:
        self.run_state.write(f"share-{job.key}", share)
        if self._due():
            self._show_jobs()

    def end(self) -> None:
        if self.run_state.has("pending") and not self.run_state.has("ended"):
            self.run_state.write("ended", True)
            self._clear()

    def _clear(self) -> None:
        if self.on_terminal:
            print(f"\r{'':{NOTEBOOK_WIDTH}}\r" if _in_notebook() else "\r\x1b[K", end="", file=sys.stderr, flush=True)

    def _show_jobs(self) -> None:
        pending, shares = set(self.run_state.read("pending") or ()), self.run_state.read_all("share-")
        jobs = [job for job in self.jobs if job.key in pending or job.key in self.added]
        if jobs:
            counts = []
            for name, kind in (("trained", True), ("measured", False)):
                done = [shares.get(job.key) == 1 for job in jobs if (job.kind == MODEL) == kind]
                counts += [f"{name} {sum(done)} of {len(done)}"] if done or not kind else []
            share = sum(job.cost * shares.get(job.key, 0) for job in jobs) / sum(job.cost for job in jobs)
            self._show(", ".join(counts), share)

    def _due(self) -> bool:
        self.on_terminal = sys.stderr.isatty() or _in_notebook()
        now, clock = time.time(), self.run_state.read("clock")
        if clock is None:  # stay quiet about work that takes a moment
            self.run_state.write("clock", {"began": now, "shown": now})
        elif now - clock["shown"] >= (TERMINAL_INTERVAL if self.on_terminal else PLAIN_INTERVAL):
            self.run_state.write("clock", clock | {"shown": now})
            return True
        return False

    def _show(self, text: str, share: float) -> None:
        elapsed = time.time() - self.run_state.read("clock")["began"]
        settled = share > 0.02 or (share > 0 and elapsed > 60)  # the first steps include loading libraries
        left = f"about {duration(elapsed * (1 - share) / share)} left" if settled else "estimating the time left"
        bar = f"{'█' * round(share * BAR):░<{BAR}} " if self.on_terminal else ""
        line = f"faithfulness: {bar}{text}; {left}"
        if _in_notebook():
            sys.stderr.write(f"\r{line:<{NOTEBOOK_WIDTH}}")
        elif self.on_terminal:
            sys.stderr.write(f"\r\x1b[K{line[: shutil.get_terminal_size().columns - 1]}")
        else:
            sys.stderr.write(f"{line}\n")
        sys.stderr.flush()


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def _in_notebook() -> bool:
    return type(sys.stderr).__module__.startswith("ipykernel")
