"""The report draws the figures of Li et al."""

import numpy as np

from faithfulness_tests.findings.document import Row
from faithfulness_tests.report.blocks import Block, Context, Text
from faithfulness_tests.report.figures import alignment_figure

BUILT_IN = ("alexnet", "vgg16", "resnet", "densenet")


def _blocks(context: Context, criterion: str) -> list[Block]:
    findings = [finding for finding in context.findings(criterion, beside=True) if "score" in finding["details"]]
    if not findings:
        return []
    by_network: dict[str, dict[str, Row]] = {}
    for finding in findings:
        by_network.setdefault(finding["model"], {})[finding["explainer"]] = finding
    network = max(by_network, key=lambda name: len(by_network[name]))  # the first that has the most methods
    methods = by_network[network]
    method = "grad-cam" if "grad-cam" in methods else next(iter(methods))
    networks = {name: by_method[method] for name, by_method in by_network.items() if method in by_method}
    ranking = _best_first(methods, "score")
    by_margin = _best_first(methods, "margin")
    if context.document["study"]["scale"] == "quick" and network in BUILT_IN:
        network = f"the small {network}"
    return [
        Text(
            f"Measured ranking on {network}, best first: {', '.join(ranking)}. By the excess over the null, "
            f"which a central blob can't raise much: {', '.join(by_margin)}. The paper found Grad-CAM best and "
            "Integrated Gradients worst. The digits are MNIST (LeCun, Cortes and Burges)."
        ),
        _maps(context, "lda-methods", f"The LDA direction beside each method's mean map on {network}", methods),
        _maps(context, "lda-networks", f"The LDA direction beside each network's mean map under {method}", networks),
        _boxes(context, network, {name: methods[name] for name in ranking}),
        *alignment_figure(context, criterion, beside=True),
    ]


def _best_first(findings: dict[str, Row], key: str) -> list[str]:
    return sorted(findings, key=lambda name: -round(findings[name]["details"][key], 5))


def _maps(context: Context, name: str, caption: str, findings: dict[str, Row]) -> Block:
    measured = [context.measurements.of(finding["variant"], "maps") for finding in findings.values()]
    columns = [np.mean([fold["directions"] for fold in measured[0]], axis=0)]
    columns += [np.mean([fold["mean_maps"] for fold in folds], axis=0) for folds in measured]
    tiles = []
    for maps in columns:
        peaks = maps.max(1, keepdims=True).clip(1e-30)
        tiles.append((255 * maps / peaks).round().astype(int).tolist())
    pairs = [f"{first}/{second}" for first, second in measured[0][0]["pairs"]]
    on = context.resting_on(findings.values(), beside=True)
    return context.figure(name, caption, on, "panels.mosaic", True, rows=pairs, columns=["LDA", *findings], tiles=tiles)


def _boxes(context: Context, network: str, findings: dict[str, Row]) -> Block:
    summaries = []
    for finding in findings.values():
        scores = np.concatenate([fold["sample_scores"] for fold in context.measurements.of(finding["variant"], "maps")])
        quantiles = np.percentile(scores, [5, 25, 50, 75, 95]).tolist()
        summary = dict(zip(("whislo", "q1", "med", "q3", "whishi"), quantiles, strict=True))
        summary["mean"] = float(scores.mean())
        summaries.append(summary)
    return context.figure(
        "lda-boxes",
        f"Each held-out digit's score on {network}: quartiles, and the 5th and 95th percentiles",
        context.resting_on(findings.values(), beside=True),
        "rows.boxes",
        names=list(findings),
        summaries=summaries,
        nulls=[finding["details"]["null_mean"] for finding in findings.values()],
        axis="Pearson's r with |LDA direction|",
    )


FIGURES = {"lda_digits": _blocks}


def about(context: Context) -> str:
    networks = (
        "The built-in networks are small ones in the style of AlexNet, VGG16, ResNet and DenseNet, not those themselves"
        if context.document["study"]["scale"] == "quick"
        else "The built-in networks are torchvision's"
    )
    return (
        f"A second study judges explainers of networks that read handwritten digits. {networks}, trained from scratch."
    )
