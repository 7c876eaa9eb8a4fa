"""Running pytest as a user would, while watching its time and memory."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from timeit import timeit
from typing import Any

import psutil


@dataclass(frozen=True)
class Timed:
    seconds: float
    status: int
    resident: float  # the largest process's peak, in GB
    private: float  # the same, without mapped files
    document: dict[str, Any]
    page_bytes: int


def _started(store: Path, report: Path, arguments: tuple[str, ...], cwd: Path | None) -> psutil.Popen:
    folders = [f"--faithfulness-store={store}", f"--faithfulness-report={report}"]
    command = [sys.executable, "-m", "pytest", "-q", "--tb=no", *arguments, *folders]
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # Python's default, or every run compiles the suite
    return psutil.Popen(command, cwd=cwd, env=environment, stdout=subprocess.DEVNULL)


def _findings(report: Path) -> dict[str, Any]:
    document = json.loads((report / "findings.json").read_bytes())
    if not document["complete"]:
        raise SystemExit(f"The run is incomplete: see {report}.")
    return document


def cpu_seconds(store: Path, report: Path, *arguments: str, cwd: Path | None = None) -> float:
    """Add up the CPU time of all of a run's processes."""
    process, spent = _started(store, report, arguments, cwd), dict[int, float]()
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            family = process, *process.children()
            spent |= {each.pid: sum(each.cpu_times()[:2]) for each in family}
        time.sleep(0.5)
    _findings(report)
    return sum(spent.values())


def timed_run(store: Path, report: Path, *arguments: str, cwd: Path | None = None) -> Timed:
    began, resident, private = time.perf_counter(), 0, 0
    process = _started(store, report, arguments, cwd)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            for memory in (each.memory_info() for each in (process, *process.children())):
                resident, private = max(resident, memory.rss), max(private, memory.rss - memory.shared)
        time.sleep(0.2)
    seconds, document = time.perf_counter() - began, _findings(report)
    page = (report / "index.html").stat().st_size
    return Timed(seconds, process.returncode, resident / 1e9, private / 1e9, document, page)


def fastest(*runs: Callable[[], object], rounds: int = 5) -> list[float]:
    """Each one's best time. They take turns, so that a busy moment slows all alike."""
    times = [[timeit(run, number=1) for run in runs] for _ in range(rounds)]
    return [min(own) for own in zip(*times, strict=True)]


def show(rows: list[tuple[str, float, float]]) -> int:
    """Print each figure beside its limit, and return 1 if any is over."""
    for name, value, limit in rows:
        print(f"{name:64}{value:9.3f}  limit {limit:<6g}{'' if value <= limit else 'MISSED'}", flush=True)
    return int(any(value > limit for _, value, limit in rows))
