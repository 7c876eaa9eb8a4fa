"""How each score has changed since an earlier findings.json, and whether that blocks the gate.

A score is a map's deletion score, or the share of a model's citations that it used.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from faithfulness_tests.statistics.intervals import paired_fall, unpaired_fall
from faithfulness_tests.words import CITATIONS, RANDOM, shown

Row = dict[str, Any]
WRITTEN_ROUNDING = 0.005  # of a score that the accepted file gives to three figures
FEWEST_PAIRED = 0.5  # of the samples of the run that measured fewer


def score_changes(earlier: Row, current: Row, max_drop: float | None, accepted: Sequence[Row] = ()) -> list[Row]:
    """`low` and `high` bound the fall. With `max_drop`, an earlier score without them blocks: nothing checked it."""
    old_scores = scores_in(earlier)
    new_scores = scores_in(current)
    earlier_data = earlier.get("data") or {}
    current_data = current["data"] or {}
    same_data = earlier_data.get("fingerprint") == current_data.get("fingerprint")
    rows = []
    for variant, mask in new_scores | old_scores:
        old = old_scores.get((variant, mask), {})
        now = new_scores.get((variant, mask), {})
        row: Row = {"variant": variant, "mask": mask, "before": old.get("score"), "now": now.get("score")}
        row |= {"fall": None, "low": None, "high": None, "paired": 0, "blocks": False, "accepted": None}
        if old and now and old["reading"] == now["reading"]:
            row |= _fall(old, now, same_data, current["study"]["settings"]["alpha"])
        if old and not now:
            row["why_lost"] = _why_lost(current, variant, CITATIONS if mask == CITATIONS else "deletion")
        if old and max_drop is not None and (row["low"] is None or row["low"] > max_drop):
            row["accepted"] = next((entry["reason"] for entry in accepted if _covers(entry, row, max_drop)), None)
            row["blocks"] = row["accepted"] is None
        rows.append(row)
    return rows


def _covers(entry: Row, row: Row, max_drop: float) -> bool:
    """An entry accepts one change, so that it can't excuse another fall after the score has recovered."""
    if (entry["variant"], entry["mask"]) != (row["variant"], row["mask"]):
        return False
    slack = max_drop + WRITTEN_ROUNDING * max(abs(entry["before"]), abs(entry.get("now", 0)))
    if abs(row["before"] - entry["before"]) > slack:
        return False
    if row["now"] is None or "now" not in entry:
        return row["now"] is None and "now" not in entry
    return bool(row["now"] >= entry["now"] - slack)


def _why_lost(document: Row, variant: str, criterion: str) -> str:
    study = document["study"]
    for finding in (*document["findings"], *document["missing"]):
        if (finding["variant"], finding["criterion"], finding["fold"]) == (variant, criterion, None):
            return f"its `{criterion}` test gave none ({finding['reason'].removesuffix('.')})"
    names = study["variants"] if criterion == CITATIONS else [*study["explanations"], *study["beside"]["explanations"]]
    return f"its pooled `{criterion}` test wasn't run" if variant in names else "it was removed or renamed"


def _fall(old: Row, now: Row, same_data: bool, alpha: float) -> Row:
    """Work out a score's fall and its bounds, sample by sample if the two runs share enough samples."""
    shared = sorted(old["samples"].keys() & now["samples"].keys()) if same_data else []
    smaller_count = min(len(old["samples"]), len(now["samples"]))
    cells: Row = {}
    if len(shared) > max(1, FEWEST_PAIRED * smaller_count):
        _, old_scores = np.array([old["samples"][index] for index in shared]).T
        groups, new_scores = np.array([now["samples"][index] for index in shared]).T
        fall_and_bounds = paired_fall(old_scores, new_scores, groups, alpha)
        cells = {"before": old_scores.mean(), "now": new_scores.mean(), "paired": len(shared)}
    else:
        fall_and_bounds = unpaired_fall((old["score"], old["half"]), (now["score"], now["half"]))
    for name, number in zip(("fall", "low", "high"), fall_and_bounds, strict=True):
        if np.isfinite(number):
            cells[name] = number
    return cells


def falls(document: Row) -> list[Row]:
    """Return the scores that block the gate: they have fallen, or weren't compared."""
    changes = document.get("changes") or {}
    return [row for row in changes.get("scores", ()) if row["blocks"]]


def kind_of(row: Row) -> str:
    return "citation score" if row["mask"] == CITATIONS else "deletion score"


def in_words(row: Row) -> str:
    name = row["variant"]
    if row["mask"] != "attribution":
        name += f" ({row['mask']})"
    if row["now"] is None:
        return f"{name}: {shown(row['before'])} then, and no score now, as {row['why_lost']}"
    if row["fall"] is None:
        why = "it is new" if row["before"] is None else "its map was read in another way then"
        return f"{name}: {shown(row['now'])}, which can't be compared, as {why}"
    change = f"{name}: {shown(row['before'])} → {shown(row['now'])}"
    if row["low"] is None:
        return f"{change}, on too few samples to tell"
    basis = f"on the same {row['paired']:,} samples" if row["paired"] else "on samples that aren't paired"
    return f"{change} (a change of {shown(-row['high'])} to {shown(-row['low'])}, {basis})"


def scores_in(document: Row) -> dict[tuple[str, str], Row]:
    """Return each score, by variant and mask."""
    return _deletion_scores(document) | _citation_scores(document)


def _citation_scores(document: Row) -> dict[tuple[str, str], Row]:
    by_answer = {row["variant"]: _by_sample(row) for row in document.get(CITATIONS, ())}
    scores = {}
    for finding in document["findings"]:
        details = finding.get("details", {})
        if finding["criterion"] == CITATIONS and "share" in details:
            scores[finding["variant"], CITATIONS] = {
                "score": details["share"],
                "half": (details["high"] - details["low"]) / 2,
                "reading": "used",
                "samples": by_answer.get(finding["variant"], {}),
            }
    return scores


def _by_sample(columns: Row) -> dict[int, tuple[int, float]]:
    groups_and_scores = zip(columns.get("groups", ()), columns.get("scores", ()), strict=True)
    return dict(zip(columns.get("indices", ()), groups_and_scores, strict=True))


def _deletion_scores(document: Row) -> dict[tuple[str, str], Row]:
    """Return each deletion score, by variant and mask.

    It is read from the lead over a random map, which is the score itself. Findings of earlier releases have that too,
    though they hold no sample's score.
    """
    sample_scores = {(row["variant"], row["mask"]): row for row in document.get("sample_scores", ())}
    scores = {}
    for finding in document["findings"]:
        if finding["fold"] is not None or finding["criterion"] != "deletion":
            continue
        leads = [row for row in finding.get("comparisons", ()) if row.get("control") == RANDOM]
        for lead in leads:
            key = (finding["variant"], lead["mask"])
            details = finding.get("details", {}).get("scores", {}).get(lead["mask"], {})
            scores[key] = {
                "score": lead["gain"],
                "half": np.inf if lead["low"] is None else (lead["high"] - lead["low"]) / 2,
                "reading": details.get("reading", "change"),
                "samples": _by_sample(sample_scores.get(key, {})),
            }
    return scores
