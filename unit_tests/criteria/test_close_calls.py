"""A verdict that hangs on bfloat16's rounding is scored again in full precision, and is the plain way's."""

from itertools import count

import numpy as np
import pytest
import torch
from torch import nn

from faithfulness_tests import GivenMaps, ImageClassification, Patches, PredictedClass, Study, Task, Variant, run
from faithfulness_tests.criteria.deletion.looks import Looks
from faithfulness_tests.engine import shortcuts
from faithfulness_tests.engine.shortcuts import BFLOAT16, CHANNELS_LAST
from unit_tests.engine.test_shortcuts import Weighing

SAMPLES = 22  # one look, in two pieces
WAYS = ("plainly", "unguarded", "rounded")
DECIDING = {
    "deletion": "a random map",
    "class_sensitivity": "its map for another class",
    "model_randomisation": "its map from scrambled weights",
}


def network(seed):
    """Its logits are near 10, where bfloat16 moves in steps of a sixteenth."""
    torch.manual_seed(seed)
    layers = nn.Sequential(nn.Conv2d(3, 2, 2, 2), nn.Flatten(), nn.Linear(32, 2))
    nn.init.normal_(layers[2].weight, std=1)
    nn.init.constant_(layers[2].bias, 10)
    return layers.eval()


def study_of(variant, images, features, remove=None, **settings):
    task = Task(target=PredictedClass(probabilities=False), features=features, remove=remove)
    return Study(task=task, data=[(image, None) for image in images], variants=[variant], **settings)


def occluded(seed, **settings):
    images = torch.randn(SAMPLES, 3, 8, 8, generator=torch.Generator().manual_seed(1))
    variant = Variant("m", network(seed), explainers=["occlusion"], pretrained=True)
    return study_of(variant, images, Patches(4, 4), **settings)


@pytest.fixture
def judged(tmp_path, monkeypatch):
    """It gives a criterion's finding: plainly, rounded as the suite does it, or rounded with nothing scored again."""
    numbers = count()

    def finding(way, criterion, study):
        folder = tmp_path / str(next(numbers))
        with monkeypatch.context() as patch:
            patch.setattr(shortcuts, "FEWEST_PARAMETERS", 0)
            patch.setattr(shortcuts, "has_bfloat16", lambda device: way != "plainly")
            if way == "unguarded":
                patch.setattr(Looks, "rescore", lambda *_: False)
            results = run(study, criterion=criterion, store=folder / "store", report=folder / "report", no_page=True)
        [result] = [row for row in results.findings["findings"] if row["fold"] is None]
        return result

    return finding


def gain_in(finding):
    [comparison] = [row for row in finding["comparisons"] if row["control"] == DECIDING[finding["criterion"]]]
    return comparison["gain"]


@pytest.mark.parametrize(
    ("criterion", "seed"), [("deletion", 0), ("deletion", 2), ("class_sensitivity", 2), ("model_randomisation", 4)]
)
def test_a_margin_between_the_rounded_gain_and_the_true_one(judged, criterion, seed):
    gains = [gain_in(judged(way, criterion, occluded(seed))) for way in ("plainly", "unguarded")]
    margin = sum(gains) / 2
    verdicts = {way: judged(way, criterion, occluded(seed, deletion_margin=margin))["verdict"] for way in WAYS}
    assert {verdicts["plainly"], verdicts["unguarded"]} == {"pass", "inconclusive"}
    assert verdicts["rounded"] == verdicts["plainly"]


def test_a_clear_verdict_scores_nothing_again(judged):
    rounded = judged("rounded", "deletion", occluded(0))
    [scores] = rounded["details"]["scores"].values()
    assert BFLOAT16 in scores["shortcuts"]
    assert gain_in(rounded) == gain_in(judged("unguarded", "deletion", occluded(0)))


BOLD = [8, 4, 0, 0]
FLAT = [3.003, 3.001, 2.999, 2.997]  # they differ by less than a step of bfloat16


def verdicts_of_given_maps(judged, patches, maps):
    """The model adds up each sample's four patches."""
    images = torch.tensor(patches, dtype=torch.float32).view(-1, 1, 2, 2).kron(torch.ones(1, 1, 2, 2))
    texture = 3 * torch.randn(len(images), 1, 2, 2, generator=torch.Generator().manual_seed(0))
    images += texture.kron(torch.tensor([[1.0, -1], [-1, 1]]))  # which the model ignores, so that none is a copy
    model = Weighing()
    model.head.bias.data[1] = 38
    variant = Variant("m", model.eval(), explainers=[("given", GivenMaps(maps))], pretrained=True)
    study = study_of(variant, images, Patches(2, 2), remove=lambda images, gone: images * ~gone)
    return {way: judged(way, "deletion", study)["verdict"] for way in WAYS}


def test_rounding_turns_no_lost_sample_into_a_tie(judged):
    """Three samples in ten are flat, and the map has those backwards."""
    rng = np.random.default_rng(0)
    is_flat = np.arange(200) % 10 < 3
    patches = np.array([rng.permutation(FLAT if flat else BOLD) for flat in is_flat])
    verdicts = verdicts_of_given_maps(judged, patches, np.where(is_flat[:, None], 6 - patches, patches))
    assert verdicts["unguarded"] == "pass"
    assert verdicts["rounded"] == verdicts["plainly"] != "pass"


def test_ties_from_rounding_deny_no_honest_map_its_reference(judged):
    """Most samples are laid out alike, so another sample's map does nearly as well. Only the reference excuses that."""
    patches = np.array([FLAT if number % 9 < 4 else BOLD for number in range(SAMPLES)], dtype=float)
    patches[[4, 5]] = patches[[4, 5], ::-1]
    verdicts = verdicts_of_given_maps(judged, patches, patches)
    assert verdicts == {"plainly": "pass", "unguarded": "inconclusive", "rounded": "pass"}


def test_models_that_are_judged_together_are_never_rounded(judged):
    images = torch.randn(60, 3, 8, 8, generator=torch.Generator().manual_seed(1))
    data = [(image, int(image.mean() > 0)) for image in images]
    variant = Variant("m", lambda: network(0), explainers=["occlusion"])
    study = Study(task=ImageClassification(), data=data, variants=[variant], folds=2, epochs=1)
    [scores] = judged("rounded", "deletion", study)["details"]["scores"].values()
    assert scores["shortcuts"] == [CHANNELS_LAST]
