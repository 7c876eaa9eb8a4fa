"""--faithfulness-model: published classifiers, from a folder and from the Hub."""

import json
import shutil
import socket
from dataclasses import replace
from unittest.mock import Mock

import huggingface_hub
import pytest
import timm
import torch
import transformers
from torchvision.transforms.functional import to_pil_image

from faithfulness_tests import run
from faithfulness_tests.experiments.trainings import trained
from faithfulness_tests.experiments.trials import job_of
from faithfulness_tests.explainers.explainer import built_in
from faithfulness_tests.harness import estimates as long_runs
from faithfulness_tests.harness.published import published_study
from faithfulness_tests.models.hub import model_folder
from faithfulness_tests.problems import BadInput
from unit_tests.experiments import experiment_of
from unit_tests.hub import require_on_the_hub
from unit_tests.project import Project
from unit_tests.tasks import shortcuts

pytestmark = pytest.mark.slow

SMALL = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
TEST_RESNET = timm.get_pretrained_cfg("test_resnet").to_dict()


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
    config = transformers.ViTConfig(image_size=28, patch_size=4, **SMALL)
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


def with_head(folder, labels, problem=None):
    config = shortcuts.small_bert().config
    config.id2label, config.problem_type = dict(enumerate(labels)), problem
    model = transformers.BertForSequenceClassification(config)
    model.classifier.bias.data += 1  # so that it finds every label
    model.save_pretrained(folder)
    shortcuts.tokenizer().save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize(
    ("labels", "problem", "label", "table", "explained"),
    [
        (["good"], None, None, "text,label\nso good,1\nso poor,0", "the class that the model predicts"),
        (["good"], None, None, "text\nso good\nso poor", "the model's one output"),
        (["stars"], "regression", None, "text,label\nso good,1\nso poor,0", "the model's one output"),
        (["good"], None, None, "text,text_pair,label\nso,so good,4.5\nso,not so poor,0", "words, of both texts"),
        (["rude", "spam"], "multi_label_classification", "spam", "text,spam\nso good,1\nso poor,0", "“spam”"),
        (["rude", "spam"], None, "1", "text,label\nso good,rude|spam\nso poor,none", "“spam”"),
    ],
)
def test_what_is_explained_follows_from_the_head(tmp_path, labels, problem, label, table, explained):
    (tmp_path / "texts.csv").write_text(table)
    study = published_study(with_head(tmp_path / "m", labels, problem), ["occlusion"], tmp_path / "texts.csv", label)
    results = run(study, store=tmp_path / "store", report=tmp_path / "report")
    assert (results.findings["complete"], explained in repr(results)) == (True, True), results
    assert results.findings["data"]["measured"] == 2


@pytest.mark.parametrize(
    ("problem", "label", "message"),
    [
        ("multi_label_classification", None, "--faithfulness-label=NAME: rude, spam"),
        ("multi_label_classification", "spem", "spam"),
        ("regression", None, "Choose one with Score.function.: docs/recipes.md"),
        ("regression", "spam", "is a regression"),
    ],
)
def test_a_head_of_several_outputs_asks_which(project, tmp_path, problem, label, message):
    with pytest.raises(BadInput, match=message):
        published_study(with_head(tmp_path, ["rude", "spam"], problem), (), project.folder / "texts.csv", label)


def test_the_key_holds_the_weights_and_not_the_name(project, tmp_path):
    def key(folder):
        study = published_study(str(folder), ["attention"], project.folder / "texts.csv")
        return job_of(experiment_of(replace(study), tmp_path), trained, folder.name, 0).key

    copy = shutil.copytree(project.folder / "bert", tmp_path / "other")
    assert key(copy) == key(project.folder / "bert")
    shortcuts.small_bert().save_pretrained(tmp_path / "retrained")
    shutil.copy(tmp_path / "retrained" / "model.safetensors", copy)
    assert key(copy) != key(project.folder / "bert")


def test_all_explainers_that_apply_are_ranked(project):
    found = judge(project, "bert", "texts.csv", "--faithfulness-explainer=all", "-m", "deletion").document
    assert sorted(row["explainer"] for row in found["ranking"]) == sorted(set(built_in()) - {"grad-cam", "cam", "lrp"})


@pytest.mark.parametrize(("long", "is_said"), [(0, True), (600, False)])
def test_a_long_run_names_a_cheaper_explainer(project, monkeypatch, tmp_path, long, is_said):
    monkeypatch.setattr(long_runs, "LONG", long)
    study = published_study(str(project.folder / "bert"), (), project.folder / "texts.csv")
    assert ("explainer=gradient-rollout" in str(long_runs.estimate(experiment_of(study, tmp_path), 1))) == is_said


def test_one_explainer_and_fewer_samples_from_the_command_line(project):
    found = judge(project, "bert", "texts.csv", "--faithfulness-explainer=rollout", "--faithfulness-samples=4").document
    assert ({row["explainer"] for row in found["findings"]}, found["data"]["measured"]) == ({None, "rollout"}, 4)


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        ("./absent", "texts.csv", "is not a folder"),
        ("encoder", "texts.csv", "It is a BertModel. A few lines of Python can judge it: see docs/recipes.md"),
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
    require_on_the_hub("timm/resnet18.a1_in1k")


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


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("cross-encoder/ms-marco-MiniLM-L6-v2", ["1", "0"]),
        ("cross-encoder/nli-MiniLM2-L6-H768", ["entailment", "contradiction"]),
    ],
)
def test_a_published_model_of_pairs_reads_both_texts(tmp_path, name, labels):
    require_on_the_hub(name)
    first = "Is the cook making soup?" if "marco" in name else "The cook is making soup."
    seconds = ["The cook is making a soup.", "Nobody is in the kitchen, and nothing is cooked."]
    rows = [f'{first},"{second}",{label}' for second, label in zip(seconds, labels, strict=True)]
    (tmp_path / "pairs.csv").write_text("\n".join(["text,text_pair,label", *rows]))
    study = published_study(name, (), tmp_path / "pairs.csv")
    assert job_of(experiment_of(study, tmp_path), trained, study.name, 0).open(None).errors().max() < 0.5


