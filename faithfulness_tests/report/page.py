"""index.html: one file that needs no network."""

import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from faithfulness_tests.report import overview
from faithfulness_tests.report.agreement import agreement_blocks
from faithfulness_tests.report.blocks import Block, Context, Table, Text, data_uri
from faithfulness_tests.report.error_tables import error_blocks, loss_blocks
from faithfulness_tests.report.figures import FIGURES, gain_figures
from faithfulness_tests.report.findings import Document, Row, part_of, sources
from faithfulness_tests.report.measurements import Measurements
from faithfulness_tests.statistics.words import shown

IN_THE_TASKS_UNIT = ("accuracy_margin", "unchanged")
NUMBERS = {
    "gain": "Gain",
    "low": "Low",
    "high": "High",
    "delta": "δ",
    "candidate_mean": "Candidate",
    "control_mean": "Control",
}


def render(document: Document, measurements: Measurements, template: str = "page.html") -> str:
    context = Context(document, measurements)
    grid, beside = overview.verdict_grid(document), overview.verdict_grid(document, beside=True)
    names = [*document["study"]["explanations"], *document["study"]["beside"]["explanations"]]
    criteria = overview.ordered({*grid.columns, *beside.columns})
    own, others = _tasks_chapters(document, False) if grid.rows else None, _tasks_chapters(document, True)
    figures = FIGURES | getattr(others, "FIGURES", {})
    chapters = {
        "changes": ("Changes since the earlier run", _change_blocks(document)),
        "agreement": ("Where the criteria agree", agreement_blocks(context)),
        "errors": ("Errors", error_blocks(context)),
        **(own.chapters(context) if own else {}),
        "training": ("Training", loss_blocks(context)),
    }
    loader = FileSystemLoader(
        [Path(str(file)).with_name("templates") for file in (__file__, own and own.__file__) if file]
    )
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["shown"] = shown
    environment.globals.update(data_uri=data_uri, symbols=overview.SYMBOLS, numbers=NUMBERS)
    environment.globals["anchor"] = lambda criterion, variant: f"{criterion}-{names.index(variant)}"
    return environment.get_template(template).render(
        document=document,
        conclusion=overview.conclusion(document),
        setting=overview.setting(document),
        caveats=overview.caveats(document),
        stale=overview.stale_entries(document),
        grid=grid,
        grids_beside=overview.grids_beside(document),
        weakest=_weakest(document),
        verdicts=_verdict_table(grid, beside),
        criteria={
            name: _criterion(context, name, grid.cells | beside.cells, names)
            | {"blocks": figures.get(name, gain_figures)(context, name)}
            for name in criteria
        },
        chapters={key: (title, made) for key, (title, blocks) in chapters.items() if (made := list(blocks))},
        viewer=own.viewer(context) if own else {"variants": []},
        legend=getattr(own, "LEGEND", ""),
        sources=sources(document).values(),
        settings=Table(
            "settings", "Settings", ["Setting", "Value"], [[k, str(v)] for k, v in context.settings.items()], True
        ),
    )


def _tasks_chapters(document: Document, beside: bool) -> ModuleType | None:
    task = part_of(document, beside)["task"]
    return import_module(task["chapters"]) if task and task["chapters"] else None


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
                "layer": next((f["details"]["layer"] for f in own if "layer" in f["details"]), None),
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
    claim = context.document["study"]["claims"][name]
    rule = re.sub(r"`(\w+)`", lambda found: _setting(context, found[1]), claim["rule"])
    if context.settings["rule"] == "published" and claim["published"]:
        rule = "This study decides by the published rule: significance tests on the fold means, across all variants."
    return claim | {
        "heading": overview.heading(context.document, name),
        "rule": rule,
        "evidence": evidence,
        "table": table,
    }


def _setting(context: Context, name: str) -> str:
    """A rule names its settings, and a reader wants their values."""
    value = context.settings.get(name)
    if not isinstance(value, int | float):
        return name
    return f"{value:g}{context.words['unit'] if name in IN_THE_TASKS_UNIT else ''}"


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
