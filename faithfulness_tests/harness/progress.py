"""Progress on standard error, which xdist's workers share with the terminal. Whoever advances, reports."""

import sys
import time

from tqdm import tqdm

from faithfulness_tests.harness.run_state import RunState
from faithfulness_tests.report.escaping import one_line
from faithfulness_tests.store.jobs import MODEL, Job

TERMINAL_INTERVAL = 0.5  # seconds between updates
LOG_INTERVAL = 5.0
WIDTH = 79  # characters. Every worker's line is as wide, so that it covers another's
LINE = "faithfulness: {desc} |{bar}| {remaining} left"


class Progress:
    def __init__(self, run_state: RunState) -> None:
        self.run_state = run_state
        self.jobs: list[Job] = []
        self.added: set[str] = set()
        self._said: set[str] = set()

    def say(self, line: str) -> None:
        """Print a line once in a run, however many workers have it to say."""

        def show() -> None:
            self._clear()
            print(f"faithfulness: {one_line(line)}.", file=sys.stderr, flush=True)

        if line not in self._said:
            self._said.add(line)
            self.run_state.once(f"said {line}", show)

    def decoding(self, done: int, total: int) -> None:
        if done == total:
            self._clear()
        elif self._is_due():
            self._show(f"reading the data: {done} of {total}", done / total)

    def begin(self, pending: list[Job]) -> None:
        """The first worker to arrive fixes the total, before any job has finished."""
        if pending and not self.run_state.has("pending"):
            self.run_state.write("pending", [job.key for job in pending])
            self.run_state.write("clock", {"began": time.time(), "shown": 0.0})

    def add(self, jobs: list[Job]) -> None:
        """Count further jobs, which turn out to be needed after the total was fixed."""
        known = {job.key for job in self.jobs}
        self.jobs = [*self.jobs, *(job for job in jobs if job.key not in known)]
        self.added |= {job.key for job in jobs}

    def advance(self, job: Job, share: float) -> None:
        self.run_state.write(f"share-{job.key}", share)
        if self._is_due():
            self._show_jobs()

    def end(self) -> None:
        self._clear()

    def _show_jobs(self) -> None:
        counted = self.added.union(self.run_state.read("pending") or ())
        jobs = [job for job in self.jobs if job.key in counted]
        if not jobs:
            return
        shares = self.run_state.read_all("share-")
        trained = [shares.get(job.key) == 1 for job in jobs if job.kind == MODEL]
        measured = [shares.get(job.key) == 1 for job in jobs if job.kind != MODEL]
        text = f"measured {sum(measured)} of {len(measured)}"
        if trained:
            text = f"trained {sum(trained)} of {len(trained)}, {text}"
        spent = sum(job.cost * shares.get(job.key, 0) for job in jobs)
        self._show(text, spent / sum(job.cost for job in jobs))

    def _is_due(self) -> bool:
        now = time.time()
        clock = self.run_state.read("clock")
        if clock is None:  # stay quiet about work that takes a moment
            self.run_state.write("clock", {"began": now, "shown": now})
            return False
        interval = TERMINAL_INTERVAL if sys.stderr.isatty() else LOG_INTERVAL
        if now - clock["shown"] < interval:
            return False
        self.run_state.write("clock", clock | {"shown": now})
        return True

    def _show(self, text: str, share: float) -> None:
        elapsed = time.time() - self.run_state.read("clock")["began"]
        line = tqdm.format_meter(min(share, 1), 1, elapsed, WIDTH, text, ascii=True, bar_format=LINE)
        self.run_state.write("line is shown", True)
        print(f"\r{line}", end="", file=sys.stderr, flush=True)

    def _clear(self) -> None:
        if self.run_state.read("line is shown"):
            self.run_state.write("line is shown", False)
            print(f"\r{'':{WIDTH}}\r", end="", file=sys.stderr, flush=True)
