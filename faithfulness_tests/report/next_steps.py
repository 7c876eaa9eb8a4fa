"""These steps say what to do about a red gate, or a loose accepted file."""

import re
import shlex
from collections.abc import Callable, Sequence

from faithfulness_tests.findings.document import Document, Row, pooled
from faithfulness_tests.findings.score_changes import falls
from faithfulness_tests.problems import listing

NEW_FILE = "accepted.toml"
WRITE = "--faithfulness-write-accepted"
Step = tuple[str, str | None]  # a sentence, and the command that follows it


def blocking(document: Document) -> dict[tuple[str, str], Row]:
    """Return the finding that blocks each pair of variant and criterion. The pooled one is preferred to a fold's."""
    blockers: dict[tuple[str, str], Row] = {}
    for row in sorted(document["findings"], key=lambda row: row["fold"] is not None):
        if row["blocks"] and not row["accepted"]:
            blockers.setdefault((row["variant"], row["criterion"]), row)
    return blockers


def next_steps(
    document: Document, command: Sequence[str], accepted_file: str | None, address: Callable[[str], str] = str
) -> list[Step]:
    """`address` says where the reader finds a page of the manual."""
    steps: list[Step] = []
    if any(row["error"] for row in document["missing"]):
        steps.append(("Mend the error above, and run again. An error can't be accepted.", None))
    elif not document["complete"]:
        steps.append(("Run again. Whatever was finished is in the store.", None))
    elif not document["judged"]:
        text = "Read why each test was skipped, with -rs. Or select a criterion that decides, as `wp1` does."
        steps.append((text, None))
    blockers = blocking(document)
    newly_judged = [" ".join(pair) for pair in blockers if _newly_judged(document, *pair)]
    if newly_judged:
        names = listing(newly_judged)
        steps.append(
            (f"{names}: judged only now, because WP1 passes. This is new information, not a regression.", None)
        )

    run = document["run"]
    if not document["complete"] or re.search("write.accepted", run["command"]):
        return steps
    file = accepted_file or NEW_FILE
    if run.get("from_python"):
        write = f"{run['command'][:-1]}, write_accepted={file!r})"
        option = "accepted"
    else:
        write = shlex.join([*command, f"{WRITE}={file}"])
        option = "--faithfulness-accepted"
    if blockers:
        advice = listing(dict.fromkeys(address(row["advice"]) for row in blockers.values()))
        steps.append((f"Read the usual causes in {advice}", None))
    if blockers or falls(document):
        scores = [f"the score of {row['variant']}" for row in falls(document)]
        names = listing([*map(" ".join, blockers), *scores])
        name_it = "" if accepted_file else f", then name it with {option}={NEW_FILE}"
        text = f"Mend what blocks ({names}), or accept it. To accept, write the file and review it{name_it}:"
        steps.append((text, write))
    elif any(entry["verdict"] is None for entry in document["accepted"]):
        text = "The accepted file has format 1, whose entries accept any verdict, even a later fail. To tighten them:"
        steps.append((text, write))
    return steps


def _newly_judged(document: Document, variant: str, criterion: str) -> bool:
    """Tell whether a fix to WP1 has just un-skipped a test. The comparison shows it, or else WP1's accepted entry."""
    if criterion not in document["study"]["after_wp1"]:
        return False
    if document["changes"]:
        changed = {(row["variant"], row["criterion"]): row["before"] for row in document["changes"]["verdicts"]}
        return changed.get((variant, criterion)) == "skipped"
    entries = {entry["criterion"]: entry for entry in document["accepted"] if entry["variant"] == variant}
    passes = any(row["variant"] == variant and row["verdict"] == "pass" for row in pooled(document, "wp1"))
    return passes and "wp1" in entries and entries["wp1"]["verdict"] != "pass" and criterion not in entries
