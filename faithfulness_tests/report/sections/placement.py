from faithfulness_tests.report.blocks import Block, Context, Section
from faithfulness_tests.report.sections.shared import row_name


def _blocks(context: Context) -> list[Block]:
    masks = [
        (row_name(context, finding, kind), scores)
        for finding in context.findings("placement")
        for kind, scores in finding["details"].get("scores", {}).items()
    ]
    if not masks:
        return []
    names, scores = [name for name, _ in masks], [row["r"] for _, row in masks]
    marks = {
        "needed": [context.settings["placement_margin"]] * len(masks),
        "best when misplaced": [row["misplaced"] for _, row in masks],
    }
    caption, axis = "Each mask against the model's reliance", "Pearson's r"
    data = {"names": names, "values": scores, "marks": marks, "value": "the mask", "axis": axis}
    return [context.figure("placement", caption, "rows.against_marks", False, **data)]


SECTION = Section(
    title="Placement: does high mean used?",
    heading="Placement",
    question="Is the mask high where the model draws on the input, as |gradient × input| shows with the masks held?",
    rule=(
        "The interval of Pearson's r must lie above {placement_margin:g}. It fails if it lies below; if the mask "
        "scores clearly higher, by {placement_margin:g}, when moved, mirrored, reversed or transposed; or if reliance "
        "changes when the mask is moved, but doesn't follow it. The gain is the mask's r less the control's."
    ),
    blocks=_blocks,
)
