"""Stopping early: a map and its controls are scored look by look, and only while a comparison is undecided."""

import copy
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from faithfulness_tests.criteria.deletion.counted import counted_arrays, counted_cells
from faithfulness_tests.criteria.deletion.intact import count_of_scores, outputs_in
from faithfulness_tests.criteria.deletion.map_scores import REFERENCE, MapScores
from faithfulness_tests.criteria.deletion.maps import SIZE, Maps
from faithfulness_tests.criteria.deletion.scoring import OCCLUSION
from faithfulness_tests.criteria.deletion.table import Cell, Column, Piece, Source, Table
from faithfulness_tests.criteria.judgements import Comparison
from faithfulness_tests.experiments.trials import Trial
from faithfulness_tests.problems import NotApplicable
from faithfulness_tests.statistics.records import Deletion
from faithfulness_tests.store.jobs import Job
from faithfulness_tests.store.store import Arrays
from faithfulness_tests.words import RANDOM

EARLY_PASS = 50  # how many times smaller α is for stopping at a pass: a few samples can miss a map's rare, large losses
CAUTION = 2  # times the error of rounding that the check showed: its few removals can show half of the true one
NEGLIGIBLE = 0.01  # of a map's largest value: a smaller negative one claims no direction
Rule = Callable[[MapScores], list[Comparison]]
Controls = Callable[[str, int], dict[str, Column]]  # from a mask and its axis, to its controls by their names


def leads(scores: MapScores) -> list[Comparison]:
    """This is the plainest rule: the map leads a random one, and each of its controls."""
    return [scores.over(control) for control in scores.controls]


class Depths(dict[str, int]):
    """It counts the looks that one mask's controls and its reference have had. The map's own count is under RANDOM."""

    def __init__(self, controls: Sequence[str], looks: int, most: int | None = None) -> None:
        """The controls get at `most` so many."""
        super().__init__(dict.fromkeys([RANDOM, *controls], 1) | {REFERENCE: 0})
        self.most = dict.fromkeys(controls, most or looks) | {RANDOM: looks, REFERENCE: looks}

    def deepen(self, scores: MapScores, rule: Rule, is_pooled: bool) -> bool:
        """Add a look for whatever the rule leaves undecided. Return False if there is nothing left to measure.

        If it `is_pooled` with other trained models, what doesn't pass here may yet pass with theirs.
        """
        undecided = [name for name in _undecided(scores, rule) if name != REFERENCE]
        leads = [name for name in undecided if name in self]
        beyond_excuse = [row for row in rule(scores) if row.decides and row.control not in self]
        may_pass = is_pooled or all(comparison.verdict == "pass" for comparison in beyond_excuse)
        if any(scores.awaits_reference(name, self[name] == self.most[name], may_pass) for name in leads):
            if self[REFERENCE] < self[RANDOM]:
                return self.add([REFERENCE])  # it may decide the others as they stand
            undecided.append(REFERENCE)
        return self.add(undecided)

    def add(self, comparisons: Sequence[str]) -> bool:
        """Add a look for each comparison that can have one. One without a control's scores needs only the map's own."""
        names = dict.fromkeys(name if name in self else RANDOM for name in comparisons)
        wanted = [name for name in names if self[name] < self.most[name]]
        for name in wanted:
            self[name] += 1
        self[RANDOM] = max(self.values())
        return bool(wanted)


