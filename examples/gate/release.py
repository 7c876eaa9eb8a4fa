"""A new checkpoint against the released one. Neither is trained by the suite."""

from functools import partial

import torch
from model import MyNet

from faithfulness_tests import Study, Variant


def loaded(path: str) -> MyNet:
    model = MyNet()
    model.load_state_dict(torch.load(path))
    return model


study = Study(
    variants=[Variant("new", partial(loaded, "new.pt"), {"spatial": "head.attention"}, pretrained=True)],
    baseline=Variant("released", partial(loaded, "released.pt"), pretrained=True),
    criteria=["accuracy", "wp1", "placement", "deletion"],
)
