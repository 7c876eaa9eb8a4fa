"""The page's first screen, for a reader who knows neither the papers nor this suite."""

from faithfulness_tests.problems import listing
from faithfulness_tests.report import overview
from faithfulness_tests.report.findings import Document, Row, sources

USES = "The model needs its mask, and the mask is high where the model draws on the input."
MARKS = "Removing what the map marks changes the output more than removing what a map made without the model marks."
PLAIN = {
    "context": ("pass", "Faithful", f"{USES} The mask also helps a copy of the model that sees each part alone."),
    "no context": ("pass", "Faithful", f"{USES} It is not shown to help a copy that sees each part alone."),
    "faithful": ("pass", "Faithful", USES),
    "marks and depends": ("pass", "Faithful", f"{MARKS} The map also changes when the model's weights are scrambled."),
    "marks": ("pass", "Faithful", MARKS),
    "used": ("inconclusive", "Used", "The model needs its mask, but a high weight is not shown to mean a used part."),
    "depends": ("inconclusive", "Undecided", "The map depends on the model, but is not shown to mark what matters."),
    "misplaced": ("fail", "Not faithful", "The mask is not high where the model draws on the input."),
    "unused": ("fail", "Not faithful", "In at least one training, a mask can be shuffled or flattened at little cost."),
    "misses": (
        "fail",
        "Not faithful",
        "What the map marks matters no more than what one made without the model marks.",
    ),
    "modelless": ("fail", "Not faithful", "The map stays much the same when the model's weights are scrambled."),
    "open": ("inconclusive", "Undecided", "The evidence allows neither a pass nor a fail."),
    "unjudged": ("inconclusive", "Not judged", "The test of whether the model needs its mask was not run in full."),
    "further": ("fail", "Also", "At least one of the further tests in the table fails."),
}


def findings_in_words(document: Document) -> list[Row]:
    """One network under two names counts once."""
    groups = overview.standings(document)
    listed = {name for names in groups.values() for name in names}
    same = {name for name, row in document["study"]["variants"].items() if row["same_as"] in listed}
    return [
        dict(zip(("status", "verdict", "meaning"), PLAIN[kind], strict=True)) | {"names": distinct, "kind": kind}
        for kind, names in groups.items()
        if (distinct := [name for name in names if name not in same])
    ]


def headline(document: Document) -> str:
    rows = [row for row in findings_in_words(document) if row["kind"] not in ("further", "unjudged")]
    if not rows:
        return (
            "The run is incomplete, and reached no verdict."
            if not document["complete"]
            else "The tests' verdicts are below."
        )
    counts = {
        status: sum(len(row["names"]) for row in rows if row["status"] == status)
        for status in ("pass", "fail", "inconclusive")
    }
    total = sum(counts.values())
    if total == 1:
        return {"pass": "The saliency is faithful.", "fail": "The saliency is not faithful."}.get(
            rows[0]["status"], "The saliency is not shown to be faithful."
        )
    phrases = {"pass": "faithful", "fail": "not faithful", "inconclusive": "undecided"}
    if total in counts.values():
        every = "Both" if total == 2 else f"All {total}"
        return f"{every} kinds of saliency are {phrases[rows[0]['status']]}."
    parts = [f"{count} {'is' if count == 1 else 'are'} {phrases[status]}" for status, count in counts.items() if count]
    return f"Of {total} kinds of saliency, {' and '.join(filter(None, [', '.join(parts[:-1]), parts[-1]]))}."


def limits(document: Document) -> str:
    study, data = document["study"], next(iter(sources(document).values()), None)
    if not data:
        return ""
    trainings, samples = study["folds"] * study["repeats"], f"{data['sample']}s"
    pretrained = [name for name, row in study["variants"].items() if row["pretrained"]]
    some = f"up to {data['measured']:,} of the " if data["measured"] < data["samples"] else ""
    source = f"{some}{data['samples']:,} {samples} of {data['title']}"
    source, others = f"on {source}, with seed {study['seed']}", "Other data may give other verdicts."
    if pretrained and len(pretrained) == len(study["variants"]):
        return f"This rests on one set of trained weights per model, as given, tested {source}. {others}"
    if trainings == 1:
        how = f"one training of each model, tested on {samples} that it had not seen"
    else:
        how = f"{trainings} trainings of each model, each tested on a part of the data that it had not seen (a fold)"
    given = f" {listing(pretrained)} came trained, and counts as one training." if pretrained else ""
    small = study["scale"] == "quick" and any(row["type"] != "own" for row in study["variants"].values())
    networks = " The networks are small versions of the published ones." if small else ""
    return f"This rests on {how}, {source}.{given}{networks} {others}"
