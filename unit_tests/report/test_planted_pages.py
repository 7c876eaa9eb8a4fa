"""In a browser, the pages of runs whose outcome is planted."""

import pytest
import torch

from benchmarks.known_truth import citing
from faithfulness_tests import BlackBox, Patches, Score, Study, Task, Variant, run

pytestmark = pytest.mark.slow


def test_a_map_that_only_matches_a_free_baseline_says_so_on_the_first_screen(visit, tmp_path):
    torch.manual_seed(0)
    spikes = 0.01 * torch.randn(60, 1, 40)
    spikes[range(60), 0, torch.randint(40, (60,))] = 1 + torch.rand(60)
    variant = Variant("m", BlackBox(lambda signals: signals.max((1, 2))), explainers=["occlusion"], pretrained=True)
    task = Task(target=Score(), features=Patches(10))
    study = Study(task=task, data=[(signal, None) for signal in spikes], variants=[variant])
    page = visit(run(study, store=tmp_path / "store", report=tmp_path / "report").report)
    assert "does no better than a baseline that costs nothing: amplitude" in page.inner_text(".advice")
    reason = page.inner_text("#deletion .reason")
    assert reason.startswith("Occlusion itself sets the reference") and "It only matches amplitude" in reason
    assert page.inner_text(".conclusion") == "The saliency is shown only to mark what matters."
    assert "Amplitude, slope" in page.locator("#deletion .terms dt").all_text_contents()


def test_citations_lead_the_page_and_fit_a_phone(visit, tmp_path):
    log = (
        citing.log_of("moved", 20) + citing.log_of("a known fact in the passage's words", 1) + citing.log_of("true", 1)
    )
    results = run(citing.study_of(citing.Recaller(), log), store=tmp_path / "store", report=tmp_path / "report")
    page = visit(results.report, viewport={"width": 360, "height": 800})
    assert "It used 2 of 43 citations" in page.inner_text(".verdict.fail")
    page.get_by_role("link", name="See the answers").click()
    assert 0 <= round(page.locator("#citations").bounding_box()["y"]) < 100
    marks = [mark[0] for mark in page.locator(".cited .badge").all_text_contents()]
    assert [marks.count(symbol) for symbol in "✓✗?+"] == [2, 40, 1, 40] and marks[0] == "✗" and marks[-1] == "✓"
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
