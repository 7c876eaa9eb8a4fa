"""What to do about a red gate, or a loose accepted file."""

import re
import shlex
from collections.abc import Sequence

from faithfulness_tests.findings.document import Document, Row, pooled
from faithfulness_tests.findings.score_changes import falls
from faithfulness_tests.problems import listing

NEW_FILE = "accepted.toml"
WRITE = "--faithfulness-write-accepted"
Step = tuple[str, str | None]  # a sentence, and the command that follows it


def blocking(document: Document) -> dict[tuple[str, str], Row]:
    """The finding that blocks each pair of variant and criterion: the pooled one, if that does."""
    found: dict[tuple[str, str], Row] = {}
    for row in sorted(document["findings"], key=lambda row: row["fold"] is not None):
        if row["blocks"] and not row["accepted"]:
            found.setdefault((row["variant"], row["criterion"]), row)
    return found


def next_steps(document: Document, command: Sequence[str], accepted_file: str | None) -> list[Step]:
    steps: list[Step] = []
    if any(row["error"] for row in document["missing"]):
        steps.append(("Mend the error above, and run again. An error can't be accepted.", None))
    elif not document["complete"]:
        steps.append(("Run again. Whatever was finished is in the store.", None))
    elif not document["judged"]:
        steps.append(
            ("Read why each test was skipped, with -rs. Or select a criterion that decides, as `wp1` does.", None)
        )
    if falls(document):
        steps.append(
            ("Find what lowered the score. If that is meant, raise --faithfulness-max-drop for this change.", None)
        )
    pairs = blocking(document)
    if fresh := [" ".join(pair) for pair in pairs if _newly_judged(document, *pair)]:
        text = f"{listing(fresh)}: judged only now, because WP1 passes. This is new information, not a regression."
        steps.append((text, None))
    run, file = document["run"], accepted_file or NEW_FILE
    if not document["complete"] or re.search("write.accepted", run["command"]):
        return steps
    in_python = run.get("from_python")
    write = (
        f"{run['command'][:-1]}, write_accepted={file!r})" if in_python else shlex.join([*command, f"{WRITE}={file}"])
    )
    if pairs:
        name_it = (
            "" if accepted_file else f", then name it with {'' if in_python else '--faithfulness-'}accepted={NEW_FILE}"
        )
        names = listing(map(" ".join, pairs))
        steps.append((f"Read the usual causes in {listing(dict.fromkeys(r['advice'] for r in pairs.values()))}", None))
        steps.append(
            (f"Mend what blocks ({names}), or accept it. To accept, write the file and review it{name_it}:", write)
        )
    elif any(entry["verdict"] is None for entry in document["accepted"]):
        text = "The accepted file has format 1, whose entries accept any verdict, even a later fail. To tighten them:"
        steps.append((text, write))
    return steps


def _newly_judged(document: Document, variant: str, criterion: str) -> bool:
    """Whether a fix to WP1 has just un-skipped it: as the comparison shows, or else WP1's accepted entry."""
    if criterion not in document["study"]["after_wp1"]:
        return False
    if document["changes"]:
        changed = {(row["variant"], row["criterion"]): row["before"] for row in document["changes"]["verdicts"]}
        return changed.get((variant, criterion)) == "skipped"
    entries = {entry["criterion"]: entry for entry in document["accepted"] if entry["variant"] == variant}
    passes = any(row["variant"] == variant and row["verdict"] == "pass" for row in pooled(document, "wp1"))
    return passes and "wp1" in entries and entries["wp1"]["verdict"] != "pass" and criterion not in entries