def wrapped(folder):
    config = transformers.TimmWrapperConfig(architecture="test_resnet", num_labels=2, pretrained_cfg=TEST_RESNET)
    transformers.TimmWrapperForImageClassification(config).save_pretrained(folder)


def grey_of_timm(folder):
    model = timm.create_model("test_resnet", num_classes=2, in_chans=1)
    model.pretrained_cfg |= {"input_size": (1, 64, 64), "mean": (0.5,), "std": (0.5,)}
    timm.models.save_for_hf(model, folder, model_args={"in_chans": 1}, safe_serialization=True)


def grey_of_transformers(folder):
    config = transformers.ViTConfig(image_size=28, patch_size=4, num_channels=1, **SMALL)
    transformers.ViTForImageClassification(config).save_pretrained(folder)
    transformers.ViTImageProcessor(size=28, image_mean=[0.5], image_std=[0.5]).save_pretrained(folder)


def siglip2(folder):
    config = transformers.Siglip2Config(vision_config=SMALL | {"num_patches": 16, "patch_size": 4})
    transformers.Siglip2ForImageClassification(config).save_pretrained(folder)
    transformers.Siglip2ImageProcessor(patch_size=4, max_num_patches=60).save_pretrained(folder)


def named_by_a_dict(folder):
    timm.models.save_for_hf(timm.create_model("test_resnet", num_classes=2), folder, safe_serialization=True)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"label_names": {"1": "dog", "0": "cat"}}))


@pytest.mark.parametrize("save", [wrapped, grey_of_timm, grey_of_transformers, siglip2, named_by_a_dict])
def test_a_checkpoint_of_another_form_gets_a_verdict(project, tmp_path, save):
    save(tmp_path / "m")
    study = published_study(str(tmp_path / "m"), ["grad-cam"], project.folder / "photos")
    results = run(study, criterion="deletion", store=tmp_path / "store", report=tmp_path / "report")
    assert results.verdicts.verdict.tolist() == ["inconclusive"], results  # its weights are random
    assert save is not named_by_a_dict or study.task.classes == ["cat", "dog"]


def test_siglip2_gives_the_outputs_of_its_own_processor(project, tmp_path):
    siglip2(tmp_path)
    study, image = published_study(str(tmp_path), (), project.folder / "photos"), to_pil_image(torch.rand(3, 20, 45))
    [variant], processor = study.variants, transformers.AutoImageProcessor.from_pretrained(tmp_path)
    found = variant.forward(variant.build(), study.task.transform(image)[None]).logits
    torch.testing.assert_close(found, variant.build()(**processor(image, return_tensors="pt")).logits)


@pytest.mark.parametrize("kind", ["roberta", "mpnet", "bert"])
def test_a_long_text_is_cut_to_the_models_positions(tmp_path, kind):
    config = transformers.AutoConfig.for_model(kind, max_position_embeddings=34, vocab_size=40, **SMALL)
    transformers.AutoModelForSequenceClassification.from_config(config).save_pretrained(tmp_path)
    shortcuts.tokenizer(10**9).save_pretrained(tmp_path)
    (tmp_path / "t.csv").write_text("text\n" + "so good " * 40)
    study = published_study(str(tmp_path), ["gradients"], tmp_path / "t.csv")
    batch = next(job_of(experiment_of(study, tmp_path), trained, study.name, 0).open(None).batches())
    assert batch.values.shape[1] == (34 if kind == "bert" else 32)


def test_an_adapter_is_told_to_be_merged(tmp_path):
    (tmp_path / "adapter_config.json").write_text("{}")
    with pytest.raises(BadInput, match=r"a PEFT adapter.*merge_and_unload"):
        model_folder(str(tmp_path))


@pytest.mark.parametrize(
    ("error", "message"), [("GatedRepoError", "is gated"), ("RevisionNotFoundError", "no branch, tag or commit 'v2'")]
)
def test_what_the_hub_refuses_has_its_cause(monkeypatch, error, message):
    def refusing(name, file, revision):
        assert (name, revision) == ("owner/model", "v2")
        raise getattr(huggingface_hub.errors, error)("refused", response=Mock(headers={}))

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refusing)
    with pytest.raises(BadInput, match=message):
        model_folder("owner/model@v2")


def test_all_files_come_from_the_commit_of_the_config(monkeypatch, tmp_path):
    folder = tmp_path / "served"
    folder.mkdir()
    (folder / "config.json").touch()
    (folder / "model.safetensors").touch()
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda name, file, revision: folder / file)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda name, revision, **_: tmp_path / str(revision))
    assert model_folder("owner/model") == folder


def test_a_revision(hub):
    assert model_folder("timm/resnet18.a1_in1k@main") == model_folder("timm/resnet18.a1_in1k")
