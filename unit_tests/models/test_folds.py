import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from faithfulness_tests.data.folds import cut_folds
from faithfulness_tests.problems import BadInput
from tcc_models.data.groups import SAME_LIGHT, linked_groups


def assign_folds(groups, illuminants, folds, seed):
    return cut_folds(linked_groups([[group] for group in groups], illuminants), folds, seed)


@given(
    st.lists(st.tuples(st.integers(0, 40), st.integers(1, 40), st.sampled_from([1, 0.3, 255])), max_size=40),
    st.integers(0, 9),
)
def test_no_group_or_illuminant_lies_in_two_folds(rows, seed):
    rows += [(100 + k, 100 + k, 1) for k in range(4)]
    groups, lights, scales = (np.array(column) for column in zip(*rows, strict=True))
    illuminants = np.stack([lights, np.full(len(rows), 20), np.full(len(rows), 10)], axis=1) * scales[:, None]
    folds = assign_folds(groups.astype(str), illuminants, 4, seed)
    assert set(folds) == {0, 1, 2, 3}
    for shared in (groups, lights):
        assert all(len(set(folds[shared == value])) == 1 for value in shared)


def test_the_real_tcc_labels_split_evenly_without_leaking(shared):
    table = pd.read_csv(shared / "tcc_labels" / "illuminants.csv")
    table["fold"] = assign_folds(table.index.astype(str), table[["r", "g", "b"]].to_numpy(), 4, 0)
    assert table.groupby(["r", "g", "b"])["fold"].nunique().max() == 1
    assert table["fold"].value_counts().tolist() == [150] * 4


def test_too_few_groups():
    with pytest.raises(BadInput, match=r"2 independent group.*at least 4"):
        assign_folds(list("aabb"), np.eye(4, 3) + 1, 4, 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "released"),
    [(0, "0231132001210222030113201313332023113200"), (1, "0132231000322311010223130321312013223100")],
)
def test_the_folds_are_those_that_ae7e843_cut(seed, released):
    groups = [str(k * k % 23) if k % 3 else f"own {k}" for k in range(40)]
    folds = assign_folds(groups, np.array([[1 + k % 31, 20, 10] for k in range(40)]), 4, seed)
    assert "".join(map(str, folds)) == released


@given(st.integers(0, 1000))
def test_lights_are_linked_as_by_comparing_every_pair(seed):
    lights = 1 + np.random.default_rng(seed).uniform(0, 15 * SAME_LIGHT, (60, 3))
    unit = lights / np.linalg.norm(lights, axis=1, keepdims=True)
    assert (
        linked_groups([[]] * 60, lights).tolist() == connected_components(cdist(unit, unit) <= SAME_LIGHT)[1].tolist()
    )


def test_many_samples_under_few_lights_take_little_memory():
    rng = np.random.default_rng(0)
    lights = np.tile(rng.uniform(0.5, 1, (6, 3)), (1000, 1)) + rng.uniform(0, 1e-7, (6000, 3))
    tracemalloc.start()
    folds = assign_folds(range(6000), lights, 3, 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (np.bincount(folds).tolist(), peak < 10e6) == ([2000] * 3, True)
