"""What a saliency is called, given its verdicts. Every output takes those words from here."""

from collections.abc import Callable
from dataclasses import dataclass

Status = Callable[[str], str | None]  # from a criterion to its pooled verdict, or None if it wasn't run
OF_EXPLAINERS = ("deletion", "model_randomisation", "class_sensitivity")  # the criteria that name an explainer

FAITHFUL = "faithful"
UNFAITHFUL = "unfaithful"
UNDECIDED = "undecided"
LOOKS = "faithful to where the model looks"
NOT_OF_CLASS = f"{LOOKS}, but not shown to be about the class"
NOT_OF_MODEL = "marks what matters, but not shown to come from the model"
ON_WHAT_MATTERS = "shown only to mark what matters"
USES = "The model needs its mask, and the mask is high where the model draws on the input."
MARKS = "Removing what the map marks changes the output more than removing what a random map marks."
DEPENDS = "The map is worse when the model's weights are scrambled."


@dataclass(frozen=True)
class Standing:
    called: str
    grounds: str  # for those who know the criteria
    meaning: str  # for those who don't
    badge: str = ""
    fails: str = ""  # the criterion

    @property
    def status(self) -> str:
        """It is shown in the colour of this verdict."""
        return {FAITHFUL: "pass", UNFAITHFUL: "fail"}.get(self.called, "inconclusive")

    @property
    def label(self) -> str:
        return self.badge or self.counted_as.capitalize()

    @property
    def counted_as(self) -> str:
        """A headline counts it under these words."""
        headings = {FAITHFUL: FAITHFUL, NOT_OF_CLASS: LOOKS, NOT_OF_MODEL: ON_WHAT_MATTERS, UNFAITHFUL: "not faithful"}
        return headings.get(self.called, UNDECIDED)


STANDINGS = {
    "context": Standing(
        FAITHFUL,
        "Faithful by WP1 and placement, and carrying context (WP2)",
        f"{USES} The mask also helps a copy of the model that sees each part alone.",
    ),
    "no context": Standing(
        FAITHFUL,
        "Faithful by WP1 and placement, but not shown to carry context",
        f"{USES} It is not shown to help a copy that sees each part alone.",
    ),
    "placed": Standing(FAITHFUL, "Faithful by WP1 and placement", USES),
    "of the class": Standing(
        FAITHFUL,
        "Faithful by deletion, model randomisation and class sensitivity",
        f"{MARKS} {DEPENDS} It is also worse when it is asked about another class.",
    ),
    "of the one output": Standing(FAITHFUL, "Faithful by deletion and model randomisation", f"{MARKS} {DEPENDS}"),
    "looks": Standing(
        NOT_OF_CLASS,
        NOT_OF_CLASS.capitalize(),
        f"{MARKS} {DEPENDS} But it is not shown to be about the predicted class: it may be the same for any.",
    ),
    "marks": Standing(
        NOT_OF_MODEL,
        NOT_OF_MODEL.capitalize(),
        f"{MARKS} But it is not shown to come from the model.",
        "Marks what matters",
    ),
    "used": Standing(
        "used, but not shown to be high where the model draws on the input",
        "Used (WP1), but not shown to be high where the model draws on the input (placement)",
        "The model needs its mask, but a high weight is not shown to mean a used part.",
        "Used",
    ),
    "depends": Standing(
        UNDECIDED,
        "Depending on the model (model randomisation), but not shown to mark what matters (deletion)",
        "The map depends on the model, but is not shown to mark what matters.",
    ),
    "misplaced": Standing(
        UNFAITHFUL,
        "Unfaithful, as placement fails",
        "The mask is not high where the model draws on the input.",
        fails="placement",
    ),
    "unused": Standing(
        UNFAITHFUL,
        "Unfaithful, as WP1 fails",
        "The model doesn't need its mask.",
        fails="wp1",
    ),
    "misses": Standing(
        UNFAITHFUL,
        "Unfaithful, as deletion fails",
        "What the map marks matters no more than what one made without the model marks.",
        fails="deletion",
    ),
    "modelless": Standing(
        UNFAITHFUL,
        "Unfaithful, as model randomisation fails",
        "The map is much the same, or just as good, when the model's weights are scrambled.",
        fails="model_randomisation",
    ),
    "open": Standing(UNDECIDED, "Undecided", "The evidence allows neither a pass nor a fail."),
    "unjudged": Standing(
        "not judged", "", "The test of whether the model needs its mask was not run in full.", "Not judged"
    ),
    # Beside one of the others.
    "further": Standing(UNFAITHFUL, "", "At least one of the further tests in the table fails.", "Also"),
}


def weaker(*standings: Standing) -> Standing:
    order = ["not faithful", UNDECIDED, ON_WHAT_MATTERS, LOOKS, FAITHFUL]
    return min(standings, key=lambda standing: order.index(standing.counted_as))


def of_sites(status: Status) -> str:
    """Only both WP1 and placement earn the word "faithful"."""
    wp1 = status("wp1")
    placement = status("placement")
    wp2 = status("wp2")
    if "fail" in (wp1, placement):
        return "unused" if wp1 == "fail" else "misplaced"
    if wp1 != "pass":
        return "open"
    if placement != "pass":
        return "used"
    return {"pass": "context", None: "placed"}.get(wp2, "no context")


def of_explainer(status: Status, has_other_class: bool) -> str:
    deletion, randomisation, class_sensitivity = map(status, OF_EXPLAINERS)
    if "fail" in (deletion, randomisation):
        return "misses" if deletion == "fail" else "modelless"
    if deletion != "pass":
        return "depends" if randomisation == "pass" else "open"
    if randomisation != "pass":
        return "open" if randomisation in ("error", "missing") else "marks"
    if not has_other_class:
        return "of the one output"
    return "of the class" if class_sensitivity == "pass" else "looks"
