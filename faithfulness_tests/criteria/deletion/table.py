"""A trained model's one table of deletion scores: sample × map × reading.

Its readers are the criteria and the ranking. Each says which cells it still wants. The table scores what they all
want together, and asks them again, until none wants more.
"""

import math
from collections import defaultdict
from collections.abc import Generator, Iterable
from dataclasses import replace
from functools import cached_property
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from faithfulness_tests.criteria.deletion.intact import intact_outputs, samples_in_words
from faithfulness_tests.criteria.deletion.maps import explainer_maps, other_class_maps, site_maps, unlearned_maps
from faithfulness_tests.criteria.deletion.scoring import READINGS, Scored, deletion_scores
from faithfulness_tests.criteria.errors import errors
from faithfulness_tests.criteria.shortcuts import checked_shortcuts
from faithfulness_tests.engine.shortcuts import Rounding
from faithfulness_tests.experiments.trials import Trial
from faithfulness_tests.explainers.explainer import Explainer
from faithfulness_tests.explainers.methods import Traits
from faithfulness_tests.problems import NotApplicable
from faithfulness_tests.settings import Margins, Thresholds
from faithfulness_tests.statistics.looks import look_sizes
from faithfulness_tests.statistics.records import margins_of
from faithfulness_tests.store.jobs import Job, RunJobs
from faithfulness_tests.store.store import Arrays
from faithfulness_tests.words import OTHER_CLASS, SCRAMBLED, SHUFFLED

PIECE = 13  # samples, for a pretrained model: it has no folds for the workers to share
PASSES_PER_COLUMN = 4  # roughly, for one sample: a score takes six, and some are known or need fewer
Piece = tuple[int, ...]  # some samples of one look, which one worker takes


class Source(NamedTuple):
    """A source makes a map for each sample. It is an explanation, or one of its controls."""

    trial: Trial
    control: str | None = None
    other_model: Job | None = None  # that is explained in the trained one's place
    most_samples: int | None = None
    method: str | None = None  # a built-in explainer, for a trial of the model that has none

    @property
    def learned(self) -> "Source":
        """This is the source whose control it is."""
        return Source(self.trial, method=self.method)

    @property
    def explainer(self) -> Explainer | None:
        return Explainer.of(self.method) if self.method else self.trial.explainer


class Column(NamedTuple):
    """A column is one map. With a `source`, `name` is a mask's. Without, the features or occlusion give the map."""

    axis: int
    name: str
    source: Source | None = None
    of_another_sample: bool = False
    how: str | None = None  # the way to remove, if it isn't the study's
    tier: str | None = None  # in place of the score: the lead of its "bright" features over random ones
    exact_in: frozenset[Piece] = frozenset()  # the pieces that are scored in full precision

    def scored(self, stored: int | None) -> Scored:
        """Describe it for the scoring of one piece, where its maps are those `stored` under that number."""
        return Scored(self.axis, self.name, stored, self.of_another_sample, self.how, self.tier, bool(self.exact_in))


Cell = tuple[Column, Piece]
Reader = Generator[list[Cell | Job], None, dict[str, Any]]  # yields what it wants next, and returns its arrays


def passes_per_map(explainer: Explainer | None) -> int:
    """Estimate the passes for one sample. A site's mask takes one, and a backward one to find the rows that count."""
    return explainer.traits.passes if explainer else Traits.passes


def table_of(trial: Trial) -> "Table":
    """All explanations of one trained model share it."""
    key = trial.job(errors).key
    if key not in trial.experiment.tables:
        trial.experiment.tables[key] = Table(trial.of_model, key)
    return trial.experiment.tables[key]


