"""Exit statuses, selection, the accepted file and errors, through real pytest."""

import subprocess
import sys
import tomllib
from xml.etree import ElementTree

import pytest

from faithfulness_tests.harness import accepted, loading
from faithfulness_tests.harness.options import CRITERIA, PACKAGE
from faithfulness_tests.problems import BadInput
from faithfulness_tests.store.store import Store

GOOD, IDLE = "variant('good', 'spatial', after_dark)", "variant('idle', 'spatial', after_dark, 'ignored')"
LEARNED = "Variant('learned', learned, {'spatial': 'site'})"


@pytest.mark.slow
def test_the_gate_from_red_to_accepted(project):
    project.study(f"[{GOOD}, {IDLE}]", criteria=["wp1"])
    red = project.run("--junitxml=junit.xml", "--faithfulness-write-accepted=accepted.toml")
    assert red.status == 1
    assert "collected 10 items" in red.output
    assert "5 failed, 5 passed" in red.output
    assert "Unfaithful: Replacing the spatial mask changes nothing" in red.output
    assert "gate.py" not in red.output
    assert "idle wp1: Replacing" in (red.report / "summary.md").read_text("utf-8")
    case = ElementTree.parse(project.folder / "junit.xml").find(".//testcase[@name='test_wp1[good-pooled]']")
    numbers = {item.get("name"): item.get("value") for item in case.iter("property")}
    assert float(numbers["permuted (spatial mask): low"]) == red.finding("good", "wp1")["comparisons"][1]["low"]

    written = (project.folder / "accepted.toml").read_text("utf-8")
    assert [entry["variant"] for entry in tomllib.loads(written)["accepted"]] == ["idle"]
    extra = "".join(
        f'[[accepted]]\nvariant = "{name}"\ncriterion = "wp1"\nverdict = "fail"\nreason = "old"\n'
        for name in ("good", "gone")
    )
    (project.folder / "accepted.toml").write_bytes(f"\ufeff{written}{extra}".replace("\n", "\r\n").encode())
    green = project.run("--faithfulness-accepted=accepted.toml")
    assert (green.status, green.trained) == (0, 0)
    assert "5 passed, 5 xfailed" in green.output
    assert green.verdict("idle", "wp1") == "fail"
    summary = (green.report / "summary.md").read_text("utf-8")
    assert "now passing\n\n- good wp1" in summary
    assert "matching nothing\n\n- gone wp1" in summary
    assert project.run("--faithfulness-accepted=accepted.toml", "--runxfail").status == 1
    other = project.run("--faithfulness-accepted=accepted.toml", "--faithfulness-criterion=divergence")
    assert "matching nothing: gone wp1\n" in other.output  # the entries that were merely not run are not stale


@pytest.mark.slow
def test_errors_stay_with_their_variant_and_cannot_be_accepted(project):
    broken = """
    class Raises(Planted):
        def forward(self, frames):
            raise ZeroDivisionError("in /home/someone/model.py")
    class NotANumber(Planted):
        def forward(self, frames):
            return super().forward(frames) * torch.nan
    class Diverges(EdgeDetector):
        def forward(self, frames):
            return super().forward(frames) * (torch.inf if self.training else 1)
    """
    makers = {
        "raises": "lambda: Raises('spatial', flat)",
        "nan": "lambda: NotANumber('spatial', flat)",
        "diverges": "Diverges",
        "unbuilt": "lambda: 1 / 0",
    }
    variants = ", ".join(f"Variant('{name}', {make}, {{'spatial': 'site'}})" for name, make in makers.items())
    project.study(f"[{variants}, {GOOD}]", broken, accepted="'accepted.toml'", epochs=1, folds=2)
    accepted.write_accepted(
        project.folder / "accepted.toml",
        {(name, criterion): accepted.Entry("x") for name in makers for criterion in CRITERIA},
    )
    run = project.run("--faithfulness-write-accepted=new.toml", page=True)
    assert (run.status, run.document["complete"]) == (1, False)
    assert "48 errors" in run.output
    assert {finding["variant"] for finding in run.document["findings"]} == {"good"}
    page = (run.report / "index.html").read_text("utf-8")
    for text in ("Incomplete run", "ZeroDivisionError", "returns NaN", "Diverged"):
        assert text in page
    assert "someone" not in page
    assert not (project.folder / "new.toml").exists()


