import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tcc_models.data.folds import assign_folds
from tcc_models.problems import BadInput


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
