"""index.html: one file that needs no network."""

import re
from collections.abc import Iterator
from importlib import import_module
from itertools import count
from pathlib import Path
from types import ModuleType
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from faithfulness_tests.report import introduction, overview, ranking
from faithfulness_tests.report.agreement import agreement_blocks
from faithfulness_tests.report.blocks import Block, Context, Table, Text, data_uri
from faithfulness_tests.report.error_tables import error_blocks, loss_blocks
from faithfulness_tests.report.figures import FIGURES, gain_figures
from faithfulness_tests.report.findings import FOLDERS, Document, Row, part_of, pooled, sources
from faithfulness_tests.report.measurements import Measurements
from faithfulness_tests.report.references import references
from faithfulness_tests.report.score_changes import in_words
from faithfulness_tests.report.viewer import viewer
from faithfulness_tests.statistics.words import shown

IN_THE_TASKS_UNIT = ("accuracy_margin", "unchanged", "deletion_margin")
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
    built_in = [name for name, row in document["study"]["variants"].items() if row["type"] != "own"]
    unused = () if document["study"]["scale"] == "paper" else ("encoder_weights",)
    settings = [[name, str(value)] for name, value in context.settings.items() if name not in unused]
    loader = FileSystemLoader(Path(__file__).with_name("templates"))
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["shown"] = shown
    environment.globals.update(
        data_uri=data_uri, next_number=count().__next__, symbols=overview.SYMBOLS, numbers=NUMBERS
    )
    environment.globals["anchor"] = lambda criterion, variant: f"{criterion}-{names.index(variant)}"
    return environment.get_template(template).render(
        document=document,
        headline=introduction.headline(document),
        findings=introduction.findings_in_words(document),
        limits=introduction.limits(document),
        explained=overview.explained(document),
        without_verdict=overview.without_verdict(document),
        rankings=[
            Table(f"ranking-{number}", sentences, list(map(str.capitalize, ranking.COLUMNS)), rows)
            for number, (sentences, rows) in enumerate(ranking.tables(document), 1)
        ],
        sample_scores=Table(
            "sample-scores", "", ranking.SAMPLE_COLUMNS, [list(row.values()) for row in ranking.sample_rows(document)]
        ),
        setting=overview.setting(document),
        caveats=overview.caveats(document),
        stale=overview.stale_entries(document),
        grid=grid,
        grids_beside=overview.grids_beside(document),
        weakest=_weakest(document),
        verdicts=_verdict_table(grid, beside),
        criteria={
            name: _criterion(context, name, grid.cells | beside.cells, names)
            | {"blocks": list(figures.get(name, gain_figures)(context, name))}
            for name in criteria
        },
        chapters={key: (title, made) for key, (title, blocks) in chapters.items() if (made := list(blocks))},
        viewer=viewer(context),
        picture_faults=[FOLDERS.sub("…/", fault) for fault in measurements.illustrations["faults"]],
        legend=own.LEGEND if own and built_in else "",
        in_words={name: own.built_in_words(name) for name in built_in} if own else {},
        small=getattr(others, "BUILT_IN", ()) if document["study"]["scale"] == "quick" else (),
        about_beside=others.about(context) if others else "",
        references=references(document),
        sources=sources(document).values(),
        settings=Table("settings", "Settings", ["Setting", "Value"], settings, True),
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
                "explainer": next((f["explainer"] for f in own), None),
                "model": next((f["model"] for f in own), None),
                "by_removal": variant in context.document["study"]["by_removal"],
                "cell": cells[variant, name],
                "comparisons": next((f["comparisons"] for f in own if f["fold"] is None), []),
                "layer": next((f["details"]["layer"] for f in own if "layer" in f["details"]), None),
                "folds": [finding for finding in own if finding["fold"] is not None],
            }
        )
    claim = context.document["study"]["claims"][name]
    rule = re.sub(r"`(\w+)`", lambda found: _setting(context, found[1]), claim["rule"])
    if context.settings["rule"] == "published" and claim["published"]:
        rule = "This study decides by the published rule: significance tests on the fold means, across all variants."
    return claim | {
        "heading": overview.heading(context.document, name),
        "rule": rule,
        "evidence": evidence,
        "question": claim["title"].partition(": ")[2].capitalize(),
        "table": _evidence_table(name, findings),
    }


def _evidence_table(criterion: str, findings: list[Row]) -> Table:
    """A row per comparison, with its own outcome. A criterion that compares nothing has its findings' numbers."""
    places = [[f["variant"], "pooled" if f["fold"] is None else str(f["fold"])] for f in findings]
    if any(finding["comparisons"] for finding in findings):
        columns = ["Against", "Mask", "Outcome", *NUMBERS.values()]
        rows = [
            [*place, r["control"], r["mask"], r["verdict"] if r["decides"] else "reported", *map(r.get, NUMBERS)]
            for place, finding in zip(places, findings, strict=True)
            for r in finding["comparisons"]
        ]
    else:
        keys = list({key: 0 for f in findings for key, value in f["details"].items() if isinstance(value, int | float)})
        keys = [key for key in keys if key != "least_share_of_trainings"]
        columns = ["Verdict", *(key.replace("_", " ").capitalize() for key in keys)]
        rows = [[*place, f["verdict"], *map(f["details"].get, keys)] for place, f in zip(places, findings, strict=True)]
    return Table(f"{criterion}-evidence", "", ["Variant", "Fold", *columns], rows)


def _setting(context: Context, name: str) -> str:
    """A rule names its settings, and a reader wants their values."""
    value = context.settings.get(name)
    if value is None and name in IN_THE_TASKS_UNIT:
        return "5% of the task's own scale, which is the trivial guess's error or the outputs' spread"
    if not isinstance(value, int | float):
        return name
    return f"{value:g}{context.words['unit'] if name in IN_THE_TASKS_UNIT else ''}"


def _weakest(document: Document) -> dict[tuple[str, str], Row]:
    """The comparison that a pooled verdict hangs on: the lowest among those that share the verdict."""
    result = {}
    for finding in (each for each in pooled(document) if each["criterion"] != "divergence"):
        deciding = [row for row in finding["comparisons"] if row["decides"] and row["low"] is not None]
        if rows := [row for row in deciding if row["verdict"] == finding["verdict"]]:
            result[finding["variant"], finding["criterion"]] = min(rows, key=lambda row: row["gain"])
    return result


def _verdict_table(*grids: overview.Grid) -> Table:
    rows = [[*pair, cell.status, cell.folds_remark, cell.reason] for grid in grids for pair, cell in grid.cells.items()]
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
    yield from (Text(f"The deletion score of {in_words(row)}.") for row in changes.get("scores", ()))
    keys = ("variant", "criterion", "control", "mask", "before", "now")
    if rows := [[*(row[key] for key in keys), row["now"] - row["before"]] for row in changes["gains"]]:
        yield Table("changed-gains", "Changed gains", [*map(str.capitalize, keys), "Change"], rows, folded=True)
