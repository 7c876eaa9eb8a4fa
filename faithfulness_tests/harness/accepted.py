"""The accepted file: variant and criterion pairs that are known not to pass, and don't block the gate."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from faithfulness_tests.harness.options import CRITERIA
from tcc_models.problems import BadInput, require_known

FORMAT = 1
FIELDS = ("variant", "criterion", "reason")
Accepted = dict[tuple[str, str], str]


def read_accepted(path: Path) -> Accepted:
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise BadInput(f"The accepted file {path} can't be read as UTF-8 TOML: {error}") from error
    for key in document:
        require_known(f"key in {path}", key, ("format", "accepted"))
    if document.get("format", FORMAT) != FORMAT:
        raise BadInput(f"The accepted file {path} has format {document['format']!r}. This release reads {FORMAT}.")
    entries = document.get("accepted", [])
    accepted = {}
    for number, entry in enumerate(entries if isinstance(entries, list) else [None], 1):
        if not isinstance(entry, dict) or not all(isinstance(entry.get(f), str) and entry[f].strip() for f in FIELDS):
            raise BadInput(f"{path}, entry {number}: each [[accepted]] needs a variant, a criterion and a reason.")
        for key in entry:  # a `fold` would look like a limit, and be none
            require_known(f"key in {path}, entry {number},", key, FIELDS)
        require_known(f"criterion in {path}, entry {number},", entry["criterion"], CRITERIA)
        accepted[entry["variant"], entry["criterion"]] = entry["reason"]
    return accepted


def as_entries(accepted: Accepted) -> list[dict[str, str]]:
    return [dict(zip(FIELDS, (*pair, reason), strict=True)) for pair, reason in sorted(accepted.items())]


def write_accepted(path: Path, accepted: Accepted) -> None:
    tables = [f"\n[[accepted]]\n{tomli_w.dumps(entry)}" for entry in as_entries(accepted)]
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(path.name + ".partial")
    draft.write_text(f"format = {FORMAT}\n{''.join(tables)}", "utf-8")
    draft.replace(path)


def updated(accepted: Accepted, findings: list[dict[str, Any]], folds: int) -> Accepted:
    """Add the pairs that block, and drop those that ran whole and no longer do. Existing reasons are kept."""
    result = dict(accepted)
    for pair, group in _by_pair(findings).items():
        if blocking := [finding for finding in group if finding["blocks"]]:
            result.setdefault(pair, min(blocking, key=lambda finding: finding["fold"] is not None)["reason"])
        elif len(group) > folds:
            result.pop(pair, None)
    return result


def review(
    entries: list[dict[str, str]], findings: list[dict[str, Any]], study: Mapping[str, Any]
) -> list[dict[str, str]]:
    """Each entry with its status: "needed", "now passes", "not needed", "not run" or "matches nothing"."""
    groups = _by_pair(findings)

    def status(variant: str, criterion: str) -> str:
        group = groups.get((variant, criterion), [])
        pooled = [finding["verdict"] for finding in group if finding["fold"] is None]
        if any(finding["blocks"] for finding in group):
            return "needed"
        if pooled:
            return "now passes" if pooled == ["pass"] else "not needed"
        known = variant in (*study["variants"], *study["digit_variants"])
        return "not run" if group or (known and criterion in study["criteria"]) else "matches nothing"

    return [entry | {"status": status(entry["variant"], entry["criterion"])} for entry in entries]


def _by_pair(findings: list[dict[str, Any]]) -> dict[tuple[str, str], list[dict[str, Any]]]:
    groups: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for finding in findings:
        groups.setdefault((finding["variant"], finding["criterion"]), []).append(finding)
    return groups
