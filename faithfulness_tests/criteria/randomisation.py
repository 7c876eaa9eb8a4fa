"""The sanity checks of Adebayo et al.: does the saliency depend on what the model learned?

Sites are compared by their ranks. An explainer's map must lead the one that it gives when the learning is undone.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from faithfulness_tests.criteria.deletion.from_table import FromTable, try_own_scores
from faithfulness_tests.criteria.deletion.looks import Looks, leads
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
from faithfulness_tests.explainers.opaque import Opaque
from faithfulness_tests.models.own_loop import plain_dataset
from faithfulness_tests.outcomes import Inconclusive, Unfaithful
from faithfulness_tests.problems import NotApplicable
from faithfulness_tests.statistics.records import Ranks, Scores
from faithfulness_tests.statistics.units import Folds, Units, under_prefix
from faithfulness_tests.store.jobs import Job
from faithfulness_tests.words import ATTRIBUTION, CORRELATION, RANDOM, SCRAMBLED, SHUFFLED

SAME = 0.999  # |Pearson's r|
UNCHANGED = 1e-3  # of a map's largest value
FEWEST_FEATURES = 3  # any two maps of fewer are alike
OCCLUSIONS = "occlusion/"  # before the names of the arrays of occlusion's own check
CONVICTS_NOBODY = (
    "Occlusion fails this check too, though it surely comes from the model. So the check can't tell on this data: "
    "any weights find the same part, as with one object on a plain ground, or an extracted span."
)
IS_BLANK = (
    "Its map is blank, or NaN, whenever the model's learning is undone. So nothing shows that what it marks comes "
    "from the model, and not only whether it marks anything."
)
NOT_SHIFTED = (
    " The model's outputs couldn't be shifted to the true ones, so a map that only hides when the model is unsure "
    "might pass too."
)


def on_shuffled_labels(trial: Trial) -> Job:
    labels_from = np.random.default_rng(trial.split.entropy).permutation(trial.split.train)
    what = f"{trial.study.task.words.model} on shuffled labels"
    return Network(trial).trained(what, supervised, plain_dataset, labels_from=labels_from)


def _against_unlearned(table: Table, trial: Trial, control: str) -> Reader:
    """Ranks decide only where the scores can't. Wherever the map may fail, occlusion takes the same check."""
    if isinstance(trial.variant.build, Opaque):
        raise NotApplicable(trial.variant.build.why_not("weights"))
    source = unlearned_source(trial, control)
    try:
        arrays, scores = yield from _scores_against(table, source)
    except NotApplicable:
        arrays = {}
        scores = None
    if "is_blank" in arrays:
        return arrays
    beats_random = scores and scores.over(RANDOM).verdict == "pass"
    if not beats_random:
        ranks = _ranks_job(table, source)
        yield [ranks]
        arrays |= table.read(ranks)
    if not scores or not arrays["calls_model"]:
        return arrays

    assert trial.explainer
    if trial.explainer.is_occlusion:
        return arrays | {"is_occlusion": True}
    lead = scores.over(control)
    if not beats_random and _is_worse_than_random(scores):
        return arrays
    if not beats_random or lead.gain < lead.delta or are_mostly_the_same([arrays["same"]]):
        occlusion = source._replace(trial=trial.of_model, method="occlusion")
        yield [*table.maps_jobs(occlusion.learned, 1)]
        if _ignores_the_weights(table, source, occlusion.learned):
            return arrays | {"ignores_weights": True}
        its_arrays, _ = yield from _scores_against(table, occlusion)
        arrays |= {OCCLUSIONS + name: values for name, values in its_arrays.items()}
    return arrays


def _ignores_the_weights(table: Table, source: Source, occlusion: Source) -> bool:
    """Tell whether the map mostly keeps its very values under other weights, though it isn't occlusion's map."""
    true_maps = _maps(table, source.learned, 1)
    occlusions = _maps(table, occlusion, 1)
    are_ignoring = []
    for index, values in _maps(table, source, 1).items():
        is_unchanged = np.allclose(values, true_maps[index], rtol=0, atol=UNCHANGED * np.abs(values).max())
        are_ignoring.append(is_unchanged and sameness(values, occlusions[index]) == 0)
    return sum(are_ignoring) > len(are_ignoring) / 2


