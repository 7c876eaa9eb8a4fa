"""index.html: one file that needs no network."""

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
from faithfulness_tests.findings.grid import SYMBOLS, ordered, verdict_grid
from faithfulness_tests.findings.measurements import Measurements
from faithfulness_tests.findings.score_changes import in_words
from faithfulness_tests.report import cards, introduction, overview, recommendation, verdict_tables
from faithfulness_tests.report.agreement import agreement_blocks
from faithfulness_tests.report.blocks import Block, Context, Table, Text, data_uri
from faithfulness_tests.report.error_tables import error_blocks, loss_blocks
from faithfulness_tests.report.figures import FIGURES, gain_figures
from faithfulness_tests.report.references import references
from faithfulness_tests.report.viewer import viewer
from faithfulness_tests.words import shown


def render(document: Document, measurements: Measurements, template: str = "page.html") -> str:
    context = Context(document, measurements)
    grid, beside = verdict_grid(document), verdict_grid(document, beside=True)
    own, others = _tasks_chapters(document, False) if grid.rows else None, _tasks_chapters(document, True)
    figures, cells = FIGURES | getattr(others, "FIGURES", {}), grid.cells | beside.cells
    varying = cards.varying(context, own.on_other_seeds(context) if own else {})
    chapters = {
        "changes": ("Changes since the earlier run", _change_blocks(document)),
        "agreement": ("Where the criteria agree", agreement_blocks(context)),
        "errors": ("Errors", error_blocks(context)),
        **(own.chapters(context) if own else {}),
        "training": ("Training", loss_blocks(context)),
    }
    built_in = [name for name, row in document["study"]["variants"].items() if row["type"] != "own"]
    small = getattr(others, "BUILT_IN", ()) if document["study"]["scale"] == "quick" else ()
    settings = [[name, str(context.settings[name])] for name in document["study"]["applied"]]
    rankings, scores = (
        recommendation.tables(document),
        [list(row.values()) for row in sample_rows(document)],
    )
    columns = list(map(str.capitalize, recommendation.COLUMNS))
    page = _environment(document).get_template(template)
    return page.render(
        headline=introduction.headline(document),
        judged=introduction.judged(document),
        findings=introduction.findings_in_words(document),
        advice=" ".join(advice for advice, *_ in rankings) or introduction.to_use(document),
        limits=introduction.limits(document),
        about_data=own.about_data(context) if own else "",
        explained=overview.explained(document),
        without_verdict=overview.without_verdict(document, but=beside.rows if grid.rows else ()),
        rankings=[
            Table(f"ranking-{k}", f"{advice if rankings[1:] else ''} {about}".strip(), columns, rows)
            for k, (advice, about, rows) in enumerate(rankings, 1)
        ],
        sample_scores=Table("sample-scores", "Each sample's deletion score", SAMPLE_COLUMNS, scores),
        setting=overview.setting(document),
        caveats=overview.caveats(document),
        stale=overview.stale_entries(document),
        cells=cells,
        varying=varying,
        verdicts=verdict_tables.of_the_study(document, varying),
        verdicts_beside=verdict_tables.beside_it(document, small),
        criteria={
            name: cards.section(context, name, cells, varying)
            | {"blocks": list(figures.get(name, gain_figures)(context, name))}
            for name in ordered({*grid.columns, *beside.columns})
        },
        chapters={key: (title, made) for key, (title, blocks) in chapters.items() if (made := list(blocks))},
        viewer=viewer(context),
        picture_faults=[FOLDERS.sub("…/", fault) for fault in measurements.illustrations["faults"]],
        legend=own.LEGEND if own and built_in else "",
        in_words={name: own.built_in_words(name) for name in built_in} if own else {},
        small=small,
        about_beside=others.about(context) if others else "",
        references=references(document),
        sources=sources(document).values(),
        settings=Table("settings", "The settings that applied", ["Setting", "Value"], settings, True),
    )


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
