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
    findings: Worded = {}
    doubts: list[str] = []
    if evidence and evidence.told_apart < FEWEST_PAIRS:
        doubts.append(_too_alike(evidence, noun))
    elif evidence:
        findings |= _beyond_the_evidence(evidence, allowed or ALLOWED_BEYOND_THE_EVIDENCE, noun)
    if forbidden and forbidden.told_apart < FEWEST_PAIRS:
        doubts.append(_too_alike(forbidden, noun))
    elif forbidden and forbidden.altered < FEWEST_PAIRS:
        doubts.append(f"Only {forbidden.altered} pair(s) of {noun}s differ in {forbidden.marks}. Add others.")
    elif forbidden:
        findings |= _on_the_forbidden(forbidden, allowed or ALLOWED_ON_THE_FORBIDDEN, noun)

    for comparison in findings:
        verdict.require(comparison)
    if findings:
        verdict.details["share"] = max(findings, key=lambda row: row.candidate_mean / row.control_mean).candidate_mean
        verdict.details["shares"] = {row.control: Shares.described(row) for row in findings}
    _conclude(findings, doubts, evidence, trained_models, verdict)


def _beyond_the_evidence(shares: Shares, allowed: float, noun: str) -> Worded:
    evidence = shares.marks
    hidden = shares.at_most(allowed, "survives", "the evidence hidden")
    findings = {hidden: f"With {evidence} hidden, the model still tells the {noun}s apart {_percent(hidden)} as well."}
    if shares.has("carried"):
        exchanged = shares.at_most(allowed, "carried", "all else exchanged")
        findings[exchanged] = (
            f"When two {noun}s exchange all but {evidence}, {_percent(exchanged)} of the difference between the "
            "model's answers changes sides."
        )
    return findings


def _on_the_forbidden(shares: Shares, allowed: float, noun: str) -> Worded:
    moved = shares.at_most(allowed, "moved", "the forbidden exchanged")
    sentence = (
        f"When two {noun}s exchange {shares.marks}, the model's answer moves by {_percent(moved)} of the usual "
        "difference between two answers."
    )
    return {moved: sentence}


def _conclude(
    findings: Worded, doubts: list[str], evidence: Shares | None, trained_models: TrainedModels, verdict: Verdict
) -> None:
    """A model that relies on something else fails, even if it has learned nothing else."""
    failures = [row for row in findings if row.verdict == "fail"]
    beyond = [row for row in failures if row.control != "the forbidden exchanged"]
    sentences = [f"{findings[beyond[0]]} It relies on something else."] if beyond else []
    sentences += [f"{findings[row]} It uses what it must not." for row in failures if row not in beyond]
    if sentences:
        raise WrongReasons(" ".join(sentences))
    if unlearned := trained_models.why_unlearned():
        raise unlearned
    if doubts:
        raise Inconclusive(" ".join(doubts), cause=Cause.TOO_LITTLE_DATA, lacks_data=True)
    if evidence and evidence.left < LEAST_LEFT:
        raise Inconclusive(
            f"Hiding a pair's evidence leaves only {evidence.left:.0%} of the rest, so it may hide a shortcut too. "
            "Mark the evidence more tightly, or add samples that have it in the same places."
        )
    for row, sentence in findings.items():
        if row.verdict == "inconclusive":
            doubt = f"{sentence} That isn't clearly under or over the {row.control_mean:.0%} allowed: {row.reason}."
            raise Inconclusive(doubt, cause=Cause.TOO_LITTLE_DATA, lacks_data=True)
    conclusions = ["It relies on the evidence."] if evidence else []
    if trained_models.shares("must_not_use"):
        conclusions.append("It doesn't use what is forbidden, though it may use something that goes with it.")
    verdict.passed = " ".join([*findings.values(), *conclusions])


def _too_alike(shares: Shares, noun: str) -> str:
    return (
        f"Only {shares.told_apart} pair(s) of {noun}s from different groups get different answers, and can be laid "
        f"over each other. Add {noun}s that get other answers, even if nothing is marked in them."
    )


def _percent(comparison: Comparison) -> str:
    """A share under 0 is noise. One near a small limit needs a decimal."""
    share = max(comparison.candidate_mean, 0.0)
    return f"{share:.1%}" if 0.0005 <= share < 0.1 else f"{share:.0%}"
