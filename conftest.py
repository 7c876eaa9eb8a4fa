"""Trained models are fixtures, and each criterion is a test of them: see faithfulness_tests/test_*.py.

`trained_models` gives a criterion one variant's models, once for each fold and once pooled. `verdict` takes the
rule's requirements. `trained_model` gives an ordinary test one model at a time. The workers share the training before
any test runs, so a fixture only reads the store. Your own project needs no such file: the plugin brings the fixtures.
"""

from faithfulness_tests.fixtures import trained_model, trained_models, verdict

__all__ = ["trained_model", "trained_models", "verdict"]
