"""A report on colour constancy also shows the published rule, and the paper's own numbers."""

import csv
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import stdev

from faithfulness_tests.findings.document import Row
from faithfulness_tests.papers.colour_constancy import rizzo
from faithfulness_tests.report.blocks import Block, Context, Table, Text
from faithfulness_tests.report.references import WORKS
from faithfulness_tests.statistics.published import CELLS
from faithfulness_tests.words import condition_in_words
from tcc_models.variants import DESIGNS

LEGEND = (
    "The models are those of Rizzo et al. In their names, A is attention, C is confidence, and CA is spatial "
    "confidence with temporal attention. S marks a mask over space, within each frame, and T one over time."
)
SCENES = (
    "The scenes are drawn by a program, not filmed. Some frames show a grey card in a dark border. The card takes on "
    "the light's colour, so a model that finds it has the answer. A decoy patch is just as bright. In some earlier "
    "frames a second, brighter light of another colour falls on the scene. A card in those frames misleads, so a right "
    "mask leaves it dark."
)
SEEDS = Path(__file__).with_name("seeds.csv")
TESTS = {
    "wp1": "WP1: Student's t-tests of learned against random masks, with Benjamini–Hochberg",
    "tukey_own": "WP2: Tukey's test of the guided twin against the twin with its own masks",
    "tukey_random": "WP2: Tukey's test of the guided twin against the model with random masks",
}
LARGE_EFFECT = 2.0  # Cohen's d
MEASURES = ("temporal/js_divergence", "spatial/cross_entropy", "spatial/ssim", "spatial/soft_iou", "spatial/sum")


def chapters(context: Context) -> dict[str, tuple[str, Iterable[Block]]]:
    return {"published": ("The published rule, and the paper", published_blocks(context))}


def about_data(context: Context) -> str:
    return SCENES if _is_rendered(context) else ""


def about_pictures(context: Context) -> str:
    return "A card under the second light misleads, and is rightly left dark." if _is_rendered(context) else ""


def on_other_seeds(context: Context) -> dict[tuple[str, str], list[str]]:
    """Return the built-in study's verdicts that vary with the seed, as `benchmarks.stability` has recorded them."""
    if context.document["study"]["name"] != "quick" or not _is_rendered(context):
        return {}
    rows = csv.DictReader(SEEDS.read_text("utf-8").splitlines())
    return {(row["variant"], row["criterion"]): row["verdicts"].split() for row in rows}


def _is_rendered(context: Context) -> bool:
    return context.settings["data"] is None


def built_in_words(name: str) -> str:
    design = DESIGNS[name]
    return ", ".join(f"{kind} {getattr(design, kind)}" for kind in design.sites)


def published_blocks(context: Context) -> Iterator[Block]:
    analysis = context.document["published_rule"]
    yield Text(
        "Rizzo et al. judged their networks on the TCC benchmark, which has 600 real videos for temporal colour "
        "constancy. The published rule is theirs: significance tests on each fold's mean error. This suite's rule "
        "compares the errors sample by sample."
    )
    if analysis:
        yield from _side_by_side(context, analysis)
        for test in TESTS:
            if test in analysis:
                yield _test_table(test, analysis[test])
        if analysis.get("anova"):
            yield _anova_table(analysis["anova"])
    else:
        yield Text("The published rule compares all of a study's variants on all folds, and this run has only a part.")
    yield from _divergences(context)
    yield _table_of_the_paper()


def _test_table(test: str, results: dict[str, Row]) -> Table:
    rows = []
    for name, result in results.items():
        numbers = [result[key] for key in ("candidate_mean", "control_mean", "difference", "d", "adjusted_p")]
        rows.append([name, *numbers, "yes" if result["passes"] else "no"])
    columns = ["Variant", "Error (°)", "Control (°)", "Difference (°)", "Cohen's d", "Adjusted p", "Significant gain"]
    return Table(test.replace("_", "-") + "-published", TESTS[test], columns, rows, folded=True)


def _anova_table(factors: list[Row]) -> Table:
    rows = [[row["factor"], row["sum_of_squares"], int(row["df"]), row["F"], row["p"]] for row in factors]
    columns = ["Factor", "Sum of squares", "df", "F", "p"]
    return Table("anova", "WP2: ANOVA of the fold means", columns, rows, folded=True)


