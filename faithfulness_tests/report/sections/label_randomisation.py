from faithfulness_tests.report.blocks import Section
from faithfulness_tests.report.sections.shared import RANDOMISATION_RULE, randomisation_gains

SECTION = Section(
    title="Label randomisation",
    heading="Shuffled labels",
    question="Does the saliency change when the model is trained on shuffled labels (Adebayo et al., 2018)?",
    rule=RANDOMISATION_RULE,
    blocks=lambda context: randomisation_gains(context, "label_randomisation"),
)
