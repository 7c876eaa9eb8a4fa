"""Ordinary models, labels and settings of torch."""

import io
import json
import sys

import cloudpickle
import numpy as np
import pytest
import timm
import torch
import transformers as hf
from huggingface_hub import constants
from safetensors.torch import save_file
from sklearn.linear_model import Ridge
from torch import nn

from faithfulness_tests import (
    BlackBox,
    Columns,
    ImageClassification,
    Items,
    Patches,
    QuestionAnswering,
    Region,
    Score,
    Study,
    Task,
    Variant,
    run,
)
from faithfulness_tests.data.labelled import class_indices
from faithfulness_tests.experiments.trainings import trained
from faithfulness_tests.harness.published import published_study
from faithfulness_tests.harness.results import Results
from faithfulness_tests.models.hub import model_folder
from faithfulness_tests.problems import BadInput
from unit_tests.experiments import experiment_of, result
from unit_tests.hub import require_on_the_hub
from unit_tests.tasks import test_answering
from unit_tests.tasks.maps import by_feature, opened, unlabelled

LOGITS = torch.tensor([[[[9.0, -9], [-9, -9]], [[-9, 9], [9, 9]]]])  # class 1 everywhere but in one corner


@pytest.mark.parametrize("void", [255, -1, -100])
@pytest.mark.parametrize("channels", [1, 2])
def test_a_void_pixel_counts_in_no_error_and_no_loss(void, channels):
    labels = torch.tensor([[[0, 1], [1, void]]])
    logits = LOGITS[:, -channels:].clone().requires_grad_()
    assert Region(1).errors(logits, labels) == pytest.approx([0], abs=1e-3)
    assert Region(1).errors(logits, labels.masked_fill(labels == void, 0)) == pytest.approx([1 / 6], abs=1e-3)
    [gradient] = torch.autograd.grad(Region(1).loss(logits / 9, labels), logits)
    assert (gradient != 0).any(1).tolist() == [[[True, True], [True, False]]]


def test_a_mask_of_0_and_255_is_not_taken_for_void():
    with pytest.raises(BadInput, match="If 255 is the region, divide by it"):
        Region(1).errors(LOGITS, torch.tensor([[[0, 255], [255, 255]]]))


@pytest.mark.parametrize("masks", [[[[1, 1], [1, 1]], [[0, 1], [0, 0]]], [[[0, 0], [0, 0]], [[0, 1], [0, 0]]]])
def test_masks_that_no_softmax_could_give_are_asked_about(masks):
    labels = torch.tensor([masks]).float()
    with pytest.raises(BadInput, match=r"model\(inputs\).sigmoid\(\)"):
        Region(1).errors(LOGITS, labels)
    assert Region(1, probabilities=True).errors(0.9999 * labels, labels) == pytest.approx([0], abs=1e-3)


@pytest.mark.parametrize("labels", [["POS", "neg", "pos", "neg"], ["POS", "pos", "pos", "neg"]])
def test_a_label_in_capitals_does_not_renumber_the_classes(labels):
    assert class_indices(labels, labels, ())[1] == ["neg", "pos"]


@pytest.mark.parametrize("model", [Ridge(1e-9).fit(np.eye(4, 3), [1, 2, 3, 0]), lambda rows: rows @ [1.0, 2, 3]])
def test_a_model_that_is_no_module_gets_a_line_that_runs(tmp_path, model):
    with pytest.raises(BadInput, match="and no nn") as refusal:
        Variant("m", model, explainers=["occlusion"], pretrained=True)
    line = str(refusal.value).partition("Write ")[2].removesuffix(".")
    names = {"Variant": Variant, "BlackBox": BlackBox, "model": model, "function": model}
    data = unlabelled(torch.tensor([[5.0, 5, 5], [4, 4, 4], [0, 0, 0]]))
    study = Study(task=Task(target=Score(), features=Columns()), data=data, variants=[eval(line, names)])
    assert by_feature(opened_in(study, tmp_path)).tolist() == pytest.approx([1, 2, 3], abs=1e-4)


def opened_in(study, folder):
    [name] = study.explanations
    return result(experiment_of(study, folder), trained, name)


def test_an_internal_error_is_raised_and_not_returned(tmp_path, monkeypatch):
    def broken(*_):
        raise ZeroDivisionError

    monkeypatch.setattr("faithfulness_tests.harness.worker.check_outputs", broken)
    variant = Variant("m", nn.Linear(4, 1), explainers=["occlusion"], pretrained=True)
    study = Study(task=Task(target=Score(), features=Columns()), data=unlabelled(torch.eye(4)), variants=[variant])
    with pytest.raises(ZeroDivisionError):
        run(study, store=tmp_path / "store", report=tmp_path / "report")


