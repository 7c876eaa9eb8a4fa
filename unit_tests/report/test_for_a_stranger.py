"""What a reviewer who has never seen the project needs of the page, on a report of each kind."""

import base64
import csv
import io
import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest

from faithfulness_tests.report.latex import latex
from unit_tests.report.conftest import LONG_NAME, NAMES, TASKS

pytestmark = pytest.mark.slow
each_task = pytest.mark.parametrize("task", TASKS)
PHONE = {"viewport": {"width": 390, "height": 800}}


def document_of(report):
    return json.loads(report.with_name("findings.json").read_bytes())


def downloaded(page, link):
    with page.expect_download() as download:
        link.evaluate("link => link.click()")
    return download.value.path().read_text("utf-8-sig")


def unfold(page):
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    return page


@each_task
def test_the_first_screen_says_what_was_judged_on_what_data_what_to_trust_and_what_to_use(visit, reports, task):
    page, document = visit(reports[task], viewport={"width": 1280, "height": 800}), document_of(reports[task])
    answer = dict(zip(*(page.locator(f".answer > {tag}").all_inner_texts() for tag in ("dt", "dd")), strict=True))
    assert list(answer) == ["Judged", "Data"] and "authors'" not in answer["Data"]
    assert all(name in answer["Judged"] for name in document["study"]["variants"])
    assert document["data"]["title"] in answer["Data"]
    assert re.search(r"use \S+: it is|You can show|none is recommended", page.inner_text(".advice"))
    box = page.locator(".answer").bounding_box()
    assert box["y"] + box["height"] < 800
    for first in (".advice", ".example", ".ranked" if document["ranking"] else ".findings"):
        assert page.locator(first).first.bounding_box()["y"] < min(box["y"], 250)


@pytest.mark.parametrize("task", ["photos", "text", "questions"])
def test_the_rankings_bars_and_intervals_are_to_scale(visit, reports, task):
    page, ranking = visit(reports[task]), document_of(reports[task])["ranking"]
    zero = page.locator(".track .zero").first.bounding_box()["x"]
    bars, whiskers = (
        [each.bounding_box() for each in page.locator(f".track .{name}").all()] for name in ("bar", "interval")
    )
    scale = bars[0]["width"] / abs(ranking[0]["score"])
    for row, bar, whisker in zip(ranking, bars, whiskers, strict=True):
        assert (bar["x"], bar["width"]) == pytest.approx(
            (zero + scale * min(row["score"], 0), scale * abs(row["score"])), abs=3
        )
        assert whisker["x"] == pytest.approx(zero + scale * row["low"], abs=3)


def test_one_attention_gets_one_sentence(visit, reports):
    page = visit(reports["text"])
    rows = [row for row in page.locator(".findings li").all() if "gradients." not in row.inner_text()[:60]]
    assert [row.locator(".name").all_inner_texts() for row in rows] == [["attention."]]
    assert re.search("as a mask inside the model.+ as a map of the input", rows[0].inner_text())
    assert re.match("Of 2 kinds|Both kinds", page.locator(".conclusion").inner_text())


def test_a_fail_gives_its_true_reason_and_its_card_leads_with_it(visit, run):
    page = visit()
    folds = [row for row in run.document["findings"] if (row["variant"], row["criterion"]) == (NAMES[1], "wp1")]
    first = next(row for row in folds if row["verdict"] == "fail" and row["fold"] is not None)
    failed = [row for row in first["comparisons"] if row["decides"] and row["verdict"] == "fail"]
    card = page.locator("#wp1-1")
    lead = card.locator("h4 + .failures li").first.inner_text()
    assert lead.startswith(f"Fold {first['fold']} fails against {failed[0]['control']}, {failed[0]['mask']} (gain")
    said = page.locator(".findings li", has_text="Not faithful").inner_text()
    assert ("temporal mask can be replaced by" in said, "spatial mask" in said) == (True, False)