@pytest.mark.slow
def test_a_selection_trains_only_what_it_needs(project):
    project.study(f"[{LEARNED}, {IDLE}]", epochs=2)
    assert project.run("--collect-only").status == 0
    assert not (project.folder / ".faithfulness").exists()
    dry = project.run("--faithfulness-dry-run")
    assert dry.status == 0
    assert "20 of 20 models would be trained" in dry.output  # the two variants share the suite's own twin
    assert not project.stored("model")
    run = project.run("-k", "wp1 and learned and fold1")
    assert (run.trained, len(run.document["findings"]), run.document["selection"]["partial"]) == (1, 1, True)
    assert project.run("--faithfulness-variant=learned", "-m", "divergence").trained == 3
    assert "stored  learned, fold 1: model" in project.run("--faithfulness-dry-run").output


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tests", "extra"),
    [
        (("--pyargs", "faithfulness_tests"), ("-k", "wp2 and fold0")),
        ((f"{PACKAGE}/test_wp2.py::test_wp2[idle-fold0]",), ()),
    ],
)
def test_no_gate_is_green_through_skips_alone(project, tests, extra):
    project.study(f"[{IDLE}]", epochs=1)
    run = project.run(*extra, tests=tests)
    assert run.status == 1
    assert "1 failed, 1 skipped" in run.output
    assert run.verdict("idle", "wp1") == "fail"


@pytest.mark.slow
def test_a_lost_test_is_never_green(project):
    project.study(f"[{GOOD}]", criteria=["wp1"])
    project.write("losing.py", "def pytest_runtest_protocol(item):\n    return 'pooled' in item.name or None")
    run = project.run("-p", "losing", "-o", "pythonpath=.")
    assert (run.status, run.document["complete"]) == (1, False)


@pytest.mark.slow
def test_a_changed_model_retrains_and_a_changed_threshold_does_not(project):
    for name in "ab":
        project.write(
            f"{name}.py",
            f"from unit_tests.planted import learned\ndef build_{name}():\n    return learned('weights')\n",
        )
    models = "[Variant('a', build_a, {'spatial': 'site'}), Variant('b', build_b, {'spatial': 'site'})]"
    imports = "from a import build_a\nfrom b import build_b"
    project.study(models, imports, criteria=["wp1"])
    assert project.run().trained == 8
    project.study(models, imports, criteria=["wp1"], smallest_gain=0.99)
    strict = project.run()
    assert (strict.trained, strict.document["run"]["measured"], strict.verdict("a", "wp1") == "pass") == (0, 0, False)
    project.study(models, imports, criteria=["wp1"])
    project.write("b.py", "from unit_tests.planted import EdgeDetector as build_b")
    edited = project.run()
    assert (edited.trained, edited.verdict("a", "wp1"), edited.verdict("b", "wp1")) == (4, "pass", "fail")
    assert [line for line in edited.output.splitlines() if "retraining" in line] == [
        "faithfulness: retraining b: it no longer uses b.py."
    ]


@pytest.mark.slow
def test_the_published_rule_judges_the_whole_family_whatever_is_selected(project):
    project.study(
        f"[{GOOD}, {IDLE}, variant('mean', 'spatial', after_dark, 'mean')]", criteria=["wp1"], rule="'published'"
    )
    whole = project.run(report="whole")
    assert [whole.verdict(name, "wp1") for name in ("good", "idle", "mean")] == ["pass", "fail", "pass"]
    assert whole.document["published_rule"]["paired"]["mean"]["wp1"] == "fail"
    assert project.run("--faithfulness-variant=good").finding("good", "wp1") == whole.finding("good", "wp1")


@pytest.mark.slow
def test_accuracy_blocks_only_when_it_fails(project):
    worse = """
    class Worse(Planted):
        def forward(self, frames):
            return super().forward(frames) * torch.tensor([1.1, 1, 1])
    """
    variants = f"""[
        {GOOD},
        Variant('worse', lambda: Worse('spatial', in_band), {{'spatial': 'site'}}),
        Variant('raw', partial(Untrained, 'spatial'), {{'spatial': 'site'}}),
    ]"""
    project.study(variants, worse, baseline="Variant('base', partial(Planted, 'spatial', in_band))")
    run = project.run("-k", "accuracy and pooled")
    assert "2 failed, 1 passed" in run.output
    assert "Inaccurate: Saliency costs" in run.output


