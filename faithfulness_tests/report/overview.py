"""The run at a glance: the verdict tables, the conclusion and the caveats. Shared by all three outputs."""

from dataclasses import dataclass, replace

from faithfulness_tests.report.findings import Document, Row, pooled
from tcc_models.problems import listing

LEADING = ("accuracy", "wp1", "wp2", "divergence", "lda_alignment", "lda_digits")
MOST_COLUMNS = 6  # of verdicts, that fit a page or a terminal
SYMBOLS = {"pass": "✓", "fail": "✗", "inconclusive": "?", "skipped": "–", "error": "!", "missing": "!"}


@dataclass(frozen=True)
class Cell:
    status: str  # a verdict, "error", "missing", or "folds only" if the pooled test was not selected
    reason: str
    accepted: bool
    failed_folds: int  # a fold can fail, and block the gate, under a pooled verdict that doesn't

    @property
    def symbol(self) -> str:
        return SYMBOLS.get(self.status, "·")

    @property
    def remark(self) -> str:
        plural = "s" * (self.failed_folds > 1)
        folds = [f"{self.failed_folds} fold{plural} failed"] if self.failed_folds and self.status != "fail" else []
        return ", ".join(folds + ["accepted"] * self.accepted)

    def __str__(self) -> str:
        return f"{self.status} ({self.remark})" if self.remark else self.status


@dataclass(frozen=True)
class Grid:
    rows: list[str]
    columns: list[str]
    cells: dict[tuple[str, str], Cell]

    def status(self, row: str, column: str) -> str | None:
        return self.cells[row, column].status if (row, column) in self.cells else None

    def parts(self) -> list["Grid"]:
        """Narrow enough that no verdict is out of sight: the two papers' criteria first, and then the others."""
        leading = sum(name in LEADING for name in self.columns) if len(self.columns) > MOST_COLUMNS else 0
        groups = [self.columns[k : k + MOST_COLUMNS] for k in range(leading, len(self.columns), MOST_COLUMNS)]
        return [replace(self, columns=group) for group in (self.columns[:leading], *groups) if group]


def ordered(criteria: set[str]) -> list[str]:
    return [name for name in LEADING if name in criteria] + sorted(criteria - set(LEADING))


def verdict_grid(document: Document, digits: bool = False) -> Grid:
    """Variants by criteria."""
    names = document["study"]["digit_variants" if digits else "variants"]
    groups: dict[tuple[str, str], list[Row]] = {}
    for row in (*document["findings"], *document["missing"]):
        if row["variant"] in names and row["criterion"]:
            groups.setdefault((row["variant"], row["criterion"]), []).append(row)
    rows = [name for name in names if any(variant == name for variant, _ in groups)]
    return Grid(rows, ordered({criterion for _, criterion in groups}), {k: _cell(v) for k, v in groups.items()})


def digit_grids(document: Document) -> dict[str, Grid]:
    """For each criterion, methods by networks."""
    whole = verdict_grid(document, digits=True)
    networks, methods = ([*dict.fromkeys(name.rpartition("/")[part] for name in whole.rows)] for part in (0, 2))
    return {
        criterion: Grid(
            methods,
            networks,
            {
                (v.rpartition("/")[2], v.rpartition("/")[0]): cell
                for (v, c), cell in whole.cells.items()
                if c == criterion
            },
        )
        for criterion in whole.columns
    }


def conclusion(document: Document) -> str:
    if not document["complete"] and not pooled(document):
        return "The run is incomplete, and reached no verdict."
    grid = verdict_grid(document)
    further = [criterion for criterion in grid.columns if criterion not in LEADING]
    failing = [name for name in grid.rows if any(grid.status(name, criterion) == "fail" for criterion in further)]
    reservation = f" At least one further criterion fails for {listing(failing, limit=12)}." if failing else ""
    return _by_wp1_and_wp2(document, grid) + reservation


