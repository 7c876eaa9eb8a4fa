"""Each model's explainers by their deletion scores, and every sample's score."""

from typing import Any

import numpy as np

from faithfulness_tests.criteria.standings import STANDINGS, weaker
from faithfulness_tests.findings.document import Document, Row, names_by_index, pooled
from faithfulness_tests.findings.grid import one_attention, standings
from faithfulness_tests.findings.measurements import Measurements
from faithfulness_tests.statistics.intervals import Interval
from faithfulness_tests.statistics.ranks import ranks
from faithfulness_tests.statistics.records import Deletion, listed
from faithfulness_tests.statistics.units import Folds, Units, known, share_under

SAMPLE_COLUMNS = ("model", "explainer", "sample", "index", "score")
SIMPLE, TO_BEAT = "simple/", "the baseline to beat"


def ranking(document: Document, measurements: Measurements) -> list[Row]:
    """Only explainers of one model, whose maps are read in one way, are ranked together."""
    groups: dict[tuple[str, str], dict[str, Folds]] = {}
    findings = {row["variant"]: row for row in pooled(document, "deletion") if "scores" in row["details"]}
    for name, finding in findings.items():
        folds = _folds(measurements, finding, "ranking")
        is_whole = len(folds) == len(_folds(measurements, finding, "deletion")) and all("ranked" in f for f in folds)
        if folds and is_whole and len({str(fold["reading"]) for fold in folds}) == 1:
            groups.setdefault((finding["model"], str(folds[0]["reading"])), {})[name] = folds
    return [row for (_, reading), group in groups.items() for row in _ranked(document, findings, reading, group)]


def _ranked(document: Document, findings: dict[str, Row], reading: str, group: dict[str, Folds]) -> list[Row]:
    """The features' simple maps take part, though they get no verdict."""
    first, shared = next(iter(group.items()))
    alpha, units, model = document["study"]["settings"]["alpha"], Units.of(shared), findings[first]["model"]
    simple = {name.removeprefix(SIMPLE): _column(shared, name) for name in shared[0] if name.startswith(SIMPLE)}
    scores = {name: _column(folds, "ranked") for name, folds in group.items()} | simple
    reference, rows = units.mean(_column(shared, "reference")), []
    for name, rank in ranks(scores, units, alpha).items():
        interval, delta = (
            Interval(scores[name], alpha, units),
            findings.get(name, findings[first])["comparisons"][0]["delta"],
        )
        passes = np.mean([fold["passes"] for fold in group[name]]) if name in group else 0
        rows.append({
            "variant": name, "model": model, "explainer": findings[name]["explainer"] if name in group else name,
            "reading": reading, "rank": rank, "score": interval.gain,
            "low": interval.low if interval.exists else None, "high": interval.high if interval.exists else None,
            "share_of_reference": interval.gain / reference if reference > 0 else None,
            "no_better_than_random": share_under(delta, scores[name], units),
            "passes": None if np.isnan(passes) else float(passes),
            "by_removal": name in document["study"]["by_removal"],
            "samples": sum(len(stratum.values) for stratum in interval.strata),
            "called": _called(document, name) if name in group else TO_BEAT,
        })  # fmt: skip
    return sorted(rows, key=lambda row: (row["rank"], -row["score"]))


def _called(document: Document, name: str) -> str:
    """An attention that is also a site goes by the weaker of its two standings."""
    names = {name, *(site for site, explainer in one_attention(document).items() if explainer == name)}
    kinds = [kind for kind, own in standings(document).items() if kind != "further" and names.intersection(own)]
    return weaker(*(STANDINGS[kind] for kind in kinds)).called


def sample_scores(document: Document, measurements: Measurements) -> list[Row]:
    """For each map, the samples that `deletion` or the ranking measured. Repeats are averaged."""
    found = []
    for finding in (row for row in pooled(document, "deletion") if "scores" in row["details"]):
        folds = _folds(measurements, finding, "deletion")
        more = {_training(f): f["ranked"] for f in _folds(measurements, finding, "ranking") if "ranked" in f}
        for mask in listed(folds, "deletion") if folds else ():
            scores: dict[tuple[int, int], list[float]] = {}
            for fold, own in zip(folds, Deletion(folds, mask).deletion, strict=False):
                own = np.where(np.isnan(own), more.get(_training(fold), own), own)
                for k in np.flatnonzero(~np.isnan(own)):
                    scores.setdefault((int(fold["samples"][k]), int(fold["groups"][k])), []).append(own[k])
            rows = sorted((*key, float(np.mean(own))) for key, own in scores.items())
            columns = dict(zip(("indices", "groups", "scores"), map(list, zip(*rows, strict=True)), strict=False))
            found.append({key: finding[key] for key in ("variant", "model", "explainer")} | {"mask": mask} | columns)
    return found


def sample_rows(document: Document) -> list[Row]:
    """One for each sample and map."""
    names = names_by_index(document)
    return [
        {
            "model": row["model"],
            "explainer": row["explainer"] or row["mask"],
            "sample": names.get(k, k),
            "index": k,
            "score": score,
        }
        for row in document.get("sample_scores", ())
        for k, score in zip(row.get("indices", ()), row.get("scores", ()), strict=True)
    ]


def _folds(measurements: Measurements, finding: Row, what: str) -> Folds:
    """Each training's arrays, with those that say whose they are."""
    known = {(fold, repeat): own for fold, repeat, name, own in measurements.each(finding["model"]) if name == "errors"}
    each = measurements.each(finding["variant"])
    return [{**known[fold, k], **own} for fold, k, name, own in each if name == what and (fold, k) in known]


def _column(folds: Folds, name: str) -> list[Any]:
    return known([fold[name] for fold in folds])


def _training(fold: Any) -> tuple[int, int]:
    return int(fold["fold"]), int(fold["repeat"])
