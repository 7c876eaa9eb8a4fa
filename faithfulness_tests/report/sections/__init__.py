"""One module per criterion, named after it, with a `SECTION`. `shared` holds what several of them use."""

from importlib import import_module
from importlib.util import find_spec

from faithfulness_tests.report.blocks import Section


def section_for(criterion: str) -> Section:
    module = f"{__name__}.{criterion}"
    if criterion.isidentifier() and find_spec(module):
        return import_module(module).SECTION
    return Section(criterion, criterion, "", "")
