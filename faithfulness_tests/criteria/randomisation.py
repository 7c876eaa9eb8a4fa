"""The sanity checks of Adebayo et al.: does the saliency depend on what the model learned?

Sites are compared by their ranks. An explainer's map must lead the one that it gives when the learning is undone.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from faithfulness_tests.criteria.deletion.looks import FromTable, Looks, try_own_scores
from faithfulness_tests.criteria.deletion.map_scores import MapScores
from faithfulness_tests.criteria.deletion.maps import Maps
from faithfulness_tests.criteria.deletion.table import Column, Reader, Source, Table
from faithfulness_tests.criteria.measurement import Measurement
from faithfulness_tests.criteria.needs import OfTheModel
from faithfulness_tests.criteria.rank_similarities import explainer_ranks, ranks_by_layers, ranks_in_other
from faithfulness_tests.criteria.verdict import Verdict
from faithfulness_tests.experiments.networks import Network
from faithfulness_tests.experiments.trainings import supervised
from faithfulness_tests.experiments.trials import Trial
from faithfulness_tests.models.own_loop import plain_dataset
from faithfulness_tests.outcomes import Inconclusive, Unfaithful
from faithfulness_tests.problems import NotApplicable
from faithfulness_tests.statistics.records import Ranks, Scores
from faithfulness_tests.statistics.units import Folds, Units
from faithfulness_tests.store.jobs import Job
from faithfulness_tests.words import ATTRIBUTION, CORRELATION, RANDOM, SCRAMBLED, SHUFFLED

SAME = 0.999  # |Pearson's r|
FEWEST_FEATURES = 3  # any two maps of fewer are alike
GIVEN_AWAY = (
    "The target itself points at a part of the input, as an extracted span does. An honest explainer finds that part "
    "with any weights, so this check can't tell whether the map comes from the model."
)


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
        arrays = {}
        beats_random = False
    if beats_random:
        return arrays
    ranks = _ranks_job(table, source)
    yield [ranks]
    return arrays | dict(table.read(ranks))


def _scores_against(table: Table, source: Source) -> Any:
    """This reader returns its arrays, and whether the map leads a random one."""
    trial = source.trial
    control = str(source.control)
    allowed_pieces = table.pieces(len(table.looks), source)
    allowed_looks = sum(look[0] in allowed_pieces for look in table.looks)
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
    randomised = trial.study.task.randomised(trial.split, trial.study)
    return Source(trial, control, other_model, randomised.most_scored)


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
        given: dict[str, Any] = {"cap": randomised.most_scored, "ranked": randomised.ranked}
        given |= explainer_ranks.recipe
        if other_model:
            given["other"] = other_model
        return given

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


class Randomised:
    """Only an explainer has `scores`. Its ranks are compared on a few samples, and only in the models that need it."""

    def __init__(self, folds: Folds, masks: list[str], scores: MapScores | None) -> None:
        self._folds = folds
        self._masks = masks
        self._scores = scores
        self._ranked = [_on_ranked_samples(fold) for fold in folds if Ranks([fold], masks[0]).chance]
        self.has_weights = all(fold.get("has_weights", True) for fold in folds)
        self.scores_decide = scores is not None and (scores.over(RANDOM).verdict == "pass" or not self._ranked)

    def require_change(self, verdict: Verdict) -> None:
        if self.scores_decide:
            self._require_lead(verdict)
        else:
            self._require_changed_ranks(verdict)
        same = self._why_the_same()
        is_given_away = any(np.any(fold.get("marks_a_feature", False)) for fold in self._folds)
        if is_given_away and not self._why() and (same or verdict.so_far().verdict == "fail"):
            raise Inconclusive(GIVEN_AWAY)
        if same:
            raise Unfaithful(same)

    def _require_lead(self, verdict: Verdict) -> None:
        assert self._scores
        control = self._scores.controls[-1]
        verdict.require(self._scores.over(control))
        verdict.details |= {"curves": {}, "scores": {self._scores.mask: self._scores.described()}}
        verdict.passed = f"What it marks comes from what the model learned: {control} marks less of what matters."
        verdict.failed = f"What it marks doesn't come from what the model learned: {control} does as well."
        verdict.failed += self._why()

    def _require_changed_ranks(self, verdict: Verdict) -> None:
        verdict.units = Units.of(self._ranked)
        verdict.details["curves"] = {}
        verdict.passed = "The saliency changes when what the model learned is destroyed."
        verdict.failed = "The {masks} mask stays much the same when what the model learned is destroyed." + self._why()
        for mask in self._masks:
            ranks = Ranks(self._ranked, mask)
            stages = ranks.similarity.map(np.ma.masked_invalid)
            chance = ranks.chance.mean()
            last = stages.map(lambda similarities: _not_blank(similarities[:, -1]))
            midway = [
                np.full(len(similarities), (1 + model_chance.mean()) / 2)
                for similarities, model_chance in zip(last, ranks.chance, strict=True)
            ]
            comparison = verdict.require_gain(last, over=Scores(midway, "halfway to chance"), words=CORRELATION)
            if (1 - chance) / 2 < comparison.delta:  # not even an unrelated mask could pass
                reason = f"ranks can't show a change, as |ρ| is {chance:.2f} by chance: the mask is flat, or too small"
                comparison.settle("inconclusive", reason)
            by_model = [similarities.mean(0) for similarities in stages]
            by_stage = np.ma.vstack(by_model).mean(0)  # None where every map went blank
            verdict.details["curves"][ranks.mask] = {"similarity": [1.0, *by_stage.tolist()], "chance": chance}

    def _why_the_same(self) -> str | None:
        if not self._scores:
            return None
        same = [fold["same"] for fold in self._folds]
        if not are_mostly_the_same(same):
            return None
        control = self._scores.controls[-1]
        share = share_the_same(same)
        return f"The map is the same as {control}, but for sign and scale, on {share:.0%} of the samples.{self._why()}"

    def _why(self) -> str:
        calls_model = any(fold.get("calls_model", True) for fold in self._folds)
        return "" if calls_model else " The explainer never calls the model that it is given."


def _on_ranked_samples(fold: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
    """If only some samples were ranked, name them as those measured, which is what `Units` reads."""
    if "ranked" not in fold:
        return fold
    return {**fold, "measured": fold["ranked"], "limit": fold["ranks_limit"]}


def _not_blank(similarities: np.ndarray) -> np.ndarray:
    """A blank map is left out. Only if hardly any other is left do the blanks count, as changed."""
    return similarities if np.ma.count(similarities) > 1 else np.ma.filled(similarities, 0)


def sameness(ours: np.ndarray, theirs: np.ndarray) -> float:
    """Return 1 if the maps are the same but for sign and scale, 0 if they aren't, and NaN if either is blank."""
    if len(ours) < FEWEST_FEATURES or not np.ptp(ours) or not np.ptp(theirs):
        return np.nan
    correlation = np.corrcoef(ours / np.ptp(ours), theirs / np.ptp(theirs))[0, 1]
    return float(abs(correlation) >= SAME)


def share_the_same(folds: Sequence[np.ndarray]) -> float:
    """The share is of the samples on which neither map is blank. One such sample tells nothing."""
    known = np.ma.masked_invalid(np.concatenate(folds)).compressed()
    return float(known.mean()) if len(known) > 1 else 0.0


def are_mostly_the_same(folds: Sequence[np.ndarray]) -> bool:
    return share_the_same(folds) > 0.5
