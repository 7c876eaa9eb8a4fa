"""Deletion on planted shortcuts: the map that marks one passes, and no other does."""

from functools import partial

import numpy as np
import pytest
import torch
from scipy.stats import binomtest
from torch import nn

from faithfulness_tests import ImageClassification, Task, TextClassification, Variant
from faithfulness_tests.data.inputs import largest
from faithfulness_tests.experiments.trainings import trained
from faithfulness_tests.features.patches import centre, edges
from faithfulness_tests.statistics.looks import look_sizes
from unit_tests import simulated
from unit_tests.experiments import DELETION, judged, make_experiment, result
from unit_tests.tasks import shortcuts
from unit_tests.tasks.planted import ABSOLUTE, Pooling, bags


def wrong_maps(truth, decoy):
    return {
        "decoy": decoy,
        "another sample's": lambda *given: truth(*given).roll(3, -1).flip(-1),
        "inverted": lambda *given: -truth(*given),
        "flat": lambda *given: torch.ones_like(truth(*given)),
        "noise": lambda *given: torch.rand_like(truth(*given)),
    }


WORD = shortcuts.tokens_of(*shortcuts.DECIDERS)
TRUTHS = {"images": shortcuts.true_patch, "text": WORD}
WRONG = {
    "images": wrong_maps(shortcuts.true_patch, shortcuts.white_patches)
    | {"blind": lambda model, images, targets: edges(images)}
    | {"other blind": lambda model, images, targets: centre(images).expand_as(images)},
    "text": wrong_maps(WORD, shortcuts.tokens_of(shortcuts.DECOY))
    | {"blind": lambda model, inputs, targets: inputs["input_ids"].float()}
    | {"other blind": shortcuts.tokens_of("##believ", "##ably", "##tography")},
}
BUILT_IN = {"images": ["gradient-x-input", "gradients"], "text": ["attention", "rollout", "integrated-gradients"]}


@pytest.fixture(scope="module", params=["images", "text"])
def planted(request, tmp_path_factory):
    """From settings to an experiment with a model that has learned the shortcut, as a pretrained one."""
    kind, folder = request.param, tmp_path_factory.mktemp("shortcut")
    task = ImageClassification() if kind == "images" else TextClassification(shortcuts.tokenizer())
    data = shortcuts.patched_images() if kind == "images" else shortcuts.sentences()
    build = shortcuts.patch_network if kind == "images" else shortcuts.small_bert
    settings = {"task": task, "data": data, "folds": [(range(240), range(240, 360))], "learning_rate": 0.01}
    learner = make_experiment(folder, variants=[Variant("m", build, explainers=["gradients"])], **settings)
    not_a_number = ("NaN", lambda *given: TRUTHS[kind](*given) * torch.nan)
    explainers = [("truth", TRUTHS[kind]), *WRONG[kind].items(), not_a_number, *BUILT_IN[kind]]
    variant = Variant("m", result(learner, trained, "m").model, explainers=explainers, pretrained=True)
    return kind, partial(make_experiment, folder, task=task, data=data[240:], variants=[variant])


def test_the_map_that_marks_the_shortcut_passes_however_it_is_removed(planted):
    kind, make = planted
    for removal in ("mean", "blur") if kind == "images" else ("mask", "drop"):
        assert judged(make(removal=removal), "m/truth", "deletion").verdict == "pass", removal
    experiment = make()
    assert {judged(experiment, f"m/{name}", "deletion").verdict for name in BUILT_IN[kind]} == {"pass"}


def test_no_other_map_passes(planted):
    kind, make = planted
    experiment = make()
    found = {name: judged(experiment, f"m/{name}", "deletion") for name in WRONG[kind]}
    assert [name for name, judgement in found.items() if judgement.verdict == "pass"] == []
    assert (found["inverted"].verdict, "a random map" in found["inverted"].reason) == ("fail", True)
    with pytest.raises(FloatingPointError, match="NaN"):
        judged(experiment, "m/NaN", "deletion")


