"""An explainer's deletion scores on the samples that all of a model's explainers share."""

from faithfulness_tests.criteria.deletion.from_table import FromTable
from faithfulness_tests.criteria.deletion.looks import axes_of, reading_of, reference, reference_columns
from faithfulness_tests.criteria.deletion.table import Column, Reader, Source, Table
from faithfulness_tests.experiments.trials import Trial
from faithfulness_tests.words import ATTRIBUTION

RANKED = 50  # samples for each trained model, unless the study sets `samples`


def on_shared_samples(table: Table, trial: Trial) -> Reader:
    """It never stops early, since a rank must not depend on when a comparison ended.

    No rank rests on the reference. So only occlusion brings it, whose own passes are nearly all that it needs.
    """
    assert trial.explainer
    axis = axes_of(table, Source(trial))[ATTRIBUTION]
    reading = reading_of(table, Source(trial))
    looks = table.looks_nearest(_ranked_samples(trial))
    explainer = Column(axis, ATTRIBUTION, Source(trial))
    features = trial.study.task.features.along(axis)
    simple = {name: Column(axis, name) for name in features.simple_maps(trial.split.samples)}
    columns = [explainer, *simple.values()]
    if trial.explainer.is_occlusion:
        columns += reference_columns(trial, axis, reading)
    yield [cell for column in columns for cell in table.cells(column, looks)]

    arrays = {
        "ranked": table.scores(explainer, looks, reading),
        "reading": reading,
        "margin": table.thresholds.deletion_margin,
        "margin_is_set": trial.study.is_set("deletion_margin"),
    }
    if trial.explainer.is_occlusion:
        arrays["reference"] = reference(table, axis, looks, reading)
    arrays |= {f"simple/{name}": table.scores(column, looks, reading) for name, column in simple.items()}
    passes = sum(float(table.read(job)["passes"]) for job in table.maps_jobs(Source(trial), looks))
    sample_count = sum(map(len, table.pieces(looks)))
    return arrays | {"passes": passes / sample_count}


def _ranked_samples(trial: Trial) -> int:
    return trial.study.samples or RANKED


ranked = FromTable(on_shared_samples, "ranking", 4, given=lambda trial: {"ranked": _ranked_samples(trial)})
