"""The built-in study's report, as it lies in the repository."""

import pytest

from faithfulness_tests.findings.document import read_findings
from unit_tests.project import ROOT

FOLDER = ROOT / "reports" / "example"


def test_it_is_a_whole_default_run():
    document = read_findings(FOLDER / "findings.json")
    assert (document["complete"], document["selection"]["partial"], document["study"]["name"]) == (True, False, "quick")
    assert ("dirty" in document["run"]["commit"], document["run"]["trained"]) == (False, 116)
    assert (FOLDER / "index.html").stat().st_size < 4e6


@pytest.mark.slow
def test_it_explains_its_scenes_and_says_which_verdict_varies_with_the_seed(visit):
    page = visit(FOLDER / "index.html")
    assert "a grey card" in page.inner_text(".limits")
    assert "varies with the seed" in page.locator(".verdicts tr", has_text="CA-ST").first.inner_text()
    assert "varies with the seed" not in page.locator(".verdicts tr", has_text="A-S").first.inner_text()
    assert "On seeds 0 to 4 it was: fail, fail, pass" in page.locator("#wp1 article", has_text="CA-ST").inner_text()
    assert "brighter light" in page.inner_text("#viewer .lead") and "second light" in page.inner_text(".example")
    assert "CA-ST" not in page.inner_text(".advice").partition(" Not ")[0] and "C-S = CA-S" in page.inner_text(
        ".advice"
    )
    assert "digit classification" in page.inner_text(".findings") and "A-S, A-T" in page.inner_text("#trained")
    assert "°" in page.locator(".verdicts td", has_text="varies with the seed").first.inner_text()
    assert "the model's masks and the twin's own are too alike" in page.inner_text("#wp2")
