"""The failures that are verdicts. Any other exception is an error."""


class NotPassed(AssertionError):
    """Only these can be accepted."""


class Unfaithful(NotPassed):
    """The saliency fails the criterion."""


class Inaccurate(NotPassed):
    """The saliency costs accuracy."""


class Inconclusive(NotPassed):
    """The evidence allows neither a pass nor a fail."""


class TooLittleData(Inconclusive):
    """More samples would decide it, so a model that is inconclusive in this way doesn't hold back the others."""
