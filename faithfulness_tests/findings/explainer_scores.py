"""Each model's explainers by their deletion scores, and every sample's score."""

from typing import Any

import numpy as np

from faithfulness_tests.criteria.standings import FAITHFUL, NOT_OF_MODEL, STANDINGS, weaker
from faithfulness_tests.findings.document import Document, Row, names_by_index, pooled, why_not_recommended
from faithfulness_tests.findings.grid import one_attention, standings, with_best_word
from faithfulness_tests.findings.measurements import Measurements
from faithfulness_tests.settings import MARGIN_SHARE
from faithfulness_tests.statistics.intervals import Interval
from faithfulness_tests.statistics.ranks import ranks
from faithfulness_tests.statistics.records import Deletion, listed
from faithfulness_tests.statistics.units import Folds, Units, known, mean, share_under
from faithfulness_tests.words import OWN_CITATIONS

SAMPLE_COLUMNS = ("model", "explainer", "sample", "index", "score", "label", "prediction")
SIMPLE = "simple/"
TO_BEAT = "the baseline to beat"
CALLED = {OWN_CITATIONS: "what the answers claim"}


def ranking(document: Document, measurements: Measurements) -> list[Row]:
    """Rank the explainers. Only those of one model, whose maps are read in one way, are ranked together."""
    groups: dict[tuple[str, str], dict[str, Folds]] = {}  # by model and reading, and then by explanation
    findings = {row["variant"]: row for row in _scored_findings(document)}
    for name, finding in findings.items():
        folds = _folds(measurements, finding, "ranking")
        has_every_fold = len(folds) == len(_folds(measurements, finding, "deletion"))
        if not (folds and has_every_fold and all("ranked" in fold for fold in folds)):
            continue
        readings = {str(fold["reading"]) for fold in folds}
        if len(readings) == 1:
            [reading] = readings
            groups.setdefault((finding["model"], reading), {})[name] = folds
    rows: list[Row] = []
    for (_, reading), group in groups.items():
        rows += _ranked(document, findings, reading, group)
    return rows


def _ranked(document: Document, findings: dict[str, Row], reading: str, group: dict[str, Folds]) -> list[Row]:
    """The features' simple maps take part, though they get no verdict."""
    first_name, first_folds = next(iter(group.items()))
    first_finding = findings[first_name]
    alpha = document["study"]["settings"]["alpha"]
    units = Units.of(first_folds)
    referenced = [folds for folds in group.values() if "reference" in folds[0]]
    reference = units.mean(_column(referenced[0], "reference")) if referenced else 0
    scores = {name: _column(folds, "ranked") for name, folds in group.items()}
    for name in first_folds[0]:
        if name.startswith(SIMPLE):
            scores[name.removeprefix(SIMPLE)] = _column(first_folds, name)

    best = max(map(units.mean, scores.values()))
    best_named = with_best_word(document)
    rows = []
    for name, rank in ranks(scores, units, alpha, _least_lead(first_folds, best)).items():
        is_explainer = name in group
        interval = Interval(scores[name], alpha, units)
        delta = findings.get(name, first_finding)["comparisons"][0]["delta"]
        passes = np.mean([fold["passes"] for fold in group[name]]) if is_explainer else 0
        words = _called(document, name) if is_explainer else CALLED.get(name, TO_BEAT)
        row = {
            "variant": name,
            "model": first_finding["model"],
            "explainer": findings[name]["explainer"] if is_explainer else name,
            "reading": reading,
            "rank": rank,
            "score": interval.gain,
            "low": interval.low if interval.exists else None,
            "high": interval.high if interval.exists else None,
            "share_of_reference": interval.gain / reference if reference > 0 else None,
            "no_better_than_random": share_under(delta, scores[name], units),
            "passes": None if np.isnan(passes) else float(passes),
            "by_removal": name in document["study"]["by_removal"],
            "samples": sum(len(stratum.values) for stratum in interval.strata),
            "called": words,
            "has_best_word": name in best_named and words in (FAITHFUL, NOT_OF_MODEL),
            "why_not_recommended": why_not_recommended(document, name),
        }
        rows.append(row)
    return sorted(rows, key=lambda row: (row["rank"], -row["score"]))


