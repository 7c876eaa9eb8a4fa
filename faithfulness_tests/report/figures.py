"""Each criterion's section has figures. A criterion that has none of its own gets figures of its gains."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from faithfulness_tests.findings.document import Row
from faithfulness_tests.report import by_class
from faithfulness_tests.report.blocks import Block, Context, Table
from faithfulness_tests.words import NOISE_ON, condition_in_words

Panel = Callable[[Row, str, Any], Row]  # from a finding, a mask and its details
RANKS: Row = {"x": "share of layers randomised", "y": "|ρ|"}
AXES = {"halfway to chance": "fall in |ρ| past the mark halfway to chance"}  # by control


def row_name(context: Context, finding: Row, mask: str | None) -> str:
    variants = context.document["study"]["variants"]
    if finding["explainer"] and list(variants) == [finding["model"]]:  # a published model's name would crowd it out
        return finding["explainer"]
    sites = variants.get(finding["variant"], {}).get("sites", ())
    return f"{finding['variant']} {mask}" if mask and len(sites) > 1 else finding["variant"]


def gain_figures(context: Context, criterion: str) -> Iterator[Block]:
    """Draw the comparisons that decide, in one figure per study and control."""
    for beside in (False, True):
        by_control: dict[str, list[tuple[str, Row]]] = {}
        for finding in context.findings(criterion, beside):
            for row in finding["comparisons"]:
                if row["control"].startswith(NOISE_ON):  # the table by class shows these together
                    continue
                rows = by_control.setdefault(row["control"], [])
                if row["decides"]:
                    rows.append((row_name(context, finding, row["mask"]), row))
        for number, (control, rows) in enumerate(by_control.items(), 1):
            if rows:
                name = f"{criterion}-beside-gain-{number}" if beside else f"{criterion}-gain-{number}"
                yield _gain_figure(context, name, control, rows, beside)


def _gain_figure(context: Context, name: str, control: str, rows: list[tuple[str, Row]], beside: bool) -> Block:
    names, comparisons = zip(*rows, strict=True)
    against = condition_in_words(control)
    caption = f"{_other_task(context)}: against {against}" if beside else f"Against {against}"
    if control in AXES:
        axis = AXES[control]
    elif comparisons[0]["scale"]:
        axis = f"gain over {against}, in the {comparisons[0]['scale']}"
    elif comparisons[0]["unit"]:
        axis = context.with_unit(f"gain over {against}")
    else:
        axis = f"gain over {against}"
    on = context.resting_on(comparisons, beside)
    return context.figure(name, caption, on, "rows.gains", names=names, comparisons=comparisons, axis=axis)


def mask_panels(context: Context, criterion: str, caption: str, key: str, panel: Panel, **data: Any) -> Iterator[Block]:
    """Draw one small panel for each mask of each variant, from the entry `key` of its finding's details."""
    findings = []
    panels = []
    for name, finding, mask, details in _by_mask(context, criterion, key):
        content = {"title": name} | panel(finding, mask, details)
        if content["series"]:
            findings.append(finding)
            panels.append(content)
    if panels:
        on = _on(context, findings)
        yield context.figure(f"{criterion}-curves", caption, on, "panels.curves", wide=True, panels=panels, **data)


def _on(context: Context, findings: list[Row], beside: bool = False) -> str:
    """Say how many samples the findings rest on. Their comparisons count, since those may have stopped early."""
    rows: list[Row] = []
    for finding in findings:
        rows += finding["comparisons"] or [finding]
    return context.resting_on(rows, beside)


def alignment_figure(context: Context, criterion: str, beside: bool = False) -> Iterator[Block]:
    rows = {
        finding["variant"]: finding["details"]
        for finding in context.findings(criterion, beside)
        if "score" in finding["details"] and finding["verdict"] != "skipped"
    }
    nulls = [row["null_mean"] for row in rows.values()]
    folds = [row["fold_scores"] for row in rows.values()]
    marks = {"needed": [null + context.settings["lda_margin"] for null in nulls], "null": nulls}
    data = {"value": "score", "axis": "Pearson's r with |LDA direction|", "marks": marks, "folds": folds}
    return _against_marks(context, criterion, "Each score against its null", rows, "score", data, beside)


def _against_marks(
    context: Context, name: str, caption: str, rows: Row, key: str, data: Row, beside: bool = False
) -> Iterator[Block]:
    if not rows:
        return
    values = [row[key] for row in rows.values()]
    bounds = [row.get("bounds") for row in rows.values()]
    measured = [finding for finding in context.findings(name, beside) if "samples" in finding["details"]]
    on = _on(context, list(map(_without_other_scales, measured)), beside)
    drawn: Row = {"names": list(rows), "values": values, "bounds": bounds} | data
    yield context.figure(name, caption, on, "rows.against_marks", **drawn)


def _without_other_scales(finding: Row) -> Row:
    """Wins and bright spots count fewer samples than the scores do."""
    return finding | {"comparisons": [row for row in finding["comparisons"] if not row.get("scale")]}


