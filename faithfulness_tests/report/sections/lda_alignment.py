from faithfulness_tests.report.blocks import Section
from faithfulness_tests.report.sections.shared import alignment_figure

SECTION = Section(
    title="LDA alignment: does the saliency discriminate?",
    heading="LDA",
    question=(
        "Are the cells that the saliency ranks highest those that best separate warm light from cool? This "
        "extends Li et al. by ranking cells into 16 bins."
    ),
    rule=(
        "It is judged only after WP1 passes, and needs p ≤ {alpha:g} against 199 shuffles and a score "
        "{lda_margin:g} above their mean."
    ),
    blocks=lambda context: alignment_figure(context, "lda_alignment", digits=False),
)
