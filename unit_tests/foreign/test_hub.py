"""--faithfulness-model: published classifiers, from a folder and from the Hub."""

import json
import os
import shutil
import socket
from dataclasses import replace

import pytest
import timm
import torch
import transformers
from torchvision.transforms.functional import to_pil_image

from faithfulness_tests import run
from faithfulness_tests.experiments.trials import job_of
from faithfulness_tests.measurements.models import trained
from faithfulness_tests.problems import BadInput
from faithfulness_tests.studies.hub import model_folder
from faithfulness_tests.studies.published import published_study
from unit_tests.experiments import experiment_of
from unit_tests.project import Project
from unit_tests.tasks import shortcuts

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("hub"))
    folder = project.folder
    torch.manual_seed(0)
    bert = shortcuts.small_bert()
    bert.config.id2label = {0: "GOOD", 1: "POOR"}
    bert.save_pretrained(folder / "bert")
    shortcuts.tokenizer().save_pretrained(folder / "bert")
    bert.bert.save_pretrained(folder / "encoder")
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    config = transformers.ViTConfig(image_size=28, patch_size=4, **sizes)
    transformers.ViTForImageClassification(config).save_pretrained(folder / "vit")
    transformers.ViTImageProcessor(size=28).save_pretrained(folder / "vit")
    timm.models.save_for_hf(timm.create_model("test_resnet", num_classes=2), folder / "resnet", safe_serialization=True)
    texts = [f"{text},{shortcuts.DECIDERS[label]}" for text, label in shortcuts.sentences(8)]
    project.write("texts.csv", "\n".join(["text,label", *texts]))
    for number, (image, label) in enumerate(shortcuts.patched_images(6)):
        (folder / "photos" / str(label)).mkdir(parents=True, exist_ok=True)
        to_pil_image(image).save(folder / "photos" / str(label) / f"{number}.png")
    return project


def judge(project, model, data, *extra):
    return project.run(f"--faithfulness-model={model}", f"--faithfulness-data={data}", *extra, study="quick")


@pytest.mark.parametrize(
    ("model", "data", "judged"),
    [
        ("resnet", "photos", ["resnet/grad-cam", "resnet/gradients"]),
        ("vit", "photos", ["vit", "vit/attention", "vit/integrated-gradients"]),
        ("bert", "texts.csv", ["bert", "bert/attention", "bert/integrated-gradients"]),
    ],
)
def test_a_model_in_a_folder_gets_its_default_explainers(project, tmp_path, model, data, judged):
    study = published_study(str(project.folder / model), (), project.folder / data)
    results = run(study, store=tmp_path / "store", report=tmp_path / "report")
    assert results.findings["complete"], results
    assert (sorted(set(results.verdicts.variant)), results.findings["run"]["trained"]) == (judged, 0)
    assert "The labels or the preprocessing may be wrong" in repr(results)  # its weights are random
    assert "A picture is missing" not in results.report.read_text("utf-8")


def test_the_key_holds_the_weights_and_not_the_name(project, tmp_path):
    def key(folder):
        study = published_study(str(folder), ["attention"], project.folder / "texts.csv")
        return job_of(experiment_of(replace(study), tmp_path), trained, folder.name, 0).key

    copy = shutil.copytree(project.folder / "bert", tmp_path / "other")
    assert key(copy) == key(project.folder / "bert")
    shortcuts.small_bert().save_pretrained(tmp_path / "retrained")
    shutil.copy(tmp_path / "retrained" / "model.safetensors", copy)
    assert key(copy) != key(project.folder / "bert")


def test_one_explainer_and_fewer_samples_from_the_command_line(project):
    found = judge(project, "bert", "texts.csv", "--faithfulness-explainer=rollout", "--faithfulness-samples=4").document
    assert ({row["explainer"] for row in found["findings"]}, found["data"]["measured"]) == ({None, "rollout"}, 4)


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        ("./absent", "texts.csv", "is not a folder"),
        ("encoder", "texts.csv", "isn't a classifier of images or texts. It is a BertModel"),
        ("bert", "neutral.csv", "row 2: Unknown label 'neutral'"),
    ],
)
def test_a_mistake_gets_one_message_and_status_4(project, model, data, message):
    project.write("neutral.csv", "text,label\nso so,neutral")
    result = judge(project, model, data)
    assert (result.status, result.output.count(message)) == (4, 1), result.output


def test_neither_a_pickle_nor_a_repositorys_code_is_loaded(project, tmp_path):
    folder = shutil.copytree(project.folder / "bert", tmp_path / "custom")
    config = json.loads((folder / "config.json").read_text()) | {
        "model_type": "own",
        "auto_map": {"AutoConfig": "own.C"},
    }
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(BadInput, match="its own code is never run"):
        published_study(str(folder), (), project.folder / "texts.csv")
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(BadInput, match="a pickle is never loaded"):
        model_folder(str(folder))


def test_no_network(project, monkeypatch, tmp_path):
    with socket.socket() as unanswering:
        unanswering.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{unanswering.getsockname()[1]}")
        monkeypatch.setenv("HF_HOME", str(tmp_path))
        options = "--faithfulness-model=timm/resnet18.a1_in1k", "--faithfulness-data=photos"
        result = project.finish(project.start(*options, study="quick"))
    assert (result.status, result.output.count("there may be no network")) == (4, 1), result.output


@pytest.fixture(scope="module")
def hub():
    try:
        model_folder("timm/resnet18.a1_in1k")
    except BadInput as problem:
        if os.environ.get("FAITHFULNESS_REQUIRE_HUB"):
            raise
        pytest.skip(f"the Hub can't be reached: {problem}")


def test_an_unknown_model(hub):
    with pytest.raises(BadInput, match="Unknown model"):
        model_folder("timm/resnet18.misspelt")


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("timm/resnet18.a1_in1k", "photos/labels.csv"),
        ("distilbert/distilbert-base-uncased-finetuned-sst-2-english", "sentences/reviews.csv"),
    ],
)
def test_a_published_model_is_accurate_with_its_own_preprocessing_and_classes(hub, shared, tmp_path, name, data):
    study = replace(published_study(name, (), shared / data), samples=40)
    model = job_of(experiment_of(study, tmp_path), trained, study.name, 0).open(None)
    assert (model.errors() < 0.5).mean() > 0.65