@each_task
def test_the_viewer_shows_where_a_map_is_best_and_worst(visit, reports, task):
    page, document = visit(reports[task]), document_of(reports[task])
    for row in document["sample_scores"]:
        page.locator("#viewer-variant").select_option(label=row["explainer"])
        scores = dict(zip(row["indices"], row["scores"], strict=True))
        picked = {}
        for rank in ("worst", "typical", "best"):
            page.get_by_role("button", name=rank, exact=True).click()
            picked[rank] = scores[int(page.locator("#viewer .sample:visible").get_attribute("data-sample"))]
            shown = page.locator(f"#viewer [data-explanation='{page.input_value('#viewer-variant')}']:visible .score")
            assert shown.inner_text().startswith("Its deletion score here")
            assert float(shown.locator("b").inner_text()) == pytest.approx(picked[rank], abs=5e-4)
        listed = list(map(float, page.locator("#viewer .worst:visible b").all_inner_texts()))
        assert listed == pytest.approx(sorted(row["scores"])[:3], abs=5e-4)
        assert (picked["worst"], picked["best"]) == (min(row["scores"]), max(row["scores"]))
    if task == "colour":  # by how much worse the estimate gets under a shuffled mask, and not by its error
        assert page.get_by_role("button").all_inner_texts() == ["typical", "best", "worst", "2nd worst", "3rd worst"]


@each_task
def test_the_viewer_opens_on_two_maps_and_the_deciding_control_and_has_every_other(visit, reports, task):
    page, document = visit(reports[task]), document_of(reports[task])
    chosen = [page.locator(f"#viewer-{name} option:checked").inner_text() for name in ("variant", "other")]
    assert (chosen[0] != chosen[1], "attention" in chosen and task == "text") == (True, False)
    if recommended := re.search(r"use (\S+): it is", page.inner_text(".advice")):
        assert chosen[0] == recommended[1] and f"saliency in {chosen[0]}." in page.inner_text(".example figcaption")
    for number, name in enumerate(document["study"]["explanations"]):
        page.locator("#viewer-variant").select_option(index=number)
        criteria = ("wp1", "deletion", "model_randomisation", "class_sensitivity")
        own = [f for f in document["findings"] if f["variant"] == name and f["criterion"] in criteria]
        rows = [
            row for f in own for row in f["comparisons"] if row["decides"] and row["control"] != "halfway to chance"
        ]
        rows = [row for row in rows if not row["scale"]]  # those are against a share, and no one map

        def title(row, is_site=not own[0]["explainer"]):
            return f"a {row['control']} {row['mask']} mask" if is_site else row["control"]

        first = page.locator("#viewer-control option:checked").inner_text()
        failing = {title(row) for row in rows if row["verdict"] == "fail" and row["control"] != "80% of the reference"}
        assert first in failing or not any(f["verdict"] == "fail" and f["fold"] is None for f in own) or not failing
        for wanted in {title(row) for row in rows} - {"80% of the reference"}:
            page.locator("#viewer-control").select_option(label=wanted)
            assert page.locator("#viewer .panel:visible h4", has_text=f"{wanted}, as a control").count() == 1


def test_the_viewer_names_the_class_that_the_colours_are_about(visit, reports):
    page = visit(reports["photos"])
    page.locator("#viewer-variant").select_option(index=0)
    page.locator("#viewer-control").select_option(label="its map for another class")
    own, other = (
        page.locator(f"#viewer [data-explanation='0']:visible .about >> nth={k}").inner_text() for k in (0, 1)
    )
    assert {own, other} == {f"The colours are about “{name}”." for name in ("red", "green")}
    assert own.split("“")[1][:-2] in page.locator("#viewer [data-role=own]:visible .result").first.inner_text()


