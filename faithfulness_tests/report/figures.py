"""The figures in each criterion's section. Any criterion that has none of its own gets its gains."""

import math
from collections.abc import Callable
from typing import Any

from faithfulness_tests.report.blocks import Block, Context
from faithfulness_tests.report.findings import Row

Panel = Callable[[Row, str, Any], Row]  # from a finding, a mask and its details
RANKS: Row = {"x": "share of layers randomised", "y": "|ρ|"}
AXES = {"halfway to chance": "fall in |ρ| past the halfway mark"}  # by control


def row_name(context: Context, finding: Row, mask: str | None) -> str:
    variants = context.document["study"]["variants"]
    if finding["explainer"] and list(variants) == [finding["model"]]:  # a published model's name would crowd it out
        return finding["explainer"]
    sites = variants.get(finding["variant"], {}).get("sites", ())
    return f"{finding['variant']} {mask}" if mask and len(sites) > 1 else finding["variant"]


def gain_figures(context: Context, criterion: str, beside: bool = False) -> list[Block]:
    """One figure per control, of the comparisons that decide."""
    by_control: dict[str, list[tuple[str, Row]]] = {}
    for finding in context.findings(criterion, beside):
        for row in finding["comparisons"]:
            rows = by_control.setdefault(row["control"], [])
            if row["decides"]:
                rows.append((row_name(context, finding, row["mask"]), row))
    return [
        context.figure(
            f"{criterion}-beside-gain-{number}" if beside else f"{criterion}-gain-{number}",
            f"{_other_task(context)}: against {control}" if beside else f"Against {control}",
            "rows.gains",
            names=[name for name, _ in rows],
            comparisons=[row for _, row in rows],
            axis=AXES.get(control) or (context.with_unit("gain") if rows[0][1]["unit"] else "gain"),
        )
        for number, (control, rows) in enumerate(by_control.items(), 1)
        if rows
    ]


def mask_panels(context: Context, criterion: str, caption: str, key: str, panel: Panel, **options: Any) -> list[Block]:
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


def alignment_figure(context: Context, criterion: str, beside: bool = False) -> list[Block]:
    findings = [f for f in context.findings(criterion, beside) if "score" in f["details"] and f["verdict"] != "skipped"]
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


def _placement(context: Context, criterion: str) -> list[Block]:
    names, rows = _by_mask(context, criterion, "scores")
    marks = {
        "needed": [context.settings["placement_margin"]] * len(rows),
        "best when misplaced": [row["misplaced"] for row in rows],
    }
    data = {"names": names, "values": [row["r"] for row in rows], "marks": marks, "value": "the mask"}
    caption = "Each mask against the model's reliance"
    return [context.figure(criterion, caption, "rows.against_marks", False, axis="Pearson's r", **data)] if rows else []


def _divergence(context: Context, criterion: str) -> list[Block]:
    names, rows = _by_mask(context, criterion, "masks")
    marks = {mark: [row[mark] for row in rows] for mark in ("threshold", "floor")}
    data = {"names": names, "values": [row["distance"] for row in rows], "marks": marks, "value": "distance"}
    caption, axis = "Learned against permuted masks", "Jensen–Shannon distance"
    distances = [context.figure(criterion, caption, "rows.against_marks", False, axis=axis, **data)] if rows else []
    return [*distances, *gain_figures(context, criterion)]


def _removal(context: Context, criterion: str) -> list[Block]:
    def panel(_: Row, __: str, curves: Row) -> Row:
        return {"series": {f"{order} first": [curves["shares"], curves[order]] for order in list(curves)[1:]}}

    caption = "The error as more is removed. For a faithful mask, highest first rises fastest."
    axes = {"x": "share removed", "y": context.with_unit("mean error")}
    return [*gain_figures(context, criterion), *mask_panels(context, criterion, caption, "curves", panel, **axes)]


def _deletion(context: Context, criterion: str) -> list[Block]:
    names, rows = _by_mask(context, criterion, "scores")
    data: Row = {"names": names, "values": [row["own"] for row in rows], "value": "the saliency"}
    marks = {"the best blind or random map": [max(row["controls"].values()) for row in rows]}
    if any(row["reference"] is not None for row in rows):
        references = [math.nan if row["reference"] is None else row["reference"] for row in rows]
        marks["the reference, where it was needed"] = references
    caption, axis = "Each score beside the best that needs no model", context.with_unit("deletion score")
    scores = [context.figure(criterion, caption, "rows.against_marks", axis=axis, marks=marks, **data)] if rows else []
    return [*scores, *_gains_of_both_studies(context, criterion)]


