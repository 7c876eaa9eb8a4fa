from faithfulness_tests.report.blocks import Block, Context, Section
from faithfulness_tests.report.findings import Row
from faithfulness_tests.report.sections.shared import gain_figures, mask_panels, row_name, trade_off


def _blocks(context: Context) -> list[Block]:
    def panel(finding: Row, mask: str, points: list[list[float]]) -> Row:
        series = {"best mask found for a sequence": list(zip(*points, strict=True))}
        title = f"{row_name(context, finding, mask)}: {finding['details']['share_found'][mask]:.0%}"
        return trade_off(context, finding, mask, series) | {"title": title}

    caption = (
        "Divergence against the change, for a sample. Points below and to the right of the dashed lines are "
        "counterfactuals; each title gives their share of all the sequences searched."
    )
    axes = {"x": "distance from the learned mask", "y": "change of the estimate (°)"}
    return [
        *gain_figures(context, "counterfactual"),
        *mask_panels(context, "counterfactual", caption, "points", panel, lines=False, **axes),
    ]


SECTION = Section(
    title="Counterfactual masks",
    heading="Counterfactual",
    question=(
        "Can a search find a very different mask that leaves the estimate almost unchanged (Jain and Wallace, 2019)?"
    ),
    rule=(
        "It passes only if the search converged, found one for clearly under half of the sequences, and still moves "
        "the estimate by clearly more than {unchanged:g}° on average; the gain is that excess. It fails if the "
        "change is clearly less, or if a clear majority have one."
    ),
    blocks=_blocks,
)
