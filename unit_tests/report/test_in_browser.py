import base64
import io
import re

import numpy as np
import pytest
from PIL import Image

from faithfulness_tests.report.cards import NUMBERS
from unit_tests.report.conftest import CREDIT, MARKUP, NAMES, TASKS

pytestmark = pytest.mark.slow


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


def panels(page):
    """Their titles, in the order that they are seen in."""
    shown = page.locator("#viewer .panel:visible").all()
    places = [(round(panel.bounding_box()["y"]), panel.bounding_box()["x"]) for panel in shown]
    return [panel.locator("h4").inner_text() for _, panel in sorted(zip(places, shown, strict=True))]


def scene(page):
    return page.locator("#viewer .sample:visible h3").inner_text()


@pytest.mark.parametrize("width", [390, 1280])
@pytest.mark.parametrize("task", TASKS)
def test_the_viewer_compares_on_one_sample(visit, reports, task, width):
    page = visit(reports[task], viewport={"width": width, "height": 800})
    first, second = (page.locator(f"#viewer-{name} option:checked").inner_text() for name in ("variant", "other"))
    titles, typical = panels(page), scene(page)
    assert [title.rpartition(": ")[0] for title in titles] == ["", first, first, second]
    assert ("as a control" in titles[2], f"typical for {first}" in typical) == (True, True)
    for panel in page.locator("#viewer [data-role]:visible").all():
        assert ("Output:" in panel.inner_text(), panel.locator(".scale").count() > 0) == (True, True)
        assert panel.locator(".text span" if task in ("text", "questions") else "img.map").count()

    page.locator("#viewer-variant").select_option(label=second)
    assert [title.rpartition(": ")[0] for title in panels(page)] == ["", second, second, first]
    page.get_by_role("button", name="worst", exact=True).press("Enter")
    assert re.search(f"(worst|typical|best) for [^;]*{re.escape(second)}", scene(page))
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width


@pytest.mark.parametrize("task", TASKS)
def test_back_undoes_each_choice_and_restores_the_last_after_another_page(visit, reports, task):
    def state():
        return scene(page), panels(page), [each.input_value() for each in page.locator("#viewer select").all()]

    page = visit(reports[task])
    states = [state()]
    for choose in (
        lambda: page.locator("#viewer-variant").select_option(index=int(page.input_value("#viewer-variant") == "0")),
        lambda: page.locator("#viewer-control").select_option(index=1 + (page.input_value("#viewer-control") == "1")),
        lambda: page.get_by_role("button", name="best").click(),
    ):
        choose()
        states.append(state())
    page.goto("data:text/html,elsewhere")
    for earlier in reversed(states):
        page.go_back()
        assert state() == earlier


def test_texts_and_credits_stay_text(visit, reports):
    assert MARKUP in visit(reports["text"]).locator("#viewer .input:visible .text").inner_text()
    assert CREDIT in visit(reports["photos"]).locator("#viewer .input:visible").inner_text()


def _greenness(address):
    red, green, _ = np.array(Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2])))).mean((0, 1))
    return green - red


def test_the_clusters_show_what_was_planted(visit, reports):
    rows = visit(reports["photos"]).locator("#marks article").first.locator("tbody tr").all()
    by_greenness = {_greenness(row.locator("img").get_attribute("src")): row for row in rows}
    salient, overall = (float(text[:-1]) for text in by_greenness[max(by_greenness)].locator("td").all_inner_texts())
    assert (salient > 5 * overall, overall) == (True, pytest.approx(100 / 49 / 2, abs=0.4))
    assert "good" in visit(reports["text"]).locator("#marks article").first.inner_text()


def test_the_first_screen_explains_itself_without_the_words_of_ci(visit):
    page = visit(viewport={"width": 1280, "height": 800})
    text = page.locator("header").text_content()
    assert not re.search("accepted|gate\\b|quick scale", text, re.I)
    for said in (
        "called the illuminant",
        "computed inside the model",
        "4 trainings of each model",
        "seed 0",
        "data.npz",
    ):
        assert said in text
    picture = page.locator(".example img.map").first.bounding_box()
    assert picture["y"] + picture["height"] < 800


def test_a_table_keeps_its_row_names_on_a_phone(visit):
    table = visit(viewport={"width": 390, "height": 800}).locator(".scroll:has(#table-errors)")
    page = table.page
    page.wait_for_selector(".clipped:has(#table-errors)")
    assert "Scroll sideways" in table.evaluate("element => getComputedStyle(element, '::before').content")
    assert page.locator(".clipped:has(.verdicts)").count() == 0
    assert table.evaluate("element => (element.scrollLeft = 999, element.scrollLeft)") > 100
    assert table.locator("tbody th").first.bounding_box()["x"] >= 0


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
