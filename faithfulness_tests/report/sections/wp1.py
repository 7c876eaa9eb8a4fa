from faithfulness_tests.report.blocks import Section
from faithfulness_tests.report.sections.shared import gain_figures

SECTION = Section(
    title="WP1: is the saliency used?",
    heading="WP1: used",
    question=(
        "Does the trained model get worse when one of its masks is replaced by a random, permuted or constant one?"
    ),
    rule=(
        "For every mask and control, the gain's interval must lie above 0 and the gain must reach δ, which is"
        " {smallest_gain:.0%} of the control's error; rows that replace both masks are only reported."
    ),
    blocks=lambda context: gain_figures(context, "wp1"),
)
