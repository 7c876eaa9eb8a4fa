"""Which samples are measured first: from many groups, and without favouring any."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from faithfulness_tests import Columns, Score, Study, Task, Variant, run
from faithfulness_tests.criteria.deletion.scoring import partners_in
from faithfulness_tests.criteria.paired import lead
from faithfulness_tests.data.folds import in_drawn_order
from faithfulness_tests.data.samples import Fold
from faithfulness_tests.settings import Thresholds
from faithfulness_tests.statistics.looks import look_sizes
from faithfulness_tests.statistics.units import Units

WEIGHTS = torch.linspace(1.0, 4.0, 10)


@given(st.lists(st.integers(0, 12), min_size=1, max_size=80), st.integers(0, 9))
def test_any_beginning_takes_an_equal_share_of_every_group(groups, seed):
    groups = np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(groups)
    order = in_drawn_order(groups, seed)
    assert sorted(order) == list(range(len(groups)))
    for count in range(len(groups)):
        taken = np.bincount(groups[order[:count]], minlength=len(sizes))
        assert ((taken - 1) / sizes).max() <= ((taken + 1) / sizes).min()


def test_a_sample_of_a_large_group_is_as_likely_as_any_wherever_it_lies():
    groups = np.repeat(np.arange(41), [1] * 30 + [3] * 10 + [40])
    drawn = np.concatenate([in_drawn_order(groups, seed)[:20] for seed in range(2000)])
    chances = np.bincount(drawn) / 2000
    assert chances == pytest.approx(np.full(100, 0.2), abs=0.04)


def test_samples_without_groups_are_drawn_as_earlier_findings_drew_them():
    """Those findings are compared with new ones sample by sample."""
    turns = np.random.default_rng([7, 1]).permutation(50)
    assert in_drawn_order(np.arange(50), 7).tolist() == np.argsort(turns).tolist()


def test_the_statements_of_a_question_stay_together_and_in_one_look():
    questions = np.arange(240) // 3
    samples = SimpleNamespace(groups=questions // 4, row_of=questions.__getitem__)
    drawn = Fold(samples, 0, 0, np.arange(0), np.arange(240), torch.device("cpu")).drawn
    assert (np.diff(drawn.reshape(-1, 3)) == 1).all()
    assert len(set(samples.groups[drawn[:60]])) == 20
    assert look_sizes(samples.groups[drawn]) == [51, 99, 240]


@pytest.mark.parametrize("count", [2, 3, 6, 13])
def test_another_samples_map_is_from_another_group(count):
    groups = np.arange(12) % count
    partners = partners_in(np.arange(12), groups)
    assert all(groups[one] != groups[other] for one, other in partners.items())


@pytest.mark.parametrize(("groups", "advice"), [(5000, "`samples="), (60, " held-out groups and not 60,")])
def test_further_samples_are_promised_to_decide_only_if_they_bring_further_groups(groups, advice):
    noise = 0.3 * np.random.default_rng(0).normal(size=50)
    units = Units([0], [np.arange(50)], [np.arange(50)], [""], cap="samples", available=10**4, available_groups=groups)
    reason = lead("edges", [noise - noise.mean() + 0.06], [0 * noise], 0.05, units, Thresholds()).reason
    assert advice in reason
    assert ("first measure all" in reason) == (groups == 60)


def judged(folder, sizes, explainer, **settings):
    """The rows of a group are nearly one row. The last column tells those of the first group."""
    generator = torch.Generator().manual_seed(0)
    groups = np.repeat(np.arange(len(sizes)), sizes)
    rows = torch.randn(len(sizes), 10, generator=generator)[groups]
    rows += 0.05 * torch.randn(rows.shape, generator=generator)
    rows[:, -1] = torch.from_numpy(groups == 0) + 0.01 * rows[:, -1]
    model = nn.Linear(10, 1)
    model.weight.data = WEIGHTS[None].clone()
    variant = Variant("m", model, explainers=[("e", explainer)], pretrained=True)
    task = Task(target=Score(), features=Columns(), groups=groups)
    study = Study(task=task, data=[(row, None) for row in rows], variants=[variant], **settings)
    return run(study, store=folder / "store", report=folder / "report", criterion="deletion", no_page=True)


def exact(model, rows, _):
    return rows * model.weight


def test_forty_samples_decide_though_the_groups_have_twenty_each(tmp_path):
    assert judged(tmp_path, [20] * 40, exact, samples=40).verdicts.verdict.tolist() == ["pass"]


def test_a_map_that_is_wrong_on_one_large_group_gets_no_early_pass(tmp_path):
    """One sample from each group would all but miss it, though it is a third of the data."""

    def inverted_on_the_first(model, rows, _):
        return exact(model, rows, _) * torch.where(rows[:, -1:] > 0.5, -1, 1)

    assert judged(tmp_path, [60] + [1] * 120, inverted_on_the_first).verdicts.verdict[0] != "pass"