def test_an_answer_is_shown_with_its_question_its_shaded_context_and_its_fall(visit, reports):
    page = visit(reports["questions"])
    page.locator("#viewer-variant").select_option(index=0)
    panel = page.locator("#viewer [data-role=own][data-explanation='0']:visible")
    said = dict(text.split(": ") for text in panel.locator(".said").all_inner_texts())
    shades = panel.locator(".text span").evaluate_all("all => all.map(e => [e.innerText, e.style.background])")
    darkest = max(shades, key=lambda pair: float(re.findall(r"[\d.]+", pair[1])[-1]))[0]
    assert (len(shades), darkest) == (8, f"{said['Question'].split()[1]} is {said['Answer']} .")
    intact, without, control = panel.locator(".result").all_inner_texts()
    assert re.search(r"probability of (99|100)%", intact)
    assert re.search(r"without the top sentence: .*probability of \d%", without)
    assert re.search(r"without the bottom sentence: .*probability of (99|100)%", control)


@each_task
def test_every_figure_says_how_many_samples_it_rests_on_is_embedded_once_and_downloads(visit, reports, task):
    page = visit(reports[task])
    figures = page.locator("figure:not(.example)").all()
    assert figures
    assert "data:image/svg" not in reports[task].read_text("utf-8").partition("<script>const")[0]
    for figure in figures:
        caption = figure.locator("figcaption").inner_text().removesuffix(" SVG")
        assert re.search(r"It rests on [\d,]+( to [\d,]+)? \w+", caption)
        if control := re.match(r"Against (.+?)\. It rests", caption):
            assert control[1] in " ".join(figure.locator("svg text").all_text_contents())
    texts = list(ElementTree.fromstring(downloaded(page, figures[0].locator("a[download]"))).itertext())
    assert set(figures[0].locator("svg text").all_text_contents()) <= set(texts)
    assert "It rests on" in texts[0]


def test_a_map_with_two_scores_says_why(visit, reports):
    page, [ranked, *_] = visit(reports["questions"]), document_of(reports["questions"])["ranking"]
    note = page.locator("#deletion article", has_text=ranked["variant"]).locator(".scores").inner_text()
    assert "varies with the number of samples" in note
    assert f"The ranking has {ranked['score']:.3f}, on {ranked['samples']}." in note


@each_task
def test_each_download_is_the_table_that_the_page_shows(visit, reports, task):
    page = unfold(visit(reports[task]))
    links = page.locator("a[download$='.tex']").all()
    assert len(links) > 4
    for link in links:
        name = link.get_attribute("download").removesuffix(".tex")
        caption, source, header, *rows = csv.reader(io.StringIO(link_text(page, f"{name}.csv")))
        tex = link_text(page, f"{name}.tex")
        assert [cell for row in rows for cell in row if re.search(r"^'?[-+]?[\d.]+(%|°| ±| to | of )", cell)] == [], (
            name
        )
        assert (len(re.findall(r"\\begin\{(?:tabular|longtable)", tex)), tex.count(r"\caption{")) == (1, 1), name
        if re.search(
            "^(verdicts|published$|compared$)", name
        ):  # their cells hold several numbers, so the file has more rows
            continue
        assert (caption[0] in page.locator("main").inner_text(), source[0][:8]) == (True, "Source: "), name
        assert without_breaks(latex(caption[0].rstrip("."))) in without_breaks(tex)
        assert r"\tiny" not in tex
        assert all(latex(cell.removeprefix("'")) in tex for row in rows for cell in row), name
        if (table := page.locator(f"#table-{name}")).count():
            assert cells_of(table) == [[plain(cell) for cell in row] for row in (header, *rows)], name
        else:  # the rows of a criterion's cards
            shown = [
                row
                for each in page.locator(f"#{name.removesuffix('-evidence')} article table").all()
                for row in cells_of(each)[1:]
            ]
            assert shown == [[row[1], *row[4:]] for row in rows], name


def link_text(page, name):
    address = page.locator(f"a[download='{name}']").get_attribute("href")
    return base64.b64decode(address.partition(",")[2]).decode("utf-8-sig")


def without_breaks(text):
    return text.replace(r"\allowbreak{}", "")


