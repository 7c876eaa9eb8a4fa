"""What one part of a run has computed, no other computes again."""

from collections import Counter

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from faithfulness_tests import ImageClassification, Patches, Score, Study, Task, TextClassification, Variant, run
from faithfulness_tests.data import datasets, image_files
from faithfulness_tests.engine.engine import Engine
from faithfulness_tests.harness import progress
from unit_tests.engine.test_filling_a_gpu import classifier, photos
from unit_tests.engine.test_shortcuts import of_several_lengths, sensitive_bert
from unit_tests.tasks import shortcuts as texts


def judged(folder, task, data, model, explainers, **options):
    study = Study(task=task, data=data, variants=[Variant("m", model, explainers=explainers, pretrained=True)])
    return run(study, store=folder / "store", report=folder / "report", **options)


def test_scoring_takes_the_intact_outputs_from_the_errors(tmp_path, monkeypatch):
    monkeypatch.setattr("faithfulness_tests.harness.reasons._searches", lambda *_: {})  # which runs its own pairs
    data = photos(24)
    model = classifier()
    seen = Counter()
    model.register_forward_pre_hook(lambda _, given: seen.update(float(image.sum()) for image in given[0].detach()))
    judged(tmp_path, ImageClassification(), data, model, ["occlusion"], criterion="deletion", no_page=True)
    assert np.median([seen[float(image.sum())] for image, _ in data]) == 1


def test_pictures_of_words_show_the_maps_that_were_scored(tmp_path, monkeypatch):
    made = Counter()
    maps = Engine.maps

    def counted(engine, explainer, cuts, classes, is_control=False):
        made.update((cut.index, int(chosen), is_control) for cut, chosen in zip(cuts, classes, strict=True))
        return maps(engine, explainer, cuts, classes, is_control=is_control)

    monkeypatch.setattr(Engine, "maps", counted)
    given = TextClassification(texts.tokenizer()), of_several_lengths(), sensitive_bert(), ["gradient-x-input"]
    judged(tmp_path, *given, no_page=True)
    assert len(made) == 3 * 12
    made.clear()
    page = judged(tmp_path, *given).report.read_text("utf-8")
    assert ("its map from scrambled weights" in page, "A picture is missing" in page) == (True, False)
    assert not made


@pytest.mark.parametrize(("room", "is_once"), [(2**27, True), (0, False)])
def test_a_file_is_decoded_once_while_there_is_room(tmp_path, monkeypatch, room, is_once):
    decoded = Counter()
    open_image = image_files.open_image
    monkeypatch.setattr(image_files, "open_image", lambda file: decoded.update([file]) or open_image(file))
    monkeypatch.setattr(datasets, "KEPT_BYTES", room)
    (tmp_path / "images").mkdir()
    for number, pixels in enumerate(np.random.default_rng(0).integers(0, 255, (10, 28, 28, 3), np.uint8)):
        Image.fromarray(pixels).save(tmp_path / f"images/{number}.png")
    model = nn.Sequential(nn.ReLU(inplace=True), classifier())  # which writes to its input
    task = ImageClassification(lambda image: torch.from_numpy(np.array(image)).permute(2, 0, 1) / 128 - 1)
    results = judged(tmp_path, task, tmp_path / "images", model, ["gradients"], criterion="deletion", no_page=True)
    assert results.findings["complete"]
    assert (len(decoded), max(decoded.values()) == 1) == (10, is_once)


def test_the_progress_follows_the_passes_and_never_goes_back(tmp_path, monkeypatch):
    shown = []
    monkeypatch.setattr(progress, "LOG_INTERVAL", 0)
    monkeypatch.setattr(progress.Progress, "_show", lambda _, text, share: shown.append((text, share)))
    judged(tmp_path, ImageClassification(), photos(30), classifier(), ["gradients", "grad-cam"], no_page=True)
    shares = [share for text, share in shown if text.startswith("measured")]
    assert shares == sorted(shares)
    assert len({share for share in shares if share < 0.5}) > 10  # it moves with the passes, while no criterion ends
    assert shares[-1] == pytest.approx(1 - progress.FOR_PICTURES)


def test_the_progress_expects_no_passes_that_are_shared_or_skipped(tmp_path, monkeypatch):
    """The criteria and the ranking share one explainer's maps, and a single output has no other class."""
    shown = []
    monkeypatch.setattr(progress, "LOG_INTERVAL", 0)
    monkeypatch.setattr(progress.Progress, "_show", lambda _, text, share: shown.append(share))
    advance_shared = progress.Progress.advance_shared
    by_passes = []

    def noting(self, work, job):
        advance_shared(self, work, job)
        by_passes.append(shown[-1])

    monkeypatch.setattr(progress.Progress, "advance_shared", noting)
    task = Task(target=Score(), features=Patches(7, 7))
    model = nn.Sequential(classifier(), nn.Linear(3, 1))
    judged(tmp_path, task, photos(20), model, ["occlusion", "gradient-x-input"], no_page=True)
    assert by_passes[-1] > 0.9
