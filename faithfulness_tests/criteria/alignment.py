"""What the two LDA criteria share: a score against its null."""

from typing import Any

import numpy as np

from faithfulness_tests.criteria.verdict import Verdict
from faithfulness_tests.outcomes import Unfaithful
from faithfulness_tests.statistics.records import Record, Scores


class Alignment(Record):
    score: Scores
    null: Scores
    sample_scores: Scores

    def against_null(self) -> dict[str, Any]:
        """Run a permutation test of the pooled score."""
        score = self.score.mean()
        null = np.mean(self.null, axis=0)
        if not np.isfinite([score, *null]).all():
            raise FloatingPointError("An alignment score is NaN or infinity, so it can't be judged.")
        p = (1 + int((null >= score).sum())) / (1 + len(null))
        fold_scores = [float(fold_score) for fold_score in self.score]
        null_mean = float(null.mean())
        return {"score": score, "null_mean": null_mean, "margin": score - null_mean, "p": p, "fold_scores": fold_scores}

    def require_above_null(self, verdict: Verdict) -> None:
        test = self.against_null()
        verdict.details["bounds"] = verdict.bounds(self.sample_scores)
        alpha = verdict.thresholds.alpha
        margin = verdict.thresholds.lda_margin
        numbers = (
            f"r = {test['score']:.3f}, {test['margin']:+.3f} from the null's mean, p = {test['p']:.3f}. A pass "
            f"needs {margin:+g} and p ≤ {alpha:g}."
        )
        if test["p"] > alpha or test["margin"] < margin:
            raise Unfaithful(f"The saliency does not line up with the LDA direction: {numbers}")
        verdict.passes(f"The saliency lines up with the LDA direction: {numbers}")

    def require_excess(self, verdict: Verdict) -> None:
        """One model fails the pooled test only if its excess over the null lies clearly under the margin."""
        pairs = zip(self.sample_scores, self.null, strict=True)
        verdict.require_above([scores - null.mean() for scores, null in pairs], verdict.thresholds.lda_margin)
