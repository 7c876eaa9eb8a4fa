"""The features of a task that names none."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from faithfulness_tests.data.inputs import candidates_in
from faithfulness_tests.data.samples import Samples
from faithfulness_tests.features.features import OVER_A_GRID, Cut, Features, has_tie, suggested
from faithfulness_tests.features.items import Items
from faithfulness_tests.features.patches import FramePatches

FEWEST = 4  # features, in most samples


class Unstated(Features):
    """Cuts the largest input: into patches under a map over a grid, and else into the items that the map lies along."""

    def require_fit(self, samples: Samples, index: int, inputs: Any) -> None:
        """Nothing is refused here. Only the scoring of an explainer's map needs features, so `doubt_about` stops it."""

    def along(self, axis: int) -> Features:
        return FramePatches() if axis == OVER_A_GRID else Items(axis - 1)

    def axis(self, inputs: Any) -> int:
        return OVER_A_GRID if self.values(inputs).ndim == 4 else 1


def doubt_about(cuts: Sequence[Cut], counts: np.ndarray) -> str | None:
    """Says why the guessed features are doubtful, if they are. `counts` has how many samples each cut stands for."""
    if not cuts[0].values.is_floating_point():  # deletion has a message of its own for tokens
        return None
    if any(has_tie(cut.inputs) for cut in cuts):
        why = "two inputs tie for the largest"
    elif len({_position(cut.values, cut.inputs) for cut in cuts}) > 1:
        why = "the largest input differs between samples"
    elif counts[[cut.count < FEWEST for cut in cuts]].sum() > counts.sum() / 2:
        why = f"cutting {list(cuts[0].values.shape)} along its first axis gives only {cuts[0].count} feature(s)"
    else:
        return None
    return f"The task names no features, and {why}. Name them, as in features={suggested(cuts[0].inputs)}."


def _position(values: Tensor, inputs: Any) -> int:
    return [tensor.numel() for tensor in candidates_in(inputs)].index(values.numel())
