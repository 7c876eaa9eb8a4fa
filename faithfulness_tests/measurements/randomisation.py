"""The sanity checks of Adebayo et al.: does the saliency depend on what the model learned?

Sites are compared by their ranks. An explainer's map must lead the one that it gives when the learning is undone.
"""

from typing import Any

import numpy as np

from faithfulness_tests.experiments.networks import Network
from faithfulness_tests.experiments.trials import Trial
from faithfulness_tests.measurements.looks import FromTable, Looks, try_own_scores
from faithfulness_tests.measurements.maps import Maps
from faithfulness_tests.measurements.measurement import Measurement
from faithfulness_tests.measurements.models import supervised
from faithfulness_tests.measurements.rank_similarities import explainer_ranks, ranks_by_layers, ranks_in_other
from faithfulness_tests.measurements.table import Column, Reader, Source, Table
from faithfulness_tests.models.own_loop import plain_dataset
from faithfulness_tests.needs import OfTheModel
from faithfulness_tests.problems import NotApplicable
from faithfulness_tests.statistics.map_scores import RANDOM, SCRAMBLED, SHUFFLED
from faithfulness_tests.statistics.randomisation import are_mostly_the_same, sameness
from faithfulness_tests.statistics.words import ATTRIBUTION
from faithfulness_tests.store.jobs import Job


def on_shuffled_labels(trial: Trial) -> Job:
    labels_from = np.random.default_rng(trial.split.entropy).permutation(trial.split.train)
    what = f"{trial.study.task.words.model} on shuffled labels"
    return Network(trial).trained(what, supervised, plain_dataset, labels_from=labels_from)


def _against_unlearned(table: Table, trial: Trial, control: str) -> Reader:
    """Ranks decide only where the scores can't."""
    source = _unlearned(trial, control)
    try:
        arrays, beats_random = yield from _scores_against(table, source)
    except NotApplicable:
        arrays, beats_random = {}, False
    if beats_random:
        return arrays
    ranks = _ranks_job(table, source)
    yield [ranks]
    return arrays | dict(table.read(ranks))


def _scores_against(table: Table, source: Source) -> Any:
    """A reader that returns its arrays, and whether the map leads a random one."""
    trial = source.trial
    control = str(source.control)
    allowed_looks = sum(look[0] in table.pieces(len(table.looks), source) for look in table.looks)
    looks = Looks(table, trial, lambda mask, axis: {control: Column(axis, mask, source)}, allowed_looks)
    while True:
        yield looks.wanted()
        [scores] = looks.scores()
        depth = looks.depths[ATTRIBUTION][control]
        same = _sameness(table, source, depth)
        if scores.over(RANDOM).verdict == "fail" or are_mostly_the_same([same]) or not looks.deepen():
            break

    arrays = looks.arrays() | {"same": same}
    pieces = list(map(table.read, table.maps_jobs(source, depth)))
    for habit in ("has_weights", "calls_model"):
        if habit in pieces[0]:
            arrays[habit] = any(piece[habit] for piece in pieces)
    if len(table.drawn[: source.most_samples]) < len(table.drawn):
        arrays["limit"] = trial.study.task.randomised(trial.split, trial.study).setting
    return arrays, scores.over(RANDOM).verdict == "pass"


def _sameness(table: Table, source: Source, looks: int) -> np.ndarray:
    true_maps = Maps(*map(table.read, table.maps_jobs(Source(source.trial), looks))).values[ATTRIBUTION]
    control_maps = Maps(*map(table.read, table.maps_jobs(source, looks))).values[ATTRIBUTION]
    return table.by_sample({index: sameness(true_maps[index], values) for index, values in control_maps.items()})


def _unlearned(trial: Trial, control: str) -> Source:
    other_model = trial.job(on_shuffled_labels) if control == SHUFFLED else None
    return Source(trial, control, other_model, trial.study.task.randomised(trial.split, trial.study).most_scored)


def _ranks_job(table: Table, source: Source) -> Job:
    split = source.trial.split
    randomised = source.trial.study.task.randomised(split, source.trial.study)
    measured = randomised.ranked
    if table.applies is not None:
        measured = split.test[np.isin(split.test, table.drawn[: len(measured)])]
    other = {"other": source.other_model} if source.other_model else {}
    return explainer_ranks(source.trial, measured=measured, limit=randomised.setting, **other)


def _for_explainers(what: str, control: str) -> FromTable:
    def against_unlearned(table: Table, trial: Trial) -> Reader:
        return _against_unlearned(table, trial, control)

    def keyed(trial: Trial) -> dict[str, Any]:
        randomised = trial.study.task.randomised(trial.split, trial.study)
        other_model = _unlearned(trial, control).other_model
        limits = {"cap": randomised.most_scored, "ranked": randomised.ranked}
        return limits | explainer_ranks.recipe | ({"other": other_model} if other_model else {})

    def try_out(table: Table, trial: Trial) -> None:
        try_own_scores(table, trial)
        table.maps_jobs(_unlearned(trial, control), 1)[0].try_out()

    return FromTable(against_unlearned, what, REVISION, cost=2, given=keyed, try_out=try_out)


REVISION = 6
randomised_layers = Measurement(
    ranks_by_layers,
    "randomised layers",
    REVISION,
    needs=[OfTheModel],
    for_explainers=_for_explainers("randomised layers", SCRAMBLED),
)
shuffled_labels = Measurement(
    ranks_in_other,
    "shuffled labels",
    REVISION,
    cost=0.2,
    given=lambda trial: {"other": trial.job(on_shuffled_labels)},
    needs=[OfTheModel],
    for_explainers=_for_explainers("shuffled labels", SHUFFLED),
)
