"""What a report on colour constancy has beyond any other."""

from collections.abc import Iterable

from faithfulness_tests.report.blocks import Block, Context
from faithfulness_tests.tasks.colour_constancy.published_tables import published_blocks
from faithfulness_tests.tasks.colour_constancy.viewer import viewer

__all__ = ["LEGEND", "chapters", "viewer"]

LEGEND = (
    "In the names, A is attention, C is confidence, and CA is spatial confidence with temporal attention; S is a "
    "spatial mask and T a temporal one. “=” marks one network under two names, which is trained once."
)


def chapters(context: Context) -> dict[str, tuple[str, Iterable[Block]]]:
    return {"published": ("The published rule, and the paper", published_blocks(context))}
