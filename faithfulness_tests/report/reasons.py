"""The evidence on whether each model is right for the right reasons, and what its saliency then tells."""

import json

from faithfulness_tests.criteria.standings import FAITHFUL, UNFAITHFUL
from faithfulness_tests.findings.document import FOLDERS, Document, Row, pooled
from faithfulness_tests.findings.grid import called, model_grid
from faithfulness_tests.problems import listing
from faithfulness_tests.report.blocks import Context, Table
from faithfulness_tests.report.viewer import drawn_panel, drawn_sample
from faithfulness_tests.words import MUST_NOT_USE, SHOULD_USE

ABOUT = {
    SHOULD_USE: "The pairs in which most rests on something other than the evidence",
    MUST_NOT_USE: "The pairs in which the forbidden part moves the answers most",
}
SHARE_COLUMNS = ("Model", "With", "Share", "Low", "High", "Allowed")


def agreement_in_words(document: Document) -> list[str]:
    """Say what being faithful and lying on the evidence mean together."""
    agreements = [row for row in pooled(document, "agreement") if row["verdict"] in ("pass", "fail")]
    if not agreements:
        return []
    standings = called(document)
    models = model_grid(document)
    variants = document["study"]["variants"]
    groups: dict[str, list[str]] = {}
    for finding in agreements:
        name = finding["variant"]
        if variants.get(name, {}).get("same_as") in standings:
            continue
        evidence = finding["details"]["evidence"]
        messages = {
            (FAITHFUL, "pass"): f"The saliency shows what the model uses, and that is {evidence}",
            (FAITHFUL, "fail"): f"The saliency is right, and the model looks elsewhere than at {evidence}",
            (UNFAITHFUL, "pass"): f"The saliency lies on {evidence}, but doesn't show what the model uses",
        }
        if models.status(finding["model"], "right_reasons") not in (None, "pass"):
            messages[FAITHFUL, "pass"] = f"The saliency lies in part on {evidence}, which doesn't clear the model"
        if message := messages.get((standings.get(name, ""), finding["verdict"])):
            groups.setdefault(message, []).append(name)
    return [f"{message}: {listing(names, 12)}." for message, names in groups.items()]


def shares_table(document: Document) -> Table:
    rows = []
    for finding in pooled(document, "right_reasons"):
        for name, shares in finding["details"].get("shares", {}).items():
            rows.append([finding["model"], name, *(shares[key] for key in ("share", "low", "high", "allowed"))])
    caption = "The share of the difference between two answers that rests on what it shouldn't, with its interval"
    return Table("right-reasons", caption, SHARE_COLUMNS, rows)


def shown_pairs(context: Context) -> list[Row]:
    """Prepare each group of pairs. A side of a pair has its altered inputs, and then any faithful saliency."""
    measurements = context.measurements
    groups = []
    for entry in measurements.illustrations.get("pairs", ()):
        faults = [FOLDERS.sub("…/", job["fault"]) for job in entry["jobs"] if "fault" in job]
        drawn, *of_saliency = (measurements.stored(job.get("key")) for job in entry["jobs"])
        examples = {}
        for arrays in of_saliency:
            for row in json.loads(str(arrays.get("described", "[]"))):
                examples[row["index"]] = (drawn_sample(row, arrays), drawn_panel(row["own"], row, arrays, whole=True))
        sides = []
        for pair in json.loads(str(drawn.get("described", "[]"))):
            for versions in pair:
                inputs = [drawn_sample(row, drawn) | {key: row[key] for key in ("title", "output")} for row in versions]
                sides.append({"inputs": inputs, "saliency": examples.get(versions[0]["index"])})
        heading = ABOUT.get(entry["about"], f"The pairs in which most hangs on {entry['about']}")
        pairs = [sides[start : start + 2] for start in range(0, len(sides), 2)]
        groups.append(entry | {"heading": heading, "pairs": pairs, "faults": faults})
    return groups
