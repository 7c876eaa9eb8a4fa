"""The features of a task that names none."""

from faithfulness_tests.features.features import OVER_A_GRID, Features
from faithfulness_tests.features.items import Items
from faithfulness_tests.features.patches import Patches


class Unstated(Features):
    """Patches under a map over a grid, and else the items that it lies along."""

    def along(self, axis: int) -> Features:
        return Patches() if axis == OVER_A_GRID else Items(axis - 1)
