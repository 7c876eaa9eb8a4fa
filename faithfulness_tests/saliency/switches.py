"""For a method that works by removal, where a feature can't be blanked in place: a switch for each feature."""

import numpy as np
import torch
from torch import Tensor, nn

from faithfulness_tests.features.columns import Columns
from faithfulness_tests.features.features import Cut
from faithfulness_tests.saliency.classifiers import Bound
from faithfulness_tests.saliency.removals import Runnable, outputs_without


class OverSwitches(nn.Module):
    """From [N, features], in which 0 removes one, to the scores of one sample. Each distinct row runs once."""

    def __init__(self, bound: Bound, model: Runnable) -> None:
        super().__init__()
        self.bound, self.model, self.found = bound, model, dict[bytes, Tensor]()
        self.all_on = torch.ones(1, bound.cut.count, device=model.split.device)
        self.cut = Cut(Columns(), bound.cut.samples, None, self.all_on)

    def forward(self, switches: Tensor) -> Tensor:
        rows = list(switches.detach().cpu().numpy() < 0.5)
        for row in (row for row in rows if row.tobytes() not in self.found):
            [self.found[row.tobytes()]] = outputs_without(self.model, [(self.bound.cut, [np.flatnonzero(row)])])
            self.bound.lasting.passes += 1
        return self.bound.scores(torch.cat([self.found[row.tobytes()] for row in rows]))
