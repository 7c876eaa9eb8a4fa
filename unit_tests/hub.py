"""Tests that need a published model skip where the Hub can't be reached, unless CI requires it."""

import os

import pytest

from faithfulness_tests.models.hub import model_folder
from faithfulness_tests.problems import BadInput


def require_on_the_hub(name):
    try:
        model_folder(name)
    except BadInput as problem:
        if os.environ.get("FAITHFULNESS_REQUIRE_HUB"):
            raise
        pytest.skip(f"the Hub can't be reached: {problem}")
