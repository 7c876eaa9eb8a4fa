"""Running a released commit itself."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from unit_tests.project import ROOT, Project


def as_left_by(commit, folder):
    """A user's project: its `program`, and what that commit `stored` for `studies:small`."""
    for part in ("program", "stored"):
        shutil.copytree(Path(__file__).parent / commit / part, folder, dirs_exist_ok=True)
    return Project(folder)


def entries_of(project):
    return {file.name: file.read_bytes() for file in (project.folder / "store" / "v2").iterdir() if file.is_file()}


def checked_out(commit, folder):
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this clone lacks the commit {commit}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder


def run_release(checkout, project, *arguments, **options):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    command = [sys.executable, "-B", "-m", "pytest", *project.arguments(*arguments, report="old", page=True, **options)]
    subprocess.run(command, cwd=project.folder, env=environment | {"PYTHONPATH": str(checkout)}, capture_output=True)
    return json.loads((project.folder / "old" / "findings.json").read_bytes())
