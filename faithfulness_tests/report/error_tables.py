"""The error statistics of a run, in the tables and bar charts of Rizzo et al."""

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


def error_blocks(context: Context) -> Iterator[Block]:
    folds: dict[tuple[str, str], list[Row]] = {}
    for row in context.document["errors"]:
        if row["fold"] is not None:
            folds.setdefault((row["variant"], row["condition"]), []).append(row)

    def spread(key: tuple[str, str]) -> list[float]:
        means = [row["mean"] for row in folds[key]]
        return [float(np.mean(means)), float(np.std(means, ddof=1)) if len(means) > 1 else 0.0]

    def table(name: str, caption: str, keys: list[tuple[str, str]], folded: bool) -> Table:
        columns = STATISTICS | ({"accuracy": "Accuracy"} if any("accuracy" in folds[key][0] for key in keys) else {})
        rows = [
            [
                key[0],
                "" if key in GUESSES else condition_in_words(key[1]),
                spread(key)[0],
                spread(key)[1] if folds[key][1:] else None,
            ]
            + [float(np.mean([row[each] for row in folds[key]])) if each in folds[key][0] else None for each in columns]
            for key in dict.fromkeys([*(key for key in GUESSES if key in folds), *keys])
        ]
        return Table(name, caption, ["Variant", "Masks", "Mean", "SD of folds", *columns.values()], rows, folded)

    if not folds:
        return
    caption = f"{context.with_unit(context.words['error']).capitalize()}, averaged over folds"
    baseline, shown = context.document["study"]["baseline"], {name for name, _ in folds}
    meanings = {
        baseline: "is the baseline, which has no saliency",
        "constant-guess": "gives one answer to every input",
        "grey-world": "takes the mean colour of the frames for the light's",
    }
    terms = "SD is the standard deviation. The trimean is the mean of the quartiles, with the median counted twice."
    yield Text(" ".join([*(f"“{name}” {meaning}." for name, meaning in meanings.items() if name in shown), terms]))
    on = f"{context.document['data']['measured']:,} {context.words['sample']}s"
    yield table("errors", caption, [key for key in folds if key[1] == "learned"], False)
    for better, worse, caption in CHARTS:
        names = [name for name, condition in folds if condition == better and (name, worse) in folds]
        if names:
            series = {condition_in_words(own): [spread((name, own)) for name in names] for own in (better, worse)}
            axis = f"{context.with_unit('mean error')} ± SD of folds"
            yield context.figure(f"{better}-{worse}", caption, on, "rows.bars", names=names, series=series, axis=axis)
    twins = [key for key in folds if key[1].startswith("twin")]
    if any(key[1] == "random" for key in folds):
        caption = f"Learned masks against the controls: {context.with_unit(context.words['error'])}"
        yield table(
            "controls", caption, [key for key in folds if key not in twins and (key[0], "random") in folds], True
        )
    if twins:
        yield table(
            "twins", f"The twins, which see no context: {context.with_unit(context.words['error'])}", twins, True
        )


def loss_blocks(context: Context) -> Iterator[Block]:
    curves: dict[str, dict[str, list[list[float]]]] = {}
    for row in context.document["losses"]:
        curves.setdefault(row["variant"], {}).setdefault(row["model"], []).append(row["losses"])
    panels = [
        {
            "title": variant,
            "series": {
                condition_in_words(model): [list(range(1, len(folds[0]) + 1)), np.mean(folds, axis=0).round(3).tolist()]
                for model, folds in models.items()
            },
        }
        for variant, models in curves.items()
    ]
    if panels:
        caption = "Training loss, averaged over folds. findings.json has each fold's."
        data, folds = context.document["data"], context.document["folds"]
        counts = [len(fold["train"]) if "train" in fold else data["samples"] - len(fold["indices"]) for fold in folds]
        on = f"{round(np.mean(counts)):,} training {data['sample']}s per fold"
        yield context.figure(
            "losses", caption, on, "panels.curves", True, panels=panels, x="epoch", y="loss", markers=False
        )