def _by_wp1_and_wp2(document: Document, grid: Grid) -> str:
    if not pooled(document, "wp1"):
        verdicts = [finding["verdict"] for finding in pooled(document) or document["findings"]]
        return f"{verdicts.count('pass')} of {len(verdicts)} verdicts are passes. The pooled WP1 test was not run."
    groups: dict[str, list[str]] = {}
    for name in grid.rows:
        first, second = grid.status(name, "wp1"), grid.status(name, "wp2")
        kind = ("both" if second == "pass" else "first") if first == "pass" else "fail" if first == "fail" else "open"
        groups.setdefault(kind, []).append(name)
    names = {kind: listing(members, limit=12) for kind, members in groups.items()}
    sentences = []
    if "wp2" in grid.columns:
        count = f"{len(groups.get('both', ()))} of {len(grid.rows)}"
        sentences.append(f"Faithful by both WP1 and WP2: {names.get('both', 'none')} ({count}).")
    phrases = {
        "first": "Saliency is used (WP1)" + ", but not shown to carry context" * ("wp2" in grid.columns),
        "fail": "Unfaithful, as WP1 fails",
        "open": "Undecided",
    }
    return " ".join(sentences + [f"{phrase}: {names[kind]}." for kind, phrase in phrases.items() if kind in names])


def setting(document: Document) -> str:
    """The data and the scale, which every output names."""
    study, data, digits = document["study"], document["data"], document["digit_data"]
    sources = [f"{data['title']} ({data['sequences']:,} sequences)"] if data else []
    sources += [f"{digits['title']} ({digits['digits']:,} digits)"] if digits else []
    return (
        f"Study {study['name']}, {study['scale']} scale, {study['rule']} rule, {study['folds']} folds, seed "
        f"{study['seed']}. Data: {'; '.join(sources)}."
    )


def caveats(document: Document) -> list[tuple[str, str]]:
    """What a reader must know before trusting the table, each with a short heading."""
    notes, missing, variants = [], document["missing"], document["study"]["variants"]
    if not document["complete"]:
        lacking = f"{len(missing)} of {document['selection']['tests']} tests have no finding." if missing else ""
        notes.append(("Incomplete run", " ".join([*document["troubles"], lacking]).strip()))
    notes += [("Error", reason) for reason in _first_errors(missing)]
    if document["selection"]["partial"]:
        notes.append(("Partial selection", "This shows a part of the study: only some tests were selected."))
    if document["data"] and document["data"]["simulated"]:
        notes.append(("Simulated data", document["data"]["notes"][-1]))
    shown = verdict_grid(document).rows
    if elsewhere := [name for name in shown if variants[name]["checkpoint"]]:
        text = f"{listing(elsewhere)}: trained elsewhere. The suite can't know that the test data was held out."
        notes.append(("Checkpoints", text))
    if count := sum(entry["status"] == "needed" for entry in document["accepted"]):
        notes.append(("Accepted", f"{count} known non-pass(es) don't block the gate. They are still not passes."))
    if document["changes"]:
        notes += [("Comparison", warning) for warning in document["changes"]["warnings"]]
    return notes


def stale_entries(document: Document) -> dict[str, list[str]]:
    """Accepted entries that can be removed, by why."""
    headings = {"now passes": "Accepted, but now passing", "matches nothing": "Accepted, but matching nothing"}
    found = {
        heading: [f"{e['variant']} {e['criterion']}" for e in document["accepted"] if e["status"] == status]
        for status, heading in headings.items()
    }
    return {heading: entries for heading, entries in found.items() if entries}


def _cell(rows: list[Row]) -> Cell:
    accepted = any(row.get("accepted") for row in rows)
    failed = sum(row.get("verdict") == "fail" and row["fold"] is not None for row in rows)
    if lost := sorted((row for row in rows if "verdict" not in row), key=lambda row: not row["error"]):
        return Cell("error" if lost[0]["error"] else "missing", lost[0]["reason"], False, failed)
    whole = next((row for row in rows if row["fold"] is None), {"verdict": "folds only", "reason": "Not pooled."})
    return Cell(whole["verdict"], whole["reason"], accepted, failed)


def _first_errors(missing: list[Row]) -> list[str]:
    first: dict[str, str] = {}
    for row in missing:
        if row["error"]:
            first.setdefault(row["variant"], row["reason"])
    return list(dict.fromkeys(first.values()))
