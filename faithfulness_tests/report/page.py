"""The page, index.html, is one file that needs no network."""

import json
import re
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from itertools import count
from pathlib import Path
from types import ModuleType
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from faithfulness_tests.findings.document import FOLDERS, Document, part_of, sources
from faithfulness_tests.findings.explainer_scores import SAMPLE_COLUMNS, sample_rows
from faithfulness_tests.findings.grid import SYMBOLS, model_grid, ordered, verdict_grid
from faithfulness_tests.findings.measurements import Measurements
from faithfulness_tests.findings.score_changes import in_words, kind_of
from faithfulness_tests.report import (
    bars,
    cards,
    citations,
    introduction,
    leads,
    overview,
    reasons,
    verdict_tables,
)
from faithfulness_tests.report.blocks import Block, Context, Table, Text, data_uri
from faithfulness_tests.report.criteria_compared import agreement_blocks
from faithfulness_tests.report.error_tables import error_blocks, loss_blocks
from faithfulness_tests.report.figures import FIGURES, gain_figures
from faithfulness_tests.report.references import references
from faithfulness_tests.report.terms import with_terms
from faithfulness_tests.report.viewer import viewer
from faithfulness_tests.words import shown


def render(document: Document, measurements: Measurements, template: str = "page.html") -> str:
    context = Context(document, measurements)
    study = document["study"]
    grid = verdict_grid(document)
    grid_beside = verdict_grid(document, beside=True)
    cells = grid.cells | grid_beside.cells

    # A task may name a module that adds to the report.
    main_task = _tasks_chapters(document, beside=False) if grid.rows else None
    task_beside = _tasks_chapters(document, beside=True)
    figures = FIGURES | getattr(task_beside, "FIGURES", {})
    small = getattr(task_beside, "BUILT_IN", ()) if study["scale"] == "quick" else ()
    varying = cards.varying(context, main_task.on_other_seeds(context) if main_task else {})
    built_in = [name for name, variant in study["variants"].items() if variant["type"] != "own"]

    criteria = {}
    for name in ordered({*grid.columns, *grid_beside.columns}):
        section = cards.section(context, name, cells, varying)
        draw = figures.get(name, gain_figures)
        criteria[name] = section | {"blocks": list(draw(context, name))}
    rankings = bars.rankings(document)
    scores = [list(row.values()) for row in sample_rows(document)]
    settings = [[name, str(context.settings[name])] for name in study["applied"]]
    to_use = introduction.to_use(document, varying)

    page = _environment(document).get_template(template)
    return page.render(
        leads=leads.leads(document),
        models=model_grid(document),
        shares=reasons.shares_table(document),
        pairs=reasons.shown_pairs(context),
        citations=citations.section(context),
        agreements=reasons.agreement_in_words(document),
        headline=introduction.headline(document),
        judged=introduction.judged(document),
        findings=introduction.findings_in_words(document),
        advice=" ".join(ranking["advice"] for ranking in rankings) or (to_use if cells else ""),
        limits=introduction.limits(document),
        about_data=main_task.about_data(context) if main_task else "",
        about_pictures=main_task.about_pictures(context) if main_task else "",
        explained=overview.explained(document),
        without_verdict=overview.without_verdict(document, but=grid_beside.rows if grid.rows else ()),
        rankings=rankings,
        sample_scores=Table("sample-scores", "Each sample's deletion score", SAMPLE_COLUMNS, scores),
        setting=overview.setting(document),
        caveats=overview.caveats(document),
        stale=overview.stale_entries(document),
        cells=cells,
        varying=varying,
        verdicts=verdict_tables.of_the_study(document, varying),
        verdicts_beside=verdict_tables.beside_it(document, small),
        criteria=criteria,
        chapters=_chapters(context, main_task),
        viewer=viewer(context),
        picture_faults=[FOLDERS.sub("…/", fault) for fault in measurements.illustrations["faults"]],
        legend=main_task.LEGEND if main_task and built_in else "",
        in_words={name: main_task.built_in_words(name) for name in built_in} if main_task else {},
        small=small,
        about_beside=task_beside.about(context) if task_beside else "",
        references=references(document),
        sources=sources(document).values(),
        settings=Table("settings", "The settings that applied", ["Setting", "Value"], settings, folded=True),
    )


def _chapters(context: Context, main_task: ModuleType | None) -> dict[str, tuple[str, list[Block]]]:
    """Return the title and blocks of each chapter that has something to show."""
    possible = {
        "changes": ("Changes since the earlier run", _change_blocks(context.document)),
        "compared": ("Where the criteria agree", agreement_blocks(context)),
        "errors": ("Errors", error_blocks(context)),
    }
    if main_task:
        possible.update(main_task.chapters(context))
    possible["training"] = ("Training", loss_blocks(context))
    chapters = {}
    for key, (title, lazy_blocks) in possible.items():
        blocks = list(lazy_blocks)
        if blocks:
            chapters[key] = (title, blocks)
    return chapters


def _environment(document: Document) -> Environment:
    loader = FileSystemLoader(Path(__file__).with_name("templates"))
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    names = [*document["study"]["explanations"], *document["study"]["beside"]["explanations"]]
    version = document["run"]["versions"]["saliency-faithfulness"]
    environment.filters.update(
        in_order=json.dumps, shown=shown, breakable=_breakable, short=partial(introduction.short_name, document)
    )
    environment.filters.update(with_terms=with_terms, with_aliases=partial(introduction.with_aliases, document))
    environment.globals.update(
        document=document,
        source=f"Source: saliency-faithfulness {version}. {overview.setting(document)}",
        anchor=lambda variant, criterion: f"{criterion}-{names.index(variant)}",
        data_uri=data_uri,
        next_number=count().__next__,
        symbols=SYMBOLS,
        numbers=cards.NUMBERS,
    )
    return environment


def _breakable(name: str) -> Markup:
    """A long name may break between its words."""
    return Markup("<wbr>").join(re.split(r"(?<=[/_.])(?=\w)", name))


def _tasks_chapters(document: Document, beside: bool) -> ModuleType | None:
    task = part_of(document, beside)["task"]
    return import_module(task["chapters"]) if task and task["chapters"] else None


def _change_blocks(document: Document) -> Iterator[Block]:
    changes: Any = document["changes"]
    if not changes:
        return
    for warning in changes["warnings"]:
        yield Text(f"Warning. {warning}")
    yield Text(f"{len(changes['verdicts'])} pooled verdict(s) and {len(changes['gains'])} gain(s) changed.")
    if changes["verdicts"]:
        rows = [
            [row["variant"], row["criterion"], row["before"] or "not run", row["now"] or "not run"]
            for row in changes["verdicts"]
        ]
        yield Table("changed-verdicts", "Changed verdicts", ["Variant", "Criterion", "Before", "Now"], rows)
    if changes["errors"]:
        rows = [
            [row["variant"], row["unit"], row["before"], row["now"], row["now"] - row["before"]]
            for row in changes["errors"]
        ]
        yield Table("changed-errors", "Mean errors", ["Model", "Unit", "Before", "Now", "Change"], rows)
    for row in changes.get("scores", ()):
        yield Text(f"The {kind_of(row)} of {in_words(row)}.")
    if changes["gains"]:
        keys = ("variant", "criterion", "control", "mask", "before", "now")
        rows = [[*(row[key] for key in keys), row["now"] - row["before"]] for row in changes["gains"]]
        yield Table("changed-gains", "Changed gains", [*map(str.capitalize, keys), "Change"], rows, folded=True)
