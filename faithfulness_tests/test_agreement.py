import numpy as np
import pytest

from faithfulness_tests import Cause, Comparison, Inconclusive, Scores, TrainedModels, Verdict, WrongReasons, criterion

LEAST_LEAD = 0.1  # of the lead that the best map could have over a flat one


@criterion(
    source="this suite; the share of a map's weight in a region is from Kohlbrenner et al., 2020",
    title="Agreement: does it lie on the marked evidence?",
    measures=["agreement"],
    runs_unlisted=True,
    informs_unless_named=True,
    failure=WrongReasons,
    settings=["should_use"],
)
def test_agreement(trained_models: TrainedModels, verdict: Verdict) -> None:
    """The saliency puts more of its positive weight on the marked evidence than chance would.

    That share must lead the evidence's share of the area, and the share that the same saliency puts where another
    sample has its evidence. Each lead's interval must lie above 0, and the lead must reach δ, which is a tenth of the
    best possible lead. This criterion only informs, unless it is asked for by name.
    """
    placed = [record for record in trained_models.agreements() if record.on_evidence]
    if not placed:
        pytest.skip("Agreement doesn't apply: the mask doesn't lie over the places that are marked.")
    verdict.details["weights"] = {}
    for record in placed:
        if any(np.isnan(shares).all() for shares in record.on_evidence):
            reason = "None of the samples whose saliency was made has marked evidence. Raise `samples`."
            raise Inconclusive(reason, cause=Cause.TOO_LITTLE_DATA, lacks_data=True)
        margin = LEAST_LEAD * (_known(record.best).mean() - _known(record.area).mean())
        if margin <= 1e-9:
            pytest.skip("Agreement doesn't apply: the marks cover every part of a sample alike.")
        over_area = _require_lead(record.on_evidence, record.area.named("the evidence's area"), margin, verdict)
        if not any(np.isnan(shares).all() for shares in record.on_anothers):  # or all samples have one region
            _require_lead(record.on_evidence, record.on_anothers.named("another sample's evidence"), margin, verdict)
        verdict.details["weights"][record.mask] = {"weight": over_area.candidate_mean, "area": over_area.control_mean}

    least = min(verdict.details["weights"].values(), key=lambda row: row["weight"] - row["area"])
    evidence = trained_models.note("evidence")
    verdict.details["evidence"] = evidence
    verdict.passed = f"{least['weight']:.0%} of its weight lies on {evidence}, which covers {least['area']:.0%}."
    verdict.failed = f"{verdict.passed} That is hardly more than by chance."


def _require_lead(shares: Scores, over: Scores, margin: float, verdict: Verdict) -> Comparison:
    ours = Scores(np.where(np.isnan(theirs), np.nan, row) for row, theirs in zip(shares, over, strict=True))
    return verdict.require_lead(_known(ours), _known(over), margin, is_share=True)


def _known(scores: Scores) -> Scores:
    return scores.map(np.ma.masked_invalid)
