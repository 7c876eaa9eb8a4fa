"""These chapters show a run's error statistics, in the tables and bar charts of Rizzo et al."""

from collections.abc import Iterator

import numpy as np

from faithfulness_tests.findings.document import Row
from faithfulness_tests.report.blocks import Block, Context, Table, Text
from faithfulness_tests.words import condition_in_words

STATISTICS = {
    "median": "Median", "trimean": "Trimean", "best_25": "Best 25%", "worst_25": "Worst 25%", "worst_5": "Worst 5%",
    "percentile_95": "95th pct.",
}  # fmt: skip
GUESSES = [("constant-guess", "learned"), ("grey-world", "learned")]
CHARTS = (
    ("learned", "random", "WP1: learned against random masks"),
    ("twin_guided", "twin_own", "WP2: the twin with the model's masks, against its own"),
    ("twin_guided", "random", "WP2: the twin with the model's masks, against the model with random masks"),
)
_FoldErrors = dict[tuple[str, str], list[Row]]  # each fold's row of errors, by variant and condition


def error_blocks(context: Context) -> Iterator[Block]:
    folds: _FoldErrors = {}
    for row in context.document["errors"]:
        if row["fold"] is not None:
            folds.setdefault((row["variant"], row["condition"]), []).append(row)
    if not folds:
        return
    error = context.with_unit(context.words["error"])
    yield _terms(context, folds)
    learned = [(name, condition) for name, condition in folds if condition == "learned"]
    yield _table("errors", f"{error.capitalize()}, averaged over folds", folds, learned, folded=False)
    yield from _charts(context, folds)
    twins = [(name, condition) for name, condition in folds if condition.startswith("twin")]
    if any(condition == "random" for _, condition in folds):
        controlled = [key for key in folds if key not in twins and (key[0], "random") in folds]
        yield _table("controls", f"Learned masks against the controls: {error}", folds, controlled, folded=True)
    if twins:
        yield _table("twins", f"The twins, which see no context: {error}", folds, twins, folded=True)


def _terms(context: Context, folds: _FoldErrors) -> Text:
    """Explain the names and statistics that the tables use."""
    shown = {name for name, _ in folds}
    meanings = {
        context.document["study"]["baseline"]: "is the baseline, which has no saliency",
        "constant-guess": "gives one answer to every input",
        "grey-world": "takes the mean colour of the frames for the light's",
    }
    sentences = [f"“{name}” {meaning}." for name, meaning in meanings.items() if name in shown]
    terms = "SD is the standard deviation. The trimean is the mean of the quartiles, with the median counted twice."
    return Text(" ".join([*sentences, terms]))


def _table(name: str, caption: str, folds: _FoldErrors, keys: list[tuple[str, str]], folded: bool) -> Table:
    """The table has a row for each trivial guess, and then one for each variant and condition in `keys`."""
    columns = dict(STATISTICS)
    if any("accuracy" in folds[key][0] for key in keys):
        columns["accuracy"] = "Accuracy"
    guesses = [key for key in GUESSES if key in folds]
    rows = []
    for key in dict.fromkeys([*guesses, *keys]):
        variant, condition = key
        errors = folds[key]
        masks = "" if key in GUESSES else condition_in_words(condition)
        mean, deviation = _mean_and_deviation(errors)
        averages = [_average(errors, statistic) for statistic in columns]
        rows.append([variant, masks, mean, deviation if len(errors) > 1 else None, *averages])
    return Table(name, caption, ["Variant", "Masks", "Mean", "SD of folds", *columns.values()], rows, folded)


def _charts(context: Context, folds: _FoldErrors) -> Iterator[Block]:
    on = f"{context.document['data']['measured']:,} {context.words['sample']}s"
    axis = f"{context.with_unit('mean error')} ± SD of folds"
    for better, worse, caption in CHARTS:
        names = [name for name, condition in folds if condition == better and (name, worse) in folds]
        if not names:
            continue
        series = {}
        for condition in (better, worse):
            series[condition_in_words(condition)] = [_mean_and_deviation(folds[name, condition]) for name in names]
        yield context.figure(f"{better}-{worse}", caption, on, "rows.bars", names=names, series=series, axis=axis)


def _mean_and_deviation(errors: list[Row]) -> list[float]:
    means = [row["mean"] for row in errors]
    deviation = float(np.std(means, ddof=1)) if len(means) > 1 else 0.0
    return [float(np.mean(means)), deviation]


def _average(errors: list[Row], statistic: str) -> float | None:
    if statistic not in errors[0]:
        return None
    return float(np.mean([row[statistic] for row in errors]))


def loss_blocks(context: Context) -> Iterator[Block]:
    curves: dict[str, dict[str, list[list[float]]]] = {}
    for row in context.document["losses"]:
        curves.setdefault(row["variant"], {}).setdefault(row["model"], []).append(row["losses"])
    panels = []
    for variant, models in curves.items():
        series = {condition_in_words(model): _mean_curve(losses) for model, losses in models.items()}
        panels.append({"title": variant, "series": series})
    if not panels:
        return
    caption = "Training loss, averaged over folds. findings.json has each fold's."
    data = context.document["data"]
    folds = context.document["folds"]
    counts = [len(fold["train"]) if "train" in fold else data["samples"] - len(fold["indices"]) for fold in folds]
    on = f"{round(np.mean(counts)):,} training {data['sample']}s per fold"
    yield context.figure(
        "losses", caption, on, "panels.curves", wide=True, panels=panels, x="epoch", y="loss", markers=False
    )


def _mean_curve(losses_by_fold: list[list[float]]) -> list[list[float]]:
    epochs: list[float] = list(range(1, len(losses_by_fold[0]) + 1))
    return [epochs, np.mean(losses_by_fold, axis=0).round(3).tolist()]
