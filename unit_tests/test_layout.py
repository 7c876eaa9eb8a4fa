"""Data flows one way: a step imports only from the steps before it."""

import ast

import pytest

from faithfulness_tests.harness.options import CRITERIA
from faithfulness_tests.report.sections import section_for
from unit_tests.project import ROOT

LATER = ["faithfulness_tests.harness", "faithfulness_tests.report", "pytest"]
FORBIDDEN = {
    "tcc_models": ["faithfulness_tests", "pytest"],
    "faithfulness_tests/lab": ["faithfulness_tests.probes", "faithfulness_tests.criteria", *LATER],
    "faithfulness_tests/probes": ["faithfulness_tests.criteria", "faithfulness_tests.thresholds", *LATER],
    "faithfulness_tests/criteria": ["faithfulness_tests.lab", "faithfulness_tests.probes", "torch", "pathlib", *LATER],
    "faithfulness_tests/report": ["faithfulness_tests.harness", "faithfulness_tests.probes", "torch", "pytest"],
}


@pytest.mark.parametrize("folder", FORBIDDEN)
def test_imports(folder):
    files = list((ROOT / folder).rglob("*.py"))
    assert files
    for file in files:
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                for module in [node.module] if isinstance(node, ast.ImportFrom) else [name.name for name in node.names]:
                    assert not module.startswith(tuple(FORBIDDEN[folder])), f"{file} imports {module}"


@pytest.mark.parametrize("criterion", CRITERIA)
def test_each_criterion_has_a_report_section_and_a_rule_in_the_docs(criterion):
    assert section_for(criterion).question
    assert f"`{criterion}`" in (ROOT / "docs" / "method.md").read_text("utf-8")
