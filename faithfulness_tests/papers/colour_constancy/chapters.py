"""What a report on colour constancy has beyond any other."""

from collections.abc import Iterable

from faithfulness_tests.papers.colour_constancy.published_tables import published_blocks
from faithfulness_tests.report.blocks import Block, Context
from tcc_models.variants import DESIGNS

LEGEND = (
    "The models are those of Rizzo et al. In their names, A is attention, C is confidence, and CA is spatial "
    "confidence with temporal attention. S marks a mask over space, within each frame, and T one over time."
)


def chapters(context: Context) -> dict[str, tuple[str, Iterable[Block]]]:
    return {"published": ("The published rule, and the paper", published_blocks(context))}


def built_in_words(name: str) -> str:
    design = DESIGNS[name]
    return ", ".join(f"{kind} {getattr(design, kind)}" for kind in design.sites)