class Looks:
    """It tracks how far one explanation's maps, and their controls, have been scored for one criterion."""

    def __init__(
        self, table: Table, source: Source, controls: Controls, most: int | None = None, counts_wins: bool = False
    ) -> None:
        """The controls get at `most` so many looks. If it `counts_wins`, its scores have `trust`."""
        self.table = table
        self.source = source
        self.trial = source.trial
        self.counts_wins = counts_wins
        self.how: str | None = None  # the way to remove, if it isn't the study's
        self.is_by_size = False
        self.exact_in: frozenset[Piece] = frozenset()  # the pieces that a close call has had scored in full precision
        self.tilt = 0  # the other pieces' scores are moved in the map's favour, by so many errors of rounding
        self.axes = axes_of(table, source)
        self.reading = reading_of(table, source)
        self.controls = {mask: controls(mask, axis) for mask, axis in self.axes.items()}
        self.depths = {mask: Depths(list(self.controls[mask]), len(table.looks), most) for mask in self.axes}

    @property
    def depth(self) -> int:
        """This is the most looks that any mask has had."""
        return max((depths[RANDOM] for depths in self.depths.values()), default=0)

    def removing_by(self, how: str | None) -> "Looks":
        """Return the same looks under another way to remove, without the reference."""
        other = self._copy()
        other.how = how
        other.exact_in = frozenset()
        for depths in other.depths.values():
            depths[REFERENCE] = 0
        return other

    def by_size(self) -> "Looks":
        """Return the same looks at an explainer's maps without their signs, and without the reference or the wins."""
        other = self.removing_by(None)
        other.is_by_size = True
        other.counts_wins = False
        other.reading = "size" if self.reading == "signed" else self.reading
        return other

    def wanted(self) -> list[Cell | Job]:
        cells: list[Cell | Job] = []
        for mask, axis in self.axes.items():
            depths = self.depths[mask]
            cells += self.table.cells(self._own(mask), depths[RANDOM])
            for name, column in self._controls(mask).items():
                cells += self.table.cells(column, depths[name])
            for column in reference_columns(self.trial, axis, self.reading, self.exact_in):
                cells += self.table.cells(column, depths[REFERENCE])
            if self.counts_wins:
                cells += counted_cells(
                    self.table, self._own(mask), depths[RANDOM], self._stake_looks(mask), self.reading
                )
        return cells

    def until_decided(self, rule: Rule) -> Iterator[list[Cell | Job]]:
        """Ask for look after look. One clear fail ends it, and no ending is left to rounding."""

        def has_failed(looks: Looks) -> bool:
            return any(row.verdict == "fail" for scores in looks.scores() for row in rule(scores))

        def ending(looks: Looks) -> tuple[bool, bool]:
            """Tell whether the map has passed, and whether there would be more to measure, such as the reference."""
            deciding = [row for scores in looks.scores() for row in rule(scores) if row.decides]
            return all(row.verdict == "pass" for row in deciding), looks.deepen(rule)

        while True:
            yield self.wanted()
            if self.rescore(has_failed):
                continue
            if has_failed(self):
                return
            if not self.deepen(rule) and not self.rescore(ending):
                return

    def deepen(self, rule: Rule = leads) -> bool:
        """Add a look for each mask that needs one. Return False if no mask has anything left to measure."""
        is_pooled = self.trial.is_pooled
        deepened = [self.depths[scores.mask].deepen(scores, rule, is_pooled) for scores in self.scores()]
        return any(deepened)

    def rescore(self, outcome: Callable[["Looks"], Hashable]) -> bool:
        """If rounding could change the outcome, want one more piece in full precision. Return False if it can't."""
        rounded = [piece for piece in self.table.pieces(self.depth) if piece not in self.exact_in]
        if not rounded or not any(self.table.rounding):
            return False
        outcomes = {outcome(self._tilted(tilt)) for tilt in (-CAUTION, 0, CAUTION)}
        if len(outcomes) == 1:
            return False
        self.exact_in |= {rounded[0]}
        return True

    def scores(self, more_arrays: Mapping[str, Any] = {}) -> list[MapScores]:
        """They are as strict as a pooled test is with one of its models, or one could stop short of failing that."""
        study = self.trial.study
        model_count = len(study.trainings(self.trial.variant))
        strict = self.table.thresholds.shared_by(len(self.table.looks) * model_count)
        arrays = self.trial.split.identity() | self.arrays() | dict(more_arrays)
        return [MapScores([arrays], mask, strict, study.task.words) for mask in self.axes]

    def arrays(self) -> dict[str, Any]:
        """Return what `MapScores` reads: the part of the table that the comparisons rest on."""
        table = self.table
        first = first_maps(table, self.source)
        arrays = {"looks": len(table.looks), "reading": self.reading, "has_other_class": has_other_class(table)}
        arrays["shortcuts"] = table.read(table.shortcuts_job)["taken"]
        if "layer" in first[0]:
            arrays["layer"] = first[0]["layer"]
        if table.applies is not None:
            arrays["share"] = table.applies.mean()
        is_exact = np.isin(self.trial.split.test, [index for piece in self.exact_in for index in piece])
        tilt = np.where(is_exact, 0, self.tilt)
        error = tilt * (table.rounding.change if self.reading == "change" else table.rounding.fall)
        for mask, axis in self.axes.items():
            depths = self.depths[mask]
            own = self._own(mask)
            controls = self._controls(mask)
            control_scores = [table.scores(column, depths[name], self.reading) for name, column in controls.items()]
            arrays |= Deletion.stored(
                mask,
                deletion=table.scores(own, depths[RANDOM], self.reading) + error,
                controls=list(controls),
                control_scores=np.column_stack(control_scores),
            )
            if depths[REFERENCE]:
                its_scores = reference(table, axis, depths[REFERENCE], self.reading, self.exact_in)
                arrays |= Deletion.stored(mask, reference=its_scores - error)
            if self.counts_wins:
                arrays |= counted_arrays(table, own, depths[RANDOM], self._stake_looks(mask), self.reading, tilt)
        return arrays

    def _tilted(self, tilt: int) -> "Looks":
        other = self._copy()
        other.tilt = tilt
        return other

    def _copy(self) -> "Looks":
        """The copy can be deepened without changing these looks."""
        other = copy.copy(self)
        other.depths = copy.deepcopy(self.depths)
        return other

    def _own(self, mask: str) -> Column:
        name = SIZE if self.is_by_size else mask
        return Column(self.axes[mask], name, self.source, how=self.how, exact_in=self.exact_in)

    def _controls(self, mask: str) -> dict[str, Column]:
        columns = self.controls[mask].items()
        return {name: column._replace(how=self.how, exact_in=self.exact_in) for name, column in columns}

    def _stake_looks(self, mask: str) -> int:
        """A second removal only repeats comparisons, so it needn't look ahead."""
        return self.depths[mask][RANDOM] if self.how else len(self.table.looks)