@pytest.mark.slow
@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--faithfulness-variant=god", "Nearest: good"),
        ("--faithfulness-study=quik", "Nearest: quick"),
        ("--faithfulness-study=study:stdy", "Nearest: study"),
        ("--faithfulness-study=stuyd:study", "Nearest: study"),
        ("--faithfulness-study=typo:study", "Unknown Study setting 'epoch'. Nearest: epochs"),
        ("--faithfulness-study=site_typo:study", "Nearest: site"),
        ("--faithfulness-criterion=erasur", "Nearest: erasure"),
        ("--faithfulness-criterion=accuracy", "baseline"),
        ("--faithfulness-device=cpuu", "Nearest: cpu"),
        ("--faithfulness-data=absent.npz", "does not exist"),
        ("--faithfulness-data=", "is empty"),
        ("--faithfulness-seed=x", "whole number"),
        ("--faithfulness-store=data.npz", "can't be written to"),
        ("--faithfulness-report=data.npz/report", "can't be written to"),
        ("--faithfulness-accepted=study.py", "TOML"),
        ("--faithfulness-compare=study.py", "can't be read"),
        ("--faithfulness-migrate-from=.", "not a checkout"),
        ("--faithfulness-prune=30d", "runs no tests"),
        ("--faithfulness-cluster=slurn", "Nearest: slurm"),
    ],
)
def test_bad_input_stops_with_one_message(project, option, message):
    project.study(f"[{GOOD}]")
    project.write("typo.py", "from faithfulness_tests import Study\nstudy = Study(epoch=1)")
    project.write(
        "site_typo.py",
        (project.folder / "study.py").read_text().replace(GOOD, "Variant('x', learned, {'spatial': 'sit'})"),
    )
    run = project.run(option)
    assert run.status == 4
    assert run.output.count(message) == 1
    assert "Traceback" not in run.output
    assert not project.stored("model")


@pytest.mark.slow
def test_four_workers_give_one_message_too(project):
    project.study(f"[{GOOD}]", folds=500)
    run = project.run("-n", "4")
    assert (run.status, run.output.count("independent group"), "Traceback" in run.output) == (4, 1, False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[[accepted]]\nvariant = "a"\ncriterion = "wp1"', "entry 1.*reason"),
        ('[[accepted]]\nvariant = "a"\ncriterion = "wp1"\nreason = "x"\nfold = 1', "'fold'"),
        ("format = 4", "format 4"),
        ('format = 2\n[[accepted]]\nvariant = "a"\ncriterion = "wp1"\nreason = "x"', "needs the `verdict`"),
        ('[[accepted]]\nvariant = "a"\ncriterion = "wp1"\nreason = "x"\nverdict = "failed"', "Nearest: fail"),
        ('[[accepted]]\nvariant = "a"\ncriterion = "wp1"\nreason = "x"\nverdict = "pass"\nfailed_folds = 1', "list"),
    ],
)
def test_a_bad_accepted_file(tmp_path, text, message):
    (tmp_path / "accepted.toml").write_text(text)
    with pytest.raises(BadInput, match=message):
        accepted.read_accepted(tmp_path / "accepted.toml")


def test_the_built_in_accepted_file_is_only_for_the_quick_study_on_its_own_data(tmp_path):
    def file(**options):
        return loading.open_experiments(loading.Options(**options), Store(tmp_path))[0].study.accepted

    assert accepted.read_accepted(file())
    assert file(data=tmp_path) is file(study="paper") is None


def test_workers_take_the_gpus_in_turn(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 3)
    assert [loading.choose_device(None, worker).index for worker in range(4)] == [0, 1, 2, 0]
    assert loading.choose_device("cuda:2", 0).index == 2


@pytest.mark.slow
@pytest.mark.parametrize("workers", ["0", "2"])
def test_unrelated_runs_are_left_alone(tmp_path, workers):
    (tmp_path / "temporary").mkdir()
    (tmp_path / "test_other.py").write_text(
        "import sys, pytest\n@pytest.fixture\ndef trained_model(): return 1\n"
        "def test_it(trained_model):\n    assert not {'torch', 'numpy', 'tcc_models'} & set(sys.modules)\n"
    )
    command = [
        sys.executable,
        "-B",
        "-m",
        "pytest",
        "-q",
        "-n",
        workers,
        "-p",
        "no:cacheprovider",
        "--basetemp=temporary",
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "1 passed" in done.stdout
    assert "faithful" not in done.stdout + done.stderr
    assert {path.name for path in tmp_path.iterdir()} - {"__pycache__"} == {"temporary", "test_other.py"}


@pytest.mark.slow
def test_a_misspelt_criterion_in_the_accepted_file(project):
    project.study("[variant('mine', 'spatial', after_dark)]")
    project.write("accepted.toml", '[[accepted]]\nvariant = "mine"\ncriterion = "wp3"\nreason = "x"')
    run = project.run("--faithfulness-accepted=accepted.toml")
    assert (run.status, "Nearest: wp" in run.output) == (4, True)
