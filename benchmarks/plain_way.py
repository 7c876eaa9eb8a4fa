"""A pytest plugin under which no model is large enough for a shortcut."""

import sys

from faithfulness_tests.engine import shortcuts

shortcuts.FEWEST_PARAMETERS = sys.maxsize
