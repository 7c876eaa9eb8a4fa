import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from faithfulness_tests import ColourConstancy
from faithfulness_tests.papers.colour_constancy.illuminant import angular_error
from faithfulness_tests.statistics.published import error_statistics

colours = arrays(float, 3, elements=st.floats(1e-3, 1))
PUBLISHED = {
    "rcc_net": [2.180, 1.521, 1.661, 0.508, 4.935, 8.956, 6.299],
    "fc4": [3.775, 3.048, 3.199, 1.111, 7.824, 11.909, 9.962],
}


@pytest.mark.parametrize("model", PUBLISHED)
def test_published_error_statistics(shared, model):
    table = pd.read_csv(shared / "tcc_labels" / f"{model}_estimates.csv")
    errors = angular_error(table.filter(like="estimate_"), table.filter(like="true_"))
    assert errors == pytest.approx(table["published_error"].to_numpy(), abs=0.003)
    assert list(error_statistics(errors).values()) == pytest.approx(PUBLISHED[model], abs=0.001)


def test_hand_worked_angles():
    assert angular_error([[1, 0, 0], [1, 1, 0], [-1, 0, 0]], [1, 0, 0]) == pytest.approx([0, 45, 180])
    assert angular_error([1, 1e-9, 0], [1, 0, 0]) == pytest.approx(np.degrees(1e-9))


def test_a_zero_estimate_is_not_perfect():
    assert angular_error([0, 0, 0], [1, 0, 0]) == pytest.approx(54.7356, abs=1e-4)


@given(colours, colours, colours, st.floats(1e-3, 1e3))
def test_the_error_is_a_distance_between_directions(a, b, c, scale):
    assert angular_error(a * scale, b) == pytest.approx(angular_error(b, a), abs=1e-9)
    assert angular_error(a, c) <= angular_error(a, b) + angular_error(b, c) + 1e-9
    loss = ColourConstancy.target.distance(torch.tensor(a[None]).float(), torch.tensor(b[None]).float())
    assert loss.item() == pytest.approx(angular_error(a, b), abs=1e-3)


@given(arrays(float, st.integers(1, 50), elements=st.floats(0, 90)))
def test_statistics_are_ordered(errors):
    found = error_statistics(errors)
    for middle in ("mean", "median", "trimean"):
        assert found["best_25"] - 1e-9 <= found[middle] <= found["worst_25"] + 1e-9 <= found["worst_5"] + 2e-9
