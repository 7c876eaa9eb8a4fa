from faithfulness_tests.report.blocks import Block, Context, Section
from faithfulness_tests.report.findings import Row
from faithfulness_tests.report.sections.shared import gain_figures, mask_panels, trade_off


def _blocks(context: Context) -> list[Block]:
    def panel(finding: Row, mask: str, curve: Row) -> Row:
        points = zip(finding["details"]["weights"], curve["distance"], curve["change"], strict=True)
        series = {f"λ = {weight:g}": [[x], [y]] for weight, x, y in points}
        return trade_off(context, finding, mask, series) | {"path": [curve["distance"], curve["change"]]}

    caption = "The trade-off over the penalty's weight λ. An adversary below and to the right of the dashed lines wins."
    axes = {"x": "distance from the learned masks", "y": "change of the estimates (°)"}
    return [
        *gain_figures(context, "adversarial"),
        *mask_panels(context, "adversarial", caption, "curves", panel, lines=False, **axes),
    ]


SECTION = Section(
    title="Adversarial training",
    heading="Adversary",
    question=(
        "Can a second model be trained to give the same estimates with very different masks (Wiegreffe and "
        "Pinter, 2019)?"
    ),
    rule=(
        "It passes only if a second model with no penalty copies the estimates to {unchanged:g}°, while every"
        " one with very different masks misses by clearly more, and each succeeds on clearly under half of the"
        " sequences. The gain is that excess. One that succeeds on a clear majority is a fail."
    ),
    blocks=_blocks,
)
