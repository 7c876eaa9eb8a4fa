"""findings.json: everything that a run concluded, as plain data."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from faithfulness_tests.findings.changes import changes_since
from faithfulness_tests.findings.measurements import Arrays, Measurements, remembered
from faithfulness_tests.problems import BadInput
from faithfulness_tests.statistics import published
from faithfulness_tests.statistics.published import error_statistics

FORMAT = 1
GUESSES = ("constant-guess", "grey-world")
Document = dict[str, Any]
Row = dict[str, Any]
# The folders of an absolute path, POSIX or Windows.
FOLDERS = re.compile(r"(?<![\w.<:/\\-])(?:/(?:[^\s/'\"<>]+/)+|[A-Za-z]:\\(?:[^\\'\"<>]+\\)+)")


def assemble(
    manifest: dict[str, Any],
    findings: list[Row],
    missing: list[Row],
    troubles: list[str],
    accepted: list[Row],
    run: Row,
    measurements: Measurements | None,
    earlier: Document | None,
) -> Document:
    study = manifest["study"]
    errors, losses = _errors_and_losses(study, measurements) if measurements else ([], [])
    names = names_by_index(manifest["members"])
    document = {
        "format": FORMAT,
        "complete": not missing and not troubles,
        "study": study,
        **manifest["sources"],
        "selection": {key: manifest[key] for key in ("partial", "as_configured")} | {"tests": len(manifest["tests"])},
        "troubles": troubles,
        "missing": [row | {"reason": FOLDERS.sub("…/", row["reason"])} for row in missing],
        "findings": findings,
        "errors": errors,
        "losses": losses,
        "left_out": _left_out(study, measurements, names) if measurements else [],
        "right_answers": _right_answers(study, measurements) if measurements else [],
        "deciding_places": _deciding_places(measurements) if measurements else [],
        "published_rule": _published_rule(study, errors, findings, measurements) if measurements else None,
        "accepted": accepted,
        "run": run,
        **manifest["members"],
    }
    return document | {"changes": changes_since(earlier, document) if earlier else None}


def read_findings(path: Path) -> Document:
    try:
        document = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise BadInput(f"The earlier findings {path} can't be read: {error}") from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise BadInput(f"{path} is not a findings.json of format {FORMAT}.")
    rows = document.get("findings")
    keys = {"criterion", "variant", "fold", "verdict"}
    if not isinstance(rows, list) or not all(isinstance(row, dict) and keys <= row.keys() for row in rows):
        raise BadInput(f"{path}: `findings` must list entries that each have {', '.join(sorted(keys))}.")
    return document


def pooled(document: Document, criterion: str | None = None) -> list[Row]:
    return [row for row in document["findings"] if row["fold"] is None and criterion in (None, row["criterion"])]


def why_not_recommended(document: Document, variant: str) -> str | None:
    """Say why an explanation can't be recommended, even if it has earned the best word."""
    findings = [row for row in pooled(document) if row["variant"] == variant]
    if any("may_ignore_the_model" in row["details"] for row in findings):
        return "no check rules out that it ignores the model"
    models = {row["model"] for row in findings}
    if any(is_opaque(document, model) for model in models) and variant not in document["study"]["built_in_explainers"]:
        return "nothing shows that it looks at this model, whose weights can't be scrambled"
    is_upset = any("hangs_on_the_removal" in row["details"] for row in pooled(document) if row["model"] in models)
    if is_upset and variant in document["study"]["by_removal"]:
        return "it works by a removal that may upset this model, as another map's verdict hangs on it"
    return None


def is_opaque(document: Document, model: str) -> bool:
    """Tell whether a model can only be asked, as a black box or a served one."""
    return bool(document["study"]["variants"].get(model, {}).get("opaque"))


def part_of(document: Document, beside: bool) -> Row:
    return document["study"]["beside"] if beside else document["study"]


def sources(document: Document) -> dict[str, Row]:
    """Return the data sets that the run read, by their keys."""
    return {key: data for key, data in document.items() if key.endswith("data") and data}


def _errors_and_losses(study: Row, measurements: Measurements) -> tuple[list[Row], list[Row]]:
    """An array named `error/<condition>` gives rows of error statistics, and `losses…` a training curve."""
    # These are by variant and condition, then by fold, and then by repeat.
    sample_errors: dict[tuple[str, str], dict[int, dict[int, np.ndarray]]] = {}
    correct: dict[str, dict[int, list[np.ndarray]]] = {}  # by variant, and then by fold
    losses = []
    # A pretrained model beside others has one fold of its own, and so another trivial guess.
    apart = [name for name, row in study["variants"].items() if row["pretrained"] and study["folds"] > 1]
    for variant in dict.fromkeys([study["baseline"], *study["variants"]]):
        for fold, repeat, what, arrays in measurements.each(variant):
            if what == "errors" and "correct" in arrays:
                correct.setdefault(variant, {}).setdefault(fold, []).append(arrays["correct"])
            for name, values in arrays.items():
                kind, _, condition = name.partition("/")
                is_complete_error = kind == "error" and not np.isnan(values).any()
                is_shared_guess = name in GUESSES and variant not in apart
                if is_complete_error or is_shared_guess:
                    key = (variant, condition) if condition else (name, "learned")
                    sample_errors.setdefault(key, {}).setdefault(fold, {})[repeat] = values
                elif kind == "losses" and len(values):
                    row = {"variant": variant, "fold": fold, "repeat": repeat, "model": condition or "model"}
                    losses.append(row | {"losses": values.round(4).tolist()})

    errors = []
    for variant, condition in sorted(sample_errors, key=_guesses_first):
        fold_count = 1 if variant in apart else study["folds"]
        repeat_count = 1 if variant in apart else study["repeats"]
        by_fold = _whole_folds(sample_errors[variant, condition], fold_count, repeat_count)
        for row_fold, values in by_fold.items():
            row = {"variant": variant, "fold": row_fold, "condition": condition} | error_statistics(values)
            if condition == "learned" and variant in correct:
                row["accuracy"] = _accuracy(correct[variant], row_fold)
            errors.append(row)
    return errors, losses