def _is_worse_than_random(scores: MapScores) -> bool:
    high = scores.over(RANDOM).high
    return high is not None and high < 0


def _scores_against(table: Table, source: Source) -> Any:
    """This reader returns its arrays, and the scores that they give."""
    trial = source.trial
    control = str(source.control)
    allowed_pieces = table.pieces(len(table.looks), source)
    allowed_looks = sum(look[0] in allowed_pieces for look in table.looks)
    looks = Looks(table, source.learned, lambda mask, axis: {control: Column(axis, mask, source)}, allowed_looks)
    depths = looks.depths[ATTRIBUTION]
    while True:
        yield looks.wanted()
        control_maps = _maps(table, source, depths[control])
        if len(control_maps) < min(2, len(table.drawn)):
            if depths.add([control]):
                continue
            return {"is_blank": True}, None
        [scores] = looks.scores()
        true_maps = _maps(table, source.learned, depths[control])
        same = table.by_sample({index: sameness(true_maps[index], values) for index, values in control_maps.items()})
        is_over = scores.over(RANDOM).verdict == "fail" or are_mostly_the_same([same]) or not looks.deepen()
        if is_over and not looks.rescore(_verdicts_of_leads):
            break

    arrays = looks.arrays() | {"same": same}
    pieces = list(map(table.read, table.maps_jobs(source, depths[control])))
    for habit in ("has_weights", "calls_model"):
        arrays[habit] = any(piece[habit] for piece in pieces)
    arrays["agrees"] = all(piece["agrees"] for piece in pieces)
    if len(table.drawn[: source.most_samples]) < len(table.drawn):
        arrays["limit"] = trial.study.task.randomised(trial.split, trial.study).setting
    return arrays, scores


def _verdicts_of_leads(looks: Looks) -> tuple[str, ...]:
    [scores] = looks.scores()
    return tuple(comparison.verdict for comparison in leads(scores))


def _maps(table: Table, source: Source, looks: int) -> dict[int, np.ndarray]:
    return Maps(*map(table.read, table.maps_jobs(source, looks))).values[ATTRIBUTION]


def unlearned_source(trial: Trial, control: str) -> Source:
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
        other_model = unlearned_source(trial, control).other_model
        given: dict[str, Any] = {"cap": randomised.most_scored, "ranked": randomised.ranked}
        given |= explainer_ranks.recipe
        if other_model:
            given["other"] = other_model
        return given

    def try_out(table: Table, trial: Trial) -> None:
        try_own_scores(table, trial)
        table.maps_jobs(unlearned_source(trial, control), 1)[0].try_out()

    return FromTable(against_unlearned, what, REVISION, given=keyed, try_out=try_out)


REVISION = 8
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
        if any("is_blank" in fold for fold in self._folds):
            raise Inconclusive(IS_BLANK)
        if self.scores_decide:
            self._require_lead(verdict)
        else:
            self._require_changed_ranks(verdict)
        if not all(fold.get("agrees", True) for fold in self._folds):
            verdict.passed += NOT_SHIFTED
            verdict.details["may_ignore_the_model"] = True
        same = self._why_the_same()
        has_failed = same or verdict.so_far().verdict == "fail"
        if has_failed and not self._why() and self._occlusion_fails():
            raise Inconclusive(CONVICTS_NOBODY)
        if same:
            raise Unfaithful(same)

    def _occlusion_fails(self) -> bool:
        if any("is_occlusion" in fold for fold in self._folds):
            return True
        folds = under_prefix(self._folds, OCCLUSIONS)
        if not folds or not self._scores:
            return False
        scores = MapScores(folds, ATTRIBUTION, self._scores.thresholds, self._scores.words)
        is_no_better = scores.over(RANDOM).verdict == "pass" and scores.over(scores.controls[-1]).verdict == "fail"
        return is_no_better or are_mostly_the_same([fold["same"] for fold in folds])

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
        if not calls_model:
            return " The explainer never calls the model that it is given."
        ignores_weights = any("ignores_weights" in fold for fold in self._folds)
        return " Its values depend only on the input and the model's answer." if ignores_weights else ""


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
