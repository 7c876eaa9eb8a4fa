"""The pooled verdicts by explanation and criterion, and what each explanation is called."""

from dataclasses import dataclass, replace

from faithfulness_tests.criteria.standings import OF_EXPLAINERS, STANDINGS, of_explainer, of_sites
from faithfulness_tests.findings.document import Document, Row, part_of, pooled

LEADING = ("accuracy", "wp1", "placement", "wp2", "divergence", "lda_alignment", "lda_digits")
MOST_COLUMNS = 6  # of verdicts, that fit a page or a terminal; no grid has both LDA criteria
SYMBOLS = {"pass": "✓", "fail": "✗", "inconclusive": "?", "skipped": "–", "error": "!", "missing": "!", "can tell": "·"}


@dataclass(frozen=True)
class Cell:
    # A verdict; "can tell" for a pass that doesn't count; "error"; "missing"; or "folds only" without the pooled test.
    status: str
    reason: str
    accepted: bool
    failed_folds: int  # a fold can fail, and block the gate, under a pooled verdict that doesn't
    only_informs: bool = False

    @property
    def symbol(self) -> str:
        return SYMBOLS.get(self.status, "·")

    @property
    def folds_remark(self) -> str:
        plural = "s" if self.failed_folds > 1 else ""
        if self.only_informs:
            return "only informs" if self.status in ("fail", "inconclusive") else ""
        return f"{self.failed_folds} fold{plural} failed" if self.failed_folds and self.status != "fail" else ""

    @property
    def remark(self) -> str:
        return ", ".join(filter(None, [self.folds_remark, "accepted" if self.accepted else ""]))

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
    first = [name for name in (*LEADING, *OF_EXPLAINERS) if name in criteria]
    return first + sorted(criteria - set(first))


def verdict_grid(document: Document, beside: bool = False) -> Grid:
    """Variants and explainers by criteria."""
    names = part_of(document, beside)["explanations"]
    groups: dict[tuple[str, str], list[Row]] = {}
    for row in (*document["findings"], *document["missing"]):
        if row["variant"] in names and row["criterion"]:
            groups.setdefault((row["variant"], row["criterion"]), []).append(row)
    rows = [name for name in names if any(variant == name for variant, _ in groups)]
    return Grid(rows, ordered({criterion for _, criterion in groups}), {k: _cell(v) for k, v in groups.items()})


def standings(document: Document) -> dict[str, list[str]]:
    """The main study's explanations, under the keys of STANDINGS. Those under "further" also stand elsewhere."""
    grid, groups = verdict_grid(document), {kind: list[str]() for kind in STANDINGS}
    explainers = {row["variant"] for row in (*document["findings"], *document["missing"]) if row["explainer"]}
    one_output = {row["variant"] for row in pooled(document) if row["details"].get("has_other_class") is False}
    ours = [criterion for criterion, claim in document["study"]["claims"].items() if claim["built_in"]]
    for name in grid.rows:
        status = {criterion: grid.status(name, criterion) for criterion in ours}.get
        if name in explainers:
            groups[of_explainer(status, name not in one_output)].append(name)
        elif pooled(document, "wp1") or status("placement") == "fail":
            groups[of_sites(status)].append(name)
        else:
            groups["unjudged"].append(name)
        named = OF_EXPLAINERS if name in explainers else LEADING
        if any(grid.status(name, each) == "fail" for each in grid.columns if each not in named or each not in ours):
            groups["further"].append(name)
    return {kind: names for kind, names in groups.items() if names}


def one_attention(document: Document) -> dict[str, str]:
    """From a model whose site is its attention to its `attention` explainer, where both were judged."""
    rows, variants = verdict_grid(document).rows, document["study"]["variants"]
    attending = [name for name, row in variants.items() if any("attention" in "".join(s) for s in row["sites"].items())]
    return {name: f"{name}/attention" for name in attending if name in rows and f"{name}/attention" in rows}


def called(document: Document) -> dict[str, str]:
    """What each of the main study's explanations is called."""
    groups = standings(document)
    return {name: STANDINGS[kind].called for kind, names in groups.items() if kind != "further" for name in names}


def _cell(rows: list[Row]) -> Cell:
    blocking = [row for row in rows if row.get("blocks")]
    accepted = bool(blocking) and all(row["accepted"] for row in blocking)
    failed = sum(row["fold"] is not None for row in blocking)
    if lost := sorted((row for row in rows if "verdict" not in row), key=lambda row: not row["error"]):
        return Cell("error" if lost[0]["error"] else "missing", lost[0]["reason"], False, failed)
    whole = next((row for row in rows if row["fold"] is None), {"verdict": "folds only", "reason": "Not pooled."})
    status = "can tell" if whole["verdict"] == "pass" and not whole["counts"] else whole["verdict"]
    return Cell(status, whole["reason"], accepted, failed, bool(whole.get("only_informs")))
