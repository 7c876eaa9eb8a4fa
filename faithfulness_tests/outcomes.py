"""The failures that are verdicts. Any other exception is an error."""

from enum import StrEnum

ADVICE = "docs/advice.md#"  # before the name of an entry


class Cause(StrEnum):
    """Any criterion may be inconclusive for these causes, the gravest first. Each names its entry in the advice."""

    NEAR_CHANCE = "a-pretrained-model-is-near-chance"
    UNLEARNED = "the-model-has-not-learned"
    TOO_ALIKE = "the-masks-are-too-alike"
    TOO_LITTLE_DATA = "there-is-too-little-data"


class NotPassed(AssertionError):
    """A criterion has given another verdict than a pass. Only such failures can be accepted."""


class Unfaithful(NotPassed):
    """The saliency fails the criterion."""


class Inaccurate(NotPassed):
    """The saliency costs accuracy."""


class WrongReasons(NotPassed):
    """The model, or its saliency, rests on something other than the marked evidence."""


class Inconclusive(NotPassed):
    """The evidence allows neither a pass nor a fail. A model that only `lacks_data` doesn't hold back the others."""

    def __init__(self, *reason: object, cause: Cause | None = None, lacks_data: bool = False) -> None:
        super().__init__(*reason)
        self.cause = cause
        self.lacks_data = lacks_data
