"""How each deletion score has changed since an earlier findings.json, and whether that blocks the gate."""

from typing import Any

import numpy as np

from faithfulness_tests.statistics.intervals import paired_fall, unpaired_fall
from faithfulness_tests.words import RANDOM, shown

Row = dict[str, Any]
FEWEST_PAIRED = 0.5  # of the samples of the run that measured fewer


def score_changes(earlier: Row, current: Row, max_drop: float | None) -> list[Row]:
    """`low` and `high` bound the fall. Without them, nothing tells whether it is clear."""
    before, rows = _scores(earlier), []
    same_data = (earlier.get("data") or {}).get("fingerprint") == (current["data"] or {}).get("fingerprint")
    for (variant, mask), now in _scores(current).items():
        old = before.get((variant, mask), {})
        row = {"variant": variant, "mask": mask, "before": old.get("score"), "now": now["score"]}
        row |= {"fall": None, "low": None, "high": None, "paired": 0}
        if old and old["reading"] == now["reading"]:
            shared = sorted(old["samples"].keys() & now["samples"].keys()) if same_data else []
            if len(shared) > max(1, FEWEST_PAIRED * min(len(old["samples"]), len(now["samples"]))):
                (_, then), (groups, scores) = (np.array([each["samples"][k] for k in shared]).T for each in (old, now))
                fall = paired_fall(then, scores, groups, current["study"]["settings"]["alpha"])
                row |= {"before": then.mean(), "now": scores.mean(), "paired": len(shared)}
            else:
                fall = unpaired_fall((old["score"], old["half"]), (now["score"], now["half"]))
            row |= {name: own for name, own in zip(("fall", "low", "high"), fall, strict=True) if np.isfinite(own)}
        rows.append(row | {"blocks": bool(max_drop is not None and row["low"] is not None and row["low"] > max_drop)})
    return rows


def falls(document: Row) -> list[Row]:
    """Those that block the gate."""
    return [row for row in (document.get("changes") or {}).get("scores", ()) if row["blocks"]]


def in_words(row: Row) -> str:
    name = row["variant"] + ("" if row["mask"] == "attribution" else f" ({row['mask']})")
    if row["fall"] is None:
        why = "it is new" if row["before"] is None else "its map was read in another way then"
        return f"{name}: {shown(row['now'])}, which can't be compared, as {why}"
    change = f"{name}: {shown(row['before'])} → {shown(row['now'])}"
    if row["low"] is None:
        return f"{change}, on too few samples to tell"
    basis = f"on the same {row['paired']:,} samples" if row["paired"] else "on samples that aren't paired"
    return f"{change} (a change of {shown(-row['high'])} to {shown(-row['low'])}, {basis})"


def _scores(document: Row) -> dict[tuple[str, str], Row]:
    """Earlier releases kept no sample's score, but the lead over a random map is the score itself."""
    by_sample = {(row["variant"], row["mask"]): row for row in document.get("sample_scores", ())}
    found = {}
    for finding in (row for row in document["findings"] if row["fold"] is None and row["criterion"] == "deletion"):
        for lead in (row for row in finding.get("comparisons", ()) if row.get("control") == RANDOM):
            key, details = (
                (finding["variant"], lead["mask"]),
                finding["details"].get("scores", {}).get(lead["mask"], {}),
            )
            own = by_sample.get(key, {})
            pairs = zip(own.get("groups", ()), own.get("scores", ()), strict=True)
            found[key] = {
                "score": lead["gain"],
                "half": np.inf if lead["low"] is None else (lead["high"] - lead["low"]) / 2,
                "reading": details.get("reading", "change"),
                "samples": dict(zip(own.get("indices", ()), pairs, strict=True)),
            }
    return found
