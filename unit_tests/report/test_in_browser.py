import pytest

from faithfulness_tests.report.page import NUMBERS
from unit_tests.report.conftest import NAMES


def test_each_cell_leads_to_evidence_whose_numbers_are_those_of_the_findings(visit, run):
    page = visit(java_script_enabled=False)
    criteria = [link.get_attribute("href")[1:] for link in page.locator("#verdicts thead a").all()]
    assert len(criteria) == 5
    for row, name in zip(page.locator("#verdicts tbody tr").all(), NAMES, strict=True):
        for cell, criterion in zip(row.locator("td a").all(), criteria, strict=True):
            finding = run.finding(name, criterion)
            informs = finding["verdict"] == "pass" and not finding["counts"]
            assert ("can tell" if informs else finding["verdict"]) in cell.inner_text()
            cell.click()
            evidence = page.locator(f"section#{criterion} article:target")
            assert 0 <= evidence.bounding_box()["y"] < 720
            assert evidence.locator(".name").inner_text() == name
            assert evidence.locator(".reason").inner_text() == finding["reason"]
            expected = [comparison[key] for comparison in finding["comparisons"] for key in NUMBERS]
            assert list(map(float, evidence.locator("td").all_inner_texts())) == pytest.approx(expected, abs=5e-4)


def test_the_error_table_is_that_of_the_findings(visit, run):
    rows = visit(java_script_enabled=False).locator("#table-errors tbody tr").all()
    assert [row.locator("th").inner_text() for row in rows] == ["constant-guess", "grey-world", *NAMES]
    for row in rows:
        wanted = row.locator("th").inner_text(), "learned"
        means = [
            e["mean"]
            for e in run.document["errors"]
            if (e["variant"], e["condition"]) == wanted and e["fold"] is not None
        ]
        assert float(row.locator("td.number").first.inner_text()) == pytest.approx(sum(means) / 4, abs=5e-4)


def test_the_viewer_works_by_keyboard(visit):
    page = visit()
    page.locator("#viewer .up").focus()
    shown = []
    for key in ("Tab", "ArrowDown", "Tab", "ArrowRight"):
        page.keyboard.press(key)
        shown.append(page.locator(".panel:visible h3").inner_text().partition(":")[0])
    assert shown == [f"{NAMES[0]}, median", f"{NAMES[1]}, median", f"{NAMES[1]}, median", f"{NAMES[1]}, worst"]
    assert "Temporal, permuted" in page.locator(".panel:visible").inner_text()
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")


@pytest.mark.parametrize(("width", "scheme"), [(360, "dark"), (1280, "light")])
def test_the_page_fits_and_its_figures_follow_the_scheme(visit, width, scheme):
    page = visit(viewport={"width": width, "height": 800}, color_scheme=scheme)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    ink = page.evaluate("getComputedStyle(document.body).color")
    assert page.evaluate("getComputedStyle(document.querySelector('svg text')).fill") == ink
    assert page.evaluate(
        "(ids => new Set(ids).size === ids.length)([...document.querySelectorAll('[id]')].map(e => e.id))"
    )


def test_a_table_downloads(visit):
    page = visit()
    with page.expect_download() as download:
        page.locator("[download='errors.csv']").click()
    assert "grey-world" in download.value.path().read_text("utf-8")
