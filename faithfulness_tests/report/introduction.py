"""The page's first screen, for a reader who knows neither the papers nor this suite."""

from collections import Counter

from faithfulness_tests.problems import listing
from faithfulness_tests.report import overview
from faithfulness_tests.report.findings import Document, Row, sources
from faithfulness_tests.rules.standings import STANDINGS, UNDECIDED


def findings_in_words(document: Document) -> list[Row]:
    """One network under two names counts once."""
    groups = overview.standings(document)
    listed = {name for names in groups.values() for name in names}
    same = {name for name, row in document["study"]["variants"].items() if row["same_as"] in listed}
    return [
        {"standing": STANDINGS[kind], "names": distinct, "kind": kind}
        for kind, names in groups.items()
        if (distinct := [name for name in names if name not in same])
    ]


def headline(document: Document) -> str:
    rows = [row for row in findings_in_words(document) if row["kind"] not in ("further", "unjudged")]
    if not rows:
        return "The tests' verdicts are below." if document["complete"] else overview.NO_VERDICT
    counts: Counter[str] = Counter()
    for row in sorted(rows, key=lambda row: row["standing"].counted_as == UNDECIDED):
        counts[row["standing"].counted_as] += len(row["names"])
    total, first = counts.total(), rows[0]["standing"]
    if total == 1:
        words = first.called if first.status == "inconclusive" else first.counted_as
        return f"The saliency is {'not shown to be faithful' if first.counted_as == UNDECIDED else words}."
    if len(counts) == 1:
        return f"{'Both' if total == 2 else f'All {total}'} kinds of saliency are {first.counted_as}."
    parts = [f"{count} {'is' if count == 1 else 'are'} {words}" for words, count in counts.items()]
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