def plain(text):
    return " ".join(text.removeprefix("'").split())


def cells_of(table):
    """Without symbols, and the notes under a heading."""
    script = """table => [...table.rows].map(row => [...row.cells].map(cell => {
        const copy = cell.cloneNode(true);
        copy.querySelectorAll("[aria-hidden], .mark, th > small").forEach(each => each.remove());
        return copy.textContent;
    }))"""
    return [[plain(cell) for cell in row] for row in table.evaluate(script)]


def test_the_verdicts_download_has_each_number_in_a_cell_of_its_own(visit, run):
    page = visit()
    rows = list(csv.DictReader(downloaded(page, page.locator("[download='verdicts.csv']")).splitlines()[2:]))
    [row] = [row for row in rows if (row["Saliency of"], row["Criterion"]) == (NAMES[0], "WP1")]
    weakest = min(run.finding(NAMES[0], "wp1")["comparisons"], key=lambda row: (not row["decides"], row["gain"]))
    assert (row["Verdict"], row["Unit"], row["Against"]) == ("pass", "°", weakest["control"])
    assert [float(row[key]) for key in ("Gain", "Low", "High")] == pytest.approx(
        [weakest[key] for key in ("gain", "low", "high")], abs=5e-4
    )


@each_task
def test_no_figure_cuts_off_a_text_and_those_of_scores_have_intervals_and_a_zero(visit, reports, task):
    page = visit(reports[task])
    cut_off = page.evaluate("""() => [...document.querySelectorAll("figure:not(.example) svg text")].filter(text => {
        const [box, frame] = [text, text.closest("svg")].map(each => each.getBoundingClientRect());
        return box.left < frame.left - 1 || box.right > frame.right + 1;
    }).map(text => text.textContent)""")
    assert cut_off == []
    figures = page.locator(
        "figure", has_text=re.compile("Each score|Each mask against|Learned against permuted|^Against")
    ).all()
    assert figures
    for figure in figures:
        texts = figure.locator("svg text").all_text_contents()
        assert "interval" in texts and any(re.fullmatch(r"0(\.0+)?", text) for text in texts), texts


@each_task
def test_each_undecided_row_says_why(visit, reports, task):
    page, document = visit(reports[task]), document_of(reports[task])
    rows = [row for finding in document["findings"] if finding["fold"] is None for row in finding["comparisons"]]
    reasons = [row["reason"] for row in rows if row["decides"] and row["verdict"] == "inconclusive"]
    said = page.locator(".doubts li").all_inner_texts()
    assert len(said) == len(reasons) and all(any(reason in line for line in said) for reason in reasons)


@each_task
def test_reproduce_has_only_what_applied(visit, reports, task):
    page = unfold(visit(reports[task]))
    settings, versions = page.locator("#table-settings tbody th").all_inner_texts(), page.inner_text("#versions")
    assert ("epochs" in settings, "deletion_margin" in settings) == (
        task != "questions",
        task in ("photos", "text", "questions"),
    )
    assert ("search_steps" in settings, "encoder_weights" in settings, "seed" in settings) == (False, False, True)
    assert ("torch 2" in versions, "transformers" in versions or task in ("colour", "photos")) == (True, True)
    assert "captum" in versions or task == "colour"
    assert bool(re.search(r"hash [0-9a-f]{16}", page.inner_text("#reproduce"))) == (task == "questions")


@each_task
def test_a_term_is_defined_where_it_is_used_folded_and_only_there(visit, reports, task):
    page = visit(reports[task])
    assert page.locator(".terms[open]").count() == 0
    text = unfold(page).locator("main").inner_text()
    assert re.findall(r"(?i)candidate|case i+\b|paired rule|twin_\w+|permuted:\w+", text) == []
    assert "TCC" not in text or text.index("TCC") == text.index("TCC benchmark, which has")
    terms = {
        "δ": "δ",
        "WP1": "WP1, WP2",
        "LDA": "LDA",
        "Called": "Called",
        "edges": "Edges",
        "a constant sp": "Constant",
    }
    for part in page.locator("header, section:has(.terms)").all():
        used = part.evaluate("part => part.textContent.replace(part.querySelector('.terms').textContent, '')")
        defined = part.locator(".terms dt").all_inner_texts()
        assert [term for word, term in terms.items() if word in used and term not in defined] == []
        assert [term for term in ("δ", "LDA", "Called") if term in defined and term not in used] == []
    assert ("Passes" in page.locator("header .terms dt").all_inner_texts()) == (task != "colour")


