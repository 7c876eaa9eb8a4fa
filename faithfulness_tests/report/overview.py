"""The run at a glance: the verdict tables, the conclusion and the caveats. Shared by all three outputs."""

from collections.abc import Collection

from faithfulness_tests.criteria.standings import STANDINGS
from faithfulness_tests.findings.document import Document, Row, pooled, sources
from faithfulness_tests.findings.grid import (
    Grid,
    standings,
    verdict_grid,
)
from faithfulness_tests.findings.score_changes import in_words
from faithfulness_tests.outcomes import ADVICE, Cause
from faithfulness_tests.problems import listing

NO_VERDICT = "The run is incomplete, and reached no verdict."


def heading(document: Document, criterion: str) -> str:
    return document["study"]["claims"][criterion]["title"].partition(":")[0]


def grids_beside(document: Document) -> dict[str, Grid]:
    """For each criterion of the study beside the main one, explainers by networks."""
    whole = verdict_grid(document, beside=True)
    parts = {row["variant"]: (row["explainer"], row["model"]) for row in (*document["findings"], *document["missing"])}
    methods, networks = ([*dict.fromkeys(parts[name][side] for name in whole.rows)] for side in (0, 1))
    return {
        criterion: Grid(methods, networks, {parts[v]: cell for (v, c), cell in whole.cells.items() if c == criterion})
        for criterion in whole.columns
    }


def conclusion(document: Document) -> str:
    """For those who know the criteria."""
    if not document["complete"] and not pooled(document):
        return NO_VERDICT
    groups, sentences = standings(document), []
    if not groups or "unjudged" in groups:
        verdicts = [row["verdict"] for row in pooled(document) or document["findings"] if row["counts"]]
        tally = f"{verdicts.count('pass')} of {len(verdicts)} verdicts are passes. " if verdicts else ""
        sentences.append(f"{tally}The pooled WP1 test was not run.")
    for kind, names in groups.items():
        if kind == "further":
            sentences.append(f"At least one further criterion fails for {listing(names, limit=12)}.")
        elif kind != "unjudged":
            sentences.append(f"{STANDINGS[kind].grounds}: {listing(names, limit=12)}.")
    return " ".join(sentences)


def failures(document: Document, finding: Row) -> list[tuple[int | None, list[Row]]]:
    """The comparisons that make a pooled finding fail, by fold. Where no fold's does, they are its own."""
    pair = finding["variant"], finding["criterion"]
    folds = [row for row in document["findings"] if (row["variant"], row["criterion"]) == pair and row is not finding]
    for rows in ([row for row in folds if row["verdict"] == "fail"], [finding]):
        found = [
            (row["fold"], [c for c in row["comparisons"] if c["decides"] and c["verdict"] == "fail"]) for row in rows
        ]
        if found := [(fold, comparisons) for fold, comparisons in found if comparisons]:
            return found
    return []


def setting(document: Document) -> str:
    """The data and the scale, which every output names."""
    study = document["study"]
    scale = f"{study['scale']} scale" if "scale" in study["settings"] else study["task"]["task"]
    folds = "1 fold" if study["folds"] == 1 else f"{study['folds']} folds"
    repeats = f" of {study['repeats']} trainings" if study["repeats"] > 1 else ""
    rule = "the published rule, " if study["rule"] == "published" else ""
    return (
        f"Study {study['name']}, {scale}, {rule}{folds}{repeats}, seed {study['seed']}. Data: "
        f"{'; '.join(map(_source, sources(document).values()))}."
    )


def explained(document: Document) -> str:
    """The target, the features, and the samples that are left out."""
    found, noun = document["study"]["explained"], document["study"]["task"]["sample"]
    if not found:
        return ""
    sentences = [f"What is explained: {found['target']}."]
    sentences += [f"Each {noun} is cut into {found['features']}."] if found["features"] else []
    for row in (row for row in document["left_out"] if row["reasons"]):
        counted = f"{row['samples']:,} of {row['of']:,} {noun}s"
        sentences.append(f"Left out for {row['variant']} are {counted}: {_by_reason(row['reasons'])}.")
    unnamed = [row for row in document["left_out"] if found["why_left_out"]]
    if counts := [f"{row['samples']:,} of {row['of']:,} for {row['variant']}" for row in unnamed]:
        sentences.append(f"Left out are the {noun}s in which {found['why_left_out']}: {listing(counts)}.")
    elif found["features"] and not any(row["samples"] for row in document["left_out"]):
        sentences.append(f"No {noun} is left out.")
    return " ".join(sentences)


def _by_reason(reasons: dict[str, list[str]]) -> str:
    return "; ".join(f"{len(names):,} in which {why} ({listing(names, 3)})" for why, names in reasons.items())


def without_verdict(document: Document, but: Collection[str] = ()) -> list[str]:
    """A sentence for each explainer that was asked for, and of which every test was skipped or lost."""
    sentences = []
    rows = [row for row in (*document["findings"], *document["missing"]) if row["explainer"]]
    rows = [row for row in rows if row["variant"] not in but]
    for name in dict.fromkeys(row["variant"] for row in rows):
        own = [row for row in rows if row["variant"] == name and not row.get("only_informs")]
        if own and all(row.get("verdict", "skipped") == "skipped" for row in own):
            sentences.append(f"No verdict for {name}: {own[0]['reason']}")
    return sentences


