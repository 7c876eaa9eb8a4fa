import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.multicomp import pairwise_tukeyhsd

from faithfulness_tests.papers.colour_constancy import rizzo
from faithfulness_tests.statistics import published


@pytest.fixture(scope="module")
def rows(shared):
    return pd.read_csv(shared / "published_errors.csv")


@pytest.fixture(scope="module")
def table(rows):
    cells = {}
    for variant, condition, mean, deviation in rows[rows["variant"] != "B"].itertuples(index=False):
        cells.setdefault(variant, {})[condition] = mean + deviation * stats.zscore([0, 1, 2, 4], ddof=1)
    return cells


def passing(tests):
    return {name for name, row in tests.items() if row["passes"]}


def test_the_papers_verdicts(table):
    first = passing(published.tukey(table, "twin_own", 0.05))
    assert passing(published.t_tests(table, "learned", "random", 0.05)) == set(table)
    assert first == {"A-S", "C-S", "CA-S", "C-ST"}
    assert first & passing(published.tukey(table, "random", 0.05)) == {"C-S", "CA-S", "C-ST"}
    assert {name for name, tests in published.published_wp2(table, 0.05).items() if len(passing(tests)) == 2} == set(
        rizzo.PASS_WP2
    )


@pytest.mark.parametrize(
    ("candidate", "control", "family", "expected"),
    [
        ("learned", "random", None, {"A-S": 0.0035, "A-ST": 0.0112, "C-T": 0.0145}),
        ("twin_guided", "twin_own", None, {"C-ST": 0.0442, "A-ST": 0.2276}),
        ("twin_guided", "random", ["A-S", "C-S", "CA-S", "C-ST"], {"C-S": 0.0264}),
    ],
)
def test_the_adjusted_p_values(table, candidate, control, family, expected):
    tests = published.t_tests({name: table[name] for name in family or table}, candidate, control, 0.05)
    assert {name: tests[name]["adjusted_p"] for name in expected} == pytest.approx(expected, abs=5e-5)


def test_a_difference_in_the_wrong_direction_is_no_pass(table):
    row = published.t_tests(table, "twin_guided", "random", 0.05)["A-S"]
    assert row["adjusted_p"] < 0.05
    assert not row["passes"]
    assert row["d"] == pytest.approx((2.74 - 4.10) / np.sqrt((0.06**2 + 0.51**2) / 2))


def test_the_report_quotes_the_paper_correctly(rows):
    for variant, condition, *values in rows.itertuples(index=False):
        assert rizzo.ERRORS[variant][rizzo.CONDITIONS.index(condition)] == tuple(values)


@pytest.fixture
def small():
    rng = np.random.default_rng(0)
    return {name: {cell: rng.normal(k, 1, 4) for k, cell in enumerate(published.CELLS[::-1])} for name in "ab"}


def test_tukey_agrees_with_statsmodels(small):
    labels = [f"{name} {cell}" for name in small for cell in published.CELLS for _ in range(4)]
    result = pairwise_tukeyhsd(
        np.concatenate([cells[cell] for cells in small.values() for cell in published.CELLS]), labels
    )
    pairs = [(result.groupsunique[i], result.groupsunique[j]) for i, j in zip(*np.triu_indices(6, 1), strict=True)]
    expected = result.pvalues[pairs.index(("b random", "b twin_guided"))]
    assert published.tukey(small, "random", 0.05)["b"]["adjusted_p"] == pytest.approx(expected)


def test_anova_drops_factors_of_one_level(small):
    rows = published.anova(small, dict.fromkeys(small, ("spatial", "A")))
    expected = stats.f_oneway(*(np.concatenate([cells[cell] for cells in small.values()]) for cell in published.CELLS))
    assert [row["factor"] for row in rows] == ["weights", "residual"]
    assert (rows[0]["F"], rows[0]["p"]) == pytest.approx(tuple(expected))


def test_a_crashed_variant_still_counts_in_the_family(small):
    alone, beside = (
        published.t_tests({"a": small["a"]} | other, "twin_guided", "random", 0.05) for other in ({}, {"b": None})
    )
    assert beside["a"]["adjusted_p"] == pytest.approx(2 * alone["a"]["adjusted_p"])
