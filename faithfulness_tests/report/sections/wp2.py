from faithfulness_tests.report.blocks import Section
from faithfulness_tests.report.sections.shared import gain_figures

SECTION = Section(
    title="WP2: does the saliency carry context?",
    heading="WP2: context",
    question=(
        "Does a twin network that sees no context do better with this model's masks than with its own "
        "(twin_own), and better than the model does with random masks?"
    ),
    rule=(
        "It is judged only after WP1 passes; each gain's interval must lie above 0 and the gain must reach δ,"
        " and the masks must not leak the answer."
    ),
    blocks=lambda context: gain_figures(context, "wp2"),
)
