"""The pooled verdicts by explanation and criterion, and what each explanation is called."""

from dataclasses import dataclass, replace

from faithfulness_tests.criteria.standings import (
    FAITHFUL,
    NOT_OF_MODEL,
    OF_EXPLAINERS,
    STANDINGS,
    of_explainer,
    of_sites,
)
from faithfulness_tests.findings.document import Document, Row, is_opaque, part_of, pooled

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
        if self.only_informs:
            return "only informs" if self.status in ("fail", "inconclusive") else ""
        if not self.failed_folds or self.status == "fail":
            return ""
        plural = "s" if self.failed_folds > 1 else ""
        return f"{self.failed_folds} fold{plural} failed"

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
        """Cut the grid so narrow that no verdict is out of sight. The two papers' criteria come first."""
        leading = sum(name in LEADING for name in self.columns) if len(self.columns) > MOST_COLUMNS else 0
        groups = [self.columns[:leading]]
        for start in range(leading, len(self.columns), MOST_COLUMNS):
            groups.append(self.columns[start : start + MOST_COLUMNS])
        return [replace(self, columns=group) for group in groups if group]


def ordered(criteria: set[str]) -> list[str]:
    first = [name for name in (*LEADING, *OF_EXPLAINERS) if name in criteria]
    return first + sorted(criteria - set(first))


def verdict_grid(document: Document, beside: bool = False) -> Grid:
    """Make the grid with a row for each variant or explainer, and a column for each criterion."""
    return _grid(document, part_of(document, beside)["explanations"], of_model=False)


def model_grid(document: Document) -> Grid:
    """Make the grid of the criteria that judge each model itself."""
    return _grid(document, list(document["study"]["variants"]), of_model=True)


def _grid(document: Document, names: list[str], of_model: bool) -> Grid:
    claims = document["study"]["claims"]
    groups: dict[tuple[str, str], list[Row]] = {}
    for row in (*document["findings"], *document["missing"]):
        if row["variant"] in names and row["criterion"] and claims[row["criterion"]]["of_model"] == of_model:
            groups.setdefault((row["variant"], row["criterion"]), []).append(row)
    rows = [name for name in names if any(variant == name for variant, _ in groups)]
    columns = ordered({criterion for _, criterion in groups})
    cells = {pair: _cell(tests) for pair, tests in groups.items()}
    return Grid(rows, columns, cells)


def standings(document: Document) -> dict[str, list[str]]:
    """Group the main study's explanations under the keys of STANDINGS. Those under "further" also stand elsewhere."""
    grid = verdict_grid(document)
    groups: dict[str, list[str]] = {kind: [] for kind in STANDINGS}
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
        if any(grid.status(name, criterion) == "fail" for criterion in further_criteria(document, name)):
            groups["further"].append(name)
    return {kind: names for kind, names in groups.items() if names}


def further_criteria(document: Document, name: str) -> list[str]:
    """List the criteria that don't name an explanation. Where it lies says nothing of whether it is faithful."""
    naming = LEADING if name in document["study"]["variants"] else OF_EXPLAINERS
    apart = (*naming, "agreement")
    return [criterion for criterion in ordered(set(document["study"]["claims"])) if criterion not in apart]


def one_attention(document: Document) -> dict[str, str]:
    """Map each model whose site is its attention to its `attention` explainer, where both were judged."""
    judged = verdict_grid(document).rows
    explainers = {}
    for name, variant in document["study"]["variants"].items():
        attends = any("attention" in site + place for site, place in variant["sites"].items())
        explainer = f"{name}/attention"
        if attends and name in judged and explainer in judged:
            explainers[name] = explainer
    return explainers


def called(document: Document) -> dict[str, str]:
    """Say what each of the main study's explanations is called."""
    labels = {}
    for kind, names in standings(document).items():
        if kind != "further":
            for name in names:
                labels[name] = STANDINGS[kind].called
    return labels


def with_best_word(document: Document) -> list[str]:
    """List the explanations that are faithful, or that mark what matters in a model for which no more can be shown."""
    grid = verdict_grid(document)
    models = {row["variant"]: row["model"] for row in document["findings"]}
    names = []
    for name, words in called(document).items():
        passes_all = all(grid.status(name, criterion) in (None, "pass", "skipped") for criterion in OF_EXPLAINERS)
        if words == FAITHFUL or (words == NOT_OF_MODEL and passes_all and is_opaque(document, models[name])):
            names.append(name)
    return names


def _cell(rows: list[Row]) -> Cell:
    blocking = [row for row in rows if row.get("blocks")]
    accepted = bool(blocking) and all(row["accepted"] for row in blocking)
    failed_folds = sum(row["fold"] is not None for row in blocking)
    lost = [row for row in rows if "verdict" not in row]
    errors = [row for row in lost if row["error"]]
    if errors:
        return Cell("error", errors[0]["reason"], False, failed_folds)
    if lost:
        return Cell("missing", lost[0]["reason"], False, failed_folds)
    pooled_row = next((row for row in rows if row["fold"] is None), None)
    if pooled_row is None:
        return Cell("folds only", "Not pooled.", accepted, failed_folds)
    status = pooled_row["verdict"]
    if status == "pass" and not pooled_row["counts"]:
        status = "can tell"
    return Cell(status, pooled_row["reason"], accepted, failed_folds, bool(pooled_row.get("only_informs")))