class Table:
    """Every worker that takes a reader's job fills the same table, and so they share its pieces."""

    def __init__(self, trial: Trial, key: str, is_trained: bool = True) -> None:
        """Unless it `is_trained`, no sample is left out, since nothing tells yet which the target applies to."""
        self.trial = trial
        self.key = f"{key}.table"
        self.selects = is_trained and trial.study.task.target.is_selective
        self.most_passes = math.inf
        self._readers: dict[str, Reader] = {}
        self._results: dict[str, dict[str, Any] | Exception] = {}
        self._cells: dict[Cell, np.ndarray | Exception] = {}
        self._arrays: dict[Job, Arrays | Exception] = {}
        self._maps_jobs: dict[tuple[Source, Piece], Job] = {}
        self._intact_jobs: dict[Piece, Job] = {}
        self._words_jobs: dict[Piece, Job] = {}
        self._cached_in: dict[Job, Piece] = {}  # the jobs that add to a piece's cache of removals

    # Filling it

    def add_reader(self, key: str, reader: Reader) -> None:
        if key not in self._results:
            self._readers.setdefault(key, reader)

    def do(self, run: RunJobs) -> None:
        while wanted := self._ask_readers():
            cells = [item for item in wanted if not isinstance(item, Job) and item not in self._cells]
            jobs = [item for item in wanted if isinstance(item, Job)]
            for column, piece in cells:
                maps_job = self._maps_job_of(column, piece)
                if maps_job:
                    jobs.append(maps_job)
            if cells:
                self.most_passes = self._passes_to_the_end(column for column, _ in cells)
            self._make(jobs, run)
            self._score(cells, run)

    def result(self, key: str) -> dict[str, Any]:
        return _or_raise(self._results[key])

    def _passes_to_the_end(self, columns: Iterable[Column]) -> float:
        """Count the passes so far, and those still to come if none of these columns stops early."""
        cells = [cell for column in set(columns) for cell in self.cells(column, len(self.looks))]
        open_cells = [cell for cell in cells if cell not in self._cells]
        jobs = {*self._arrays, *(self._maps_job_of(*cell) for cell in open_cells)}
        of_scores = PASSES_PER_COLUMN * sum(len(piece) for _, piece in open_cells)
        return of_scores + sum(job.passes for job in jobs if job)

    def _ask_readers(self) -> list[Cell | Job]:
        """A reader's fault is its own. The others go on."""
        wanted: list[Cell | Job] = []
        for key, reader in list(self._readers.items()):
            try:
                more = next(reader)
                while not more:
                    more = next(reader)
                wanted += more
                continue
            except StopIteration as end:
                self._results[key] = end.value
            except NotApplicable as reason:
                self._results[key] = {"skipped": str(reason)}
            except Exception as error:
                self._results[key] = error
            del self._readers[key]
        return list(dict.fromkeys(wanted))

    def _make(self, jobs: list[Job], run: RunJobs) -> None:
        """Jobs that share a cache run in a fixed order, or their batches would depend on timing."""
        new = [job for job in dict.fromkeys(jobs) if job not in self._arrays]
        queues: dict[Piece, list[Job]] = defaultdict(list)
        for job in new:
            if job in self._cached_in:
                queues[self._cached_in[job]].append(job)
        self._run([job for job in new if job not in self._cached_in], run)
        for wave in zip_longest(*queues.values()):
            self._run([job for job in wave if job], run)

    def _score(self, cells: list[Cell], run: RunJobs) -> None:
        """One job scores all that is wanted of a piece, so that its batches are full and no removal runs twice."""
        by_piece: dict[Piece, list[Column]] = defaultdict(list)
        for column, piece in cells:
            maps_job = self._maps_job_of(column, piece)
            maps_or_fault = self._arrays[maps_job] if maps_job else None
            if isinstance(maps_or_fault, Exception):
                self._cells[column, piece] = maps_or_fault
            else:
                by_piece[piece].append(column)
        jobs = {piece: self.scores_job(columns, piece) for piece, columns in by_piece.items()}
        self._run(list(jobs.values()), run)
        for piece, columns in by_piece.items():
            arrays = self._arrays[jobs[piece]]
            for number, column in enumerate(columns):
                if not isinstance(arrays, Exception):
                    self._cells[column, piece] = arrays["scores"][number]
                elif len(columns) == 1:
                    self._cells[column, piece] = arrays
                else:  # one map's fault must not cost the others their verdicts
                    self._score([(column, piece)], run)

    def _run(self, jobs: list[Job], run: RunJobs) -> None:
        failures = run(jobs)
        for job in jobs:
            arrays = failures.get(job) or self.trial.experiment.load(job)
            if not isinstance(arrays, Exception) and "skipped" in arrays:
                self._arrays[job] = NotApplicable(str(arrays["skipped"]))
            else:
                self._arrays[job] = arrays

    # Reading it

    def read(self, job: Job) -> Arrays:
        """Return the arrays of a job that a reader has asked for."""
        return _or_raise(self._arrays[job])

    def cells(self, column: Column, looks: int) -> list[Cell]:
        pieces = self.pieces(looks, column.source)
        return [(column._replace(exact_in=column.exact_in & {piece}), piece) for piece in pieces]

    def scores(self, column: Column, looks: int, reading: str) -> np.ndarray:
        """Return the scores in the first so many looks, with NaN for the other held-out samples."""
        by_index: dict[int, float] = {}
        for cell in self.cells(column, looks):
            piece_scores = _or_raise(self._cells[cell])[:, READINGS.index(reading)]
            by_index.update(zip(cell[1], piece_scores, strict=True))
        return self.by_sample(by_index)

    def of_samples(self, name: str, looks: int, missing: Any) -> np.ndarray:
        """Return the "class", "label" or "prediction" of the samples in the first so many looks."""
        by_index: dict[int, Any] = {}
        for piece, job in zip(self.pieces(looks), self.words_jobs(looks), strict=True):
            by_index.update(zip(piece, self.read(job)[name].tolist(), strict=True))
        return self.by_sample(by_index, missing)

    def by_sample(self, by_index: dict[int, Any], missing: Any = np.nan) -> np.ndarray:
        return np.array([by_index.get(index, missing) for index in self.trial.split.test.tolist()])

    @cached_property
    def margins(self) -> Margins:
        """These are the task's own margins, and not the study's."""
        measured_errors = self.trial.experiment.arrays(self.trial.job(errors))
        return margins_of(self.trial.study.task.margins, [measured_errors])

    @property
    def rounding(self) -> Rounding:
        return Rounding(*self.read(self.shortcuts_job)["rounding"])

    @property
    def thresholds(self) -> Thresholds:
        return self.trial.study.thresholds.with_margins(self.margins)

    # Its rows

    @cached_property
    def applies(self) -> np.ndarray | None:
        """It marks the held-out samples that a selective target explains."""
        return self.trial.experiment.arrays(self.trial.job(errors))["applies"] if self.selects else None

    @cached_property
    def drawn(self) -> np.ndarray:
        """These are the samples that may be scored, in the order in which they are."""
        split = self.trial.split
        drawn = split.drawn
        if self.applies is not None:
            drawn = drawn[np.isin(drawn, split.test[self.applies])]
        return drawn[: self.trial.study.task.most_deleted]

    @cached_property
    def looks(self) -> list[list[Piece]]:
        if not len(self.drawn):
            return []
        sizes = look_sizes(self.trial.split.samples.groups[self.drawn])
        looks = []
        for samples in np.split(self.drawn, sizes[:-1]):
            count = -(-len(samples) // PIECE) if self.trial.variant.pretrained else 1
            looks.append([tuple(piece.tolist()) for piece in np.array_split(samples, count)])
        return looks

    def pieces(self, looks: int, source: Source | None = None) -> list[Piece]:
        """List the pieces of the first so many looks, in which `source` has any map."""
        pieces = [piece for look in self.looks[:looks] for piece in look]
        return [piece for piece in pieces if source is None or len(self._allowed(source, piece))]

    def looks_nearest(self, samples: int) -> int:
        """Tell how many looks together have most nearly so many samples."""
        sizes = np.cumsum([sum(map(len, look)) for look in self.looks])
        return 1 + int(np.abs(sizes - samples).argmin()) if len(sizes) else 0

    # The jobs behind its cells

    def first_intact_jobs(self) -> list[Job]:
        """These give the first look's outputs, among whose classes each sample's other class is drawn."""
        return list(map(self._intact_job, self.pieces(1)))

    @cached_property
    def shortcuts_job(self) -> Job:
        return checked_shortcuts(self.trial, measured=np.array(self.pieces(1)[0]))

    def words_jobs(self, looks: int) -> list[Job]:
        return list(map(self._words_job, self.pieces(looks)))

    def maps_jobs(self, source: Source, looks: int) -> list[Job]:
        return [self._maps_job(source, piece) for piece in self.pieces(looks, source)]

    def maps_jobs_with(self, source: Source, samples: np.ndarray) -> list[Job]:
        """List the jobs that would make the maps of any of these samples."""
        pieces = self.pieces(len(self.looks), source)
        return [self._maps_job(source, piece) for piece in pieces if np.isin(piece, samples).any()]

    def scores_job(self, columns: Iterable[Column], piece: Piece) -> Job:
        stored: dict[Job, int] = {}
        scored = []
        for column in columns:
            maps_job = self._maps_job_of(column, piece)
            number = stored.setdefault(maps_job, len(stored)) if maps_job else None
            scored.append(column.scored(number))
        job = deletion_scores(
            self.trial,
            measured=np.array(piece),
            intact=self._intact_job(piece),
            first_intact=self.first_intact_jobs(),
            scored=scored,
            stored=list(stored),
            shortcuts=self.shortcuts_job,
            cached_with=self._intact_job(piece),
        )
        return replace(job, passes=len(piece) * len(scored) * PASSES_PER_COLUMN)

    def _intact_job(self, piece: Piece) -> Job:
        if piece not in self._intact_jobs:
            self._intact_jobs[piece] = intact_outputs(
                self.trial, measured=np.array(piece), known=self.trial.job(errors)
            )
        return self._intact_jobs[piece]

    def _words_job(self, piece: Piece) -> Job:
        if piece not in self._words_jobs:
            intact = self._intact_job(piece)
            self._words_jobs[piece] = samples_in_words(self.trial, measured=np.array(piece), intact=intact)
        return self._words_jobs[piece]

    def _maps_job_of(self, column: Column, piece: Piece) -> Job | None:
        return self._maps_job(column.source, piece) if column.source else None

    def _maps_job(self, source: Source, piece: Piece) -> Job:
        if (source, piece) not in self._maps_jobs:
            job = self._new_maps_job(source, piece)
            job = replace(job, passes=len(piece) * passes_per_map(source.explainer))
            if source.explainer and source.explainer.traits.by_removal and source.control in (None, OTHER_CLASS):
                self._cached_in[job] = piece
            self._maps_jobs[source, piece] = job
        return self._maps_jobs[source, piece]

    def _new_maps_job(self, source: Source, piece: Piece) -> Job:
        trial = source.trial
        explainer = source.explainer
        if not explainer:
            return site_maps(trial, measured=np.array(piece))
        inputs: dict[str, Any] = {"measured": self._allowed(source, piece), "intact": self._intact_job(piece)}
        if source.method:
            inputs |= {"method": source.method, "revision of method": explainer.traits.revision} | trial.removing
        asks_the_engine = explainer.traits.by_removal
        if asks_the_engine or explainer.takes_shortcuts:
            inputs["shortcuts"] = self.shortcuts_job
        if source.control in (SCRAMBLED, SHUFFLED):
            inputs["true_maps"] = self._maps_job(source.learned, piece)
            return unlearned_maps(trial, other=source.other_model, **inputs)
        if asks_the_engine or source.control == OTHER_CLASS:
            inputs["first_intact"] = self.first_intact_jobs()
        make_maps = other_class_maps if source.control == OTHER_CLASS else explainer_maps
        return make_maps(trial, cached_with=self._intact_job(piece) if asks_the_engine else None, **inputs)

    def _allowed(self, source: Source, piece: Piece) -> np.ndarray:
        samples = np.array(piece)
        return samples if source.most_samples is None else samples[np.isin(samples, self.drawn[: source.most_samples])]


def _or_raise(outcome: Any) -> Any:
    if isinstance(outcome, Exception):
        raise outcome
    return outcome
