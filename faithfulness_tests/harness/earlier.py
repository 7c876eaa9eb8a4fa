"""The findings that a run is compared with, even where they are the report's own, which it overwrites."""

from pathlib import Path

from faithfulness_tests.findings.document import Document, read_findings
from faithfulness_tests.findings.score_changes import falls
from faithfulness_tests.harness.options import Options, is_reports_own
from faithfulness_tests.report.superseding import replace_file

KEPT = "compared-with.json"


def earlier_findings(options: Options) -> Document | None:
    """Read the file to compare with. If the run is about to overwrite it, keep a copy beside it."""
    if not options.compare:
        return None
    path = earlier_file(options.compare, options.report)
    earlier = read_findings(path)
    if is_reports_own(path, options.report):
        replace_file(options.report / KEPT, path.read_text("utf-8-sig"))
    return earlier


def earlier_file(named: Path, report: Path) -> Path:
    """Findings whose own comparison blocked, or never ended, are no standard. Or a retry would pass against them."""
    if not is_reports_own(named, report) or not (report / KEPT).is_file():
        return named
    latest = read_findings(named)
    is_unsettled = latest.get("changes") and (not latest["complete"] or falls(latest))
    return report / KEPT if is_unsettled else named
