"""index.html: one file that needs no network."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from faithfulness_tests.report import overview
from faithfulness_tests.report.agreement import agreement_blocks
from faithfulness_tests.report.blocks import Block, Context, Table, Text, data_uri, shown
from faithfulness_tests.report.error_tables import error_blocks, loss_blocks
from faithfulness_tests.report.findings import Document, Row
from faithfulness_tests.report.measurements import Measurements
from faithfulness_tests.report.sections import section_for
from faithfulness_tests.tasks.colour_constancy.published_tables import published_blocks
from faithfulness_tests.tasks.colour_constancy.viewer import viewer

NUMBERS = {
    "gain": "Gain",
    "low": "Low",
    "high": "High",
    "delta": "δ",
    "candidate_mean": "Candidate",
    "control_mean": "Control",
}


def render(document: Document, measurements: Measurements) -> str:
    context = Context(document, measurements)
    grid, digits = overview.verdict_grid(document), overview.verdict_grid(document, digits=True)
    names = [*document["study"]["variants"], *document["study"]["digit_variants"]]
    criteria = overview.ordered({*grid.columns, *digits.columns})
    chapters = {
        "changes": ("Changes since the earlier run", _change_blocks(document)),
        "agreement": ("Where the criteria agree", agreement_blocks(context)),
        "errors": ("Errors", error_blocks(context)),
        "published": ("The published rule, and the paper", published_blocks(context) if grid.rows else ()),
        "training": ("Training", loss_blocks(context)),
    }
    loader = FileSystemLoader(Path(__file__).with_name("templates"))
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["shown"] = shown
    environment.globals.update(data_uri=data_uri, symbols=overview.SYMBOLS, numbers=NUMBERS)
    environment.globals["anchor"] = lambda criterion, variant: f"{criterion}-{names.index(variant)}"
    return environment.get_template("page.html").render(
        document=document,
        conclusion=overview.conclusion(document),
        setting=overview.setting(document),
        caveats=overview.caveats(document),
        stale=overview.stale_entries(document),
        grid=grid,
        digit_grids=overview.digit_grids(document),
        weakest=_weakest(document),
        verdicts=_verdict_table(grid, digits),
        criteria={name: _criterion(context, name, grid.cells | digits.cells, names) for name in criteria},
        chapters={key: (title, made) for key, (title, blocks) in chapters.items() if (made := list(blocks))},
        viewer=viewer(context),
        settings=Table(
            "settings", "Settings", ["Setting", "Value"], [[k, str(v)] for k, v in context.settings.items()], True
        ),
    )


def _criterion(context: Context, name: str, cells: dict[tuple[str, str], overview.Cell], variants: list[str]) -> Row:
    findings = [finding for finding in context.document["findings"] if finding["criterion"] == name]
    evidence = []
    for variant in (variant for variant in variants if (variant, name) in cells):
        own = [finding for finding in findings if finding["variant"] == variant]
        evidence.append(
            {
                "variant": variant,
                "cell": cells[variant, name],
                "comparisons": next((f["comparisons"] for f in own if f["fold"] is None), []),
                "folds": [finding for finding in own if finding["fold"] is not None],
                "accepted": next((finding["accepted"] for finding in own if finding["accepted"]), None),
            }
        )
    rows = [
        [
            f["variant"],
            "pooled" if f["fold"] is None else str(f["fold"]),
            f["verdict"],
            row.get("control"),
            row.get("mask"),
        ]
        + [row.get(key) for key in NUMBERS]
        for f in findings
        for row in f["comparisons"] or [{}]
    ]
    table = Table(f"{name}-evidence", "", ["Variant", "Fold", "Verdict", "Against", "Mask", *NUMBERS.values()], rows)
    section = section_for(name)
    rule = section.rule.format_map(context.settings)
    if context.settings["rule"] == "published" and name in ("wp1", "wp2"):
        rule = "This study decides by the published rule: significance tests on the fold means, across all variants."
    return {"section": section, "rule": rule, "blocks": section.blocks(context), "evidence": evidence, "table": table}


def _weakest(document: Document) -> dict[tuple[str, str], Row]:
    """The comparison that a pooled verdict hangs on: the lowest among those that share the verdict."""
    result = {}
    for finding in document["findings"]:
        rows = [
            r
            for r in finding["comparisons"]
            if r["decides"] and r["low"] is not None and r["verdict"] == finding["verdict"]
        ]
        if finding["fold"] is None and rows and finding["criterion"] != "divergence":
            result[finding["variant"], finding["criterion"]] = min(rows, key=lambda row: row["gain"])
    return result


def _verdict_table(*grids: overview.Grid) -> Table:
    rows = [[*pair, cell.status, cell.remark, cell.reason] for grid in grids for pair, cell in grid.cells.items()]
    return Table("verdicts", "", ["Variant", "Criterion", "Verdict", "Remark", "Reason"], rows)


def _change_blocks(document: Document) -> Iterator[Block]:
    changes: Any = document["changes"]
    if not changes:
        return
    yield from (Text(f"Warning. {warning}") for warning in changes["warnings"])
    yield Text(f"{len(changes['verdicts'])} pooled verdict(s) and {len(changes['gains'])} gain(s) changed.")
    if rows := [
        [r["variant"], r["criterion"], r["before"] or "not run", r["now"] or "not run"] for r in changes["verdicts"]
    ]:
        yield Table("changed-verdicts", "Changed verdicts", ["Variant", "Criterion", "Before", "Now"], rows)
    if rows := [[r["variant"], r["unit"], r["before"], r["now"], r["now"] - r["before"]] for r in changes["errors"]]:
        yield Table("changed-errors", "Mean errors", ["Model", "Unit", "Before", "Now", "Change"], rows)
    keys = ("variant", "criterion", "control", "mask", "before", "now")
    if rows := [[*(row[key] for key in keys), row["now"] - row["before"]] for row in changes["gains"]]:
        yield Table("changed-gains", "Changed gains", [*map(str.capitalize, keys), "Change"], rows, folded=True)
