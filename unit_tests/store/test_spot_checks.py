"""What the user's code reads as it runs is in no key. A store must still give what a fresh one would."""

import os

import pytest
import torch
from torch import nn

from faithfulness_tests import Columns, GivenMaps, QuestionAnswering, Score, Study, Task, Variant, run
from faithfulness_tests.models.preflight import require_repeatable
from faithfulness_tests.problems import BadInput
from unit_tests.tasks.test_answering import network, tokenizer

ROWS = torch.randn(30, 8, generator=torch.Generator().manual_seed(0))
WEIGHTS = torch.linspace(-2.0, 3.0, 8)
TASK = Task(target=Score(), features=Columns())


def sign():
    return float(os.environ["PLANTED_SIGN"])


class Linear(nn.Module):
    def __init__(self, reads=False):
        super().__init__()
        self.weight = nn.Parameter(WEIGHTS.clone())
        self.reads = reads

    def forward(self, rows):
        return (rows @ self.weight)[:, None] * (sign() if self.reads else 1)


def flipped_on_most(rows):
    """The first few samples keep their maps, so a look at two would miss the change."""
    return rows * WEIGHTS * torch.where(rows[:, :1] > 1, 1, sign())


def judge(folder, variant, **settings):
    data = [(row, None if variant.pretrained else row @ WEIGHTS) for row in ROWS]
    study = Study(task=TASK, data=data, variants=[variant], **settings)
    return run(study, store=folder / "store", report=folder / "report", criterion="deletion", no_page=True)


@pytest.mark.parametrize(
    ("model", "explainer", "notice"),
    [
        (Linear(reads=True), lambda model, rows, _: rows * model.weight, "The output of m changed"),
        (Linear(), lambda model, rows, _: rows * model.weight * sign(), "The map of m/e changed"),
        (Linear(), GivenMaps(flipped_on_most), ""),
    ],
)
def test_a_pass_is_not_kept_once_what_was_read_has_changed(tmp_path, monkeypatch, capfd, model, explainer, notice):
    variant = Variant("m", model, explainers=[("e", explainer)], pretrained=True)
    outcomes = []
    for value in ("1", "1", "-1", "1"):
        monkeypatch.setenv("PLANTED_SIGN", value)
        results = judge(tmp_path, variant)
        outcomes.append((results.verdicts.verdict[0], results.findings["run"]["measured"] > 0))
    assert outcomes == [("pass", True), ("pass", False), ("fail", True), ("pass", False)]
    assert notice in "".join(capfd.readouterr())


def test_a_model_that_the_suite_trains_is_retrained_and_told_why(tmp_path, monkeypatch, capfd):
    variant = Variant("m", lambda: Linear(reads=True), explainers=["gradient-x-input"])
    trainings = []
    for value in ("1", "1", "-1"):
        monkeypatch.setenv("PLANTED_SIGN", value)
        trainings.append(judge(tmp_path, variant, folds=2, epochs=1).findings["run"]["trained"])
    assert trainings == [2, 0, 2]
    assert "retraining m: its outputs changed, though its code didn't" in "".join(capfd.readouterr())


@pytest.mark.parametrize("odd", [float("nan"), -float("inf")])
def test_an_output_that_is_not_finite_hides_no_change_in_the_others(odd):
    require_repeatable(lambda: torch.tensor([odd, 1.0]))
    passes = iter(torch.tensor([[odd, 1.0], [odd, 2.0]]))
    with pytest.raises(BadInput, match="other outputs each time"):
        require_repeatable(lambda: next(passes))


def test_measuring_fewer_samples_is_not_taken_for_another_model(tmp_path, capfd):
    rows = [{"context": f"It is {n}. So.", "question": "What?", "response": str(n)} for n in range(8)]
    variant = Variant("lm", network("llama"), explainers=["occlusion"], pretrained=True)
    for samples in (8, 3):
        study = Study(task=QuestionAnswering(tokenizer()), data=rows, variants=[variant], samples=samples)
        run(study, store=tmp_path / "store", report=tmp_path / "report", criterion="deletion", no_page=True)
    assert "changed since the last run" not in "".join(capfd.readouterr())
