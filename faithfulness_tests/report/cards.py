"""A criterion's section: its rule with the study's values, and a card of evidence for each saliency."""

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
    document, study = context.document, context.document["study"]
    names = [each for each in (*study["explanations"], *study["beside"]["explanations"]) if (each, name) in cells]
    cards = [
        _card(context, each, name) | {"cell": cells[each, name], "varies": varying.get((each, name))} for each in names
    ]
    claim, heading = study["claims"][name], overview.heading(document, name)
    rule = re.sub(r"`(\w+)`", lambda found: _setting(context, found[1]), claim["rule"])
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
    """The verdicts that are known to vary with the seed: from other seeds' runs, or from this one's trainings."""
    found = {}
    for finding in (row for row in context.document["findings"] if row["fold"] is None):
        pair = finding["variant"], finding["criterion"]
        alone = Counter(finding["details"].get("models", {}).values())
        if seeds := on_other_seeds.get(pair):
            found[pair] = f"It varies with the seed. On seeds 0 to {len(seeds) - 1} it was: {', '.join(seeds)}."
        elif alone["pass"] and alone["fail"]:
            counted = f"{alone['pass']} of {alone.total()} trainings pass alone, and {alone['fail']} fail"
            found[pair] = f"It may vary with the seed: {counted}."
    return found


def _card(context: Context, variant: str, criterion: str) -> Row:
    own = [row for row in context.document["findings"] if (row["variant"], row["criterion"]) == (variant, criterion)]
    whole = next((row for row in own if row["fold"] is None), None)
    is_site = not any(row["explainer"] for row in own)
    comparisons = [row | {"against": _against(row, is_site)} for row in (whole["comparisons"] if whole else ())]
    failures = overview.failures(context.document, whole) if whole and whole["verdict"] == "fail" else []
    return {
        "variant": variant,
        "explainer": next((row["explainer"] for row in own), None),
        "model": next((row["model"] for row in own), None),
        "by_removal": variant in context.document["study"]["by_removal"],
        "failures": [_failure(fold, rows, is_site) for fold, rows in failures],
        "comparisons": comparisons,
        "unit": next((row["unit"].strip() for row in comparisons), ""),
        "other_scores": _other_scores(context, whole),
        "details": whole["details"] if whole else {},
        "layer": next((row["details"]["layer"] for row in own if "layer" in row["details"]), None),
        "folds": [row for row in own if row["fold"] is not None],
    }


def _against(row: Row, is_site: bool) -> str:
    mask = f", {row['mask']}" if row["mask"] not in (None, ATTRIBUTION) and is_site else ""
    return condition_in_words(row["control"]) + mask


def _failure(fold: int | None, rows: list[Row], is_site: bool) -> str:
    each = (
        f"{_against(row, is_site)} (gain {shown(row['gain'])}{row['unit']}, δ {shown(row['delta'])})" for row in rows
    )
    return f"{'It' if fold is None else f'Fold {fold}'} fails against {'; '.join(each)}."


def _other_scores(context: Context, finding: Row | None) -> str:
    """Why one map's deletion score isn't the same everywhere on the page."""
    if not finding or not any("own" in row for row in finding["details"].get("scores", {}).values()):
        return ""
    ranked = [row for row in context.document["ranking"] if row["variant"] == finding["variant"]]
    elsewhere = "".join(f" The ranking has {shown(row['score'])}, on {row['samples']:,}." for row in ranked)
    return f"Each row stops once it is clear, so the map's own score varies with the number of samples.{elsewhere}"


def _table(context: Context, name: str, heading: str, cards: list[Row]) -> Table:
    """The cards' rows, or else their findings' numbers."""
    if any(card["comparisons"] for card in cards):
        caption = f"{heading}: each saliency against its controls. Low and High bound the gain."
        rows = [
            [card["variant"], row["against"], row["verdict"] if row["decides"] else "reported", card["unit"]]
            + [row[key] for key in NUMBERS]
            for card in cards
            for row in card["comparisons"]
        ]
        return Table(f"{name}-evidence", caption, ["Saliency", "Against", "Outcome", "Unit", *NUMBERS.values()], rows)
    numbers = {key: 0 for card in cards for key, value in card["details"].items() if isinstance(value, int | float)}
    keys = [key for key in numbers if key != "least_share_of_trainings"]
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
    return f"{value:g}{context.words['unit'] if name in IN_THE_TASKS_UNIT else ''}"
