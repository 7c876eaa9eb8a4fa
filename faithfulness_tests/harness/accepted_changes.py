"""The accepted file's entries for deletion scores that have fallen, or are gone, since main."""

import math
from typing import Any

from faithfulness_tests.findings.score_changes import in_words
from faithfulness_tests.problems import BadInput, require_known
from faithfulness_tests.words import ATTRIBUTION

TABLE = "accepted_score"
Change = dict[str, Any]  # `variant`, `mask`, `before` and `reason`, and `now` unless the score is gone


def checked(table: Any, where: str) -> Change:
    fields = table if isinstance(table, dict) else {}
    for key in fields:
        require_known(f"key in {where},", key, ("variant", "mask", "before", "now", "reason"))
    change: Change = {"mask": ATTRIBUTION} | fields
    texts = [change.get(name) for name in ("variant", "mask", "reason")]
    scores: list[Any] = [change.get("before"), change.get("now", 0)]
    has_texts = all(isinstance(text, str) and text.strip() for text in texts)
    has_scores = all(type(score) in (int, float) and math.isfinite(score) for score in scores)
    if not has_texts or not has_scores:
        raise BadInput(
            f"{where}: each [[{TABLE}]] needs a variant, a reason, and main's score as `before`. It has the new score "
            "as `now`, unless there is none."
        )
    return change


def needed(score_changes: list[dict[str, Any]]) -> list[Change]:
    """Accept just what blocks, or would without its entry. An entry's reason is kept."""
    changes = []
    for row in score_changes:
        if row["blocks"] or row["accepted"]:
            scores = {name: float(f"{row[name]:.3g}") for name in ("before", "now") if row[name] is not None}
            reason = row["accepted"] or f"{in_words(row)}."
            changes.append({"variant": row["variant"], "mask": row["mask"], **scores, "reason": reason})
    return changes
