from faithfulness_tests.report.blocks import Section
from faithfulness_tests.report.sections.shared import gain_figures

SECTION = Section(
    title="Accuracy",
    heading="Accuracy",
    question="Does saliency cost accuracy against the baseline, which has none?",
    rule=(
        "It passes if the gain's whole interval lies above δ = −{accuracy_margin:g}°, and blocks the gate "
        "only if it lies below."
    ),
    blocks=lambda context: gain_figures(context, "accuracy"),
    faithfulness=False,
)
