"""Which explainer to use, and the gate on a score's fall."""

import base64
import io
import json
import re
import threading

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from torch import nn

from faithfulness_tests import GivenMaps, Patches, Score, Study, Task, Unfaithful, Variant, run
from faithfulness_tests.problems import BadInput
from faithfulness_tests.report.recommendation import recommended
from faithfulness_tests.statistics.intervals import paired_fall
from faithfulness_tests.statistics.ranks import ranks
from faithfulness_tests.statistics.units import Units

UNITS = Units([0], [np.arange(50)], [np.arange(50)], [""])


def test_ranks_follow_paired_t_tests_with_bonferronis_correction():
    rng = np.random.default_rng(0)
    shared, noise = rng.normal(size=50), rng.normal(size=25)
    noise = np.concatenate([noise, -noise])  # no skew, and a mean of exactly 0
    gap = stats.t.ppf(1 - 0.02 / 2, 49) * stats.sem(noise)
    scores = {"a": [shared + gap + noise], "b": [shared]}
    assert stats.ttest_rel(scores["a"][0], shared).pvalue == pytest.approx(0.02)
    assert ranks(scores, UNITS, 0.05) == {"a": 1, "b": 2}
    assert ranks(scores | {"c": [shared - 5]}, UNITS, 0.05) == {"a": 1, "b": 1, "c": 2}  # 0.02 is over 0.05 / 3


def test_equal_explainers_seldom_get_different_ranks():
    rng = np.random.default_rng(0)
    split = [max(ranks({k: [rng.normal(size=50)] for k in "abcde"}, UNITS, 0.05).values()) > 1 for _ in range(300)]
    assert np.mean(split) <= 0.06


def test_a_noisy_explainer_does_not_rank_above_a_higher_score():
    steady = np.linspace(0, 1, 50)
    noisy = steady - 0.15 + 2.0 * (-1) ** np.arange(50)
    assert ranks({"a": [steady], "b": [steady - 0.1], "noisy": [noisy]}, UNITS, 0.05) == {"a": 1, "b": 2, "noisy": 2}


def test_a_rank_drops_only_for_a_lead_of_delta():
    steady = np.linspace(0, 1, 50)
    scores = {"a": [steady], "b": [steady - 0.001], "c": [steady - 0.003], "d": [steady - 0.06]}
    assert ranks(scores, UNITS, 0.05, delta=0.05) == {"a": 1, "b": 1, "c": 1, "d": 2}


def test_rounding_gives_no_better_rank():
    scores = np.linspace(0, 1, 50)
    assert ranks({"a": [scores + 1e-9], "b": [scores]}, UNITS, 0.05) == {"a": 1, "b": 1}


def test_a_fall_has_scipys_paired_interval():
    before, now = np.random.default_rng(0).normal(size=(2, 30))
    assert paired_fall(before, now, np.arange(30), 0.05)[1:] == pytest.approx(
        stats.ttest_rel(before, now).confidence_interval()
    )


def test_the_cheapest_faithful_explainer_of_the_best_rank_that_has_any():
    rows = [(1, "unfaithful", 1), (2, "faithful", 50), (2, "faithful", None), (2, "faithful", 32), (3, "faithful", 1)]
    rows = [{"rank": rank, "called": called, "passes": passes, "score": 0} for rank, called, passes in rows]
    rows = [row | {"why_not_recommended": None, "has_best_word": row["called"] == "faithful"} for row in rows]
    assert (recommended(rows), recommended(rows[:1])) == (rows[3], None)
    rows[3]["why_not_recommended"] = "it may ignore the model"
    assert recommended(rows) == rows[1]


def model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Flatten(), nn.Linear(12, 1, bias=False))


def exact(model, signals, classes):
    with torch.no_grad():
        model(signals)
    return (signals - signals.mean(2, keepdim=True)) * model[1].weight


def blurred(model, signals, classes):
    return (own := exact(model, signals, classes)) + own.roll(5, 2)


DATA = [(each, None) for each in torch.randn(60, 1, 12, generator=torch.Generator().manual_seed(1))]


def judge(folder, explainers, data=DATA, **options):
    variant = Variant("m", model(), explainers=explainers, pretrained=True)
    study = Study(task=Task(target=Score(), features=Patches(12)), data=data, variants=[variant])
    return run(study, store=folder / "store", report=folder / "report", **options)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    copied = GivenMaps(exact(model(), torch.stack([each for each, _ in DATA]), None).detach())
    explainers = ["occlusion", ("<exact>", exact), ("blurred", blurred), ("copied", copied), "integrated-gradients"]
    return judge(tmp_path_factory.mktemp("ranking"), [*explainers, "gradients", "attention"])


def test_the_ranking_of_maps_whose_order_is_known(results):
    found = results.ranking.set_index("explainer")
    assert found["rank"][["occlusion", "<exact>", "copied", "integrated-gradients"]].tolist() == [1, 1, 1, 1]
    assert found["rank"]["blurred"] > 1
    assert found.share_of_reference["<exact>"] == pytest.approx(1)
    assert found.passes[["occlusion", "<exact>", "copied", "integrated-gradients"]].tolist() == [13, 1, 0, 32 + 2]
    assert (found.by_removal[found.by_removal].index.tolist(), "attention" in found.index) == (["occlusion"], False)


def test_a_map_without_signs_is_not_ranked_among_signed_ones(results):
    assert [row["explainer"] for row in results.findings["ranking"] if row["reading"] == "size"] == ["gradients"]


