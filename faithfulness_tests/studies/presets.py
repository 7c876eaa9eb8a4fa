"""The two built-in studies. Adapt one with `dataclasses.replace`."""

from dataclasses import replace

from faithfulness_tests.papers.digits.settings import Digits
from faithfulness_tests.papers.study import Study

QUICK = Study(
    name="quick",
    baseline="B",
    criteria=("accuracy", "wp1", "placement", "wp2", "divergence", "lda_alignment", "lda_digits"),
    digits=Digits(),
)

PAPER = replace(
    QUICK,
    name="paper",
    scale="paper",
    frame_size=512,
    epochs=500,
    batch_size=1,
    learning_rate=3e-5,
    optimizer="rmsprop",
    schedule="constant",
    augment=True,
    precision="auto",
    adversary_sequences=None,
    digits=Digits(per_class=None, epochs=10, batch_size=64, learning_rate=3e-4),
)
