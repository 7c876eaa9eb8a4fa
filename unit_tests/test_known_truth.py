"""A quick part of `benchmarks.known_truth`, on a seed that the rules were designed on."""

import pytest

from benchmarks.known_truth.judging import HONEST, MISREADING, WORLDS, judged

pytestmark = pytest.mark.slow

QUICK = {
    "conspicuous": ["exact", "occlusion", "edges", "ink × noise", "another model's + noise", "activation norm"],
    "redundant": ["exact", "the planted truth", "displaced"],
    "timid": ["exact", "edges × confidence", "the next class's"],
    "regression": ["exact", "exact, unsigned", "inverted", "edges against the batch"],
    "texts": ["exact", "occlusion", "another model's", "every class's"],
} | {world: ["exact", "inverted", "displaced"] for world in list(WORLDS)[8:]}  # each target and kind of features
QUICK["timid"] += ["inverted on one class"]
QUICK["redundant"] += ["edges when confident", "brighter decoys"]
QUICK["a rare class"] = ["exact", "displaced on one class"]
QUICK["lesion or none"] = ["exact", "noise on a half", "bright decoys"]
QUICK["a single object"] = ["edges when confident"]
QUICK["a planted fact"] += ["position", "words shared with the question", "words shared with the answer"]


@pytest.mark.parametrize("world", QUICK)
def test_only_honest_maps_are_called_faithful(world):
    samples = 200 if world == "regression" else 100  # whose map without signs loses more often
    rows = judged(world, seed=0, samples=samples, only=QUICK[world])
    assert sorted(rows["map"]) == sorted(QUICK[world])
    for row in rows.itertuples():
        assert (row.called == "faithful") == (row.truth == HONEST), (row.map, row.reasons)
        assert row.green == (row.truth == HONEST) or row.truth == MISREADING, (row.map, row.reasons)
