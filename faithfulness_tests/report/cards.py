"""A criterion's section holds its rule with the study's values, and a card of evidence for each saliency."""

import re
from collections import Counter
from collections.abc import Mapping

from faithfulness_tests.findings.document import Row
from faithfulness_tests.findings.grid import Cell
from faithfulness_tests.report import overview
from faithfulness_tests.report.blocks import Context, Table
from faithfulness_tests.words import ATTRIBUTION, condition_in_words, shown

IN_THE_TASKS_UNIT = ("accuracy_margin", "unchanged", "deletion_margin")
NUMBERS = {
    "gain": "Gain",
    "low": "Low",
    "high": "High",
    "delta": "δ",
    "candidate_mean": "Its own",
    "control_mean": "Control",
    "samples": "Samples",
}
Pair = tuple[str, str]  # an explanation and a criterion


def section(context: Context, name: str, cells: Mapping[Pair, Cell], varying: Mapping[Pair, str]) -> Row:
    study = context.document["study"]
    cards = []
    for explanation in (*study["explanations"], *study["beside"]["explanations"]):
        pair = explanation, name
        if pair in cells:
            cards.append(_card(context, explanation, name) | {"cell": cells[pair], "varies": varying.get(pair)})
    claim = study["claims"][name]
    heading = overview.heading(context.document, name)
    rule = re.sub(r"`(\w+)`", lambda match: _setting(context, match[1]), claim["rule"])
    if context.settings["rule"] == "published" and claim["published"]:
        rule = "This study decides by the published rule: significance tests on the fold means, across all variants."
    return claim | {
        "heading": heading,
        "rule": rule,
        "cards": cards,
        "question": claim["title"].partition(": ")[2].capitalize(),
        "table": _table(context, name, heading, cards),
        "compares": any(card["comparisons"] for card in cards),
    }


def varying(context: Context, on_other_seeds: Mapping[Pair, list[str]]) -> dict[Pair, str]:
    """Remark on each verdict that varies with the seed, as other seeds' runs or this one's trainings show."""
    remarks = {}
    for finding in context.document["findings"]:
        if finding["fold"] is not None:
            continue
        pair = finding["variant"], finding["criterion"]
        alone = Counter(finding["details"].get("models", {}).values())
        if seeds := on_other_seeds.get(pair):
            remarks[pair] = f"It varies with the seed. On seeds 0 to {len(seeds) - 1} it was: {', '.join(seeds)}."
        elif alone["pass"] and alone["fail"]:
            counted = f"{alone['pass']} of {alone.total()} trainings pass alone, and {alone['fail']} fail"
            remarks[pair] = f"It may vary with the seed: {counted}."
    return remarks


def _card(context: Context, variant: str, criterion: str) -> Row:
    document = context.document
    findings = [row for row in document["findings"] if (row["variant"], row["criterion"]) == (variant, criterion)]
    pooled = next((row for row in findings if row["fold"] is None), None)
    is_site = not any(row["explainer"] for row in findings)
    comparisons = []
    failures = []
    if pooled:
        comparisons = [row | {"against": _against(row, is_site)} for row in pooled["comparisons"]]
        if pooled["verdict"] == "fail":
            failures = overview.failures(document, pooled)
    return {
        "variant": variant,
        "explainer": next((row["explainer"] for row in findings), None),
        "model": next((row["model"] for row in findings), None),
        "by_removal": variant in document["study"]["by_removal"],
        "failures": [_failure(fold, rows, is_site) for fold, rows in failures],
        "comparisons": comparisons,
        "doubts": [row for row in comparisons if row["decides"] and row["verdict"] == "inconclusive"],
        "unit": next((row["unit"].strip() for row in comparisons), ""),
        "other_scores": _other_scores(context, pooled),
        "details": pooled["details"] if pooled else {},
        "layer": next((row["details"]["layer"] for row in findings if "layer" in row["details"]), None),
        "folds": [row for row in findings if row["fold"] is not None],
    }


def _against(row: Row, is_site: bool) -> str:
    mask = f", {row['mask']}" if row["mask"] not in (None, ATTRIBUTION) and is_site else ""
    scale = f" ({row['scale']})" if row["scale"] else ""
    return condition_in_words(row["control"]) + mask + scale


def _failure(fold: int | None, rows: list[Row], is_site: bool) -> str:
    subject = "It" if fold is None else f"Fold {fold}"
    controls = [
        f"{_against(row, is_site)} (gain {shown(row['gain'])}{row['unit']}, δ {shown(row['delta'])})" for row in rows
    ]
    return f"{subject} fails against {'; '.join(controls)}."


def _other_scores(context: Context, finding: Row | None) -> str:
    """Say why one map's deletion score isn't the same everywhere on the page."""
    if not finding or not any("own" in row for row in finding["details"].get("scores", {}).values()):
        return ""
    ranked = [row for row in context.document["ranking"] if row["variant"] == finding["variant"]]
    elsewhere = "".join(f" The ranking has {shown(row['score'])}, on {row['samples']:,}." for row in ranked)
    return f"Each row stops once it is clear, so the map's own score varies with the number of samples.{elsewhere}"


def _table(context: Context, name: str, heading: str, cards: list[Row]) -> Table:
    """The table holds the cards' comparisons. If they have none, it holds their findings' numbers."""
    if any(card["comparisons"] for card in cards):
        return _comparisons_table(name, heading, cards)
    return _numbers_table(name, heading, cards)


def _comparisons_table(name: str, heading: str, cards: list[Row]) -> Table:
    caption = f"{heading}: each saliency against its controls. Low and High bound the gain."
    rows = []
    for card in cards:
        for comparison in card["comparisons"]:
            outcome = comparison["verdict"] if comparison["decides"] else "reported"
            numbers = [comparison[key] for key in NUMBERS]
            rows.append([card["variant"], comparison["against"], outcome, card["unit"], *numbers])
    return Table(f"{name}-evidence", caption, ["Saliency", "Against", "Outcome", "Unit", *NUMBERS.values()], rows)


def _numbers_table(name: str, heading: str, cards: list[Row]) -> Table:
    keys: list[str] = []
    for card in cards:
        for key, value in card["details"].items():
            if isinstance(value, int | float) and key != "least_share_of_trainings" and key not in keys:
                keys.append(key)
    rows = [[card["variant"], card["cell"].status, *map(card["details"].get, keys)] for card in cards]
    columns = ["Saliency", "Verdict", *(key.replace("_", " ").capitalize() for key in keys)]
    return Table(f"{name}-evidence", f"{heading}: the numbers behind each verdict", columns, rows, folded=True)


def _setting(context: Context, name: str) -> str:
    """A rule names its settings, and a reader wants their values."""
    value = context.settings.get(name)
    if value is None and name in IN_THE_TASKS_UNIT:
        return "5% of the task's own scale, which is the error of one constant answer, or the outputs' spread"
    if not isinstance(value, int | float):
        return name
    unit = context.words["unit"] if name in IN_THE_TASKS_UNIT else ""
    return f"{value:g}{unit}"
