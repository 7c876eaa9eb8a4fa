"""The analysis of Rizzo et al.: their statistics of errors, and their rule, on fold means across all variants."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from faithfulness_tests.statistics.records import Outcome, listed
from faithfulness_tests.statistics.units import Folds, Units

# Variant → condition → each fold's mean error. A variant that crashed has None, and still counts in the family.
Table = Mapping[str, Mapping[str, Sequence[float]] | None]
Rows = dict[str, dict[str, Any]]
PublishedRule = Callable[[Table, float], dict[str, Rows]]  # from α, to each variant's tests
CELLS = ("random", "twin_own", "twin_guided")


def fold_means(folds: Folds) -> dict[str, list[float]]:
    return {name: Units.of(folds).fold_means(Outcome(folds, name).error) for name in listed(folds, "error")}


def t_tests(table: Table, candidate: str, control: str, alpha: float) -> Rows:
    """Run Student's t-test per variant, with Benjamini–Hochberg over the family, and give Cohen's d."""
    from scipy.stats import ttest_ind_from_stats
    from statsmodels.stats.multitest import multipletests

    rows = {name: _effect(cells[candidate], cells[control]) for name, cells in table.items() if cells}
    for name, row in rows.items():
        cells = table[name] or {}
        statistics: list[float] = []
        for condition in (candidate, control):
            errors = np.array(cells[condition])
            statistics += [errors.mean(), errors.std(ddof=1), len(errors)]
        row["p"] = 1.0 if row["d"] is None else float(ttest_ind_from_stats(*statistics).pvalue)
    family = [rows[name]["p"] if name in rows else 1.0 for name in table]
    adjusted = multipletests(family, method="fdr_bh")[1]
    return {name: _decided(rows[name], p, alpha) for name, p in zip(table, adjusted, strict=True) if name in rows}


def tukey(table: Table, control: str, alpha: float) -> Rows:
    """Run Tukey's HSD over every variant's three cells, for `twin_guided` against `control`.

    statsmodels would work out all 351 pairs of 27 cells, which takes seconds; nine of them are needed.
    """
    from scipy.stats import studentized_range

    present = {name: cells for name, cells in table.items() if cells}
    samples = np.array([cells[cell] for cells in present.values() for cell in CELLS])
    count, folds = samples.shape
    standard_error = math.sqrt(samples.var(axis=1, ddof=1).mean() / folds)
    rows = {}
    for name, cells in present.items():
        row = _effect(cells["twin_guided"], cells[control])
        q = abs(row["difference"]) / standard_error if standard_error else 0.0
        p = studentized_range.sf(q, len(CELLS) * len(table), count * (folds - 1))
        rows[name] = _decided(row, p, alpha)
    return rows


def anova(table: Table, factors: Mapping[str, tuple[str, str]]) -> list[dict[str, Any]]:
    """Test the main effects of dimension, type and weights. `factors` gives each variant's dimension and type."""
    import pandas as pd
    from statsmodels.formula.api import ols
    from statsmodels.stats.anova import anova_lm

    rows: list[tuple[str, str, str, float]] = []
    for name, cells in table.items():
        if not cells:
            continue
        for cell in CELLS:
            rows += [(*factors[name], cell, error) for error in cells[cell]]
    frame = pd.DataFrame(rows, columns=["dimension", "type", "weights", "error"])
    kept: list[str] = []
    for factor in ("weights", "dimension", "type"):
        # One level, or levels that only repeat another factor's, leave nothing to estimate.
        design = pd.get_dummies(frame[[*kept, factor]], drop_first=True).assign(intercept=1).to_numpy(float)
        if frame[factor].nunique() > 1 and np.linalg.matrix_rank(design) == design.shape[1]:
            kept.append(factor)
    if not frame["error"].var():
        return []
    result = anova_lm(ols(f"error ~ {' + '.join(kept)}", frame).fit(), typ=2)
    columns = {"sum_sq": "sum_of_squares", "df": "df", "F": "F", "PR(>F)": "p"}
    effects: list[dict[str, Any]] = []
    for term, row in result.iterrows():
        numbers = {ours: _finite(row[theirs]) for theirs, ours in columns.items()}
        effects.append({"factor": str(term).lower()} | numbers)
    return effects


def published_wp1(table: Table, alpha: float) -> dict[str, Rows]:
    return {name: {"learned against random": row} for name, row in t_tests(table, "learned", "random", alpha).items()}


def published_wp2(table: Table, alpha: float) -> dict[str, Rows]:
    over_own_twin = tukey(table, "twin_own", alpha)
    over_random = tukey(table, "random", alpha)
    return {
        name: {"guided against own twin": over_own_twin[name], "guided twin against random": over_random[name]}
        for name in over_own_twin
    }


RULES: dict[str, PublishedRule] = {"wp1": published_wp1, "wp2": published_wp2}


def analysis(table: Table, factors: Mapping[str, tuple[str, str]] | None, alpha: float) -> dict[str, Any]:
    """Run the whole analysis, for the report. Without `factors`, the twins were not trained and WP2 is left out."""
    wp1_rows = t_tests(table, "learned", "random", alpha)
    verdicts = {name: {"wp1": "pass" if row["passes"] else "fail"} for name, row in wp1_rows.items()}
    if factors is None:
        return {"verdicts": verdicts, "wp1": wp1_rows}
    over_own_twin = tukey(table, "twin_own", alpha)
    over_random = tukey(table, "random", alpha)
    for name in over_own_twin:
        wp2_verdict = "pass" if over_own_twin[name]["passes"] and over_random[name]["passes"] else "fail"
        verdicts[name]["wp2"] = wp2_verdict if wp1_rows[name]["passes"] else "skipped"
    tests = {"wp1": wp1_rows, "tukey_own": over_own_twin, "tukey_random": over_random}
    return {"verdicts": verdicts, **tests, "anova": anova(table, factors)}


def _effect(candidate: Sequence[float], control: Sequence[float]) -> dict[str, Any]:
    difference = float(np.mean(control) - np.mean(candidate))
    spread = math.sqrt((np.var(candidate, ddof=1) + np.var(control, ddof=1)) / 2)
    means = {"candidate_mean": float(np.mean(candidate)), "control_mean": float(np.mean(control))}
    return means | {"difference": difference, "d": difference / spread if spread else None}


def _decided(row: dict[str, Any], p: float, alpha: float) -> dict[str, Any]:
    return row | {"adjusted_p": float(p), "passes": bool(p < alpha and row["difference"] > 0)}


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def error_statistics(errors: ArrayLike) -> dict[str, float]:
    ordered = np.sort(np.asarray(errors, dtype=np.float64))
    count = len(ordered)
    lower, median, upper, percentile_95 = np.percentile(ordered, [25, 50, 75, 95])
    statistics = {
        "mean": ordered.mean(),
        "median": median,
        "trimean": (lower + 2 * median + upper) / 4,
        "best_25": ordered[: max(1, count // 4)].mean(),
        "worst_25": ordered[-max(1, count // 4) :].mean(),
        "worst_5": ordered[-max(1, count // 20) :].mean(),
        "percentile_95": percentile_95,
    }
    return {name: float(value) for name, value in statistics.items()}
