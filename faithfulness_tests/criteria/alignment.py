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
        """A permutation test of the pooled score."""
        score, null = self.score.mean(), np.mean(self.null, axis=0)
        if not np.isfinite([score, *null]).all():
            raise FloatingPointError("An alignment score is NaN or infinity, so it can't be judged.")
        p, folds = (1 + int((null >= score).sum())) / (1 + len(null)), [float(each) for each in self.score]
        null_mean = float(null.mean())
        return {"score": score, "null_mean": null_mean, "margin": score - null_mean, "p": p, "fold_scores": folds}

    def require_above_null(self, verdict: Verdict) -> None:
        found, alpha, margin = self.against_null(), verdict.thresholds.alpha, verdict.thresholds.lda_margin
        numbers = (
            f"r = {found['score']:.3f}, {found['margin']:+.3f} from the null's mean, p = {found['p']:.3f}. A pass "
            f"needs {margin:+g} and p ≤ {alpha:g}."
        )
        if found["p"] > alpha or found["margin"] < margin:
            raise Unfaithful(f"The saliency does not line up with the LDA direction: {numbers}")
        verdict.passes(f"The saliency lines up with the LDA direction: {numbers}")

    def require_excess(self, verdict: Verdict) -> None:
        """One model fails the pooled test only if its excess over the null lies clearly under the margin."""
        pairs = zip(self.sample_scores, self.null, strict=True)
        verdict.require_above([scores - null.mean() for scores, null in pairs], verdict.thresholds.lda_margin)
