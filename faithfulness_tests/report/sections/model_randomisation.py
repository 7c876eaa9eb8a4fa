from faithfulness_tests.report.blocks import Block, Context, Section
from faithfulness_tests.report.findings import Row
from faithfulness_tests.report.sections.shared import RANDOMISATION_RULE, mask_panels, randomisation_gains

AXES: Row = {"x": "share of layers randomised", "y": "|ρ|"}


def _blocks(context: Context) -> list[Block]:
    def panel(_: Row, __: str, curve: Row) -> Row:
        return {"series": {"similarity": _by_stage(curve)}, "y": curve["chance"]}

    caption = "Similarity to the learned masks as more layers are randomised. The dashed line is chance."
    curves = mask_panels(context, "model_randomisation", caption, "curves", panel, **AXES)
    return [*randomisation_gains(context, "model_randomisation"), *curves, *_digit_curves(context)]


def _digit_curves(context: Context) -> list[Block]:
    by_method: dict[str, Row] = {}
    for finding in context.findings("model_randomisation", digits=True):
        network, method = finding["model"], finding["explainer"]
        for curve in finding["details"].get("curves", {}).values():
            by_method.setdefault(method, {})[network] = _by_stage(curve)
    if not by_method:
        return []
    panels = [{"title": method, "series": series} for method, series in by_method.items()]
    caption = "Digits: similarity to the trained network's maps as more layers are randomised."
    return [context.figure("model_randomisation-digit-curves", caption, "panels.curves", True, panels=panels, **AXES)]


def _by_stage(curve: Row) -> list[list[float]]:
    stages = len(curve["similarity"]) - 1
    return [[stage / stages for stage in range(stages + 1)], curve["similarity"]]


SECTION = Section(
    title="Model randomisation",
    heading="Random layers",
    question=(
        "Does the saliency change as the layers before it are randomised, from the top down (Adebayo et al., 2018)?"
    ),
    rule=RANDOMISATION_RULE,
    blocks=_blocks,
)