def _source(data: Row) -> str:
    copies = {0: "no copies", 1: "1 copy"}.get(data["copies"], f"{data['copies']:,} copies")
    some = f"; {data['measured']:,} measured" if data["measured"] < data["samples"] else ""
    return f"{data['title']} ({data['samples']:,} {data['sample']}s in {data['groups']:,} groups, with {copies}{some})"


def caveats(document: Document) -> list[tuple[str, str]]:
    """What a reader must know before trusting the table, each with a short heading."""
    notes, missing, variants = [], document["missing"], document["study"]["variants"]
    if not document["complete"]:
        lacking = f"{len(missing)} of {document['selection']['tests']} tests have no finding." if missing else ""
        notes.append(("Incomplete run", " ".join([*document["troubles"], lacking]).strip()))
    elif not document["judged"]:
        notes.append(
            ("Nothing was judged", "Every selected test was skipped or only informs, so the run is not green.")
        )
    notes += [("Error", reason) for reason in _first_errors(missing)]
    if document["selection"]["partial"]:
        notes.append(("Partial selection", "This shows a part of the study: only some tests were selected."))
    if document["data"] and document["data"]["simulated"]:
        notes.append(("Simulated data", document["data"]["notes"][-1]))
    if document["data"]:
        notes += document["data"].get("caveats", {}).items()
    near_chance = [row["reason"] for row in pooled(document) if row["advice"] == ADVICE + Cause.NEAR_CHANCE]
    notes += [("Near chance", reason) for reason in near_chance[:1]]
    remarks = {row["variant"]: row["details"]["remark"] for row in pooled(document) if "remark" in row["details"]}
    notes += remarks.items()
    if doubt := (document["study"]["explained"] or {}).get("doubt"):
        notes.append(("No deletion", doubt))
    notes += [("Left out", f"{note}.") for note in document["study"]["not_applying"]]
    if document["data"] and (leaking := document["data"]["leaking"]):
        text = f"{leaking:,} test sample(s) of the given folds are left out: a copy, or their group, is trained on."
        notes.append(("Leaks", text))
    for row in (row for row in document["left_out"] if row["remarks"]):
        notes.append((row["variant"], f"There are {_by_reason(row['remarks'])}."))
    for row in document["right_answers"]:
        text = f"{row['samples']:,} of {row['variant']}'s {row['of']:,} answers hold the right one."
        notes.append(("Accuracy", f"{text} Right and wrong answers are explained alike."))
    if document["errors"] and not any(row["variant"] == "constant-guess" for row in document["errors"]):
        notes.append(("No trivial guess", "The task has none to beat, so nothing checks that a model has learned."))
    if document["data"] and not document["data"]["labelled"] and not document["right_answers"]:
        notes.append(("No labels", "Nothing checks that the model gets this data right."))
    shown = {row["model"] for row in document["findings"] if row["variant"] in document["study"]["explanations"]}
    if elsewhere := [
        name for name, variant in variants.items() if name in shown and (variant["checkpoint"] or variant["pretrained"])
    ]:
        text = f"{listing(elsewhere)}. The suite can't know that the test data was held out."
        notes.append(("Trained elsewhere", text))
    if count := sum(entry["status"] == "needed" for entry in document["accepted"]):
        notes.append(("Accepted", f"{count} known non-pass(es) don't block the gate. They are still not passes."))
    if document["changes"]:
        notes += [("Comparison", warning) for warning in document["changes"]["warnings"]]
        notes += _drops(document["changes"])
    return notes


def _drops(changes: Row) -> list[tuple[str, str]]:
    if (limit := changes.get("max_drop")) is None:
        return []
    rows, fell = changes["scores"], f"It has clearly fallen by more than {limit:g}, which blocks the gate."
    notes = [("A score fell", f"{in_words(row)}. {fell}") for row in rows if row["blocks"]]
    if unknown := [row["variant"] for row in rows if row["low"] is None or row["low"] <= limit < row["fall"]]:
        notes.append(("Unclear fall", f"The suite can't tell whether {listing(unknown)} fell by more than {limit:g}."))
    return notes or ([] if rows else [("No fall was checked", "This run has no deletion score.")])


def stale_entries(document: Document) -> dict[str, list[str]]:
    """Accepted entries that can be removed, by why."""
    headings = {"now passes": "Accepted, but now passing", "matches nothing": "Accepted, but matching nothing"}
    found = {
        heading: [f"{e['variant']} {e['criterion']}" for e in document["accepted"] if e["status"] == status]
        for status, heading in headings.items()
    }
    return {heading: entries for heading, entries in found.items() if entries}


def _first_errors(missing: list[Row]) -> list[str]:
    first: dict[str, str] = {}
    for row in missing:
        if row["error"]:
            first.setdefault(row["variant"], row["reason"])
    return list(dict.fromkeys(first.values()))