def test_it_stops_at_the_first_look_that_decides_and_blind_maps_are_shared(planted):
    experiment = planted[1](seed=1)

    def stored():
        return len(list(experiment.store.root.glob("*.measurement")))

    arrays = result(experiment, DELETION, "m/truth")
    most = 50 if planted[0] == "images" else 100  # of the texts, only one class has anything to find
    assert (np.isfinite(arrays["deletion/attribution"]).sum() <= most, arrays["looks"]) == (True, 4)
    assert "reference/attribution" not in arrays
    before = stored()
    result(experiment, DELETION, "m/inverted")
    # The result, and two pieces each: of its maps, of their scores under both removals, and of their size's scores.
    assert stored() - before == 1 + 2 * 4


class Summing(nn.Module):
    def forward(self, items):
        return items[..., 0] @ torch.arange(10.0)


def test_the_score_by_hand(tmp_path):
    """Zeroing the top 1, 3 and 5 of ten items costs 9, 24 and 35 of the sum, and the bottom ones 0, 3 and 10."""
    task = Task(lambda outputs, _: outputs * 0, remove=lambda items, where: items.masked_fill(where, 0))
    data = [(torch.cat([torch.ones(10, 1), torch.full((10, 1), float(k))], 1), "no target") for k in range(20)]
    by_place = ("place", lambda model, items, targets: torch.arange(10.0).expand(largest(items).shape[:2]))
    variant = Variant("m", Summing(), explainers=[by_place], pretrained=True)
    experiment = make_experiment(tmp_path, task=task, data=data, variants=[variant], deletion_margin=1)
    arrays = result(experiment, DELETION, "m/place")
    assert arrays["deletion/attribution"] == pytest.approx([(9 + 21 + 25) / 3] * 20)
    found = judged(experiment, "m/place", "deletion")
    assert "reference/attribution" in arrays
    assert (found.verdict, found.details["scores"]["attribution"]["reference"]) == ("pass", pytest.approx(55 / 3))
    assert "only matches another sample's saliency, a baseline that costs nothing" in found.reason


@pytest.mark.parametrize(("shift", "verdict"), [(0, "pass"), (1, "fail")])
def test_a_site_over_a_bags_instances(tmp_path, shift, verdict):
    build = partial(Pooling, lambda own: own.roll(shift, 1), lambda weights, own: weights.roll(-shift, 1))
    settings = {"task": ABSOLUTE, "data": bags(240), "folds": 2, "epochs": 8, "learning_rate": 0.1}
    experiment = make_experiment(tmp_path, variants=[Variant("m", build, {"items": "site"})], **settings)
    assert judged(experiment, "m", "deletion").verdict == verdict


def test_looks_end_with_whole_groups():
    assert look_sizes(np.arange(600)) == [20, 50, 100, 200, 600]
    assert look_sizes(np.arange(200) // 30) == [60, 90, 200]
    assert look_sizes(np.arange(55)) == [20, 55]
    assert look_sizes(np.arange(200) // 5) == [50, 100, 200]  # four groups are too few for a look
    assert look_sizes(np.zeros(300)) == [300]


@pytest.mark.parametrize("against", ["edges", "the reference"])
def test_a_first_look_that_missed_the_rare_losses_seldom_passes(against):
    rng = np.random.default_rng(0)
    found = [simulated.stopped_deletion(rng, 1, simulated.lopsided, against=against) for _ in range(400)]
    assert binomtest(sum(each.verdict == "pass" for each in found), 400, 0.025, alternative="greater").pvalue > 0.05


@pytest.mark.parametrize("models", [1, 4])
def test_stopping_early_keeps_false_passes_rare(models):
    rng = np.random.default_rng(0)
    passes = sum(simulated.stopped_deletion(rng, models).verdict == "pass" for _ in range(300 // models))
    assert binomtest(passes, 300 // models, 0.025, alternative="greater").pvalue > 0.05
    assert all(simulated.stopped_deletion(rng, models, gain=0.25).verdict == "pass" for _ in range(5))
