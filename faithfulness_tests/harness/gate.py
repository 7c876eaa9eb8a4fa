"""From a verdict to a test's outcome, and to the finding that travels with it."""

import json
from dataclasses import asdict
from typing import Any

import pytest

from faithfulness_tests.criteria.criterion import Case, Criterion
from faithfulness_tests.criteria.judgements import Judgement
from faithfulness_tests.experiments.base_study import BaseStudy
from faithfulness_tests.harness.accepted import Accepted
from faithfulness_tests.harness.options import CRITERIA
from faithfulness_tests.manual import address
from faithfulness_tests.outcomes import ADVICE, Inconclusive, NotPassed

ONE_MODEL = "One checkpoint is one model, so only its pooled test decides."
UNNAMED = "This criterion only informs, unless it is asked for by name."


def conclude(
    item: pytest.Item,
    study: BaseStudy,
    spec: Criterion,
    case: Case,
    accepted: Accepted,
    why_it_informs: str | None,
    judgement: Judgement,
) -> None:
    failure = None if why_it_informs else _failure(spec, case, judgement)
    entry = accepted.get((case.variant, spec.name))
    excuse = entry.reason if failure and entry and entry.covers(judgement.verdict, case.fold) else None
    finding = {"criterion": spec.name, "variant": case.variant, "fold": case.fold}
    finding |= asdict(judgement, dict_factory=_without_cause)
    finding |= {"blocks": failure is not None, "accepted": excuse, "counts": spec.counts}
    finding |= {"only_informs": why_it_informs == UNNAMED}
    finding |= study.subject(case.variant).names
    finding |= {"advice": _advice(spec.name, judgement)}
    # One JSON string: a NumPy value in user_properties can make xdist lose the test.
    item.user_properties += [
        ("finding", json.dumps(finding, allow_nan=False, default=_plain)),
        ("verdict", judgement.verdict),
    ]
    for comparison in judgement.comparisons:
        for number in ("gain", "low", "high", "delta"):
            item.user_properties.append((f"{comparison.label}: {number}", repr(getattr(comparison, number))))

    if failure:
        lines = [f"  {comparison}" for comparison in judgement.comparisons if comparison.decides]
        if excuse:
            item.add_marker(pytest.mark.xfail(raises=NotPassed, reason=excuse, strict=False))
        elif entry:
            lines.append(f"This is worse than the accepted verdict, which is {entry.verdict}.")
        raise failure("\n".join([judgement.reason, *lines, f"Advice: {address(str(finding['advice']))}"]))
    if judgement.verdict == "skipped":
        pytest.skip(judgement.reason)
    if judgement.verdict != "pass":
        pytest.skip(f"{judgement.verdict}: {judgement.reason} {why_it_informs or ''}".rstrip())


def _without_cause(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: value for name, value in fields if name != "cause"}


def _advice(criterion: str, judgement: Judgement) -> str | None:
    if judgement.verdict not in ("fail", "inconclusive"):
        return None
    if judgement.cause:
        return ADVICE + judgement.cause
    return ADVICE + (criterion if criterion in CRITERIA else "a-criterion-of-your-own")


def _failure(spec: Criterion, case: Case, judgement: Judgement) -> type[NotPassed] | None:
    if judgement.verdict == "fail":
        return spec.failure
    if judgement.verdict == "inconclusive" and case.fold is None and spec.must_decide:
        return Inconclusive
    return None


def _plain(value: Any) -> Any:
    """A user's details may hold NumPy's or torch's values."""
    return value.tolist() if hasattr(value, "tolist") else str(value)
