"""A unit of stored work: one training, or one measurement."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

from faithfulness_tests.store.recipes import Recipe, key_of

MODEL = "model"
MEASUREMENT = "measurement"
GIVEN = "given"  # a pretrained model, which is keyed but never stored


class Checkpoint(Protocol):
    """A training keeps its last finished epoch here."""

    def load(self) -> dict[str, Any] | None: ...

    def save(self, state: dict[str, Any]) -> None: ...


class JobFailed(RuntimeError):
    """A model raised, returned NaN or diverged, or its result could not be stored."""


RunJobs = Callable[[Sequence["Job"]], Mapping["Job", Exception]]  # settles them all, and gives those that failed


class SharedWork(Protocol):
    """Several jobs rest on this work. It is done through further jobs, so any number of workers may do it at once."""

    key: str  # of the lock under which those jobs are stored
    most_passes: float  # that its jobs are now expected to take in all

    def do(self, run: RunJobs) -> None:
        """Once it is done, another call does nothing."""


@dataclass(frozen=True, eq=False)
class Job:
    variant: str
    fold: int
    what: str
    kind: str
    recipe: Recipe
    needs: tuple["Job", ...]
    compute: Callable[[Checkpoint], Any]
    open: Callable[[Any], Any] = lambda stored: stored  # from the stored form to what other jobs are given
    check: Callable[[], object] = lambda: None  # raises BadInput, before any training
    try_out: Callable[[], Any] = lambda: None  # gives a result like its own, from untrained models and a few samples
    shared: SharedWork | None = None  # done before `compute`, which only takes this job's part of it
    trains: bool = False
    epochs: int = 0
    cost: float = 1.0  # rough, and relative to other jobs: it only steers the estimate of the time left
    passes: float = 0.0  # roughly. One that rests on shared work has the most that it adds to that work
    rehearse: Callable[[], float] | None = None  # seconds that the job will take, from a few measured steps
    repeat: int = 0
    unseen_by_v1: bool = False  # its model holds state that the keys of store v1 left out

    @cached_property
    def key(self) -> str:
        return key_of(self.recipe)

    @property
    def record(self) -> dict[str, Any]:
        """The job's entry in the store describes itself with this."""
        return {
            "variant": self.variant,
            "fold": self.fold,
            "repeat": self.repeat,
            "what": self.what,
            "recipe": self.recipe,
        }

    @property
    def label(self) -> str:
        repeat = f", repeat {self.repeat}" if self.repeat else ""
        return f"{self.variant}, fold {self.fold}{repeat}: {self.what}"


def with_needs(jobs: Iterable[Job]) -> list[Job]:
    """Lists each distinct job once, after those that it needs."""
    ordered: dict[str, Job] = {}

    def visit(job: Job) -> None:
        if job.key not in ordered:
            for need in job.needs:
                visit(need)
            ordered[job.key] = job

    for job in jobs:
        visit(job)
    return list(ordered.values())
