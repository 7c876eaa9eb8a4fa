"""Data flows one way, and only a task knows what its samples are."""

import ast
import re
import subprocess
import sys

import pytest

from faithfulness_tests.harness.options import CRITERIA
from faithfulness_tests.harness.selection import built_in
from unit_tests.project import ROOT

PACKAGE = ROOT / "faithfulness_tests"
LATER = ["harness", "report", "criteria", "pytest"]
FORBIDDEN = {
    "saliency": ["measurements", "store", "tasks", "study", *LATER],
    "store": ["measurements", *LATER],
    "measurements": LATER,
    "statistics": ["store", "measurements", "saliency", "tasks", "torch", "pathlib", *LATER],
    "report": ["harness", "measurements", "saliency", "tasks", "torch", "pytest"],
}
JUDGE = [
    file
    for file in PACKAGE.rglob("*.py")
    if file.relative_to(PACKAGE).parts[0] not in ("tasks", "studies") and not file.name.startswith("test_lda_")
]
# Released names of settings, criteria, tests and keys, and the lines that must mention them.
RELEASED = re.compile(
    r"Digits|[.`\"']digits\b|\bdigits(?=[:=])|_digits|digit_accuracy|\"digit\"|\(digits\)|studies\.digits|"
    r"illuminants = property|significant digits|degrees of freedom|RELEASED_UNIT = .*|\"°\": r.*"
)


def imports(file):
    """Those that run: not those that only name a type."""
    tree = ast.parse(file.read_text("utf-8"))
    tree.body = [node for node in tree.body if not ast.unparse(node).startswith("if TYPE_CHECKING")]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from [node.module] if isinstance(node, ast.ImportFrom) else [name.name for name in node.names]


@pytest.mark.parametrize("folder", FORBIDDEN)
def test_a_step_imports_only_from_the_steps_before_it(folder):
    files = list((PACKAGE / folder).rglob("*.py"))
    assert files
    for file in files:
        for module in imports(file):
            assert module.removeprefix("faithfulness_tests.").split(".")[0] not in FORBIDDEN[folder], (file, module)


def test_only_tasks_and_studies_import_the_first_papers_code():
    assert [file for file in JUDGE if any(module.startswith("tcc_models") for module in imports(file))] == []
    used = {module for file in (ROOT / "tcc_models").rglob("*.py") for module in imports(file)}
    ours = {module for module in used if module.startswith(("faithfulness_tests", "pytest"))}
    assert ours == {
        f"faithfulness_tests.{name}" for name in ("problems", "tasks.folds", "tasks.folders", "tasks.tables")
    }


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
        "tasks.colour_constancy.chapters",
        "tasks.digits.chapters",
    ]
    code = (
        "".join(f"import faithfulness_tests.{name}; " for name in modules) + "import sys; print('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"


@pytest.mark.parametrize("criterion", CRITERIA)
def test_each_criterion_states_its_claim_rule_and_source_and_is_in_the_docs(criterion):
    assert all(built_in()[criterion].described()[part] for part in ("claim", "rule", "source"))
    assert f"`{criterion}`" in (ROOT / "docs" / "method.md").read_text("utf-8")
