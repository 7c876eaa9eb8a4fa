"""Ways in which a run could be green, or look finished, when it is not."""

import json
import shlex
import subprocess
import sys
import tomllib

import pytest

from faithfulness_tests.harness.accepted import Entry, updated
from unit_tests.harness.test_gate import GOOD, IDLE

FLAT, WORSE = "variant('mine', 'spatial', flat, 'mean')", "variant('mine', 'spatial', after_dark, 'ignored')"
INVERTED = "Variant('inverted', partial(Disguised, 'spatial', 'inverted'), {'spatial': 'site'})"


@pytest.mark.slow
def test_an_inverted_mask_is_neither_green_nor_called_faithful(project):
    project.study(f"[{INVERTED}]", epochs=1)
    run = project.run(page=True)
    assert (run.status, run.verdict("inverted", "wp1"), run.verdict("inverted", "placement")) == (1, "pass", "fail")
    assert all("Faithful" not in file.read_text("utf-8") for file in run.report.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("selection", ["wp1 and fold0", "placement", "divergence and fold0"])
def test_a_run_of_skips_is_not_green(project, selection):
    project.study(f"[{FLAT}]")
    run = project.run("-k", selection)
    assert (run.status, "failed" in run.output, "Nothing was judged" in run.output) == (1, False, True), run.output


@pytest.mark.slow
def test_divergence_is_no_pass_and_cannot_make_an_ignored_mask_green(project):
    project.study(f"[{GOOD}, {IDLE}]", criteria=["divergence"])
    run = project.run("--faithfulness-variant=idle")
    assert (run.status, "5 informative" in run.output, "passed" in run.output) == (1, True, False)
    assert project.run("--faithfulness-variant=good").status == 0


@pytest.mark.slow
@pytest.mark.parametrize("workers", ["0", "1"])
def test_a_study_without_the_suites_tests_is_an_error(project, workers):
    project.write("test_other.py", "def test_it(): pass")
    run = project.run("-n", workers, tests=[], study="wrong:study")
    assert (run.status, run.output.count("--pyargs faithfulness_tests")) == (4, 1), run.output


@pytest.mark.slow
def test_a_run_that_selects_only_other_tests_is_not_green(project):
    project.study(f"[{GOOD}]")
    project.write("test_other.py", "def test_unrelated(): pass")
    assert project.run("test_other.py", "-k", "unrelated").status == 5


@pytest.mark.slow
def test_an_accepted_verdict_does_not_accept_a_worse_one(project):
    project.study(f"[{FLAT}]", criteria=["wp1"], accepted="'known.toml'")
    assert "create it with --faithfulness-write-accepted" in project.run().output
    assert project.run("--faithfulness-write-accepted=known.toml").status == 1
    assert tomllib.loads((project.folder / "known.toml").read_text())["accepted"][0]["verdict"] == "inconclusive"
    assert project.run().status == 0

    project.study(f"[{WORSE}]", criteria=["wp1"], accepted="'known.toml'")
    red = project.run()
    assert (red.status, "5 failed" in red.output, "worse than the accepted verdict" in red.output) == (1, True, True)
    command = shlex.split(next(line for line in red.output.splitlines() if line.startswith("  pytest ")))
    assert command[-1] == "--faithfulness-write-accepted=known.toml"
    assert command[-1] in (red.report / "summary.md").read_text("utf-8")
    project.run(command[-1])
    assert project.run().status == 0


@pytest.mark.slow
def test_a_file_of_format_1_accepts_any_verdict_and_can_be_tightened(project):
    project.write("old.toml", 'format = 1\n[[accepted]]\nvariant = "mine"\ncriterion = "wp1"\nreason = "Mine."')
    project.study(f"[{WORSE}]", criteria=["wp1"], accepted="'old.toml'")
    run = project.run()
    assert (run.status, "To tighten them" in run.output, "write-accepted=old.toml" in run.output) == (0, True, True)
    project.study(f"[{FLAT}]", criteria=["wp1"], accepted="'old.toml'")
    project.run("--faithfulness-write-accepted=old.toml")
    entry = {"variant": "mine", "criterion": "wp1", "verdict": "inconclusive", "reason": "Mine."}
    assert tomllib.loads((project.folder / "old.toml").read_text()) == {"format": 2, "accepted": [entry]}


def test_a_failed_fold_is_accepted_alone():
    def findings(**verdicts):
        return [
            {"variant": "v", "criterion": "c", "fold": None if name == "pooled" else int(name[1]), "verdict": verdict}
            | {"blocks": verdict != "pass", "reason": "Why."}
            for name, verdict in verdicts.items()
        ]

    written = updated({}, findings(f0="pass", f1="fail", pooled="inconclusive"), 2)
    entry = written["v", "c"]
    assert entry == Entry("Why.", "inconclusive", (1,))
    assert [entry.covers("fail", fold) for fold in (0, 1, None)] == [False, True, False]
    assert updated(written, findings(f0="pass"), 2) == written
    assert updated(written, findings(pooled="pass"), 2)["v", "c"] == Entry("Why.", "pass", (1,))
    assert updated(written, findings(f0="pass", f1="pass", pooled="pass"), 2) == {}


@pytest.mark.slow
def test_a_rise_in_the_error_shows_in_both_summaries(project):
    project.study("[variant('mine', 'spatial', after_dark)]", criteria=["wp1"])
    project.run(report="main")
    project.study("[Variant('mine', partial(Weak, 'spatial', after_dark), {'spatial': 'site'})]", criteria=["wp1"])
    run = project.run("--faithfulness-compare=main/findings.json")
    change = next(row for row in run.document["changes"]["errors"] if row["variant"] == "mine")
    cells = ["mine", *(f"{change[key]:.2f}°" for key in ("now", "before")), f"+{change['now'] - change['before']:.2f}°"]
    assert (run.status, change["now"] > change["before"] + 3) == (0, True)
    assert cells in [line.split() for line in run.output.splitlines()]
    assert f"| {' | '.join(cells)} |" in (run.report / "summary.md").read_text("utf-8")


@pytest.mark.slow
def test_a_test_that_a_fix_unskips_is_new_information(project):
    project.study(f"[{WORSE}]", criteria=["wp1", "wp2"], epochs=1, folds=2)
    project.run("--faithfulness-write-accepted=known.toml", report="main")
    project.study("[variant('mine', 'spatial', in_band)]", criteria=["wp1", "wp2"], epochs=1, folds=2)
    for option in ("compare=main/findings.json", "accepted=known.toml"):
        run = project.run(f"--faithfulness-{option}")
        assert (run.status, "mine wp2: judged only now" in run.output, "not a regression" in run.output) == (
            1,
            True,
            True,
        )


@pytest.mark.slow
def test_no_older_report_stands_after_a_run_that_never_judged(project):
    project.study(f"[{GOOD}]", criteria=["wp1"])
    project.write("leaves.py", "raise SystemExit(0)")
    first = project.run(page=True)
    saved = {file: file.read_bytes() for file in first.report.iterdir()}
    for arguments, status in [
        (["--faithfulness-variant=absent", "-n", "1"], 4),
        (["--faithfulness-varient=good"], 4),
        (["--faithfulness-study=leaves:study"], 4),
        (["absent.py"], 4),
        (["-m", "wp1 and"], 4),
        (["-k", "nothing"], 5),
    ]:
        for file, content in saved.items():
            file.write_bytes(content)
        run = project.run(*arguments, page=True)
        assert (run.status, run.document["complete"]) == (status, False), arguments
        assert run.document["findings"] == json.loads(saved[run.report / "findings.json"])["findings"]
        assert all("Incomplete run" in (run.report / name).read_text("utf-8") for name in ("summary.md", "index.html"))


@pytest.mark.slow
@pytest.mark.parametrize("listing", ["--fixtures", "--fixtures-per-test", "--setup-plan", "--collect-only", "--help"])
def test_listings_neither_train_nor_touch_the_report(project, listing):
    project.study(f"[{GOOD}]")
    project.write("report/findings.json", '{"complete": true}')
    run = project.run(listing)
    assert (run.status, run.document, (project.folder / ".faithfulness").exists()) == (0, {"complete": True}, False)


@pytest.mark.slow
@pytest.mark.parametrize("workers", ["0", "1"])
def test_last_failed_reruns_what_failed_and_ends_green(project, workers):
    project.write("pytest.ini", "[pytest]")
    project.study(f"[{GOOD}, {WORSE}]", criteria=["wp1"])
    project.run("--rootdir=.")
    project.study(f"[{GOOD}, variant('mine', 'spatial', in_band)]", criteria=["wp1"])
    run = project.run("--rootdir=.", "--lf", "-n", workers)
    assert (run.status, run.document["complete"], run.document["selection"]["partial"]) == (0, True, True), run.output
    assert {finding["variant"] for finding in run.document["findings"]} == {"mine"}


@pytest.mark.slow
@pytest.mark.parametrize("build", ["lambda: 1 / 0", "lambda: Planted('spatial', None)", "lambda: exit(7)"])
def test_a_model_that_raises_gives_status_1_even_in_a_dry_run(project, build):
    project.study(f"[Variant('broken', {build}, {{'spatial': 'site'}})]", folds=2)
    dry = project.run("--faithfulness-dry-run")
    assert (dry.status, "Error: broken" in dry.output, project.run().status) == (1, True, 1), dry.output


@pytest.mark.slow
def test_an_internal_error_has_a_documented_status(project):
    project.study(f"[{GOOD}]", criteria=["wp1"])
    project.write("breaking.py", "def pytest_runtest_logreport(): raise KeyError")
    run = project.run("-p", "breaking", "-o", "pythonpath=.")
    assert (run.status, run.document["complete"]) == (1, False)


@pytest.mark.slow
def test_other_tests_leave_the_report_alone_even_if_an_option_names_the_suite(project):
    project.write("test_other.py", "def test_it(): pass")
    project.write("reports/latest/findings.json", '{"complete": true}')
    command = [sys.executable, "-m", "pytest", "--ignore", "faithfulness_tests"]
    assert subprocess.run(command, cwd=project.folder, capture_output=True).returncode == 0
    assert (project.folder / "reports/latest/findings.json").read_text() == '{"complete": true}'
