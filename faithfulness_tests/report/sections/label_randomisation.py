from faithfulness_tests.report.blocks import Section
from faithfulness_tests.report.sections.shared import (
    randomisation_gains,
)

SECTION = Section(
    title="Label randomisation",
    heading="Shuffled labels",
    question=("Does the saliency change when the model is trained on shuffled labels (Adebayo et al., 2018)?"),
    rule=(
        "The rank similarity |ρ| to the learned saliency must fall clearly below the halfway mark between 1 "
        "and chance; the gain is that fall."
    ),
    blocks=lambda context: randomisation_gains(context, "label_randomisation"),
)