def test_a_free_copy_of_the_best_map_is_not_recommended(results):
    sentence = "For m with signed maps, use <exact>: it is the cheapest faithful explainer of rank 1."
    page, summary = results.report.read_text("utf-8"), results.report.with_name("summary.md").read_text("utf-8")
    assert sentence in repr(results)
    assert sentence.replace("<", "&lt;").replace(">", "&gt;") in page.partition('id="verdicts"')[0]
    assert ("it is the cheapest faithful explainer of rank 1" in summary, "<exact>" in page + summary) == (True, False)


def test_each_samples_score_gives_the_ranking_and_the_download(results):
    own = results.samples.query("explainer == 'occlusion'").score
    row = results.ranking.set_index("explainer").loc["occlusion"]
    assert (len(own), own.mean()) == (50, pytest.approx(row.score))
    assert (row.low, row.high) == pytest.approx(stats.ttest_1samp(own, 0).confidence_interval())
    link = re.search(r'download="sample-scores.csv" href="[^,]*,([^"]*)"', results.report.read_text("utf-8"))[1]
    download = pd.read_csv(io.BytesIO(base64.b64decode(link)), skiprows=2, dtype={"prediction": str})
    assert download.pop("label").isna().all()
    pd.testing.assert_frame_equal(download, results.samples.drop(columns="label"), atol=5e-4)


def test_one_explainer_needs_no_ranking_and_no_reference(tmp_path):
    results = judge(tmp_path, [("exact", exact)], criterion="deletion")
    assert (len(results.ranking), results.findings["findings"][0]["details"]["scores"]["attribution"]["reference"]) == (
        0,
        None,
    )


@pytest.fixture(scope="module")
def main(tmp_path_factory):
    return judge(tmp_path_factory.mktemp("main"), [("e", exact)], criterion="deletion").report.with_name(
        "findings.json"
    )


@pytest.mark.parametrize(
    ("explainer", "data", "max_drop", "blocks", "basis"),
    [
        (blurred, DATA, 0.02, True, "on the same 20 samples"),
        (blurred, DATA[::-1], 0.001, True, "on samples that aren't paired"),
        (blurred, DATA, 5, False, "on the same 20 samples"),
        (blurred, DATA, None, False, "on the same 20 samples"),
        (exact, DATA, 0, False, "0.000 to"),
    ],
)
def test_a_clear_fall_blocks_a_gate_that_every_verdict_passes(tmp_path, main, explainer, data, max_drop, blocks, basis):
    results = judge(tmp_path, [("e", explainer)], data, criterion="deletion", compare=main, max_drop=max_drop)
    assert results.verdicts.verdict.tolist() == ["pass"]
    assert basis in (tmp_path / "report/summary.md").read_text("utf-8").partition("### Deletion scores")[2]
    if blocks:
        with pytest.raises(Unfaithful, match=r"A deletion score has fallen. m/e"):
            results.require_pass()
    else:
        results.require_pass()


def test_findings_without_each_samples_score_can_be_compared(tmp_path, main):
    earlier = {key: value for key, value in json.loads(main.read_text()).items() if key != "sample_scores"}
    (tmp_path / "old.json").write_text(json.dumps(earlier))
    explainers = [("e", blurred), ("new", exact)]
    results = judge(tmp_path, explainers, criterion="deletion", compare=tmp_path / "old.json", max_drop=0)
    assert [(row["blocks"], row["paired"]) for row in results.findings["changes"]["scores"]] == [(True, 0), (False, 0)]
    assert "can't be compared, as it is new" in repr(results)


@pytest.mark.parametrize(
    ("options", "message"), [({"max_drop": 0.1}, "needs --faithfulness-compare"), ({"max_drop": "10%"}, "a number")]
)
def test_a_gate_that_could_not_work_is_refused(tmp_path, options, message):
    with pytest.raises(BadInput, match=message):
        judge(tmp_path, ["occlusion"], **options)


@pytest.mark.slow
def test_workers_give_the_findings_of_one_process(tmp_path):
    explainers = ["occlusion", ("e", lambda *given: exact(*given))]
    one, two = (judge(tmp_path / str(n), explainers, workers=n) for n in (1, 2))
    pd.testing.assert_frame_equal(one.samples, two.samples)
    assert judge(tmp_path / "2", explainers).findings["run"]["measured"] == 0


def test_a_study_that_no_worker_can_be_sent(tmp_path):
    lock = threading.Lock()
    with pytest.raises(BadInput, match="can't be sent to workers"):
        judge(tmp_path, [("e", lambda *given: lock and exact(*given))], workers=2)


@pytest.mark.parametrize(("scale", "verdict"), [(1.0, "pass"), (0.5, "fail")])
def test_a_pretrained_model_against_a_pretrained_baseline(tmp_path, scale, verdict):
    released, new = model().requires_grad_(False), model().requires_grad_(False)
    new[1].weight *= scale
    data = [(signal, float(released(signal[None]))) for signal, _ in DATA]
    variant = Variant("new", new, explainers=["occlusion", "gradient-x-input"], pretrained=True)
    task, baseline = Task(target=Score(), features=Patches(12)), Variant("released", released, pretrained=True)
    results = run(
        Study(task=task, data=data, variants=[variant], baseline=baseline), store=tmp_path / "s", report=tmp_path / "r"
    )
    assert results.verdicts.query("criterion == 'accuracy'").verdict.tolist() == [verdict]


def test_no_reference_is_measured_for_a_ranking_alone(tmp_path):
    results = judge(tmp_path, [("exact", exact), ("doubled", lambda *given: 2 * exact(*given))], criterion="deletion")
    assert results.ranking["rank"].tolist() == [1, 1]
    assert results.ranking.share_of_reference.isna().all()
    assert " reference" not in repr(results)
