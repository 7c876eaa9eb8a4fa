import base64
import csv
import io
import re
import shutil
import string
import subprocess
from xml.etree import ElementTree

import pytest

from faithfulness_tests.findings.measurements import Measurements
from faithfulness_tests.report.latex import latex_table
from faithfulness_tests.store.store import Store
from unit_tests.project import ROOT
from unit_tests.report.conftest import NAMES


@pytest.fixture
def page(run):
    return (run.report / "index.html").read_text("utf-8")


def downloads_of(page):
    links = re.findall(r'download="([^"]+)" href="data:[^,]+,([^"]+)"', page)
    return {name: base64.b64decode(content).decode("utf-8-sig") for name, content in links}


@pytest.fixture
def downloads(page):
    return downloads_of(page)


@pytest.mark.slow
def test_names_stay_text_in_every_format(run, page, downloads):
    assert "<img src=x" not in page
    rows = list(csv.reader(io.StringIO(downloads["errors.csv"])))
    assert [row[0] for row in rows[5:]] == [NAMES[0], f"'{NAMES[1]}"]
    assert r"=1+\$a\_\allowbreak{}b\$ \anychar{模}{6A21}\anychar{型}{578B} $|$ {*}x{*} &" in downloads["errors.tex"]
    [figure] = [own for own in re.findall(r"<svg .*?</svg>", page, re.S) if 'id="learned-random-' in own]
    labels = " ".join(ElementTree.fromstring(figure).itertext())
    assert NAMES[1] in labels
    assert "<img src=x" in labels
    summary = (run.report / "summary.md").read_text("utf-8")
    assert r"| \=1+\$a\_b\$ 模型 \| \*x\* |" in summary
    assert r"| \<img src=x onerror=alert(1)\>" in summary


@pytest.mark.slow
def test_every_table_and_figure_can_be_downloaded(page, downloads):
    assert page.count('.svg" href="#"') == page.count("<figcaption>") - 1 > 8
    assert 'id="table-' in page
    assert all({f"{name}.csv", f"{name}.tex"} <= downloads.keys() for name in re.findall(r'id="table-([^"]+)"', page))


@pytest.mark.slow
def test_every_latex_download_compiles_and_fits_its_page(reports, tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("there is no pdflatex on the PATH")
    pages = [report.read_text("utf-8") for report in (*reports.values(), ROOT / "reports/example/index.html")]
    tables = [text for page in pages for name, text in downloads_of(page).items() if name.endswith(".tex")]
    awkward = string.punctuation + " ✓ é ą ß Ж ρ — " + "unbroken" * 30
    tables.append(latex_table("awkward", ["Name", "δ"], [[awkward, "1.0"]] * 40, [False, True], awkward, awkward))
    tables.append(latex_table("wide", ["A long heading"] * 14, [["-1234.567"] * 14], [True] * 14, "Wide", "Source"))
    document = "\n\\clearpage\n".join(
        [r"\documentclass{article}\usepackage{graphicx,longtable}\begin{document}", *tables, r"\end{document}"]
    )
    (tmp_path / "all.tex").write_text(document, "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "all.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert (len(tables) > 40, done.returncode) == (True, 0), done.stdout[-2000:]
    assert re.findall(r"Overfull .*|Float too large.*", done.stdout) == []


def test_a_latex_table_is_one_float_whose_names_break_only_between_words():
    rows = [["distilbert/integrated-gradients", "-0.120"]]
    text = latex_table("scores", ["Name", "Score"], rows, [False, True], "Scores", "Source")
    assert r"distilbert/\allowbreak{}integrated-\allowbreak{}gradients & \raggedleft\hspace{0pt}$-$0.120" in text
    assert r"\caption{Scores.}\label{tab:scores}" in text and "usepackage" not in text


@pytest.mark.slow
def test_a_row_of_evidence_has_its_own_outcome_and_lda_has_its_numbers(run, downloads):
    def rows(name):
        return list(csv.DictReader(downloads[f"{name}-evidence.csv"].splitlines()[2:]))

    outcomes = {(row["Against"].split()[-1], row["Outcome"]) for row in rows("wp1") if NAMES[1] in row["Saliency"]}
    assert {("spatial", "pass"), ("both", "reported")} < outcomes
    assert ("temporal", "pass") not in outcomes
    score = run.finding(NAMES[0], "lda_alignment")["details"]["score"]
    assert float(rows("lda_alignment")[0]["Score"]) == pytest.approx(score, abs=5e-4)


def test_arrays_of_one_name_from_two_measurements_stay_apart(tmp_path):
    store = Store(tmp_path)
    store.create()
    for key, value in (("a" * 64, 1), ("b" * 64, 2)):
        store.write_arrays(key, {"scores": [value]}, {})
    found = Measurements(store, [("mine", 0, 0, "first", "a" * 64), ("mine", 0, 0, "second", "b" * 64)], None)
    assert [found.of("mine", what)[0]["scores"].item() for what in ("first", "second")] == [1, 2]


@pytest.mark.slow
def test_no_weights_are_listed_that_were_not_used(downloads):
    assert "imagenet" not in downloads["settings.csv"]


@pytest.mark.slow
def test_no_output_holds_a_path_of_this_machine(run, downloads):
    for text in (*(file.read_text("utf-8") for file in run.report.iterdir()), *downloads.values()):
        assert str(run.report.parent) not in text
        assert str(ROOT) not in text


@pytest.mark.slow
def test_the_comparison_with_an_earlier_run(run, page):
    changes = run.document["changes"]
    assert {"variant": NAMES[0], "criterion": "wp1", "before": "fail", "now": "pass"} in changes["verdicts"]
    assert any(row["variant"] == NAMES[0] and row["now"] > row["before"] + 5 for row in changes["gains"])
    assert changes["warnings"] == ["The settings differ: epochs 6 → 2; seed 1 → 0."]
    assert "Changes since the earlier run" in page
