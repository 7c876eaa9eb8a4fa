import base64
import csv
import io
import re
from xml.etree import ElementTree

import pytest

from faithfulness_tests.report.findings import read_findings
from unit_tests.project import ROOT
from unit_tests.report.conftest import NAMES


@pytest.fixture
def page(run):
    return (run.report / "index.html").read_text("utf-8")


@pytest.fixture
def downloads(page):
    links = re.findall(r'download="([^"]+)" href="data:[^,]+,([^"]+)"', page)
    return {name: base64.b64decode(content).decode("utf-8-sig") for name, content in links}


def test_names_stay_text_in_every_format(run, page, downloads):
    assert "<img src=x" not in page
    rows = list(csv.reader(io.StringIO(downloads["errors.csv"])))
    assert [row[0] for row in rows[3:]] == [NAMES[0], f"'{NAMES[1]}"]
    assert r"=1+\$a\_b\$ 模型 \textbar{} {*}x{*} &" in downloads["errors.tex"]
    labels = " ".join(ElementTree.fromstring(downloads["learned-random.svg"]).itertext())
    assert NAMES[1] in labels
    assert "<img src=x" in labels
    summary = (run.report / "summary.md").read_text("utf-8")
    assert r"| \=1+\$a\_b\$ 模型 \| \*x\* |" in summary
    assert r"| \<img src=x onerror=alert(1)\>" in summary


def test_every_table_and_figure_can_be_downloaded(page, downloads):
    assert sum(name.endswith(".svg") for name in downloads) == page.count("<svg") > 8
    assert all({f"{name}.csv", f"{name}.tex"} <= downloads.keys() for name in re.findall(r'id="table-([^"]+)"', page))


def test_no_output_holds_a_path_of_this_machine(run, downloads):
    for text in (*(file.read_text("utf-8") for file in run.report.iterdir()), *downloads.values()):
        assert str(run.report.parent) not in text
        assert str(ROOT) not in text


def test_the_comparison_with_an_earlier_run(run, page):
    changes = run.document["changes"]
    assert {"variant": NAMES[0], "criterion": "wp1", "before": "fail", "now": "pass"} in changes["verdicts"]
    assert any(row["variant"] == NAMES[0] and row["now"] > row["before"] + 5 for row in changes["gains"])
    assert changes["warnings"] == ["The settings differ: epochs 6 → 2; seed 1 → 0."]
    assert "Changes since the earlier run" in page


def test_the_example_report_is_a_whole_default_run():
    document = read_findings(ROOT / "reports" / "example" / "findings.json")
    assert (document["complete"], document["selection"]["partial"], document["study"]["name"]) == (True, False, "quick")
    assert (ROOT / "reports" / "example" / "index.html").stat().st_size < 5e6
