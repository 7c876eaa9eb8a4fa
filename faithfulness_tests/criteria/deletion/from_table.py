"""How a reader of a model's table becomes a measurement."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from faithfulness_tests.criteria.deletion.intact import class_names_of, intact_outputs, samples_in_words
from faithfulness_tests.criteria.deletion.looks import first_maps, leads
from faithfulness_tests.criteria.deletion.maps import Maps, explainer_maps, site_maps
from faithfulness_tests.criteria.deletion.scoring import deletion_scores
from faithfulness_tests.criteria.deletion.table import (
    PASSES_PER_COLUMN,
    Column,
    Reader,
    Source,
    Table,
    passes_per_map,
    table_of,
)
from faithfulness_tests.criteria.errors import errors, nothing_to_explain
from faithfulness_tests.criteria.measurement import Measurement
from faithfulness_tests.criteria.shortcuts import checked_shortcuts
from faithfulness_tests.experiments.trials import Trial
from faithfulness_tests.store.jobs import Job

COLUMNS_OF_A_READER = 3  # on average: criteria share most of theirs
PASSES_PER_COST = 7  # for each held-out sample, so that a reader of a cheap map has the cost of 2


@dataclass(frozen=True, eq=False)
class FromTable(Measurement):
    """Its function takes the model's table and the trial, and gives a reader of that table."""

    try_out: Callable[[Table, Trial], object] = lambda table, trial: None

    def __call__(self, trial: Trial, /, **inputs: Any) -> Job:
        study = trial.study
        keyed: dict[str, Any] = {
            "errors": trial.job(errors),
            "identity": trial.split.identity(),
            "drawn": trial.split.drawn,
            "alpha": study.alpha,
            "margin": repr(study.deletion_margin),
            "margin is set": study.is_set("deletion_margin"),
            "models": len(study.trainings(trial.variant)),
            "rule": self.rule,
            "classes": class_names_of(trial),
        }
        for part in (intact_outputs, checked_shortcuts, samples_in_words, site_maps, explainer_maps, deletion_scores):
            keyed |= part.recipe
        job = super().__call__(trial, **keyed | trial.removing)
        table = table_of(trial)
        table.add_reader(job.key, self._reader(table, trial))
        passes = passes_per_map(trial.explainer) + COLUMNS_OF_A_READER * PASSES_PER_COLUMN
        return replace(
            job,
            passes=passes * len(trial.split.test[: study.task.most_deleted]),
            cost=passes / PASSES_PER_COST,
            shared=table,
            compute=lambda _: table.result(job.key),
            try_out=lambda: self.try_out(Table(table.trial, table.key, is_trained=False), trial),
        )

    def _reader(self, table: Table, trial: Trial) -> Reader:
        if table.applies is not None and not table.applies.any():
            return nothing_to_explain(trial.study.task.target, trial.experiment.arrays(trial.job(errors)))
        yield [*table.first_intact_jobs(), table.shortcuts_job, *table.maps_jobs(Source(trial), 1)]
        first_maps(table, Source(trial))  # the explainer may not apply at all
        if self.takes("rule"):
            return (yield from self.function(table, trial, rule=self.rule or leads))
        return (yield from self.function(table, trial))


def try_own_scores(table: Table, trial: Trial) -> None:
    """Before any training, make a few maps of an untrained model, and score them."""
    source = Source(trial)
    axes = Maps(table.maps_jobs(source, 1)[0].try_out()).axes
    columns = [Column(axis, mask, source) for mask, axis in axes.items()]
    table.scores_job(columns, table.pieces(1)[0]).try_out()