def _gains_of_both_studies(context: Context, criterion: str) -> list[Block]:
    return [*gain_figures(context, criterion), *gain_figures(context, criterion, beside=True)]


def _cascade(context: Context, criterion: str) -> list[Block]:
    def by_stage(curve: Row) -> list[list[float]]:
        stages = len(curve["similarity"]) - 1
        return [[stage / stages for stage in range(stages + 1)], curve["similarity"]]

    def panel(_: Row, __: str, curve: Row) -> Row:
        return {"series": {"similarity": by_stage(curve)}, "y": curve["chance"]}

    caption = "Similarity to the learned saliency as more layers are randomised. The dashed line is chance."
    blocks = _gains_of_both_studies(context, criterion)
    blocks += mask_panels(context, criterion, caption, "curves", panel, **RANKS)
    by_method: dict[str, Row] = {}
    for finding in context.findings(criterion, beside=True):
        for curve in finding["details"].get("curves", {}).values():
            by_method.setdefault(finding["explainer"], {})[finding["model"]] = by_stage(curve)
    if panels := [{"title": method, "series": series} for method, series in by_method.items()]:
        caption = f"{_other_task(context)}: similarity to the trained network's maps as more layers are randomised."
        blocks.append(
            context.figure(f"{criterion}-beside-curves", caption, "panels.curves", True, panels=panels, **RANKS)
        )
    return blocks


def _counterfactual(context: Context, criterion: str) -> list[Block]:
    def panel(finding: Row, mask: str, points: list[list[float]]) -> Row:
        title = f"{row_name(context, finding, mask)}: {finding['details']['share_found'][mask]:.0%}"
        return {"title": title, "series": {"best mask found": list(zip(*points, strict=True))}}

    caption = (
        "Divergence against the change, for some samples. Points below and to the right of the dashed lines are "
        "counterfactuals; each title gives their share of all that were searched."
    )
    return _trade_offs(context, criterion, caption, "points", panel)


def _adversaries(context: Context, criterion: str) -> list[Block]:
    def panel(finding: Row, _: str, curve: Row) -> Row:
        points = zip(finding["details"]["weights"], curve["distance"], curve["change"], strict=True)
        series = {f"λ = {weight:g}": [[x], [y]] for weight, x, y in points}
        return {"series": series, "path": [curve["distance"], curve["change"]]}

    caption = "The trade-off over the penalty's weight λ. An adversary below and to the right of the dashed lines wins."
    return _trade_offs(context, criterion, caption, "curves", panel)


def _trade_offs(context: Context, criterion: str, caption: str, key: str, panel: Panel) -> list[Block]:
    """Panels whose lower right corners hold very different masks that leave the output unchanged."""

    def with_guides(finding: Row, mask: str, data: Any) -> Row:
        row = next(row for row in finding["comparisons"] if row["mask"] == mask)
        return panel(finding, mask, data) | {"x": row["threshold"], "y": row["candidate_mean"]}

    axes = {"x": "distance from the learned masks", "y": context.with_unit(f"change of the {context.words['output']}")}
    panels = mask_panels(context, criterion, caption, key, with_guides, lines=False, **axes)
    return [*gain_figures(context, criterion), *panels]


def _by_mask(context: Context, criterion: str, key: str) -> tuple[list[str], list[Row]]:
    found = [(f, mask, row) for f in context.findings(criterion) for mask, row in f["details"].get(key, {}).items()]
    return [row_name(context, finding, mask) for finding, mask, _ in found], [row for *_, row in found]


def _other_task(context: Context) -> str:
    return context.document["study"]["beside"]["task"]["task"].capitalize()


FIGURES: dict[str, Callable[[Context, str], list[Block]]] = {
    "placement": _placement,
    "divergence": _divergence,
    "erasure": _removal,
    "deletion": _deletion,
    "model_randomisation": _cascade,
    "class_sensitivity": _gains_of_both_studies,
    "label_randomisation": _gains_of_both_studies,
    "counterfactual": _counterfactual,
    "adversarial": _adversaries,
    "lda_alignment": alignment_figure,
}
