"""Which samples count, and an explainer's scores on them. A sample counts if removal finds anything in it."""

import numpy as np

from faithfulness_tests.criteria.deletion.intact import count_of_scores, outputs_in
from faithfulness_tests.criteria.deletion.scoring import ALONE, ENOUGH, FIRST_SHARE, OF_THE_LARGEST, STAKE
from faithfulness_tests.criteria.deletion.table import Cell, Column, Table
from faithfulness_tests.settings import ROUNDING_SHARE
from faithfulness_tests.statistics.records import Counted
from faithfulness_tests.store.jobs import Job
from faithfulness_tests.targets.logits import OfOneClass

MARGINS_IN_A_SPREAD = 20  # a target without log-odds has the outputs' spread in their place
MOST_CLASSES = 10  # that are judged apart
ERRORS_IN_A_SAMPLE = 2  # times those in a mean: what decides one sample's win or count isn't averaged


def counted_cells(table: Table, explanation: Column, looks: int, stake_looks: int, reading: str) -> list[Cell | Job]:
    """The stakes don't depend on the map. They run ahead of it, so that no rare class goes unnoticed."""
    wanted: list[Cell | Job] = [*table.words_jobs(stake_looks), *table.cells(_stake(explanation), stake_looks)]
    for column in _columns(explanation, reading).values():
        wanted += table.cells(column, looks)
    return wanted


def counted_arrays(
    table: Table, explanation: Column, looks: int, stake_looks: int, reading: str, tilt: np.ndarray
) -> dict:
    """Each sample's numbers are moved in the map's favour, by `tilt` times the error of rounding."""
    is_probability = table.trial.study.task.target.is_probability
    reading = "signed" if is_probability else reading
    sizes = np.nan_to_num(table.scores(_stake(explanation), stake_looks, "size"))
    stakes = np.nan_to_num(table.scores(_stake(explanation), stake_looks, "signed")) if is_probability else sizes
    scores = {name: table.scores(column, looks, reading) for name, column in _columns(explanation, reading).items()}

    error = tilt * table.rounding.fall
    stakes = stakes + ERRORS_IN_A_SAMPLE * error * np.sign(np.nan_to_num(scores["evidence"]))

    margin = table.margins.deletion_margin
    rounding = 10 * ROUNDING_SHARE * margin
    enough = ENOUGH if is_probability else MARGINS_IN_A_SPREAD * margin
    counts = (stakes >= min(enough, OF_THE_LARGEST * stakes.max())) & (stakes > rounding)
    return Counted.stored(
        explanation.name,
        counts=counts,
        stake=stakes,
        classes=table.of_samples("class", stake_looks, missing=-1),
        class_names=np.array(_class_names(table), dtype=str),
        is_idle=sizes.max() <= rounding,
        evidence=scores["evidence"] + ERRORS_IN_A_SAMPLE * error,
        bright=scores["bright"] + error,
        brightest=scores["brightest"] + error,
    )


def _columns(explanation: Column, reading: str) -> dict[str, Column]:
    """Under a map without signs, the effects of many features may cancel. So as few as possible are removed."""
    if reading == "size":
        tiers = {"evidence": FIRST_SHARE, "bright": "bright", "brightest": ALONE}
        return {name: explanation._replace(tier=tier) for name, tier in tiers.items()}
    return {"evidence": explanation} | {tier: explanation._replace(tier=tier) for tier in ("bright", "brightest")}


def _stake(explanation: Column) -> Column:
    return Column(explanation.axis, STAKE, how=explanation.how, exact_in=explanation.exact_in)


def _class_names(table: Table) -> list[str]:
    """The list is empty unless each sample's class is chosen among a few."""
    target = table.trial.study.task.target
    outputs = outputs_in(map(table.read, table.first_intact_jobs()))
    count = max(count_of_scores(target, output) for output in outputs)
    if isinstance(target, OfOneClass) or not 1 < count <= MOST_CLASSES:
        return []
    samples = table.trial.split.samples
    return [target.class_in_words(samples, number) or f"output {number}" for number in range(count)]
