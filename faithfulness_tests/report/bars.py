"""A ranking on the page: as bars with intervals, and as a table of plain numbers."""

from faithfulness_tests.findings.document import Document, Row
from faithfulness_tests.report.blocks import Table
from faithfulness_tests.report.recommendation import READINGS, Ranking, recommended, tables

COLUMNS = {
    "rank": "Rank",
    "score": "Score",
    "low": "Low",
    "high": "High",
    "share_of_reference": "Of the reference",
    "no_better_than_random": "No better than random",
    "passes": "Passes",
}


def rankings(document: Document) -> list[Row]:
    drawn = []
    for number, ranking in enumerate(tables(document), 1):
        first = ranking.ranked[0]
        samples = f"{first['samples']:,} {document['study']['task']['sample']}s"
        title = f"The deletion scores of {first['model']}{READINGS[first['reading']]}, on the same {samples}"
        drawn.append(
            {"advice": ranking.advice, "title": title, "table": _table(number, title, ranking)} | _bars(ranking)
        )
    return drawn


def _table(number: int, title: str, ranking: Ranking) -> Table:
    keys = [key for key in COLUMNS if key != "share_of_reference" or ranking.ranked[0][key] is not None]
    rows = []
    for row, (name, called, *_) in zip(ranking.ranked, ranking.rows, strict=True):
        numbers = row | {"passes": None if row["passes"] is None else round(row["passes"])}
        rows.append([name, called, *(numbers[key] for key in keys)])
    caption = f"{title}. Low and High bound the score."
    return Table(f"ranking-{number}", caption, ["Explainer", "Called", *(COLUMNS[key] for key in keys)], rows)


def _bars(ranking: Ranking) -> Row:
    """Places are percentages of an axis that holds 0 and every interval."""
    ends = [row[key] for row in ranking.ranked for key in ("score", "low", "high") if row[key] is not None]
    left = min(0, *ends)
    span = (max(0, *ends) - left) or 1

    def between(first: float, second: float) -> list[float]:
        return [round(100 * (min(first, second) - left) / span, 1), round(100 * abs(second - first) / span, 1)]

    best = recommended(ranking.ranked)
    bars = []
    for row, (name, called, *_) in zip(ranking.ranked, ranking.rows, strict=True):
        interval = None if row["low"] is None else between(row["low"], row["high"])
        status = "pass" if row["has_best_word"] else {"unfaithful": "fail"}.get(called, "")
        bar = {"name": name, "called": called, "rank": row["rank"], "score": row["score"], "status": status}
        bars.append(bar | {"bar": between(0, row["score"]), "interval": interval, "is_recommended": row is best})
    return {"bars": bars, "zero": between(0, 0)[0]}