def _least_lead(folds: Folds, best_score: float) -> float:
    """This is deletion's δ, with the best score in place of the reference."""
    margin = mean(folds, "margin")
    return margin if folds[0]["margin_is_set"] else min(margin, MARGIN_SHARE * best_score)


def _called(document: Document, name: str) -> str:
    """An attention that is also a site goes by the weaker of its two standings."""
    names = {site for site, explainer in one_attention(document).items() if explainer == name}
    names.add(name)
    kinds = [kind for kind, members in standings(document).items() if kind != "further" and names.intersection(members)]
    return weaker(*(STANDINGS[kind] for kind in kinds)).called


def sample_scores(document: Document, measurements: Measurements) -> list[Row]:
    """List each map's scores on the samples that `deletion` or the ranking measured. Repeats are averaged."""
    rows = []
    for finding in _scored_findings(document):
        folds = _folds(measurements, finding, "deletion")
        if not folds:
            continue
        ranking_folds = _folds(measurements, finding, "ranking")
        ranking_scores = {_training(fold): fold["ranked"] for fold in ranking_folds if "ranked" in fold}
        names = {key: finding[key] for key in ("variant", "model", "explainer")}
        for mask in listed(folds, "deletion"):
            rows.append(names | {"mask": mask} | _score_columns(folds, mask, ranking_scores))
    return rows


def _score_columns(folds: Folds, mask: str, ranking_scores: dict[tuple[int, int], np.ndarray]) -> dict[str, list[Any]]:
    """Return a column for each thing that is known of the scored samples. Without any there are no columns."""
    repeats: dict[tuple[int, int], list[float]] = {}  # by the sample's index and group
    in_words: dict[tuple[int, int], tuple[str, str]] = {}  # the label, and the first repeat's prediction
    for fold, deletion_scores in zip(folds, Deletion(folds, mask).deletion, strict=False):
        # The ranking may have scored samples that `deletion` did not.
        fallback = ranking_scores.get(_training(fold), deletion_scores)
        scores = np.where(np.isnan(deletion_scores), fallback, deletion_scores)
        for position in np.flatnonzero(~np.isnan(scores)):
            sample = (int(fold["samples"][position]), int(fold["groups"][position]))
            repeats.setdefault(sample, []).append(scores[position])
            in_words.setdefault(sample, (str(fold["label"][position]), str(fold["prediction"][position])))
    if not repeats:
        return {}
    samples = sorted(repeats)
    return {
        "indices": [index for index, _ in samples],
        "groups": [group for _, group in samples],
        "scores": [float(np.mean(repeats[sample])) for sample in samples],
        "labels": [in_words[sample][0] for sample in samples],
        "predictions": [in_words[sample][1] for sample in samples],
    }


def sample_rows(document: Document) -> list[Row]:
    """Return a row for each sample and map."""
    names = names_by_index(document)
    rows = []
    for scored_map in document.get("sample_scores", ()):
        columns = [scored_map.get(name, ()) for name in ("indices", "scores", "labels", "predictions")]
        for index, score, label, prediction in zip(*columns, strict=True):
            row = {
                "model": scored_map["model"],
                "explainer": scored_map["explainer"] or scored_map["mask"],
                "sample": names.get(index, index),
                "index": index,
                "score": score,
                "label": label or None,
                "prediction": prediction,
            }
            rows.append(row)
    return rows


def _scored_findings(document: Document) -> list[Row]:
    return [row for row in pooled(document, "deletion") if "scores" in row["details"]]


def _folds(measurements: Measurements, finding: Row, what: str) -> Folds:
    """Return each training's arrays of one measurement, joined with the `errors` arrays that say whose they are."""
    error_arrays = {}
    for fold, repeat, name, arrays in measurements.each(finding["model"]):
        if name == "errors":
            error_arrays[fold, repeat] = arrays
    folds = []
    for fold, repeat, name, arrays in measurements.each(finding["variant"]):
        if name == what and (fold, repeat) in error_arrays:
            folds.append({**error_arrays[fold, repeat], **arrays})
    return folds


def _column(folds: Folds, name: str) -> list[Any]:
    return known([fold[name] for fold in folds])


def _training(fold: Any) -> tuple[int, int]:
    return int(fold["fold"]), int(fold["repeat"])
