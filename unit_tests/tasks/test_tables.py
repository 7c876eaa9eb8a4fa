"""Tables as they are, and methods that start from what the features remove to."""

import captum.attr
import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

from faithfulness_tests import Columns, Items, Patches, PredictedClass, Score, Task
from faithfulness_tests.features.removals import without
from faithfulness_tests.problems import BadInput
from unit_tests.tasks.maps import by_feature, deletion, opened, unlabelled

WITH_A_BASELINE = ["shap", "lime", "occlusion", "integrated-gradients"]
WITH_A_BASELINE += [
    (name, getattr(captum.attr, name))
    for name in ("IntegratedGradients", "DeepLift", "DeepLiftShap", "GradientShap", "FeatureAblation", "KernelShap")
]
each_method = pytest.mark.parametrize("method", WITH_A_BASELINE, ids=str)
OF_COLUMNS = Task(target=Score(), features=Columns())


def linear(width):
    torch.manual_seed(0)
    return nn.Sequential(nn.Flatten(), nn.Linear(width, 1))


@each_method
def test_on_a_linear_model_each_gives_the_weight_times_the_distance_from_the_median(tmp_path, method):
    model = linear(4)
    rows = torch.tensor([60.0, 170, 37, 4000]) + torch.tensor([15.0, 10, 0.5, 30]) * torch.randn(7, 4)
    wanted = model[1].weight.detach().numpy()[0] * (rows[1].numpy() - np.median(rows, axis=0))
    mapped = by_feature(opened(tmp_path, OF_COLUMNS, unlabelled(rows), model, method), 1)
    assert mapped == pytest.approx(wanted, rel=0.01, abs=0.01)


@each_method
@pytest.mark.parametrize("own_remove", [False, True])
def test_items_start_from_their_mean_or_from_what_the_task_removes_to(tmp_path, method, own_remove):
    model = linear(8)
    items = 10 + torch.randn(4, 2)
    remove = (lambda inputs, where: inputs.masked_fill(where, 7.0)) if own_remove else None
    task = Task(target=Score(), features=Items(), remove=remove)
    wanted = (model[1].weight.detach().view(4, 2) * (items - (7 if own_remove else items.mean(0)))).sum(1)
    assert by_feature(opened(tmp_path, task, unlabelled([items]), model, method)) == pytest.approx(wanted, abs=0.01)


class Averaging(nn.Linear):
    def forward(self, bags):
        return super().forward(bags.mean(1))


@pytest.mark.parametrize("method", ["shap", "integrated-gradients"])
def test_a_removal_that_would_leave_a_bag_empty_gives_way_to_the_mean(tmp_path, method):
    torch.manual_seed(0)
    model = Averaging(2, 1)
    items = torch.randn(4, 2)
    task = Task(target=Score(), features=Items(), remove=lambda bags, where: bags[:, ~where.flatten()])
    wanted = (items - items.mean(0)) @ model.weight.detach()[0] / 4
    assert by_feature(opened(tmp_path, task, unlabelled([items]), model, method)) == pytest.approx(wanted, abs=1e-5)


def test_a_layers_method_starts_from_the_filling_too(tmp_path):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(1, 1, 2, 2), nn.Flatten(), nn.Linear(4, 1))
    image = 5 + torch.randn(1, 4, 4)
    task = Task(target=Score(), features=Patches(2, 2))
    [batch] = opened(tmp_path, task, unlabelled([image]), model, ("l", captum.attr.LayerIntegratedGradients)).batches()
    change = model(image[None]) - model(image.mean().expand(1, 1, 4, 4))
    assert float(batch.masks["attribution"].values.mean()) * 4 == pytest.approx(change.item(), abs=1e-4)


