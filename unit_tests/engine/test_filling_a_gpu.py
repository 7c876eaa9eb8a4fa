"""On a stand-in for a large GPU, batches are full, and each comes back in one transfer."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from faithfulness_tests import ImageClassification, QuestionAnswering, Study, Variant, run
from faithfulness_tests.data import datasets, devices
from faithfulness_tests.data.devices import Room, room_on
from faithfulness_tests.engine.engine import Engine
from faithfulness_tests.engine.shortcuts import PADDED
from faithfulness_tests.features.removals import without_each_feature
from unit_tests.engine.test_removals import opened
from unit_tests.engine.test_shortcuts import questions
from unit_tests.second_device import DEVICE, SecondDevice
from unit_tests.tasks import test_answering


@pytest.fixture
def gpu(monkeypatch):
    """It has 80 GiB, as an H100 does. A small photo here takes the room that one of 224 pixels would."""
    monkeypatch.setattr(datasets, "VALUES_PER_BATCH", datasets.VALUES_PER_BATCH // 8**2)
    monkeypatch.setattr(devices, "memory_of", lambda device: 80 * 2**30 * (device == DEVICE))
    monkeypatch.setattr("faithfulness_tests.harness.loading.choose_device", lambda *_: DEVICE)
    with SecondDevice() as device:
        yield device


def photos(count):
    torch.manual_seed(0)
    return [(torch.rand(3, 28, 28), None) for _ in range(count)]


def classifier():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(3, 4, 4, 4), nn.ReLU(), nn.Flatten(), nn.Linear(196, 3))


def test_the_room_grows_with_the_memory(gpu):
    assert room_on(torch.device("cpu"), 6) == Room(6, 2048, 128)
    assert room_on(DEVICE, 6) == Room(240, 40 * 2048, 40 * 128)
    assert room_on(DEVICE, 64).rows == 512


def test_a_rankings_batches_of_removals_are_over_half_full(tmp_path, gpu, monkeypatch):
    sizes = []
    run_batches = Engine._run

    def counted(engine, requests):
        for passes, outputs in run_batches(engine, requests):
            sizes.append(len(passes))
            yield passes, outputs

    monkeypatch.setattr(Engine, "_run", counted)
    explainers = ["grad-cam", "gradients", "gradient-x-input", "occlusion"]
    variant = Variant("m", classifier(), explainers=explainers, pretrained=True)
    study = Study(task=ImageClassification(), data=photos(24), variants=[variant])
    results = run(study, criterion="deletion", store=tmp_path / "store", report=tmp_path / "report", no_page=True)
    assert len(results.ranking) == 4
    assert max(sizes) == 240
    assert np.mean(sizes) >= 120, sizes


def transfers_of(gpu, model, engine):
    """The passes, uploads and downloads that it takes to remove each feature of every sample."""
    requests = []
    for index in model.split.test[:, None]:
        inputs = model.split.load(index)[0]
        [cut] = model.split.cut(index, inputs)
        requests.append(without_each_feature(replace(cut, intact=engine.intact_outputs(inputs))))
    passes = []
    model.model.register_forward_hook(lambda *_: passes.append(1))
    gpu.uploads = 0
    gpu.downloads = 0
    engine.effects(requests, [0] * len(requests))
    return len(passes), gpu.uploads, gpu.downloads


def test_images_stay_on_the_device(tmp_path, gpu):
    """Each image's grid of patches goes up once, and so does the choice of those to remove."""
    model = opened(tmp_path, ImageClassification(), photos(6), classifier(), device=DEVICE)
    assert transfers_of(gpu, model, model.engine) == (2, 2 * 6, 2)


def test_prompts_go_up_as_one_batch(tmp_path, gpu):
    """A batch has five tensors: the prompts, their mask, their sources, the answers and their statements."""
    task = QuestionAnswering(test_answering.tokenizer())
    model = opened(tmp_path, task, questions(6), test_answering.network("llama"), device=DEVICE)
    assert transfers_of(gpu, model, model.engine.taking([PADDED])) == (1, 5, 1)


def test_scrambling_uploads_its_noise_once(tmp_path, gpu):
    engine = opened(tmp_path, ImageClassification(), photos(1), classifier(), device=DEVICE).engine
    gpu.uploads = 0
    for seed in range(3):
        with engine.scrambled([seed]):
            pass
    assert gpu.uploads == 1
