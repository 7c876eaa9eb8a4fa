"""Rules and figures that several criteria share."""

from collections.abc import Callable
from typing import Any

from faithfulness_tests.report.blocks import Block, Context, Text
from faithfulness_tests.report.findings import Row
from faithfulness_tests.statistics.removal import ORDERS

REMOVAL_RULE = (
    "The gain is the error with the highest removed, less the error with random ones removed, averaged over the "
    "shares. For each mask, its interval must lie above 0 and it must reach δ."
)
RANDOMISATION_RULE = (
    "The rank similarity |ρ| to the learned saliency must fall clearly below the halfway mark between 1 and chance; "
    "the gain is that fall."
)
BLACK_TIES = (
    "On digits, pixels that are zero in both maps are left out. A method that multiplies by the image, or compares it "
    "with black, is zero on the background for any network, and those ties would keep |ρ| high."
)


def row_name(context: Context, finding: Row, mask: str | None) -> str:
    sites = context.document["study"]["variants"].get(finding["variant"], {}).get("sites", ())
    return f"{finding['variant']} {mask}" if mask and len(sites) > 1 else finding["variant"]


def gain_figures(context: Context, criterion: str, axis: str = "gain (°)", digits: bool = False) -> list[Block]:
    """One figure per control, of the comparisons that decide."""
    by_control: dict[str, list[tuple[str, Row]]] = {}
    for finding in context.findings(criterion, digits):
        for row in finding["comparisons"]:
            rows = by_control.setdefault(row["control"], [])
            if row["decides"]:
                rows.append((row_name(context, finding, row["mask"]), row))
    return [
        context.figure(
            f"{criterion}{'-digits' * digits}-gain-{number}",
            f"{'Digits: against' if digits else 'Against'} {control}",
            "rows.gains",
            names=[name for name, _ in rows],
            comparisons=[row for _, row in rows],
            axis=axis,
        )
        for number, (control, rows) in enumerate(by_control.items(), 1)
        if rows
    ]


def mask_panels(
    context: Context, criterion: str, caption: str, key: str, panel: Callable[[Row, str, Any], Row], **options: Any
) -> list[Block]:
    """One small panel for each mask of each variant, from the entry `key` of its finding's details."""
    panels = [
        {"title": row_name(context, finding, mask)} | panel(finding, mask, data)
        for finding in context.findings(criterion)
        for mask, data in finding["details"].get(key, {}).items()
    ]
    return (
        [context.figure(f"{criterion}-curves", caption, "panels.curves", True, panels=panels, **options)]
        if panels
        else []
    )


def removal_blocks(context: Context, criterion: str) -> list[Block]:
    def panel(_: Row, __: str, curves: Row) -> Row:
        return {"series": {f"{order} first": [curves["shares"], curves[order]] for order in ORDERS}}

    caption = "The error as more is removed. For a faithful mask, highest first rises fastest."
    curves = mask_panels(context, criterion, caption, "curves", panel, x="share removed", y="mean error (°)")
    return [*gain_figures(context, criterion), *curves]


def randomisation_gains(context: Context, criterion: str) -> list[Block]:
    axis = "fall in |ρ| past the halfway mark"
    digits = gain_figures(context, criterion, axis, digits=True)
    return [*gain_figures(context, criterion, axis), *digits, *[Text(BLACK_TIES)] * bool(digits)]


def trade_off(context: Context, finding: Row, mask: str, series: Row) -> Row:
    """A panel whose lower right corner holds very different masks that leave the estimate unchanged."""
    threshold = next(row["threshold"] for row in finding["comparisons"] if row["mask"] == mask)
    return {"series": series, "x": threshold, "y": context.settings["unchanged"]}


def alignment_figure(context: Context, criterion: str, digits: bool) -> list[Block]:
    findings = [f for f in context.findings(criterion, digits) if "score" in f["details"] and f["verdict"] != "skipped"]
    details = [finding["details"] for finding in findings]
    nulls = [row["null_mean"] for row in details]
    data: Row = {
        "names": [finding["variant"] for finding in findings],
        "values": [row["score"] for row in details],
        "folds": [row["fold_scores"] for row in details],
        "marks": {"needed": [null + context.settings["lda_margin"] for null in nulls], "null": nulls},
    }
    caption, axis = "Each score against its null", "Pearson's r with |LDA direction|"
    return (
        [context.figure(criterion, caption, "rows.against_marks", value="score", axis=axis, **data)] if findings else []
    )