def test_clusters_are_pictures_with_a_conclusion(visit, reports):
    for card in visit(reports["photos"]).locator("#marks article").all():
        assert card.locator("tbody img").count() == card.locator("tbody tr").count() > 2
        assert re.fullmatch(
            r"It (most favours those in row \d: .+|clearly favours none .+)\.", card.locator(".finding").inner_text()
        )


@pytest.mark.parametrize("task", ["photos", "questions"])
def test_a_phone_shows_each_explainer_and_verdict_beside_a_long_name(visit, reports, task):
    page = visit(reports[task], **PHONE)
    assert LONG_NAME in page.inner_text(".answer")
    seen = ".verdicts :is(.badge, tbody th), .rankings tbody tr > :nth-child(-n+2), h4 .badge, .findings .name"
    boxes = page.locator(seen).evaluate_all("all => all.map(each => each.getBoundingClientRect().toJSON())")
    assert [box for box in boxes if box["left"] < 0 or box["right"] > 390 or not box["width"]] == []
    broken = page.evaluate("""() => {
        const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT), found = [];
        while (walker.nextNode()) {
            if (!walker.currentNode.parentElement.closest("th, h3, h4, .answer, figcaption")) continue;
            for (const word of walker.currentNode.data.matchAll(/[A-Za-z0-9]+/g)) {
                const range = new Range();
                range.setStart(walker.currentNode, word.index);
                range.setEnd(walker.currentNode, word.index + word[0].length);
                if (new Set([...range.getClientRects()].map(box => box.top)).size > 1) found.push(word[0]);
            }
        }
        return found;
    }""")
    assert (broken, page.evaluate("document.documentElement.scrollWidth")) == ([], 390)


@pytest.mark.parametrize("scheme", ["dark", "light"])
@pytest.mark.parametrize("task", ["text", "questions"])
def test_shaded_words_keep_their_contrast(visit, reports, task, scheme):
    def luminance(colour):  # as WCAG 2 defines it
        linear = np.where(colour <= 0.04045, colour / 12.92, ((colour + 0.055) / 1.055) ** 2.4)
        return linear @ [0.2126, 0.7152, 0.0722] + 0.05

    page = visit(reports[task], color_scheme=scheme)
    script = "all => all.map(each => [getComputedStyle(each).color, getComputedStyle(each).backgroundColor])"
    (ink, paper), *spans = (
        [np.array([*re.findall(r"[\d.]+", colour), 1][:4], float) / [255, 255, 255, 1] for colour in pair]
        for pair in page.locator("body, .text span").evaluate_all(script)
    )
    assert max(shade[3] for _, shade in spans) >= 0.5
    for _, shade in spans:
        darker, lighter = sorted([luminance(ink[:3]), luminance(shade[3] * shade[:3] + (1 - shade[3]) * paper[:3])])
        assert lighter / darker >= 4.5


@each_task
def test_print_opens_the_folded_parts_and_spends_a_page_on_the_viewer(visit, reports, task):
    page = visit(reports[task], viewport={"width": 718, "height": 1046})  # A4, less margins of a centimetre
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert (page.locator("details").count() > 0, page.locator("details:not([open])").count()) == (True, 0)
    assert page.locator("#table-settings").is_visible()
    assert page.locator("#viewer .sample:visible").count() == 1
    assert 100 < page.locator("#viewer").bounding_box()["height"] < 1046
