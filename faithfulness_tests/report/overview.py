"""All three outputs share this view of the run: the verdict tables, the conclusion and the caveats."""

from collections.abc import Collection

from faithfulness_tests.criteria.standings import STANDINGS
from faithfulness_tests.findings.document import Document, Row, pooled, sources
from faithfulness_tests.findings.grid import Grid, model_grid, standings, verdict_grid
from faithfulness_tests.findings.score_changes import in_words
from faithfulness_tests.outcomes import ADVICE, Cause
from faithfulness_tests.problems import listing
from faithfulness_tests.report import by_class
from faithfulness_tests.words import CITATIONS

NO_VERDICT = "The run is incomplete, and reached no verdict."


def heading(document: Document, criterion: str) -> str:
    return document["study"]["claims"][criterion]["title"].partition(":")[0]


def grids_beside(document: Document) -> dict[str, Grid]:
    """Make a grid of explainers by networks for each criterion of the study beside the main one."""
    whole = verdict_grid(document, beside=True)
    places = {row["variant"]: (row["explainer"], row["model"]) for row in (*document["findings"], *document["missing"])}
    methods = list(dict.fromkeys(places[name][0] for name in whole.rows))
    networks = list(dict.fromkeys(places[name][1] for name in whole.rows))
    grids = {}
    for criterion in whole.columns:
        cells = {places[name]: cell for (name, column), cell in whole.cells.items() if column == criterion}
        grids[criterion] = Grid(methods, networks, cells)
    return grids


def conclusion(document: Document) -> str:
    """Sum the run up for a reader who knows the criteria."""
    if not document["complete"] and not pooled(document):
        return NO_VERDICT
    groups = standings(document)
    if not groups and model_grid(document).rows:
        return ""
    sentences = []
    if not groups or "unjudged" in groups:
        findings = pooled(document) or document["findings"]
        verdicts = [row["verdict"] for row in findings if row["counts"]]
        tally = f"{verdicts.count('pass')} of {len(verdicts)} verdicts are passes. " if verdicts else ""
        sentences.append(f"{tally}The pooled WP1 test was not run.")
    for kind, names in groups.items():
        if kind == "further":
            sentences.append(f"At least one further criterion fails for {listing(names, limit=12)}.")
        elif kind != "unjudged":
            sentences.append(f"{STANDINGS[kind].grounds}: {listing(names, limit=12)}.")
    return " ".join(sentences)


def failures(document: Document, finding: Row) -> list[tuple[int | None, list[Row]]]:
    """Return the comparisons that make a pooled finding fail, by fold. Where no fold's does, they are its own."""
    pair = finding["variant"], finding["criterion"]
    folds = [row for row in document["findings"] if (row["variant"], row["criterion"]) == pair and row is not finding]
    failed_folds = [row for row in folds if row["verdict"] == "fail"]
    return _failed_comparisons(failed_folds) or _failed_comparisons([finding])


def _failed_comparisons(findings: list[Row]) -> list[tuple[int | None, list[Row]]]:
    by_fold = []
    for finding in findings:
        failed = [row for row in finding["comparisons"] if row["decides"] and row["verdict"] == "fail"]
        if failed:
            by_fold.append((finding["fold"], failed))
    return by_fold


def setting(document: Document) -> str:
    """Describe the data and the scale, which every output names."""
    study = document["study"]
    scale = f"{study['scale']} scale" if "scale" in study["settings"] else study["task"]["task"]
    folds = "1 fold" if study["folds"] == 1 else f"{study['folds']} folds"
    repeats = f" of {study['repeats']} trainings" if study["repeats"] > 1 else ""
    rule = "the published rule, " if study["rule"] == "published" else ""
    data = "; ".join(map(_source, sources(document).values()))
    return f"Study {study['name']}, {scale}, {rule}{folds}{repeats}, seed {study['seed']}. Data: {data}."


