from faithfulness_tests.report.blocks import Block, Context, Section
from faithfulness_tests.report.findings import Row
from faithfulness_tests.report.sections.shared import mask_panels, randomisation_gains


def _blocks(context: Context) -> list[Block]:
    def panel(_: Row, __: str, curve: Row) -> Row:
        stages = len(curve["similarity"]) - 1
        return {
            "series": {"similarity": [[k / stages for k in range(stages + 1)], curve["similarity"]]},
            "y": curve["chance"],
        }

    caption = "Similarity to the learned masks as more layers are randomised. The dashed line is chance."
    curves = mask_panels(
        context, "model_randomisation", caption, "curves", panel, x="share of layers randomised", y="|ρ|"
    )
    return [*randomisation_gains(context, "model_randomisation"), *curves]


SECTION = Section(
    title="Model randomisation",
    heading="Random layers",
    question=(
        "Does the saliency change as the layers before it are randomised, from the top down (Adebayo et al., 2018)?"
    ),
    rule=(
        "The rank similarity |ρ| to the learned saliency must fall clearly below the halfway mark between 1 "
        "and chance; the gain is that fall."
    ),
    blocks=_blocks,
)
