"""Where the manual's pages lie. A wheel brings them along, since an installed user has no clone."""

import os
from importlib.metadata import files
from pathlib import Path

from faithfulness_tests.discovery import PACKAGE

SUITE = "saliency-faithfulness"


def address(page: str) -> str:
    """Turn a page's name, such as docs/advice.md#wp1, into its path on this machine."""
    name, mark, heading = page.partition("#")
    path = PACKAGE.parent / name
    if not path.is_file():
        installed = [file for file in files(SUITE) or () if file.match(name)]
        path = Path(str(installed[0].locate())).resolve() if installed else Path(name)
    return (os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)) + mark + heading