def explained(document: Document) -> str:
    """Describe the target, the features, and the samples that are left out."""
    subject = document["study"]["explained"]
    noun = document["study"]["task"]["sample"]
    if not subject:
        return ""
    left_out = document["left_out"]
    sentences = [f"What is explained: {subject['target']}."]
    if subject["features"]:
        sentences.append(f"Each {noun} is cut into {subject['features']}.")
    for row in left_out:
        if row["reasons"]:
            counted = f"{row['samples']:,} of {row['of']:,} {noun}s"
            sentences.append(f"Left out for {row['variant']} are {counted}: {_by_reason(row['reasons'])}.")
    if left_out and subject["why_left_out"]:
        counts = [f"{row['samples']:,} of {row['of']:,} for {row['variant']}" for row in left_out]
        sentences.append(f"Left out are the {noun}s in which {subject['why_left_out']}: {listing(counts)}.")
    elif subject["features"] and verdict_grid(document).rows and not any(row["samples"] for row in left_out):
        sentences.append(f"No {noun} is left out.")
    return " ".join(sentences)


def _by_reason(reasons: dict[str, list[str]]) -> str:
    return "; ".join(f"{len(names):,} in which {why} ({listing(names, 3)})" for why, names in reasons.items())


def without_verdict(document: Document, but: Collection[str] = ()) -> list[str]:
    """Write a sentence for each explainer that was asked for, and of which every test was skipped or lost."""
    sentences = []
    rows = [row for row in (*document["findings"], *document["missing"]) if row["explainer"]]
    rows = [row for row in rows if row["variant"] not in but]
    for name in dict.fromkeys(row["variant"] for row in rows):
        tests = [row for row in rows if row["variant"] == name and not row.get("only_informs")]
        if tests and all(row.get("verdict", "skipped") == "skipped" for row in tests):
            sentences.append(f"No verdict for {name}: {tests[0]['reason']}")
    return sentences


def _source(data: Row) -> str:
    copies = {0: "no copies", 1: "1 copy"}.get(data["copies"], f"{data['copies']:,} copies")
    some = f"; {data['measured']:,} measured" if data["measured"] < data["samples"] else ""
    return f"{data['title']} ({data['samples']:,} {data['sample']}s in {data['groups']:,} groups, with {copies}{some})"


def caveats(document: Document) -> list[tuple[str, str]]:
    """List what a reader must know before trusting the table, each with a short heading."""
    data = document["data"]
    study = document["study"]
    notes = _caveats_of_the_run(document)
    if data:
        if data["simulated"]:
            notes.append(("Simulated data", data["notes"][-1]))
        notes += data.get("caveats", {}).items()

    near_chance = [row["reason"] for row in pooled(document) if row["advice"] == ADVICE + Cause.NEAR_CHANCE]
    if near_chance:
        notes.append(("Near chance", near_chance[0]))
    remarks = {row["variant"]: row["details"]["remark"] for row in pooled(document) if "remark" in row["details"]}
    notes += remarks.items()
    for row in document["deciding_places"]:
        if row["fault"]:
            notes.append(("Not searched", f"One place may decide for {row['model']}. {row['fault']}"))
    notes += by_class.untested(document)
    if study["explained"] and study["explained"].get("doubt"):
        notes.append(("No deletion", study["explained"]["doubt"]))

    notes += [("Left out", f"{note}.") for note in study["not_applying"]]
    if data and data["leaking"]:
        count = data["leaking"]
        text = f"{count:,} test sample(s) of the given folds are left out: a copy, or their group, is trained on."
        notes.append(("Leaks", text))
    for row in document["left_out"]:
        if row["remarks"]:
            notes.append((row["variant"], f"There are {_by_reason(row['remarks'])}."))
    notes += _caveats_of_the_citations(document)
    notes += _caveats_of_the_models(document)

    count = sum(entry["status"] == "needed" for entry in document["accepted"])
    if count:
        notes.append(("Accepted", f"{count} known non-pass(es) don't block the gate. They are still not passes."))
    if document["changes"]:
        notes += [("Comparison", warning) for warning in document["changes"]["warnings"]]
        notes += _drops(document["changes"])
    return notes


