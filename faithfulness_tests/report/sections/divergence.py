from faithfulness_tests.report.blocks import Block, Context, Section
from faithfulness_tests.report.sections.shared import gain_figures, row_name


def _blocks(context: Context) -> list[Block]:
    masks = [
        (row_name(context, finding, kind), mask)
        for finding in context.findings("divergence")
        for kind, mask in finding["details"]["masks"].items()
    ]
    if not masks:
        return []
    figure = context.figure(
        "divergence",
        "Learned against permuted masks",
        "rows.against_marks",
        names=[name for name, _ in masks],
        values=[mask["distance"] for _, mask in masks],
        marks={mark: [mask[mark] for _, mask in masks] for mark in ("threshold", "floor")},
        value="distance",
        axis="Jensen–Shannon distance",
    )
    return [figure, *gain_figures(context, "divergence")]


SECTION = Section(
    title="Divergence: do the compared masks differ?",
    heading="Divergence",
    question=(
        "Do the permuted masks differ enough from the learned ones for a small gain to mean that the saliency"
        " is unused?"
    ),
    rule=(
        "WP1 can tell if the gain is clear (case i) or the Jensen–Shannon distance reaches its threshold (case "
        "ii). Otherwise this is inconclusive (case iii). It checks WP1's power, not the saliency: it never fails, and "
        "an ignored mask meets it too."
    ),
    blocks=_blocks,
    faithfulness=False,
)
