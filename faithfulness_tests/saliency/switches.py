"""For a library's method that works by removal, where a feature can't be blanked in place: a switch for each one."""

import torch
from torch import Tensor, nn

from faithfulness_tests.features.columns import Columns
from faithfulness_tests.features.features import Cut
from faithfulness_tests.features.removals import Removals
from faithfulness_tests.saliency.methods import Runner


class OverSwitches(nn.Module):
    """From [N, features], in which 0 removes one, to the scores [N, 1] of a sample whose target is one number."""

    def __init__(self, engine: Runner, sample: Cut) -> None:
        super().__init__()
        self.engine = engine
        self.sample = sample
        self.all_on = torch.ones(1, sample.count, device=engine.split.device)
        self.cut = Cut(Columns(), sample.samples, None, self.all_on)

    def forward(self, switches: Tensor) -> Tensor:
        keep = switches.detach().cpu().numpy() >= 0.5
        [effects] = self.engine.effects([Removals(self.sample, keep)], [0])
        return switches.new_tensor(effects.score)[:, None]