def test_results_are_shown_where_the_terminal_lacks_a_character(monkeypatch):
    results = Results.__new__(Results)
    results._lines = ["0.5 → 0.4"]
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    results.show()
    assert sys.stdout.buffer.getvalue().strip() == b"0.5 ? 0.4"


def test_grad_cam_is_the_same_when_torchs_default_is_double_precision(tmp_path, request):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(3, 4, 3, 2, 1), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 3))
    images = torch.rand(2, 3, 14, 14)
    single = by_feature(opened(tmp_path / "single", ImageClassification(), unlabelled(images), model, "grad-cam"))
    request.addfinalizer(lambda: torch.set_default_dtype(torch.float32))
    torch.set_default_dtype(torch.float64)
    given = ImageClassification(), unlabelled(images.double()), model.double(), "grad-cam"
    assert by_feature(opened(tmp_path / "double", *given)) == pytest.approx(single, abs=1e-6)
    assert single.any()


class Recurrent(nn.LSTM):
    def forward(self, steps):
        return super().forward(steps)[0].mean(1)


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="this torch has no such setting")
def test_an_lstm_is_explained_with_tf32_switched_off(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.backends, "fp32_precision", "ieee")
    given = Task(target=Score(), features=Items()), unlabelled(torch.randn(1, 6, 3)), Recurrent(3, 1, batch_first=True)
    assert by_feature(opened(tmp_path, *given, "gradients")).all()
    assert torch.backends.cudnn.enabled


def test_clips_attention_is_that_of_the_tower_that_reads_the_image(tmp_path):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    text = sizes | {"vocab_size": 20, "eos_token_id": 19, "bos_token_id": 0}
    clip = hf.CLIPModel(hf.CLIPConfig(text_config=text, vision_config=sizes | {"image_size": 16, "patch_size": 4}))
    sample = {"pixel_values": torch.randn(3, 16, 16), "input_ids": torch.tensor([3, 5, 19])}

    def nearness(model, inputs):
        return model(**inputs).logits_per_image.diagonal()[:, None]

    variant = Variant("clip", clip, explainers=["attention"], forward=nearness, pretrained=True)
    task = Task(target=Score(), features={"pixel_values": Patches(4, 4)})
    mapped = by_feature(opened_in(Study(task=task, data=[(sample, None)], variants=[variant]), tmp_path))
    last = clip.vision_model.encoder.layers[-1]
    seen = []
    last.layer_norm1.register_forward_hook(lambda *given: seen.append(given[-1][0]))
    clip.vision_model(sample["pixel_values"][None])
    query = last.self_attn.q_proj(seen[0])[0].view(2, 8)
    keys = last.self_attn.k_proj(seen[0]).view(17, 2, 8)
    by_head = (torch.einsum("hd,khd->hk", query, keys) / 8**0.5).softmax(1)
    assert mapped == pytest.approx(by_head.mean(0)[1:].tolist(), abs=1e-5)


def test_timms_own_filter_reads_a_checkpoint_in_an_older_form(tmp_path):
    """A ViT's patches were once embedded by a linear layer, and timm reshapes its weights."""
    arguments = {"img_size": 32, "embed_dim": 12, "depth": 1, "num_classes": 3}
    state = timm.create_model("vit_tiny_patch16_224", **arguments).state_dict()
    name = "patch_embed.proj.weight"
    save_file(state | {name: state[name].flatten(1)}, tmp_path / "weights.safetensors")
    (tmp_path / "pytorch_model.bin").write_bytes(b"a pickle, which must not be read")
    config = {"architecture": "vit_tiny_patch16_224", "num_classes": 3, "model_args": arguments}
    config["pretrained_cfg"] = {"input_size": [3, 32, 32], "num_classes": 3}
    (tmp_path / "config.json").write_text(json.dumps(config))
    model = published_study(str(tmp_path), ["gradients"], tmp_path).variants[0].build()
    assert np.array_equal(model.state_dict()[name], state[name])


@pytest.mark.slow
def test_a_cache_that_cannot_be_written_to_is_not_blamed_on_the_network(tmp_path, monkeypatch):
    require_on_the_hub("timm/resnet18.a1_in1k")
    (tmp_path / "file").touch()
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "file/hub"))
    with pytest.raises(BadInput, match="can't be saved in Hugging Face's cache"):
        model_folder("timm/resnet18.a1_in1k")


def test_a_study_of_questions_can_be_sent_to_workers_after_it_has_run(tmp_path):
    variant = Variant("m", test_answering.network("llama"), explainers=["attention"], pretrained=True)
    rows = [row | {"response": "x"} for row in test_answering.ROWS]
    study = Study(task=QuestionAnswering(test_answering.tokenizer()), data=rows, variants=[variant])
    mapped = by_feature(opened_in(study, tmp_path / "here"))
    copy = cloudpickle.loads(cloudpickle.dumps(study))
    assert by_feature(opened_in(copy, tmp_path / "there")) == pytest.approx(mapped)
