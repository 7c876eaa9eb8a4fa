"""A criterion whose name the suite has since given to one of its own."""

from faithfulness_tests import criterion


@criterion()
def test_class_sensitivity(trained_models, verdict):
    """The model errs."""
    verdict.require_above(trained_models.errors(), 0)
