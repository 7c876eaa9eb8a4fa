"""Removing each feature alone."""

import numpy as np
from torch import Tensor

from faithfulness_tests.features.features import Cut
from faithfulness_tests.saliency.methods import explainer
from faithfulness_tests.saliency.removals import Runnable, falls, outputs_for, without_each_feature


@explainer("occlusion", 1, reads="inputs", cost=4)
def occlusion(model: Runnable, cuts: list[Cut], classes: Tensor) -> list[np.ndarray]:
    """How far the evidence for each sample's class falls without each feature."""
    intact = outputs_for(model, [cut.inputs for cut in cuts], len(cuts))
    rows = zip(without_each_feature(model, cuts, intact), intact, classes.tolist(), strict=True)
    return [falls(model.task.target, *row) for row in rows]
