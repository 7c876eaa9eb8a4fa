"""How each deletion score has changed since an earlier findings.json, and whether that blocks the gate."""

from typing import Any

import numpy as np

from faithfulness_tests.statistics.intervals import paired_fall, unpaired_fall
from faithfulness_tests.words import RANDOM, shown

Row = dict[str, Any]
FEWEST_PAIRED = 0.5  # of the samples of the run that measured fewer


def score_changes(earlier: Row, current: Row, max_drop: float | None) -> list[Row]:
    """`low` and `high` bound the fall. Without them, nothing tells whether it is clear."""
    before = _scores(earlier)
    earlier_data = earlier.get("data") or {}
    current_data = current["data"] or {}
    same_data = earlier_data.get("fingerprint") == current_data.get("fingerprint")
    rows = []
    for (variant, mask), now in _scores(current).items():
        old = before.get((variant, mask), {})
        row = {"variant": variant, "mask": mask, "before": old.get("score"), "now": now["score"]}
        row |= {"fall": None, "low": None, "high": None, "paired": 0}
        if old and old["reading"] == now["reading"]:
            row |= _fall(old, now, same_data, current["study"]["settings"]["alpha"])
        row["blocks"] = bool(max_drop is not None and row["low"] is not None and row["low"] > max_drop)
        rows.append(row)
    return rows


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
    """Return the falls in deletion scores that block the gate."""
    changes = document.get("changes") or {}
    return [row for row in changes.get("scores", ()) if row["blocks"]]


def in_words(row: Row) -> str:
    name = row["variant"]
    if row["mask"] != "attribution":
        name += f" ({row['mask']})"
    if row["fall"] is None:
        why = "it is new" if row["before"] is None else "its map was read in another way then"
        return f"{name}: {shown(row['now'])}, which can't be compared, as {why}"
    change = f"{name}: {shown(row['before'])} → {shown(row['now'])}"
    if row["low"] is None:
        return f"{change}, on too few samples to tell"
    basis = f"on the same {row['paired']:,} samples" if row["paired"] else "on samples that aren't paired"
    return f"{change} (a change of {shown(-row['high'])} to {shown(-row['low'])}, {basis})"


def _scores(document: Row) -> dict[tuple[str, str], Row]:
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
            details = finding["details"].get("scores", {}).get(lead["mask"], {})
            columns = sample_scores.get(key, {})
            groups_and_scores = zip(columns.get("groups", ()), columns.get("scores", ()), strict=True)
            scores[key] = {
                "score": lead["gain"],
                "half": np.inf if lead["low"] is None else (lead["high"] - lead["low"]) / 2,
                "reading": details.get("reading", "change"),
                "samples": dict(zip(columns.get("indices", ()), groups_and_scores, strict=True)),
            }
    return scores
