from faithfulness_tests.report.blocks import Section
from faithfulness_tests.report.sections.shared import REMOVAL_RULE, removal_blocks

SECTION = Section(
    title="Deletion",
    heading="Deletion",
    question=(
        "Does removing the most salient cells or frames from the input, and filling them from their "
        "neighbours, hurt more than removing random ones (Rong et al., 2022)?"
    ),
    rule=REMOVAL_RULE,
    blocks=lambda context: removal_blocks(context, "deletion"),
)
