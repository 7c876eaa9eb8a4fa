"""The accepted file: verdicts that are known, and don't block the gate. Anything worse still does."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w

from faithfulness_tests.harness import accepted_changes
from faithfulness_tests.harness.accepted_changes import Change
from faithfulness_tests.harness.options import CRITERIA
from faithfulness_tests.problems import BadInput, require_known
from faithfulness_tests.report.superseding import replace_file

FORMATS = (1, 2, 3)  # only a file that accepts a change in a score needs the last
TEXT_FIELDS = ("variant", "criterion", "reason")
VERDICTS = ("pass", "inconclusive", "fail")
Finding = dict[str, Any]


@dataclass(frozen=True)
class Entry:
    reason: str
    verdict: str | None = None  # the worst pooled one; format 1 has none, and accepts any
    failed_folds: tuple[int, ...] = ()  # those that may fail under a pooled verdict that doesn't

    def covers(self, verdict: str, fold: int | None) -> bool:
        if self.verdict in (None, "fail"):
            return True
        return verdict == self.verdict if fold is None else fold in self.failed_folds


Accepted = dict[tuple[str, str], Entry]


def _read(path: Path) -> dict[str, Any]:
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except FileNotFoundError as error:
        raise BadInput(
            f"The accepted file {path} does not exist. Correct its name, or create it with "
            f"--faithfulness-write-accepted={path}."
        ) from error
    except (OSError, ValueError) as error:
        raise BadInput(f"The accepted file {path} can't be read as UTF-8 TOML: {error}") from error
    for key in document:
        require_known(f"key in {path}", key, ("format", "accepted", accepted_changes.TABLE))
    version = document.setdefault("format", 1)
    if version not in FORMATS:
        raise BadInput(f"The accepted file {path} has format {version!r}. This release reads 1 to {FORMATS[-1]}.")
    return document


def read_changes(path: Path) -> list[Change]:
    tables = _read(path).get(accepted_changes.TABLE, [])
    numbered = enumerate(tables if isinstance(tables, list) else [{}], 1)
    return [accepted_changes.checked(table, f"{path}, score {number}") for number, table in numbered]


def read_accepted(path: Path) -> Accepted:
    document = _read(path)
    version = document["format"]
    tables = document.get("accepted", [])
    if not isinstance(tables, list):
        tables = [{}]  # An empty entry is refused, with a message that says what one needs.
    accepted: Accepted = {}
    for number, table in enumerate(tables, 1):
        where = f"{path}, entry {number}"
        entry = _entry(table, where, version)
        pair = (table["variant"], table["criterion"])
        if version > 1 and pair in accepted:
            raise BadInput(f"{where}: {table['variant']} {table['criterion']} is listed twice. Keep one.")
        accepted[pair] = entry
    return accepted


def as_entries(accepted: Accepted) -> list[dict[str, Any]]:
    return [
        {
            "variant": variant,
            "criterion": criterion,
            "verdict": entry.verdict,
            "failed_folds": list(entry.failed_folds),
            "reason": entry.reason,
        }
        for (variant, criterion), entry in sorted(accepted.items())
    ]


def write_accepted(path: Path, accepted: Accepted, changes: Sequence[Change] = ()) -> None:
    lines = [f"format = {3 if changes else 2}\n"]
    for entry in as_entries(accepted):
        entry["verdict"] = entry["verdict"] or "fail"
        lines.append("\n[[accepted]]\n")
        lines += [_line(key, value) for key, value in entry.items() if value]
    for change in changes:
        lines.append(f"\n[[{accepted_changes.TABLE}]]\n{tomli_w.dumps(change)}")
    replace_file(path, "".join(lines))


def updated(accepted: Accepted, findings: list[Finding], folds: int) -> Accepted:
    """Accept just what blocks. Existing reasons are kept, and so is what an entry says of tests that didn't run."""
    result = dict(accepted)
    for pair, group in _by_pair(findings).items():
        blocking = [finding for finding in group if finding["blocks"]]
        blocking.sort(key=lambda finding: finding["fold"] is not None)  # The pooled test's reason is preferred.
        reason = blocking[0]["reason"] if blocking else ""
        before = accepted.get(pair) or Entry(reason, "pass")
        by_fold = {finding["fold"]: finding for finding in group}

        if None not in by_fold:
            verdict = before.verdict or "fail"
        elif by_fold[None]["blocks"]:
            verdict = by_fold[None]["verdict"]
        else:
            verdict = "pass"

        failed_folds = []
        for fold in range(folds):
            has_failed = by_fold[fold]["blocks"] if fold in by_fold else before.covers("fail", fold)
            if has_failed:
                failed_folds.append(fold)

        if verdict == "pass" and not failed_folds:
            result.pop(pair, None)
        else:
            result[pair] = Entry(before.reason, verdict, () if verdict == "fail" else tuple(failed_folds))
    return result


def review(entries: list[dict[str, Any]], findings: list[Finding], study: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Give each entry a status: "needed", "exceeded", "now passes", "not needed", "not run" or "matches nothing"."""
    groups = _by_pair(findings)

    def status(variant: str, criterion: str) -> str:
        group = groups.get((variant, criterion), [])
        pooled = [finding["verdict"] for finding in group if finding["fold"] is None]
        if blocking := [finding for finding in group if finding["blocks"]]:
            return "needed" if all(finding["accepted"] for finding in blocking) else "exceeded"
        if pooled:
            return "now passes" if pooled == ["pass"] else "not needed"
        known = variant in (*study["variants"], *study["explanations"], *study["beside"]["explanations"])
        may_run = criterion in study["criteria"] or criterion not in CRITERIA  # a user's file may not be collected
        return "not run" if group or (known and may_run) else "matches nothing"

    return [entry | {"status": status(entry["variant"], entry["criterion"])} for entry in entries]


def _entry(table: Any, where: str, version: int) -> Entry:
    if not isinstance(table, dict) or not all(isinstance(table.get(f), str) and table[f].strip() for f in TEXT_FIELDS):
        raise BadInput(f"{where}: each [[accepted]] needs a variant, a criterion and a reason.")
    for key in table:  # a `fold` would look like a limit, and be none
        require_known(f"key in {where},", key, (*TEXT_FIELDS, "verdict", "failed_folds"))
    if version == 1 and table.keys() == set(TEXT_FIELDS):
        return Entry(table["reason"])
    if "verdict" not in table:
        raise BadInput(f'{where} needs the `verdict` that is accepted: "inconclusive" or "fail".')
    require_known(f"verdict in {where},", table["verdict"], VERDICTS)
    folds = table.get("failed_folds", [])
    if not isinstance(folds, list) or not all(type(fold) is int for fold in folds):
        raise BadInput(f"{where}: `failed_folds` must list fold numbers, like [0, 2].")
    if folds and table["verdict"] == "fail":
        raise BadInput(f'{where}: the verdict "fail" accepts every fold, so `failed_folds` limits nothing. Remove it.')
    return Entry(table["reason"], table["verdict"], tuple(folds))


def _line(key: str, value: str | list[int]) -> str:
    """tomli_w would give each number of a list its own line."""
    return f"{key} = {value}\n" if isinstance(value, list) else tomli_w.dumps({key: value})


def _by_pair(findings: list[Finding]) -> dict[tuple[str, str], list[Finding]]:
    groups: dict[tuple[str, str], list[Finding]] = {}
    for finding in findings:
        groups.setdefault((finding["variant"], finding["criterion"]), []).append(finding)
    return groups