def _table_of_the_paper() -> Table:
    rows = []
    for name, errors in rizzo.ERRORS.items():
        cells = [f"{mean:.2f} ± {deviation:.2f}" for mean, deviation in errors]
        blanks = [""] * (len(rizzo.CONDITIONS) - len(errors))
        verdicts = ["", ""] if name == "B" else [_paper(name, "wp1"), _paper(name, "wp2")]
        rows.append([name, *cells, *blanks, *verdicts])
    caption = "Published by Rizzo et al., on the TCC benchmark, and not measured here: mean error (°) ± SD of folds"
    columns = ["Variant", *map(condition_in_words, rizzo.CONDITIONS), "WP1", "WP2"]
    source = f"Source: {WORKS['Rizzo']}"
    numbers = []
    for name, errors in rizzo.ERRORS.items():
        for condition, (mean, deviation) in zip(rizzo.CONDITIONS, errors, strict=False):
            numbers.append([name, condition_in_words(condition), mean, deviation])
    in_numbers = Table("published", caption, ["Variant", "Masks", "Mean", "SD of folds"], numbers, source=source)
    return Table("published", caption, columns, rows, source=source, in_numbers=in_numbers)


def _side_by_side(context: Context, analysis: Row) -> Iterator[Block]:
    paired = analysis["paired"]
    accuracy = {finding["variant"]: finding["verdict"] for finding in context.findings("accuracy")}
    rows = []
    disagreements = []
    for name, verdicts in analysis["verdicts"].items():
        built_in = context.document["study"]["variants"][name]["type"] != "own"
        row = [name, accuracy.get(name, "")]
        differing = []
        for test in ("wp1", "wp2"):
            ours = paired.get(name, {}).get(test, "")
            theirs = verdicts.get(test, "")
            row += [ours, theirs, _paper(name, test) if built_in else ""]
            if ours and theirs and (ours == "pass") != (theirs == "pass"):
                differing.append(test.upper())
        rows.append([*row, ", ".join(differing)])
        if differing:
            disagreements.append(f"{name} ({', '.join(differing)})")
    if disagreements:
        agreement = f"The two rules disagree on what passes for {', '.join(disagreements)}."
    else:
        agreement = "The two rules agree on what passes."
    yield Text(
        f"{agreement} The published rule tries only random masks, all replaced at once, so it can pass an idle mask, "
        "or a model that needs only a mask's scale. It has no inconclusive verdict."
    )
    yield from _why_tukey_fails(context, analysis)
    rules = ("this suite's rule", "published rule", "in the paper")
    columns = [f"{test}, {rule}" for test in ("WP1", "WP2") for rule in rules]
    caption = "Which variants survive each test. “In the paper” is the published result on the TCC benchmark."
    yield Table("survivors", caption, ["Variant", "Accuracy", *columns, "Rules disagree"], rows)


def _why_tukey_fails(context: Context, analysis: Row) -> Iterator[Block]:
    results = analysis.get("tukey_own", {})
    missed = {name: row for name, row in results.items() if row["difference"] > 0 and not row["passes"]}
    name = max(missed, key=lambda variant: missed[variant]["d"] or 0, default="")
    if not name or (missed[name]["d"] or 0) < LARGE_EFFECT:
        return
    cells: dict[tuple[str, str], list[float]] = {}
    for row in context.document["errors"]:
        if row["fold"] is not None and row["variant"] in analysis["tukey_own"] and row["condition"] in CELLS:
            cells.setdefault((row["variant"], row["condition"]), []).append(row["mean"])
    spreads = {cell: stdev(means) for cell, means in cells.items()}
    widest = max(spreads, key=lambda cell: spreads[cell])
    spread = max(spreads[name, "twin_own"], spreads[name, "twin_guided"])
    yield Text(
        f"The published WP2 fails {name}, though its guided twin gains {missed[name]['difference']:.2f}° on its own "
        f"twin, with Cohen's d = {missed[name]['d']:.1f}. That d measures the gain against those two errors' "
        f"spread over the folds, at most {spread:.2f}°. Tukey's test instead pools the spread of all {len(cells)} "
        f"errors of all variants, and then allows for comparing every pair of them. The most uneven ({widest[0]}, "
        f"{condition_in_words(widest[1])}) has a spread of {spreads[widest]:.2f}°. So a clear gain can be lost in the "
        "noise of other models."
    )


def _divergences(context: Context) -> Iterator[Block]:
    measured = {
        finding["variant"]: finding["details"]["published_measures"]
        for finding in context.findings("wp2")
        if "published_measures" in finding["details"]
    }
    if measured:
        rows = [[name, *(measures.get(key) for key in MEASURES)] for name, measures in measured.items()]
        rows.append(["the paper's threshold", rizzo.TEMPORAL_THRESHOLD, None, None, None, rizzo.SPATIAL_THRESHOLD])
        caption = "The paper's divergences between the twin's own masks and the model's; they never decide here"
        columns = [
            "Variant",
            "Temporal Jensen–Shannon divergence",
            "Cross-entropy",
            "Structural similarity",
            "Soft intersection over union",
            "Spatial sum",
        ]
        yield Table("published-divergences", caption, columns, rows, folded=True)


def _paper(variant: str, test: str) -> str:
    return "pass" if test == "wp1" or variant in rizzo.PASS_WP2 else "fail"
