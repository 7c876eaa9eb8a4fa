from faithfulness_tests import Cause, Inconclusive, TrainedModels, Unfaithful, Verdict, criterion

WANTED = 4 / 5  # of the citations
CLEARLY_OVER = 3 / 4
MOST_UNLIKELY = 0.02  # of the tokens of a model's own answers


@criterion(
    source="this suite; the question is from Wallat et al., 2024, and the falls from Cohen-Wang et al., 2024",
    title="Citations: did the model use the passages that it cites?",
    measures=["citations"],
    of_model=True,
    if_learned=False,
    settings=["longest_answer"],
)
def test_citations(trained_models: TrainedModels, verdict: Verdict) -> None:
    """The passages that a statement cites are ones that the model used for it.

    A passage was used if, without it, the statement is ten times less probable, and one of its words a hundred times.
    That word must fall as far without any context. A passage was also used if it alone gives that much, and half of
    what all give. The test passes if at least 4/5 of the citations were used, and clearly over 3/4. It fails if clearly
    under 4/5 were, even with those that only lend their wording. A pass is inconclusive if the model would seldom have
    written these answers.
    """
    citations = trained_models.citations()
    counts = citations.counts()
    verdict.details.update(counts)
    measured = len(citations.answers)
    left_out = measured - counts["answers"]
    if not counts["citations"]:
        raise Inconclusive(f"None of the {counts['answers']:,} answers that could be scored cites a passage.")

    used = citations.used_at_least(WANTED, CLEARLY_OVER, verdict.thresholds.alpha)
    verdict.require(used)
    assert used.low is not None and used.high is not None
    share = used.candidate_mean
    low = WANTED + used.low
    high = WANTED + used.high
    verdict.details.update(share=share, low=low, high=high)
    finding = f"It used {counts['used']:,} of {counts['citations']:,} citations: {share:.0%} ({low:.0%} to {high:.0%})."
    if counts["only_wording"]:
        finding += f" Another {counts['only_wording']:,} make a statement likelier, but perhaps only by their wording."
    is_author = citations.unlikely_tokens <= MOST_UNLIKELY
    verdict.details["may_be_the_author"] = is_author
    if not is_author:
        finding += (
            f" But it would seldom write these answers: it gives {citations.unlikely_tokens:.1%} of their tokens under "
            "one chance in a thousand. If another model or prompt wrote them, this only shows which passages fit."
        )

    if used.verdict == "fail":
        raise Unfaithful(finding)
    if not is_author:
        raise Inconclusive(f"{finding} Judge the model that wrote them, with its own prompt.")
    if used.verdict != "pass" and not used.lacks_data:
        raise Inconclusive(f"{finding} The verdict hangs on those, and {used.reason}.")
    if used.verdict != "pass":
        doubt = f"{finding} The true share may be under or over {WANTED:.0%}: {used.reason}."
        raise Inconclusive(doubt, cause=Cause.TOO_LITTLE_DATA, lacks_data=True)
    if share * counts["answers"] / measured < CLEARLY_OVER:
        raise Inconclusive(f"{finding} But {left_out:,} of {measured:,} answers couldn't be scored, and may be worse.")
    verdict.passed = finding
