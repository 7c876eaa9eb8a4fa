"""The ranking becomes a table, with advice on which explainer to use."""

from typing import NamedTuple

import numpy as np

from faithfulness_tests.criteria.standings import NOT_OF_CLASS
from faithfulness_tests.findings.document import Document, Row, is_opaque, pooled, why_not_recommended
from faithfulness_tests.findings.explainer_scores import TO_BEAT
from faithfulness_tests.findings.grid import with_best_word
from faithfulness_tests.problems import listing
from faithfulness_tests.words import shown

REFERENCE = " The reference is the best score of removing each part alone, or of a map made without the model."
BY_REMOVAL = "† works by removal, which this score favours."
READINGS = {"signed": " with signed maps", "size": " with maps that have no sign", "change": ""}


class Ranking(NamedTuple):
    advice: str
    about: str  # what the table holds
    columns: list[str]
    rows: list[list[str]]
    ranked: list[Row]  # as findings.json has them


def tables(document: Document) -> list[Ranking]:
    noun = document["study"]["task"]["sample"]
    rankings = []
    for rows in _groups(document):
        cells = list(map(_cells, rows))
        table = [list(row.values()) for row in cells]
        advice = _advice(rows, is_opaque(document, rows[0]["model"]))
        best = recommended(rows)
        advice += matched_baselines(document, best["variant"]) if best else ""
        rankings.append(Ranking(advice, _about(rows, noun), list(cells[0]), table, rows))
    return rankings


def recommended(rows: list[Row]) -> Row | None:
    """Return the cheapest explainer that has earned the best word, of the best rank that has any."""
    candidates = [row for row in rows if row["has_best_word"] and not row["why_not_recommended"]]
    return min(candidates, key=lambda row: (row["rank"], row["passes"] or np.inf, -row["score"]), default=None)


def recommended_names(document: Document) -> list[str]:
    """List each ranking's recommended explainer, and then any explanation that may be shown and is in no ranking."""
    firsts = [recommended(rows) for rows in _groups(document)]
    ranked = {row["variant"] for row in document["ranking"]}
    others = [name for name in with_best_word(document) if name not in ranked]
    doubtless = [name for name in others if not why_not_recommended(document, name)]
    return [row["variant"] for row in firsts if row] + doubtless


def matched_baselines(document: Document, name: str) -> str:
    """Write a sentence, with a space before it, if a map does no better than one that needs no model."""
    matched = []
    for finding in pooled(document, "deletion"):
        if finding["variant"] == name and finding["verdict"] == "pass":
            matched += finding["details"].get("only_matches", [])
    return f" Here {name} does no better than a baseline that costs nothing: {listing(matched)}." if matched else ""


def _groups(document: Document) -> list[list[Row]]:
    groups: dict[tuple[str, str], list[Row]] = {}
    for row in document["ranking"]:
        groups.setdefault((row["model"], row["reading"]), []).append(row)
    return list(groups.values())


def _advice(rows: list[Row], is_of_opaque: bool) -> str:
    whose = rows[0]["model"] + READINGS[rows[0]["reading"]]
    best = recommended(rows)
    doubted = [row for row in rows if row["has_best_word"] and row["why_not_recommended"]]
    doubt = "".join(f" Not {row['explainer']}: {row['why_not_recommended']}." for row in doubted)
    if not best and doubt:
        return f"For {whose}, none is recommended.{doubt}"
    if not best:
        of_class = " and about the class" if any(row["called"] == NOT_OF_CLASS for row in rows) else ""
        wanted = "mark what matters" if is_of_opaque else f"be faithful{of_class}"
        return f"For {whose}, no explainer is shown to {wanted}, so none is recommended."
    kind = "explainer that marks what matters," if is_of_opaque else "faithful explainer"
    advice = f"For {whose}, use {best['explainer']}: it is the cheapest {kind} of rank {best['rank']}"
    if doubt:
        advice += f", of those that remain.{doubt}"
    else:
        advice += "." if best["rank"] == 1 else ", and no better rank has one."
    for row in rows:
        if row["called"] == TO_BEAT and row["rank"] <= best["rank"]:
            does = "does better" if row["rank"] < best["rank"] else "shares that rank"
            advice += f" But a baseline that costs nothing {does}: {row['explainer']}."
    return advice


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
