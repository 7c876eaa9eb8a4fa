"""The accepted file: verdicts that are known, and don't block the gate. Anything worse still does."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w

from faithfulness_tests.harness.options import CRITERIA
from faithfulness_tests.problems import BadInput, require_known
from faithfulness_tests.report.superseding import replace_file

FORMAT = 2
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


def read_accepted(path: Path) -> Accepted:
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
        require_known(f"key in {path}", key, ("format", "accepted"))
    if (version := document.get("format", 1)) not in (1, FORMAT):
        raise BadInput(f"The accepted file {path} has format {version!r}. This release reads 1 and {FORMAT}.")
    tables, accepted = document.get("accepted", []), {}
    for number, table in enumerate(tables if isinstance(tables, list) else [{}], 1):
        entry = _entry(table, f"{path}, entry {number}", version)
        if version > 1 and (table["variant"], table["criterion"]) in accepted:
            raise BadInput(
                f"{path}, entry {number}: {table['variant']} {table['criterion']} is listed twice. Keep one."
            )
        accepted[table["variant"], table["criterion"]] = entry
    return accepted


def as_entries(accepted: Accepted) -> list[dict[str, Any]]:
    return [
        {"variant": variant, "criterion": criterion, "verdict": entry.verdict}
        | {"failed_folds": list(entry.failed_folds), "reason": entry.reason}
        for (variant, criterion), entry in sorted(accepted.items())
    ]


def write_accepted(path: Path, accepted: Accepted) -> None:
    entries = [entry | {"verdict": entry["verdict"] or "fail"} for entry in as_entries(accepted)]
    tables = [f"\n[[accepted]]\n{''.join(_line(*pair) for pair in entry.items() if pair[1])}" for entry in entries]
    replace_file(path, f"format = {FORMAT}\n{''.join(tables)}")


def updated(accepted: Accepted, findings: list[Finding], folds: int) -> Accepted:
    """Accept just what blocks. Existing reasons are kept, and so is what an entry says of tests that didn't run."""
    result = dict(accepted)
    for pair, group in _by_pair(findings).items():
        blocking = sorted((f for f in group if f["blocks"]), key=lambda finding: finding["fold"] is not None)
        before = accepted.get(pair) or Entry(blocking[0]["reason"] if blocking else "", "pass")
        ran = {finding["fold"]: finding for finding in group}
        verdict = (
            (before.verdict or "fail") if None not in ran else ran[None]["verdict"] if ran[None]["blocks"] else "pass"
        )
        failed = [k for k in range(folds) if (ran[k]["blocks"] if k in ran else before.covers("fail", k))]
        if verdict == "pass" and not failed:
            result.pop(pair, None)
        else:
            result[pair] = Entry(before.reason, verdict, () if verdict == "fail" else tuple(failed))
    return result


def review(entries: list[dict[str, Any]], findings: list[Finding], study: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Each entry with its status: "needed", "exceeded", "now passes", "not needed", "not run" or "matches nothing"."""
    groups = _by_pair(findings)

    def status(variant: str, criterion: str) -> str:
        group = groups.get((variant, criterion), [])
        pooled = [finding["verdict"] for finding in group if finding["fold"] is None]
        if blocking := [finding for finding in group if finding["blocks"]]:
            return "needed" if all(finding["accepted"] for finding in blocking) else "exceeded"
        if pooled:
            return "now passes" if pooled == ["pass"] else "not needed"
        known = variant in (*study["explanations"], *study["beside"]["explanations"])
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