def _placement(context: Context, criterion: str) -> Iterator[Block]:
    rows = {name: row for name, *_, row in _by_mask(context, criterion, "scores")}
    needed = [context.settings["placement_margin"]] * len(rows)
    misplaced = [row["misplaced"] for row in rows.values()]
    data = {"value": "the mask", "axis": "Pearson's r", "marks": {"needed": needed, "best when misplaced": misplaced}}
    return _against_marks(context, criterion, "Each mask against the model's reliance", rows, "r", data)


def _divergence(context: Context, criterion: str) -> Iterator[Block]:
    rows = {name: row for name, *_, row in _by_mask(context, criterion, "masks")}
    marks = {mark: [row[mark] for row in rows.values()] for mark in ("threshold", "floor")}
    data = {"value": "distance", "axis": "Jensen–Shannon distance", "marks": marks}
    yield from _against_marks(context, criterion, "Learned against permuted masks", rows, "distance", data)
    yield from gain_figures(context, criterion)


def _removal(context: Context, criterion: str) -> list[Block]:
    def panel(_: Row, __: str, curves: Row) -> Row:
        orders = list(curves)[1:]  # the first entry is "shares"
        return {"series": {f"{order} first": [curves["shares"], curves[order]] for order in orders}}

    caption = "The error as more is removed. For a faithful mask, highest first rises fastest."
    axes = {"x": "share removed", "y": context.with_unit("mean error")}
    return [*gain_figures(context, criterion), *mask_panels(context, criterion, caption, "curves", panel, **axes)]


def _deletion(context: Context, criterion: str) -> Iterator[Block]:
    rows = {name: row for name, *_, row in _by_mask(context, criterion, "scores")}
    marks = {"best blind or random map": [max(row["controls"].values()) for row in rows.values()]}
    if any(row["reference"] is not None for row in rows.values()):
        references = [math.nan if row["reference"] is None else row["reference"] for row in rows.values()]
        marks["reference, if needed"] = references
    data = {"value": "the saliency", "axis": context.with_unit("deletion score"), "marks": marks}
    yield from _against_marks(context, criterion, "Each score beside the best that needs no model", rows, "own", data)
    if class_rows := by_class.numbers(context.document):
        yield Table("deletion-by-class", by_class.about(context.document), by_class.IN_NUMBERS, class_rows)
    yield from gain_figures(context, criterion)


def _cascade(context: Context, criterion: str) -> Iterator[Block]:
    def by_stage(curve: Row) -> list[list[float]]:
        stages = len(curve["similarity"]) - 1
        return [[stage / stages for stage in range(stages + 1)], curve["similarity"]]

    def has_stages(curve: Row) -> bool:
        """A large model meets only the last stage, and a line up to it would be made up."""
        return len(curve["similarity"]) > 2

    def panel(_: Row, __: str, curve: Row) -> Row:
        series = {"similarity": by_stage(curve)} if has_stages(curve) else {}
        return {"series": series, "y": curve["chance"]}

    caption = "Similarity to the learned saliency as more layers are randomised. The dashed line is chance."
    yield from gain_figures(context, criterion)
    yield from mask_panels(context, criterion, caption, "curves", panel, **RANKS)
    by_method: dict[str, Row] = {}
    drawn: list[Row] = []
    for finding in context.findings(criterion, beside=True):
        for curve in filter(has_stages, finding["details"].get("curves", {}).values()):
            drawn.append(finding)
            by_method.setdefault(finding["explainer"], {})[finding["model"]] = by_stage(curve)
    if by_method:
        panels = [{"title": method, "series": series} for method, series in by_method.items()]
        caption = f"{_other_task(context)}: similarity to the trained network's maps as more layers are randomised."
        on = _on(context, drawn, beside=True)
        name = f"{criterion}-beside-curves"
        yield context.figure(name, caption, on, "panels.curves", wide=True, panels=panels, **RANKS)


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
    """Draw panels whose lower right corners hold very different masks that leave the output unchanged."""

    def with_guides(finding: Row, mask: str, data: Any) -> Row:
        row = next(row for row in finding["comparisons"] if row["mask"] == mask)
        return panel(finding, mask, data) | {"x": row["threshold"], "y": row["candidate_mean"]}

    axes = {"x": "distance from the learned masks", "y": context.with_unit(f"change of the {context.words['output']}")}
    panels = mask_panels(context, criterion, caption, key, with_guides, lines=False, **axes)
    return [*gain_figures(context, criterion), *panels]


def _by_mask(context: Context, criterion: str, key: str) -> Iterator[tuple[str, Row, str, Any]]:
    for finding in context.findings(criterion):
        for mask, data in finding["details"].get(key, {}).items():
            yield row_name(context, finding, mask), finding, mask, data


def _other_task(context: Context) -> str:
    return context.document["study"]["beside"]["task"]["task"].capitalize()


FIGURES: dict[str, Callable[[Context, str], Iterable[Block]]] = {
    "placement": _placement,
    "divergence": _divergence,
    "erasure": _removal,
    "deletion": _deletion,
    "model_randomisation": _cascade,
    "counterfactual": _counterfactual,
    "adversarial": _adversaries,
    "lda_alignment": alignment_figure,
}
