"""What worked with e75c17b works in every later release. Add to these tests, and never weaken them."""

import json

import pytest

from unit_tests.released.checkouts import as_left_by, checked_out, entries_of, run_release
from unit_tests.released.test_released import keys_in

pytestmark = pytest.mark.slow


@pytest.fixture
def project(tmp_path):
    return as_left_by("e75c17b", tmp_path)


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    return checked_out("e75c17b", tmp_path_factory.mktemp("release"))


def ranked_scores(document):
    return {row["variant"]: row["score"] for row in document["ranking"]}


def test_the_stored_files_keep_their_meaning(project):
    before = entries_of(project)
    earlier = json.loads((project.folder / "findings.json").read_bytes())
    listed = project.run("--faithfulness-store=store", "--faithfulness-list-store", tests=(), study="studies:small")
    assert (listed.status, "linear/captum" in listed.output) == (0, True), listed.output

    options = ["store=store", "accepted=accepted.toml", "compare=findings.json", "max-drop=0.01"]
    run = project.run(*(f"--faithfulness-{option}" for option in options), study="studies:small")
    assert run.status == 0, run.output
    assert before.items() <= entries_of(project).items()
    changes = run.document["changes"]
    assert (changes["verdicts"], changes["warnings"]) == ([], [])
    assert [(row["paired"], row["fall"]) for row in changes["scores"]] == [(80, pytest.approx(0, abs=1e-3))] * 3
    assert {entry["status"] for entry in run.document["accepted"]} == {"needed"}
    lost = keys_in(earlier) - keys_in(run.document)
    assert (run.document["format"], {key for key in lost if not key.startswith(".run.cpu_")}) == (1, set())
    assert run.document["folds"] == earlier["folds"]


@pytest.mark.parametrize("study", ["small", "labels", "regions"])
def test_the_releases_own_store_retrains_nothing_and_its_scores_stand(checkout, project, study):
    """The keys hold library versions, so the release must write this store here."""
    earlier = run_release(checkout, project, study=f"studies:{study}")
    assert (earlier["complete"], earlier["run"]["trained"] > 0) == (True, True)
    run = project.run(study=f"studies:{study}")
    assert (run.document["complete"], run.trained) == (True, 0), run.output
    scores = ranked_scores(run.document)
    assert scores.keys() == ranked_scores(earlier).keys()
    for name, score in ranked_scores(earlier).items():
        started_from_zero = name.endswith(("/lime", "/shap"))  # in the release, and now from the filling
        assert scores[name] == pytest.approx(score, abs=0.02 if started_from_zero else 1e-4), name
    assert len(earlier["ranking"]) > 1