def _caveats_of_the_run(document: Document) -> list[tuple[str, str]]:
    """Say where the run fell short of judging the whole study."""
    missing = document["missing"]
    notes = []
    if not document["complete"]:
        lacking = f"{len(missing)} of {document['selection']['tests']} tests have no finding." if missing else ""
        notes.append(("Incomplete run", " ".join([*document["troubles"], lacking]).strip()))
    elif not document["judged"]:
        text = "Every selected test was skipped or only informs, so the run is not green."
        notes.append(("Nothing was judged", text))
    notes += [("Error", reason) for reason in _first_errors(missing)]
    if document["selection"]["partial"] and not document["selection"]["as_configured"]:
        notes.append(("Partial selection", "This shows a part of the study: only some tests were selected."))
    return notes


def _caveats_of_the_citations(document: Document) -> list[tuple[str, str]]:
    notes = []
    for finding in pooled(document, CITATIONS):
        model = finding["model"]
        details = finding["details"]
        if nowhere := details.get("pointing_nowhere"):
            text = f"{len(nowhere):,} marker(s) point at no passage, and count as unused: {listing(nowhere, 5)}."
            notes.append(("No such passage", text))
        if uncited := details.get("used_but_uncited"):
            notes.append(
                ("Not cited", f"{uncited:,} time(s), {model} used a passage for a statement that doesn't cite it.")
            )
        if left_out := details.get("left_out"):
            notes.append(
                ("Not scored", f"For {model}, these answers' citations aren't judged: {_by_reason(left_out)}.")
            )
    return notes


def _caveats_of_the_models(document: Document) -> list[tuple[str, str]]:
    """Say what is known, and what isn't, about how well the models have learned."""
    study = document["study"]
    notes = []
    for row in document["right_answers"]:
        text = f"{row['samples']:,} of {row['variant']}'s {row['of']:,} answers hold the right one."
        notes.append(("Accuracy", f"{text} Right and wrong answers are explained alike."))
    if document["errors"] and not any(row["variant"] == "constant-guess" for row in document["errors"]):
        notes.append(("No trivial guess", "The task has none to beat, so nothing checks that a model has learned."))
    if document["data"] and not document["data"]["labelled"] and not document["right_answers"]:
        notes.append(("No labels", "Nothing checks that the model gets this data right."))
    shown = {row["model"] for row in document["findings"] if row["variant"] in study["explanations"]}
    trained_elsewhere = [
        name
        for name, variant in study["variants"].items()
        if name in shown and (variant["checkpoint"] or variant["pretrained"])
    ]
    if trained_elsewhere:
        text = f"{listing(trained_elsewhere)}. The suite can't know that the test data was held out."
        notes.append(("Trained elsewhere", text))
    return notes


def _drops(changes: Row) -> list[tuple[str, str]]:
    limit = changes.get("max_drop")
    if limit is None:
        return []
    notes = []
    unclear = []
    for row in changes["scores"]:
        if row["accepted"]:
            notes.append(("Accepted change", f"{in_words(row)}. {row['accepted']}"))
        elif row["blocks"] and row["low"] is None:
            notes.append(("A score wasn't compared", f"{in_words(row)}. That blocks the gate."))
        elif row["blocks"]:
            fell = f"It has clearly fallen by more than {limit:g}, which blocks the gate."
            notes.append(("A score fell", f"{in_words(row)}. {fell}"))
        elif row["low"] is not None and limit < row["fall"]:
            unclear.append(row["variant"])
    if unclear:
        notes.append(("Unclear fall", f"The suite can't tell whether {listing(unclear)} fell by more than {limit:g}."))
    return notes


def stale_entries(document: Document) -> dict[str, list[str]]:
    """List the accepted entries that can be removed, under headings that say why."""
    headings = {"now passes": "Accepted, but now passing", "matches nothing": "Accepted, but matching nothing"}
    stale = {}
    for status, heading in headings.items():
        entries = [entry for entry in document["accepted"] if entry["status"] == status]
        if entries:
            stale[heading] = [f"{entry['variant']} {entry['criterion']}" for entry in entries]
    return stale


def _first_errors(missing: list[Row]) -> list[str]:
    first: dict[str, str] = {}
    for row in missing:
        if row["error"]:
            first.setdefault(row["variant"], row["reason"])
    return list(dict.fromkeys(first.values()))