def first_maps(table: Table, source: Source) -> list[Arrays]:
    return list(map(table.read, table.maps_jobs(source, 1)))


def axes_of(table: Table, source: Source) -> dict[str, int]:
    """Tell how each mask that has places in the input cuts it."""
    why_uncut = source.explainer and source.trial.split.why_uncut
    if why_uncut:
        raise NotApplicable(why_uncut)
    return Maps(*first_maps(table, source)).axes


def reading_of(table: Table, source: Source) -> str:
    """A map with negative values claims a direction. One without claims only importance."""
    if not source.explainer or source.trial.study.task.target.is_probability:
        return "change"
    return "signed" if has_signs(table, source) else "size"


def has_signs(table: Table, source: Source) -> bool:
    extremes = np.array([piece["range"] for piece in first_maps(table, source)])
    return bool(extremes.min() < -NEGLIGIBLE * np.abs(extremes).max())


def has_other_class(table: Table) -> bool:
    outputs = outputs_in(map(table.read, table.first_intact_jobs()))
    return any(count_of_scores(table.trial.study.task.target, output) > 1 for output in outputs)


def reference_columns(trial: Trial, axis: int, reading: str, exact_in: frozenset[Piece] = frozenset()) -> list[Column]:
    """The reference's candidates are occlusion, ranked by what this reading scores, and the task's own blind maps."""
    task = trial.study.task
    ranked_by = "signed" if task.target.is_probability else reading
    [occlusion] = [name for name, its_reading in OCCLUSION.items() if its_reading == ranked_by]
    blind_maps = task.features.along(axis).blind_maps(trial.split.samples)
    return [Column(axis, name, exact_in=exact_in) for name in (occlusion, *blind_maps)]


def reference(
    table: Table, axis: int, looks: int, reading: str, exact_in: frozenset[Piece] = frozenset()
) -> np.ndarray:
    """Return the scores of whichever of the `reference_columns` is the best on average."""
    columns = reference_columns(table.trial, axis, reading, exact_in)
    candidates = [table.scores(column, looks, reading) for column in columns]
    return max(candidates, key=np.nanmean)


def _undecided(scores: MapScores, rule: Rule) -> list[str]:
    """List the controls against which more data could decide, and those that are beaten too narrowly to stop."""
    wary_scores = scores.warier(EARLY_PASS)
    surely_passed = {comparison.control for comparison in rule(wary_scores) if comparison.verdict == "pass"}
    return [
        comparison.control
        for comparison in rule(scores)
        if comparison.lacks_data or (comparison.verdict == "pass" and comparison.control not in surely_passed)
    ]
