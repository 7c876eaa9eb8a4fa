import shutil
from pathlib import Path

import pytest

from unit_tests.project import Project

HERE = Path(__file__).parent


@pytest.fixture
def released(tmp_path):
    """A project as a user of ae7e843 left it: `stored` is what that commit wrote for `studies:small`."""
    project = Project(tmp_path)
    shutil.copytree(HERE / "program", tmp_path, dirs_exist_ok=True)
    shutil.copytree(HERE / "stored", tmp_path, dirs_exist_ok=True)
    return project