def test_exact_shapley_values_are_faithful_in_any_units(tmp_path):
    torch.manual_seed(0)
    spread = torch.tensor([15.0, 10, 15, 15, 0.5, 2, 4, 1])
    model = nn.Linear(8, 1)
    model.weight.data = torch.tensor([[3.0, 0.2, 1, 2, 0.3, 0.1, 0.5, 1.5]]) / spread
    rows = torch.tensor([60.0, 170, 80, 120, 37, 98, 140, 5]) + spread * torch.randn(50, 8)
    assert deletion(tmp_path, OF_COLUMNS, unlabelled(rows), model, "shap").verdict == "pass"


class Embedded(nn.Module):
    def __init__(self, sizes):
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(size, 1) for size in sizes)

    def forward(self, codes):
        return sum(table(codes[:, number]) for number, table in enumerate(self.tables))


@pytest.mark.parametrize("method", ["shap", "integrated-gradients", "gradient-x-input"])
def test_each_column_of_codes_may_have_an_embedding_of_its_own(tmp_path, method):
    torch.manual_seed(0)
    model = Embedded([2, 12, 5])
    codes = torch.tensor([[1, 11, 2], [0, 0, 4], [0, 0, 4], [0, 5, 1], [1, 7, 3]])
    commonest = [0, 0, 4]  # the medians are 0, 5 and 3
    wanted = []
    for table, code, typical in zip(model.tables, codes[0], commonest, strict=True):
        wanted.append(table.weight[code].item() - (0 if method == "gradient-x-input" else table.weight[typical].item()))
    assert by_feature(opened(tmp_path, OF_COLUMNS, unlabelled(codes), model, method)) == pytest.approx(wanted, abs=1e-5)


def removed(model, features, index=0):
    """The row that the model gets without those features."""
    [cut] = model.split.cut([index], model.split.load(np.array([index]))[0])
    [inputs] = cut.features.remove(cut, without(cut, np.array(features)).keep, "median")
    return inputs[0].tolist()


@pytest.mark.parametrize("is_standardised", [False, True])
def test_one_hot_columns_are_one_feature_that_becomes_the_commonest(tmp_path, is_standardised):
    island = torch.eye(3)[[0, 1, 1, 2, 2, 0, 1] * 2]  # none has a majority, so each column's median is 0
    rows = torch.cat([torch.tensor([[0.0], [0], [1]] * 5)[:14], island, torch.arange(14.0)[:, None]], 1)
    if is_standardised:
        rows = (rows - rows.mean(0)) / rows.std(0)
    task = Task(target=Score(), features=Columns(["sex", "a", "b", "c", "mass"]))
    model = opened(tmp_path, task, unlabelled(rows), linear(5), "occlusion")
    assert removed(model, [1]) == [rows[0, 0], *rows[1, 1:4], rows[0, 4]]
    [cut] = model.split.cut([0], rows[:1])
    assert task.features.names(cut) == ["sex", "a / b / c", "mass"]
    assert task.features.described(cut).endswith("go together: a / b / c")


def test_named_categories_may_be_codes_or_lack_their_first_column(tmp_path):
    rows = torch.tensor([[1.0, 0, 1], [3, 1, 0], [3, 1, 0], [2, 0, 0], [0, 0, 1], [0.5, 1, 0]])
    task = Task(target=Score(), features=Columns(["code", "b", "c"], categories=["code", ["b", "c"]]))
    model = opened(tmp_path, task, unlabelled(rows), linear(3), "occlusion")
    assert (removed(model, [0]), removed(model, [1])) == ([3, 0, 1], [1, 1, 0])


@pytest.mark.parametrize(
    ("names", "categories", "message"),
    [([], ["a"], "columns' names"), (["age"], ["aeg"], "aeg"), (["a", "b"], ["a", ["a", "b"]], "twice")],
)
def test_wrong_categories_are_named(names, categories, message):
    with pytest.raises(BadInput, match=message):
        Columns(names, categories)


class Imputing(nn.Linear):
    def forward(self, rows):
        return super().forward(rows.nan_to_num(0.0)) + rows.isnan().sum(1, keepdim=True)


