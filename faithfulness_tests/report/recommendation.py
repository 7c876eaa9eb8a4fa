"""The ranking becomes a table, with advice on which explainer to use."""

from typing import NamedTuple

import numpy as np

from faithfulness_tests.criteria.standings import NOT_OF_CLASS
from faithfulness_tests.findings.document import Document, Row
from faithfulness_tests.words import shown

REFERENCE = " The reference is the best score of removing each part alone, or of a map made without the model."
BY_REMOVAL = "† works by removal, which this score favours."
READINGS = {"signed": " with signed maps", "size": " with maps that have no sign", "change": ""}


class Ranking(NamedTuple):
    advice: str
    about: str  # what the table holds
    columns: list[str]
    rows: list[list[str]]


def tables(document: Document) -> list[Ranking]:
    groups: dict[tuple[str, str], list[Row]] = {}
    for row in document["ranking"]:
        groups.setdefault((row["model"], row["reading"]), []).append(row)
    noun = document["study"]["task"]["sample"]
    rankings = []
    for rows in groups.values():
        cells = list(map(_cells, rows))
        table = [list(row.values()) for row in cells]
        rankings.append(Ranking(_advice(rows), _about(rows, noun), list(cells[0]), table))
    return rankings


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
        "changes without the parts that a map puts first, than without those that it puts last."
    )
    if rows[0]["share_of_reference"] is not None:
        about += REFERENCE
    about += f" Explainers that can't be told apart share a rank. Passes are the model's forward passes for one {noun}."
    return f"{about} {BY_REMOVAL}" if any(row["by_removal"] for row in rows) else about


def _cells(row: Row) -> dict[str, str]:
    """Return a row's cells by their columns. All rows of a ranking have a reference, or none has."""
    cells = {
        "explainer": row["explainer"] + (" †" if row["by_removal"] else ""),
        "called": row["called"].partition(",")[0],
        "rank": str(row["rank"]),
        "score": shown(row["score"]),
        "interval": "" if row["low"] is None else f"{shown(row['low'])} to {shown(row['high'])}",
    }
    if row["share_of_reference"] is not None:
        cells["of the reference"] = f"{row['share_of_reference']:.0%}"
    cells["no better than random"] = f"{row['no_better_than_random']:.0%}"
    cells["passes"] = "unknown" if row["passes"] is None else f"{row['passes']:,.0f}"
    return cells
