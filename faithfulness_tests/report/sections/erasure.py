from faithfulness_tests.report.blocks import Section
from faithfulness_tests.report.sections.shared import REMOVAL_RULE, removal_blocks

SECTION = Section(
    title="Erasure",
    heading="Erasure",
    question=(
        "Does zeroing a mask's highest weights, and renormalising, hurt more than zeroing as many at random "
        "(Serrano and Smith, 2019)?"
    ),
    rule=REMOVAL_RULE,
    blocks=lambda context: removal_blocks(context, "erasure"),
)