def with_a_gap(value=torch.nan):
    torch.manual_seed(0)
    rows = torch.randn(6, 4)
    rows[3, 0] = value
    return rows


@pytest.mark.parametrize("method", ["shap", "integrated-gradients", "gradient-x-input", "smoothgrad"])
def test_a_missing_value_is_removed_to_the_median_of_the_others(tmp_path, method):
    rows = with_a_gap()
    network = Imputing(4, 1)
    model = opened(tmp_path, OF_COLUMNS, unlabelled(rows), network, method)
    median = np.nanmedian(rows[:, 0])
    assert removed(model, [0], 3)[0] == median
    mapped = by_feature(model, 3)
    assert mapped[0] == pytest.approx(1 - network.weight[0, 0].item() * median if method == "shap" else 0, abs=1e-5)
    assert mapped[1:].any()


@pytest.mark.parametrize(
    ("features", "value", "message"),
    [
        (Columns(), torch.nan, "Sample 3 of the data has a missing value"),
        (Columns(), torch.inf, "Sample 3 of the data holds NaN or infinity"),
        (Items(), torch.nan, "Sample 3 of the data holds NaN or infinity"),
    ],
)
def test_a_gap_that_the_model_cannot_take_is_named_before_any_work(tmp_path, features, value, message):
    with pytest.raises(BadInput, match=message):
        opened(tmp_path, Task(target=Score(), features=features), unlabelled(with_a_gap(value)), linear(4), "shap")


def test_smoothgrads_noise_follows_each_columns_range(tmp_path):
    rows = torch.tensor([[0.0, 4000], [1, 5000]])
    network = linear(2)
    seen = []
    network.register_forward_pre_hook(lambda _, given: seen.append(given[0].detach()))
    by_feature(opened(tmp_path, OF_COLUMNS, unlabelled(rows), network, "smoothgrad"))
    assert max(seen, key=len).std(0).tolist() == pytest.approx([0.15, 150], rel=0.3)


class Scaling(nn.Linear):
    def __init__(self, rows):
        super().__init__(rows.shape[1], 3)
        self.register_buffer("mean", rows.nanmean(0))
        self.register_buffer("spread", (rows - self.mean).square().nanmean(0).sqrt())

    def forward(self, rows):
        return super().forward(((rows - self.mean) / self.spread).nan_to_num())


def test_the_penguins_in_their_own_units_with_their_gaps(tmp_path, shared):
    frame = pd.read_csv(shared / "penguins.csv")
    species = torch.tensor(pd.factorize(frame.pop("species"))[0])
    frame = pd.get_dummies(frame, columns=["island", "sex"], dummy_na=True)
    frame = frame.loc[:, frame.nunique() > 1]
    rows = torch.tensor(frame.to_numpy(float), dtype=torch.float32)
    torch.manual_seed(0)
    model = Scaling(rows)
    optimizer = torch.optim.Adam(model.parameters(), 0.1)
    for _ in range(60):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(rows), species).backward()
        optimizer.step()
    task = Task(target=PredictedClass(), features=Columns(frame.columns))
    given = task, list(zip(rows, species, strict=True)), model, "shap"
    [cut] = opened(tmp_path, *given).split.cut([0], rows[:1])
    assert (rows.isnan().any(), cut.count) == (True, 7)
    against_random = deletion(tmp_path, *given).comparisons[0]
    assert against_random.verdict == "pass"


def test_colour_channels_are_not_taken_for_frames(tmp_path):
    clips = unlabelled(torch.rand(2, 3, 8, 4, 4))
    with pytest.raises(BadInput, match=r"Items\(axis=1\) for a clip"):
        opened(tmp_path, Task(target=Score(), features=Items()), clips, linear(384), "occlusion")
    for axis, count in ((0, 3), (1, 8)):
        model = opened(tmp_path, Task(target=Score(), features=Items(axis=axis)), clips, linear(384), "occlusion")
        assert len(by_feature(model)) == count
