"""Which entry of the page of advice a verdict leads to."""

from faithfulness_tests.harness.options import CRITERIA
from faithfulness_tests.statistics.judgements import Judgement

PAGE = "docs/advice.md"
# Causes that any criterion can meet, by the words that their reasons hold.
SHARED = {
    "may be wrong": "a-pretrained-model-is-near-chance",
    "has not learned": "the-model-has-not-learned",
    "accurate on held-out": "the-model-has-not-learned",
    "too alike": "the-masks-are-too-alike",
}


def advice_for(criterion: str, judgement: Judgement) -> str | None:
    if judgement.verdict not in ("fail", "inconclusive"):
        return None
    if judgement.verdict == "inconclusive":
        if entry := next((entry for words, entry in SHARED.items() if words in judgement.reason), None):
            return f"{PAGE}#{entry}"
        if judgement.lacks_data or any(words in judgement.reason for words in ("probably decide", "One training")):
            return f"{PAGE}#there-is-too-little-data"
    return f"{PAGE}#{criterion if criterion in CRITERIA else 'a-criterion-of-your-own'}"
