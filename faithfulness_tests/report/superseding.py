"""After a run that never got to judge, the report of an earlier run must not stand in for it."""

import json
import os
from pathlib import Path

NOTICE = "A later run stopped before it judged anything, so what is here belongs to an earlier one."
UNFINISHED = (
    '<!doctype html><html lang="en"><meta charset="utf-8"><title>Incomplete run</title>'
    "<h1>Incomplete run</h1><p>The run has not finished, or stopped before it could write this report.</p></html>"
)


def supersede(folder: Path) -> None:
    """The findings are kept, as they may be the only copy of those that the next run compares with."""
    try:
        document = json.loads((folder / "findings.json").read_bytes())
    except (OSError, ValueError):
        return
    if isinstance(document, dict) and document.get("complete"):
        document |= {"complete": False, "troubles": [NOTICE]}
        replace_file(folder / "findings.json", json.dumps(document, ensure_ascii=False, indent=1) + "\n")
        replace_file(folder / "summary.md", f"## Saliency faithfulness\n\n> **Incomplete run:** {NOTICE}\n")
        replace_file(folder / "index.html", UNFINISHED)


def replace_file(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_text(text, "utf-8")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
