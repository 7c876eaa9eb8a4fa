from faithfulness_tests import Cause, Comparison, Inconclusive, Shares, TrainedModels, Verdict, WrongReasons, criterion

ALLOWED_BEYOND_THE_EVIDENCE = 0.1
ALLOWED_ON_THE_FORBIDDEN = 0.02
LEAST_LEFT = 0.5  # of what lies outside a sample's evidence
FEWEST_PAIRS = 5
Worded = dict[Comparison, str]  # each with a sentence that says what was found


@criterion(
    source="this suite; the question is from Ross, Hughes and Doshi-Velez, 2017",
    title="Right reasons: does the model rely on what it should?",
    measures=["right reasons"],
    of_model=True,
    runs_unlisted=True,
    failure=WrongReasons,
    if_learned=False,
    settings=["should_use", "must_not_use", "allowed_share", "removal"],
)
def test_right_reasons(trained_models: TrainedModels, verdict: Verdict) -> None:
    """The model relies on the marked evidence and on nothing else, and not on what is forbidden.

    Samples are paired. With the evidence hidden in both, some share of the difference between their outputs survives.
    With all but the evidence exchanged, some share changes sides. Exchanging only what is forbidden moves an output by
    some share of that difference. It passes if each share is clearly under the allowed one, and fails if any is clearly
    over.
    """
    allowed = verdict.thresholds.allowed_share
    evidence = trained_models.shares("should_use")
    forbidden = trained_models.shares("must_not_use")
    noun = verdict.words.sample
    beyond: Worded = {}
    within: Worded = {}
    doubts: list[str] = []
    if evidence and evidence.told_apart < FEWEST_PAIRS:
        doubts.append(_too_alike(evidence, noun))
    elif evidence:
        beyond = _beyond_the_evidence(evidence, allowed or ALLOWED_BEYOND_THE_EVIDENCE, noun)
    if forbidden and forbidden.told_apart < FEWEST_PAIRS:
        doubts.append(_too_alike(forbidden, noun))
    elif forbidden and forbidden.altered < FEWEST_PAIRS:
        doubts.append(f"Only {forbidden.altered} pair(s) of {noun}s differ in {forbidden.marks}. Add others.")
    elif forbidden:
        within = _on_the_forbidden(forbidden, allowed or ALLOWED_ON_THE_FORBIDDEN, noun)

    findings = beyond | within
    for comparison in findings:
        verdict.require(comparison)
    if findings:
        verdict.details["share"] = max(findings, key=_of_its_limit).candidate_mean
        verdict.details["shares"] = {row.control: Shares.described(row) for row in findings}

    failures = _failure(beyond, "It relies on something else.") + _failure(within, "It uses what it must not.")
    if failures:  # even if the model has learned nothing else
        raise WrongReasons(" ".join(failures))
    if unlearned := trained_models.why_unlearned():
        raise unlearned
    if doubts:
        raise Inconclusive(" ".join(doubts), cause=Cause.TOO_LITTLE_DATA, lacks_data=True)
    if evidence and evidence.left < LEAST_LEFT:
        raise Inconclusive(
            f"Hiding a pair's evidence leaves only {evidence.left:.0%} of the rest, so it may hide a shortcut too. "
            "Mark the evidence more tightly, or add samples that have it in the same places."
        )
    if undecided := [row for row in findings if row.verdict == "inconclusive"]:
        row = max(undecided, key=_of_its_limit)
        doubt = f"{findings[row]} That may be under or over the {100 * row.control_mean:g}% allowed: {row.reason}."
        raise Inconclusive(doubt, cause=Cause.TOO_LITTLE_DATA, lacks_data=True)
    verdict.passed = " ".join(findings.values())
    if forbidden:
        verdict.passed += " It may still use something that goes with what is forbidden."


def _beyond_the_evidence(shares: Shares, allowed: float, noun: str) -> Worded:
    evidence = shares.marks
    hidden = shares.at_most(allowed, "survives")
    findings = {hidden: f"With {evidence} hidden, the model still tells the {noun}s apart {_percent(hidden)} as well."}
    if shares.has("carried"):
        exchanged = shares.at_most(allowed, "carried")
        findings[exchanged] = (
            f"When two {noun}s exchange all but {evidence}, {_percent(exchanged)} of the difference between the "
            "model's answers changes sides."
        )
    return findings


def _on_the_forbidden(shares: Shares, allowed: float, noun: str) -> Worded:
    moved = shares.at_most(allowed, "moved")
    sentence = (
        f"When two {noun}s exchange {shares.marks}, the model's answer moves by {_percent(moved)} of the usual "
        "difference between two answers."
    )
    return {moved: sentence}


def _failure(findings: Worded, conclusion: str) -> list[str]:
    sentences = [sentence for row, sentence in findings.items() if row.verdict == "fail"]
    return [sentences[0], conclusion] if sentences else []


def _of_its_limit(comparison: Comparison) -> float:
    return comparison.candidate_mean / comparison.control_mean


def _too_alike(shares: Shares, noun: str) -> str:
    return (
        f"Only {shares.told_apart} pair(s) of {noun}s from different groups get different answers, and can be laid "
        f"over each other. Add {noun}s that get other answers, even if nothing is marked in them."
    )


def _percent(comparison: Comparison) -> str:
    """A share under 0 is noise. One near a small limit needs a decimal."""
    share = max(comparison.candidate_mean, 0.0)
    return f"{share:.1%}" if 0.0005 <= share < 0.1 else f"{share:.0%}"
