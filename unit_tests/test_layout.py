"""Data flows one way, and only a task knows what its samples are."""

import ast
import re
import subprocess
import sys

import pytest

from faithfulness_tests.harness.options import CRITERIA
from faithfulness_tests.harness.selection import built_in
from unit_tests import layers
from unit_tests.project import ROOT

PACKAGE = ROOT / "faithfulness_tests"
# By folder, what it does without, though it may lie above.
MEASURING = ["data", "targets", "features", "tasks", "sites", "explainers", "engine", "models", "experiments"]
FORBIDDEN = {
    "statistics": ["torch", "pathlib", "pytest", "words"],
    **{folder: ["pytest"] for folder in ("store", *MEASURING)},
    "findings": [*MEASURING, "torch", "pytest"],
    "report": [*MEASURING, "torch", "pytest", "statistics", "scipy"],  # it only renders
}
JUDGE = [
    file
    for file in PACKAGE.rglob("*.py")
    if file.relative_to(PACKAGE).parts[0] not in ("data", "tasks", "papers", "study.py")
    and not file.name.startswith("test_lda_")
]
# Released names of settings, criteria, tests and keys, and the lines that must mention them.
RELEASED = re.compile(
    r"Digits|[.`\"']digits\b|\bdigits(?=[:=])|_digits|digit_accuracy|\"digit_\w*\"|\(digits\)|papers\.digits|"
    r"significant digits|degrees of freedom|RELEASED_UNIT = .*|\"°\": r.*"
)


def imports(file):
    tree = ast.parse(file.read_text("utf-8"))
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from [node.module] if isinstance(node, ast.ImportFrom) else [name.name for name in node.names]


def test_imports_run_one_way():
    found = layers.imports_in(PACKAGE)
    assert "criteria.trained_models" in found["test_wp1"]
    assert (layers.upward_imports(found), layers.circle_in(found)) == ([], [])


@pytest.mark.parametrize(
    "line",
    [
        "from faithfulness_tests.{package}.{module} import Name",
        "if TYPE_CHECKING:\n    from faithfulness_tests.{package}.{module} import Name",
        "def later():\n    from faithfulness_tests.{package} import {module}",
        "def later():\n    import faithfulness_tests.{package}.{module}",
        "from ..{package}.{module} import Name",
    ],
)
@pytest.mark.parametrize(("package", "module"), [("store", "jobs"), ("models", "trained")])
def test_a_planted_circle_is_seen(tmp_path, line, package, module):
    """One within a layer, and one through an import from below."""
    (tmp_path / "store").mkdir()
    (tmp_path / package).mkdir(exist_ok=True)
    (tmp_path / package / f"{module}.py").write_text("from faithfulness_tests.store.recipes import key_of")
    (tmp_path / "store" / "recipes.py").write_text(line.format(package=package, module=module))
    found = layers.imports_in(tmp_path)
    assert set(layers.circle_in(found)) == {"store.recipes", f"{package}.{module}"}
    assert layers.upward_imports(found) == ([("store.recipes", "models.trained")] if package == "models" else [])


@pytest.mark.parametrize("folder", FORBIDDEN)
def test_a_layer_does_without_what_is_not_its_business(folder):
    files = list((PACKAGE / folder).rglob("*.py"))
    assert files
    for file in files:
        for module in imports(file):
            assert module.removeprefix("faithfulness_tests.").split(".")[0] not in FORBIDDEN[folder], (file, module)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_a_criterion_imports_only_what_a_users_may(criterion):
    ours = {module for module in imports(PACKAGE / f"test_{criterion}.py") if module.startswith(layers.NAME)}
    assert ours == {layers.NAME}


def test_only_the_papers_import_the_first_papers_code():
    assert [file for file in JUDGE if any(module.startswith("tcc_models") for module in imports(file))] == []
    used = {module for file in (ROOT / "tcc_models").rglob("*.py") for module in imports(file)}
    ours = {module for module in used if module.startswith(("faithfulness_tests", "pytest"))}
    assert ours == {f"faithfulness_tests.{name}" for name in ("problems", "data.folds", "data.folders", "data.tables")}


def test_the_judge_speaks_of_no_task():
    lines = [
        f"{file.name}: {line.strip()}"
        for file in (*JUDGE, *PACKAGE.glob("report/templates/*"))
        for line in file.read_text("utf-8").splitlines()
        if re.search(r"illuminant|degree|°|digit", RELEASED.sub("", line), re.I)
    ]
    assert lines == []


def test_neither_the_plugin_nor_the_report_loads_torch():
    modules = [
        "plugin",
        "harness.controller",
        "report.page",
        "papers.colour_constancy.chapters",
        "papers.digits.chapters",
    ]
    code = (
        "".join(f"import faithfulness_tests.{name}; " for name in modules) + "import sys; print('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"


@pytest.mark.parametrize("criterion", CRITERIA)
def test_each_criterion_states_its_claim_rule_and_source_and_is_in_the_docs(criterion):
    assert all(built_in()[criterion].described()[part] for part in ("claim", "rule", "source"))
    assert f"`{criterion}`" in (ROOT / "docs" / "method.md").read_text("utf-8")
