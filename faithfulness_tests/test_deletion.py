import pytest

from faithfulness_tests import Comparison, Inconclusive, MapScores, Readable, TrainedModels, Verdict, criterion

MOST_MISSED = 0.2  # of the change in the score, by a method that must add up to it


def requirements(scores: MapScores) -> list[Comparison]:
    """This is the rule for one map. Measuring asks it after each look, and goes on only for what is undecided."""
    over_random = scores.over_random()
    over_blind_maps = [_unless_near_the_reference(scores.over(name), scores) for name in scores.blind_maps]
    is_excused = not all(comparison.decides for comparison in over_blind_maps)
    comparisons = [over_random, *over_blind_maps]
    if scores.reach and is_excused:
        comparisons.append(scores.reach)

    trust = scores.trust  # only an explainer has it
    if trust and trust.any_sample_counts:
        for_a_reader = [
            trust.works_on_most(clearly_over=3 / 4, reaching=4 / 5),
            *trust.works_on_each_class(clearly_over=1 / 2, reaching=3 / 4),
            trust.right_where_bright(share_of_score=1 / 20, tier="bright"),
            trust.right_where_bright(share_of_score=1 / 20, tier="brightest"),
        ]
        comparisons += map(scores.once_removal_tells, for_a_reader)
    return comparisons


def _unless_near_the_reference(lead: Comparison, scores: MapScores) -> Comparison:
    """Where the evidence is all there is to see, a blind map finds it too, and no honest map could lead that."""
    if lead.verdict == "pass":
        return lead
    reach = scores.reach
    if reach and reach.verdict == "pass":
        lead.decides = False
        return lead.settle("pass", f"it needn't be beaten, since {reach.reason}")
    if lead.verdict != "fail":
        return lead
    if reach and reach.verdict == "fail":
        return lead.settle("fail", f"{lead.reason}, and {reach.reason}")
    doubt = reach.reason if reach else "the reference wasn't measured"
    return lead.settle("inconclusive", f"{lead.reason}, but {doubt}", lacks_data=True)


@criterion(
    needs=Readable,
    source="Blücher, Vielhaben and Strodthoff, 2024",
    title="Deletion: does it mark the input that matters?",
    measures=["deletion"],
    stops_by=requirements,
    settings=["deletion_margin", "removal"],
)
def test_deletion(trained_models: TrainedModels, verdict: Verdict) -> None:
    """Removing the most salient parts of the input changes the output more than removing the least salient ones.

    The score is how much more, averaged over removing 10, 30 and 50%. A random map scores 0. The saliency must lead
    that, and every blind map, which is made without the model: each lead's interval must lie above 0, and the lead must
    reach δ. The reference is the best score among occlusion and the blind maps. A map that clearly reaches 80% of it
    needn't lead the blind maps. δ is `deletion_margin`, or a fifth of the best score if that is less. Measuring stops
    once a comparison is decided, and the intervals are widened for that.

    An explainer must also work on four samples in five, and on three in four of each class. It works on a sample if its
    score there is above 0. Only samples in which removal finds anything count. Removing its bright spots must do more
    than removing as many at random. A verdict that another way of removing clearly reverses is inconclusive.
    """
    maps = trained_models.deletion()
    if not maps:
        pytest.skip("Deletion doesn't apply: the mask's cells aren't places in the input.")
    for scores in maps:
        for comparison in requirements(scores):
            verdict.require(comparison)
    verdict.details["scores"] = {scores.mask: scores.described() for scores in maps}
    verdict.details["has_other_class"] = any(trained_models["has_other_class"])
    _put_in_words(verdict, maps, is_occlusion=trained_models.explainer == "occlusion")
    if not trained_models.explainer:
        return

    [scores] = maps
    outcome = verdict.so_far().verdict
    if outcome != "fail" and scores.trust and not scores.trust.any_sample_counts:
        raise Inconclusive(scores.trust.why_none_counts)
    if outcome != "fail" and any(fold.get("missed", 0) > MOST_MISSED for fold in scores.folds):
        raise Inconclusive(trained_models.note("remark"))
    if outcome == "fail" or (outcome == "pass" and scores.works_by_removal):
        _require_alike_under_other_removal(verdict, scores, outcome)


def _require_alike_under_other_removal(verdict: Verdict, scores: MapScores, outcome: str) -> None:
    """The fill itself can upset a model, and it favours the methods that use it."""
    second = scores.under_other_removal
    if not second:
        return
    repeated = requirements(second)
    opposed = [row for row in repeated if row.verdict == "fail"]
    if outcome == "fail":
        deciding = next(row.control for row in verdict.comparisons if row.verdict == "fail")
        passed = [row for row in repeated if row.control == deciding and row.verdict == "pass"]
        opposed = [] if opposed else passed
    if opposed:
        verdict.details["hangs_on_the_removal"] = True
        ways = f"It is a {outcome} with the removal “{scores.removal}”, but not with “{second.removal}”"
        raise Inconclusive(f"{ways}: against {opposed[0].control}, {opposed[0].reason}. So removal can't tell.")


def _put_in_words(verdict: Verdict, maps: list[MapScores], is_occlusion: bool) -> None:
    trust = maps[0].trust
    subject = "it" if trust else "the {masks} mask"
    leads = [row for row in verdict.comparisons if not row.scale]
    unbeaten = " or ".join(dict.fromkeys(row.control for row in leads if row.verdict == "fail"))
    verdict.failed = f"What {subject} marks matters no more than what is marked by {unbeaten}."
    if not unbeaten:
        verdict.failed = "A reader can't rely on its maps."

    verdict.passed = "What it marks matters more than what a random map or any blind map marks."
    rivals = [row for row in leads if not row.decides]
    if rivals:
        reach = "It clearly reaches 80% of the reference"
        if is_occlusion:
            reach = "Occlusion itself sets the reference, unless a blind map does better. It reaches 80% of that"
        sentences = [_beside(row, verdict) for row in rivals]
        verdict.passed = " ".join([f"{reach}, so it needn't lead the blind maps.", *sentences])
    verdict.details["only_matches"] = list(dict.fromkeys(row.control for row in rivals if row.gain < row.delta))
    if trust and trust.any_sample_counts:
        verdict.passed += f" {trust.in_words()}"
        return
    worst = max(maps, key=lambda scores: scores.share_no_better_than_random())
    share = worst.share_no_better_than_random()
    verdict.passed += f" On {share:.0%} of the {worst.samples:,} samples measured, it does no better than a random map."


def _beside(rival: Comparison, verdict: Verdict) -> str:
    """Say how a map stands to a blind one that it isn't shown to lead."""
    scores = f"{verdict.words.amount(rival.candidate_mean)} against {verdict.words.amount(rival.control_mean)}"
    if rival.gain >= rival.delta:
        return f"Its lead over {rival.control} wasn't shown to be clear ({scores})."
    stands = "scores under" if rival.gain <= -rival.delta else "only matches"
    return f"It {stands} {rival.control}, a baseline that costs nothing ({scores})."