def _guesses_first(key: tuple[str, str]) -> int:
    variant, _ = key
    return GUESSES.index(variant) if variant in GUESSES else len(GUESSES)


def _whole_folds(
    trainings: dict[int, dict[int, np.ndarray]], fold_count: int, repeat_count: int
) -> dict[int | None, np.ndarray]:
    """Join the repeats of each fold that has them all. If every fold does, pool the folds too, under None."""
    by_fold: dict[int | None, np.ndarray] = {}
    for fold, repeats in trainings.items():
        if len(repeats) == repeat_count:
            by_fold[fold] = np.concatenate(list(repeats.values()))
    if len(by_fold) == fold_count:
        by_fold[None] = np.concatenate(list(by_fold.values()))
    return by_fold


def _accuracy(correct: dict[int, list[np.ndarray]], wanted_fold: int | None) -> float:
    """Return the share of right predictions in one fold, or in all of them if `wanted_fold` is None."""
    hits: list[np.ndarray] = []
    for fold, repeats in correct.items():
        if wanted_fold in (None, fold):
            hits += repeats
    return float(np.concatenate(hits).mean())


def names_by_index(document: Document) -> dict[int, str]:
    """Map each sample's place in the data to its name. Samples without names are left out."""
    names: dict[int, str] = {}
    for fold in document.get("folds") or ():
        names.update(zip(fold["indices"], fold.get("names", ()), strict=False))
    return names


def _left_out(study: Row, measurements: Measurements, names: dict[int, str]) -> list[Row]:
    """Count each variant's held-out samples that the target doesn't apply to. Repeats count each time."""

    def by_text(folds: list[Arrays], column: str) -> dict[str, list[str]]:
        samples_by_text: dict[str, list[str]] = {}
        for fold in folds:
            for index, text in sorted(zip(fold["samples"].tolist(), fold.get(column, ()), strict=False)):
                if text:
                    samples_by_text.setdefault(str(text), []).append(names.get(index, str(index)))
        return samples_by_text

    rows = []
    for name in study["variants"]:
        folds = [arrays for arrays in measurements.of(name, "errors") if "applies" in arrays]
        if not folds:
            continue
        applies = np.concatenate([fold["applies"] for fold in folds])
        row = {
            "variant": name,
            "samples": int((~applies).sum()),
            "of": len(applies),
            "reasons": by_text(folds, "why_left_out"),
            "remarks": by_text(folds, "remarks"),
        }
        rows.append(row)
    return rows


def _right_answers(study: Row, measurements: Measurements) -> list[Row]:
    rows = []
    for name in study["variants"]:
        known_marks = []
        for fold in measurements.of(name, "errors"):
            known_marks += [mark for mark in fold.get("is_right", ()) if not np.isnan(mark)]
        if known_marks:
            rows.append({"variant": name, "samples": int(sum(known_marks)), "of": len(known_marks)})
    return rows


def _deciding_places(measurements: Measurements) -> list[Row]:
    """Give a row for each model that was searched. `fault` says why a search failed."""
    rows = []
    for model, outcome in measurements.illustrations.get("searches", {}).items():
        arrays = measurements.stored(outcome.get("key"))
        described = json.loads(str(arrays.get("described", "[]")))
        places = [{key: place[key] for key in ("name", "place", "share", "low", "pairs")} for place in described]
        fault = outcome.get("fault", str(arrays.get("skipped", "")))
        rows.append({"model": model, "places": places, "fault": FOLDERS.sub("…/", fault) or None})
    return rows


def _published_rule(study: Row, errors: list[Row], findings: list[Row], measurements: Measurements) -> Row | None:
    """Apply the published rule only if every variant was measured on every fold: its family is the whole study."""
    table: dict[str, dict[str, list[float]]] = {
        name: {} for name, row in study["variants"].items() if row["sites"] and not row["pretrained"]
    }
    for row in errors:
        if row["variant"] in table and row["fold"] is not None:
            table[row["variant"]].setdefault(row["condition"], []).append(row["mean"])

    def covers(*conditions: str) -> bool:
        for cells in table.values():
            if any(len(cells.get(condition, ())) != study["folds"] for condition in conditions):
                return False
        return True

    if not table or study["folds"] < 2 or not covers("learned", "random"):
        return None
    factors = {name: (variant["dimension"], variant["type"]) for name, variant in study["variants"].items()}
    has_twins = covers(*published.CELLS)
    arguments = (table, factors if has_twins else None, study["settings"]["alpha"])
    analysis = remembered(measurements.store, arguments, lambda: published.analysis(*arguments))
    # The paired rule's verdicts, whichever rule the tests followed.
    paired: dict[str, Row] = {name: {} for name in table}
    for row in findings:
        if row["fold"] is None and row["criterion"] in ("wp1", "wp2") and row["variant"] in paired:
            paired[row["variant"]][row["criterion"]] = row["details"].get("paired", row["verdict"])
    for verdicts in paired.values():
        if "wp2" in verdicts and verdicts.get("wp1") != "pass":
            verdicts["wp2"] = "skipped"
    return analysis | {"paired": paired}
