"""The ranking becomes a table, with advice on which explainer to use."""

import numpy as np

from faithfulness_tests.criteria.standings import NOT_OF_CLASS
from faithfulness_tests.findings.document import Document, Row
from faithfulness_tests.words import shown

COLUMNS = ("explainer", "called", "rank", "score", "interval", "of the reference", "no better than random", "passes")
BY_REMOVAL = "† works by removal, which this score favours."
READINGS = {"signed": " with signed maps", "size": " with maps that have no sign", "change": ""}


def tables(document: Document) -> list[tuple[str, str, list[list[str]]]]:
    """Return each ranking's advice, a description of what it holds, and its rows."""
    groups: dict[tuple[str, str], list[Row]] = {}
    for row in document["ranking"]:
        groups.setdefault((row["model"], row["reading"]), []).append(row)
    noun = document["study"]["task"]["sample"]
    return [(_advice(rows), _about(rows, noun), list(map(_cells, rows))) for rows in groups.values()]


def recommended(rows: list[Row]) -> Row | None:
    """Return the cheapest faithful explainer, of the best rank that has any."""
    faithful = [row for row in rows if row["called"] == "faithful" and not row["why_not_recommended"]]
    return min(faithful, key=lambda row: (row["rank"], row["passes"] or np.inf, -row["score"]), default=None)


def _advice(rows: list[Row]) -> str:
    whose = rows[0]["model"] + READINGS[rows[0]["reading"]]
    best = recommended(rows)
    doubted = [row for row in rows if row["called"] == "faithful" and row["why_not_recommended"]]
    doubt = "".join(f" Not {row['explainer']}: {row['why_not_recommended']}." for row in doubted)
    if not best and doubt:
        return f"For {whose}, none is recommended.{doubt}"
    if not best:
        of_class = " and about the class" if any(row["called"] == NOT_OF_CLASS for row in rows) else ""
        return f"For {whose}, no explainer is shown to be faithful{of_class}, so none is recommended."
    advice = f"For {whose}, use {best['explainer']}: it is the cheapest faithful explainer of rank {best['rank']}"
    if doubt:
        return f"{advice}, of those that remain.{doubt}"
    return advice + ("." if best["rank"] == 1 else ", and no better rank has one.")


def _about(rows: list[Row], noun: str) -> str:
    about = (
        f"The ranking rests on the same {rows[0]['samples']:,} {noun}s for all. The score is how much more the output "
        "changes without the parts that a map puts first, than without those that it puts last. The reference is the "
        "best score of removing each part alone, or of a map made without the model. Explainers that can't be told "
        f"apart share a rank. Passes are the model's forward passes for one {noun}."
    )
    return f"{about} {BY_REMOVAL}" if any(row["by_removal"] for row in rows) else about


def _cells(row: Row) -> list[str]:
    return [
        row["explainer"] + (" †" if row["by_removal"] else ""),
        row["called"].partition(",")[0],
        str(row["rank"]),
        shown(row["score"]),
        "" if row["low"] is None else f"{shown(row['low'])} to {shown(row['high'])}",
        "" if row["share_of_reference"] is None else f"{row['share_of_reference']:.0%}",
        f"{row['no_better_than_random']:.0%}",
        "unknown" if row["passes"] is None else f"{row['passes']:,.0f}",
    ]
