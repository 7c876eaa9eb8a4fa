"""The failures that are verdicts. Any other exception is an error."""


class NotPassed(AssertionError):
    """Only these can be accepted."""


class Unfaithful(NotPassed):
    """The saliency fails the criterion."""


class Inaccurate(NotPassed):
    """The saliency costs accuracy."""


class Inconclusive(NotPassed):
    """The evidence allows neither a pass nor a fail."""
