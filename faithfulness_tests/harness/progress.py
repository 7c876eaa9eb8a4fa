"""Progress on standard error, which xdist's workers share with the terminal. Whoever advances, reports."""

import sys
import time
from collections import defaultdict
from collections.abc import Iterator

from tqdm import tqdm

from faithfulness_tests.harness.run_state import RunState
from faithfulness_tests.report.escaping import one_line
from faithfulness_tests.store.jobs import MODEL, Job, SharedWork

TERMINAL_INTERVAL = 0.5  # seconds between updates
LOG_INTERVAL = 5.0
WIDTH = 79  # characters. Every worker's line is as wide, so that it covers another's
FOR_PICTURES = 0.03  # of the time. Which are needed is known only once all is measured
NEARLY_DONE = 0.97
LINE = "faithfulness: {desc} |{bar}|"
LEFT = " {remaining} left"
TELLING = 0.1  # of the work. Before that, the start and the checks would make an estimate several times too long


class Progress:
    def __init__(self, run_state: RunState) -> None:
        self.run_state = run_state
        self.jobs: list[Job] = []
        self.is_quiet = False
        self._said: set[str] = set()

    def say(self, line: str) -> None:
        """Print a line once in a run, however many workers have it to say."""

        def show() -> None:
            self._clear()
            print(f"faithfulness: {one_line(line)}.", file=sys.stderr, flush=True)

        if line not in self._said and not self.is_quiet:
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

    def advance_shared(self, work: SharedWork, job: Job) -> None:
        """Count the passes of a finished job towards the jobs that rest on the work."""
        self.run_state.write(f"passes-{job.key}", [work.key, job.passes, min(work.most_passes, sys.maxsize)])
        if self._is_due():
            self._show_jobs()

    def drawing(self, done: int, total: int) -> None:
        if self._is_due():
            self._show(f"making pictures: {done} of {total}", 1 - FOR_PICTURES * (1 - done / total))

    def advance(self, job: Job, share: float) -> None:
        self.run_state.write(f"share-{job.key}", share)
        if self._is_due():
            self._show_jobs()

    def end(self) -> None:
        self._clear()

    def _show_jobs(self) -> None:
        pending = set(self.run_state.read("pending") or ())
        jobs = [job for job in self.jobs if job.key in pending]
        if not jobs:
            return
        shares = self.run_state.read_all("share-")
        trained = [shares.get(job.key) == 1 for job in jobs if job.kind == MODEL]
        costs = {job.key: job.cost for job in jobs}
        for resting, share, needed in self._states_of_shared(jobs):
            for job in resting:
                costs[job.key] *= needed
                shares.setdefault(job.key, share)
        of_measuring = {job.key: costs[job.key] for job in jobs if job.kind != MODEL}
        text = f"measured {_share_done(of_measuring, shares):.0%}"
        if trained:
            text = f"trained {sum(trained)} of {len(trained)}, {text}"
        self._show(text, (1 - FOR_PICTURES) * _share_done(costs, shares))

    def _states_of_shared(self, jobs: list[Job]) -> Iterator[tuple[list[Job], float, float]]:
        """Yield the jobs that rest on each shared work, how far it has come, and the share of its plan that it needs.

        Jobs plan for their passes alone. Sharing those, and stopping early, can only shorten what is left.
        """
        resting: dict[str, list[Job]] = defaultdict(list)
        for job in jobs:
            if job.shared:
                resting[job.shared.key].append(job)
        planned = {key: max(sum(job.passes for job in its_jobs), 1) for key, its_jobs in resting.items()}
        most = dict(planned)
        done: dict[str, float] = defaultdict(float)
        for key, passes, most_then in self.run_state.read_all("passes-").values():
            done[key] += passes
            most[key] = min(most.get(key, most_then), max(most_then, 1))
        for key, its_jobs in resting.items():
            yield its_jobs, min(done[key] / most[key], NEARLY_DONE), most[key] / planned[key]

    def _is_due(self) -> bool:
        if self.is_quiet:
            return False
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
        form = LINE + LEFT if share >= TELLING else LINE
        line = tqdm.format_meter(min(share, 1), 1, elapsed, WIDTH, text, ascii=True, bar_format=form)
        self.run_state.write("line is shown", True)
        print(f"\r{line}", end="", file=sys.stderr, flush=True)

    def _clear(self) -> None:
        if self.run_state.read("line is shown"):
            self.run_state.write("line is shown", False)
            print(f"\r{'':{WIDTH}}\r", end="", file=sys.stderr, flush=True)


def _share_done(costs: dict[str, float], shares: dict[str, float]) -> float:
    return sum(cost * shares.get(key, 0) for key, cost in costs.items()) / (sum(costs.values()) or 1)
