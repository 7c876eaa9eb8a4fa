"""The page's first screen is for a reader who knows neither the papers nor this suite."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from faithfulness_tests.criteria.standings import (
    FAITHFUL,
    NOT_OF_CLASS,
    OF_EXPLAINERS,
    STANDINGS,
    UNDECIDED,
    Standing,
    weaker,
)
from faithfulness_tests.findings.document import Document, Row, pooled, sources, why_not_recommended
from faithfulness_tests.findings.grid import (
    called,
    further_criteria,
    model_grid,
    one_attention,
    standings,
    verdict_grid,
    with_best_word,
)
from faithfulness_tests.problems import listing
from faithfulness_tests.report import overview
from faithfulness_tests.report.recommendation import matched_baselines

NAMING = ("wp1", "placement", *OF_EXPLAINERS)  # the criteria that earn the word "faithful"


def findings_in_words(document: Document) -> list[Row]:
    """Group the explanations by their standing.

    One network under two names counts once, and so does an attention that is both a site and an explainer.
    """
    groups = standings(document)
    kinds: dict[str, str] = {}
    for kind, names in groups.items():
        if kind != "further":
            kinds.update(dict.fromkeys(names, kind))
    aliases = {name for name, variant in document["study"]["variants"].items() if variant["same_as"] in kinds}
    joined = one_attention(document)
    rows: dict[tuple[Standing, bool], list[str]] = {}
    for kind, names in groups.items():
        counts = kind not in ("further", "unjudged")
        for name in names:
            if name in aliases or (name in joined and kind != "further"):
                continue
            standing = _with_its_reason(document, name, kind)
            site = next((site for site, explainer in joined.items() if explainer == name), None)
            if site and kind != "further":
                standing = _joint(_with_its_reason(document, site, kinds[site]), standing)
            rows.setdefault((standing, counts), []).append(name)
    return [{"standing": standing, "counts": counts, "names": names} for (standing, counts), names in rows.items()]


def headline(document: Document) -> str:
    rows = [row for row in findings_in_words(document) if row["counts"]]
    if model_grid(document).rows and not verdict_grid(document).rows:
        return ""
    if not rows:
        return "The tests' verdicts are below." if document["complete"] else overview.NO_VERDICT
    counts: Counter[str] = Counter()
    for row in sorted(rows, key=lambda row: row["standing"].counted_as == UNDECIDED):
        counts[row["standing"].counted_as] += len(row["names"])
    total = counts.total()
    first = rows[0]["standing"]
    if total == 1:
        if first.counted_as == UNDECIDED:
            return "The saliency is not shown to be faithful."
        words = first.called if first.called == NOT_OF_CLASS else first.counted_as
        return f"The saliency is {words}."
    if len(counts) == 1:
        quantity = "Both" if total == 2 else f"All {total}"
        return f"{quantity} kinds of saliency are {first.counted_as}."
    parts = [f"{count} {'is' if count == 1 else 'are'} {words}" for words, count in counts.items()]
    return f"Of {total} kinds of saliency, {', '.join(parts[:-1])} and {parts[-1]}."


def judged(document: Document) -> str:
    variants = document["study"]["variants"]
    rows = [row for row in (*document["findings"], *document["missing"]) if row["model"] in variants]
    if not rows:
        return ""
    explainers = list(dict.fromkeys(row["explainer"] for row in rows if row["explainer"]))
    saliencies = []
    of_models = model_grid(document).columns
    if any(not row["explainer"] and row["criterion"] not in of_models for row in rows):
        saliencies.append("the masks")
    if explainers:
        saliencies.append(f"the maps of {listing(explainers, 12)}")
    models = listing(dict.fromkeys(row["model"] for row in rows), 12)
    return f"For {models}: {', and '.join(saliencies)}." if saliencies else f"{models}."


def to_use(document: Document, varying: Collection[tuple[str, str]] = ()) -> str:
    """Advise which saliency to use, for a run that has no ranking to say so.

    `varying` are the pairs of explanation and criterion whose verdict varies with the seed.
    """
    faithful = [row for row in findings_in_words(document) if row["standing"].called == FAITHFUL]
    best = [name for row in faithful for name in row["names"]]
    words = called(document)
    best += [name for name in with_best_word(document) if words[name] != FAITHFUL]
    doubts = {name: why_not_recommended(document, name) for name in best}
    doubts |= {
        name: "its verdict varies with the seed" for name, criterion in varying if name in best and criterion in NAMING
    }
    sure = [name for name, doubt in doubts.items() if not doubt]
    if sure:
        names = listing([with_aliases(document, name) for name in sure], 12)
        doubted = "".join(f" Not {with_aliases(document, name)}: {doubt}." for name, doubt in doubts.items() if doubt)
        matched = "".join(matched_baselines(document, name) for name in sure)
        return f"You can show the saliency of {names} as what the model used.{doubted}{matched}"
    if doubts:
        return f"None is recommended, since {next(iter(doubts.values()))}."
    return "None is shown to be faithful, so none is recommended."


def with_aliases(document: Document, name: str) -> str:
    """Join the names of one network with "="."""
    aliases = [other for other, variant in document["study"]["variants"].items() if variant["same_as"] == name]
    return " = ".join([short_name(document, name), *aliases])


def short_name(document: Document, name: str) -> str:
    """Shorten an explanation's name. Where there is one model, its name would only crowd out the explainer's."""
    [model, *others] = document["study"]["variants"] or [""]
    return name.removeprefix(f"{model}/") if not others else name


def limits(document: Document) -> str:
    study = document["study"]
    data = next(iter(sources(document).values()), None)
    if not data:
        return ""
    trainings = study["folds"] * study["repeats"]
    samples = f"{data['sample']}s"
    pretrained = [name for name, row in study["variants"].items() if row["pretrained"]]
    some = f"up to {data['measured']:,} of the " if data["measured"] < data["samples"] else ""
    source = f"on {some}{data['samples']:,} {samples} of {data['title']}, with seed {study['seed']}"
    warning = "Other data may give other verdicts."
    if pretrained and len(pretrained) == len(study["variants"]):
        return f"This rests on one set of trained weights per model, as given, tested {source}. {warning}"
    if trainings == 1:
        how = f"one training of each model, tested on {samples} that it had not seen"
    else:
        how = f"{trainings} trainings of each model, each tested on a part of the data that it had not seen (a fold)"
    given = f" {listing(pretrained)} came trained, and counts as one training." if pretrained else ""
    small = study["scale"] == "quick" and any(row["type"] != "own" for row in study["variants"].values())
    networks = " The networks are small versions of the published ones." if small else ""
    return f"This rests on {how}, {source}.{given}{networks} {warning}"


def _joint(site: Standing, explainer: Standing) -> Standing:
    """Give one standing to an attention that was judged both as a mask and as a map."""
    as_mask = site.counted_as
    as_map = explainer.counted_as
    least = weaker(site, explainer)
    if as_mask == as_map:
        both = f"It is {as_map} both as a mask inside the model and as a map of the input."
    else:
        both = f"It is {as_mask} as a mask inside the model, but {as_map} as a map of the input, and the weaker counts."
    return replace(least, meaning=f"{both} {least.meaning}")


def _with_its_reason(document: Document, name: str, kind: str) -> Standing:
    """A fail names what failed. Where no comparison did, its own reason says why."""
    standing = STANDINGS[kind]
    if kind == "further":
        grid = verdict_grid(document)
        failed = [criterion for criterion in further_criteria(document, name) if grid.status(name, criterion) == "fail"]
        further = [overview.heading(document, criterion) for criterion in failed]
        return replace(standing, meaning=f"It fails further tests in the table: {listing(further)}.")
    if not standing.fails:
        return replace(standing, meaning=standing.meaning + matched_baselines(document, name))
    [finding] = [row for row in pooled(document, standing.fails) if row["variant"] == name]
    failures = [row for _, rows in overview.failures(document, finding) for row in rows]
    if not failures or standing.fails == "placement" or finding["details"].get("paired"):
        return replace(standing, meaning=finding["reason"])
    if standing.fails == "wp1":
        return replace(standing, meaning=_unused(finding, failures))
    if standing.fails == "deletion":
        controls = " or ".join(dict.fromkeys(row["control"] for row in failures))
        return replace(standing, meaning=f"What it marks matters no more than what is marked by {controls}.")
    return standing


def _unused(finding: Row, failures: list[Row]) -> str:
    verdicts = list(finding["details"].get("models", {}).values())
    where = f"In {verdicts.count('fail')} of {len(verdicts)} trainings, its" if "fail" in verdicts else "Its"
    by_mask: dict[str, list[str]] = {}
    for row in failures:
        control = row["control"].replace("permuted", "shuffled")
        controls = by_mask.setdefault(row["mask"], [])
        if control not in controls:
            controls.append(control)
    parts = [f"{mask} mask can be replaced by a {' or '.join(controls)} one" for mask, controls in by_mask.items()]
    return f"{where} {', and its '.join(parts)} at little cost."
