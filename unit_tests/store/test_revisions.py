"""The suite's own code is keyed by revision numbers, so each must change whenever its results do."""

import json

import pytest

from faithfulness_tests.papers.colour_constancy import samples
from unit_tests.store import goldens
from unit_tests.store.goldens import REVISIONS

RECORDED = json.loads(goldens.FILE.read_text())


def changed_cases(outputs, name):
    recorded = RECORDED[name]["outputs"]
    expected = {case: pytest.approx(values, rel=1e-3, abs=1e-5) for case, values in recorded.items()}
    return [case for case in recorded | outputs[name] if outputs[name].get(case) != expected.get(case)]


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    return goldens.present_outputs(tmp_path_factory.mktemp("goldens"))


@pytest.mark.parametrize("name", REVISIONS)
def test_results_change_only_with_their_revision(outputs, name):
    assert RECORDED.get(name, {}).get("revision") == REVISIONS[name], "Run: python -m unit_tests.store.goldens"
    assert not changed_cases(outputs, name), f"Stored results are now stale. Raise the revision of {name!r}."


def test_a_change_to_how_frames_are_served_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr(samples, "WHITE", samples.WHITE * 1.01)
    assert changed_cases(goldens.present_outputs(tmp_path), "training")
