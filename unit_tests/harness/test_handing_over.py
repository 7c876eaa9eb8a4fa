"""The maps that a finished run hands over."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from benchmarks.known_truth import citing
from faithfulness_tests import (
    Columns,
    GivenMaps,
    ImageClassification,
    Items,
    Patches,
    Score,
    Study,
    Task,
    TextClassification,
    Variant,
    run,
)
from faithfulness_tests.problems import BadInput
from unit_tests.tasks.aimed import Both, convolutional

pytestmark = pytest.mark.slow


@pytest.fixture
def judge(tmp_path):
    def judged(study, **options):
        places = {"store": tmp_path / "store", "report": tmp_path / "report"}
        return run(study, **places | {"no_page": True, "criterion": "deletion"} | options)

    return judged


def study_of(task, model, inputs, explainer):
    data = [(sample, None) for sample in inputs] if isinstance(inputs, list) else inputs
    return Study(task=task, data=data, variants=[Variant("m", model, explainers=[explainer], pretrained=True)])


def files(folder):
    """Two have one stem, and two have one name."""
    for name in ("a/x.png", "a/x.bmp", "b/x.png", "b/y.png"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(torch.randint(255, (20, 28, 3)).byte().numpy()).save(folder / name)
    (folder / "list.csv").write_text("path\na/x.png\na/x.bmp\nb/x.png\nb/y.png\n")
    network = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 3))
    return study_of(ImageClassification(), network, folder / "list.csv", "grad-cam")


def signals(_):
    clips = [torch.randn(2, length) for length in (60, 60, 75)]
    return study_of(Task(target=Score(), features=Patches(6)), convolutional(1, 1), clips, "gradient-x-input")


def both(_):
    inputs = [{"image": torch.rand(2, 14, 14), "row": torch.randn(5), "site": torch.rand(1)} for _ in range(4)]
    task = Task(target=Score(), features={"image": Patches(7, 7), "row": Columns()})
    return study_of(task, Both(), inputs, "integrated-gradients")


def bags(_):
    model = nn.Sequential(nn.Flatten(), nn.Linear(18, 1))
    return study_of(Task(target=Score(), features=Items()), model, list(torch.randn(4, 6, 3)), "lime")


class Counting(nn.Module):
    def forward(self, input_ids, **_):
        return (input_ids == citing.NUMBER["p7"]).sum(1) + 0.01 * input_ids.float().mean(1) / 100


def texts(_):
    task = TextClassification(citing.tokenizer(), target=Score())
    return study_of(task, Counting(), ["S1 is p7 m1.", "m2 p7 m3", "S2 is p8"], "occlusion")


def statements(_):
    return citing.study_of(citing.Recaller(), citing.log_of("true", 3), ["occlusion"])


@pytest.mark.parametrize("make", [files, signals, both, bags, texts, statements])
def test_saved_maps_get_the_same_scores_when_they_are_given_back(judge, tmp_path, make):
    torch.manual_seed(0)
    study = make(tmp_path / "data")
    results = judge(study)
    [variant] = study.variants
    saved = results.save_maps(tmp_path / "maps", variant.explainers[0])
    given = replace(variant, explainers=[("saved", GivenMaps(tmp_path / "maps"))])
    again = judge(replace(study, variants=[given]))
    assert len(set(saved)) == len(results.samples) and results.samples.score.abs().max() > 0
    assert again.samples.score.tolist() == pytest.approx(results.samples.score.tolist(), abs=1e-6)
    with pytest.raises(BadInput, match="isn't overwritten"):
        results.save_maps(tmp_path / "maps", variant.explainers[0])


def test_a_new_image_gets_the_map_that_its_file_got(judge, tmp_path):
    results = judge(files(tmp_path))
    saved = results.save_maps(tmp_path / "maps", "m/grad-cam")
    by_path, by_image = results.explain([tmp_path / "b/y.png", Image.open(tmp_path / "b/y.png")], "grad-cam")
    assert by_path.shape == (20, 28) and np.allclose(by_path, by_image) and np.allclose(by_path, np.load(saved[3]))
    with pytest.raises(BadInput, match="No explainer is recommended"):
        results.explain([tmp_path / "b/y.png"])
    with pytest.raises(BadInput, match="list of inputs"):
        results.explain("y.png", "grad-cam")


def test_new_texts_and_questions_get_their_words_and_sources(judge):
    [words] = judge(texts(None)).explain(["S5 p7 m4"], "occlusion")
    assert (words.index.tolist(), words.idxmax()) == (["S5", "p7", "m4"], "p7")
    question = {"context": ["S1 is p20.", "S2 is p30."], "question": "where ?", "response": "S2 is p30."}
    [sources] = judge(statements(None)).explain([question], "occlusion")
    assert sources.idxmax() == "S2 is p30."


@pytest.mark.parametrize("workers", [None, 2])
def test_the_recommended_explainer_of_a_model_that_the_suite_trained(judge, tmp_path, workers):
    torch.manual_seed(0)
    weights = torch.tensor([3.0, -3, 3, 0, 0, 0, 0, 0, 0, 0])
    data = [(row, float(row @ weights)) for row in torch.randn(240, 10)]
    variant = Variant("m", lambda: nn.Linear(10, 1), explainers=["occlusion", "integrated-gradients"])
    task = Task(target=Score(), features=Columns(list("abcdefghij")))
    results = judge(
        Study(task=task, data=data, variants=[variant], folds=2, learning_rate=0.2), criterion=None, workers=workers
    )
    medians = torch.stack([row for row, _ in data]).median(0).values
    [weighed] = results.explain([torch.ones(10)], fold=1)
    assert weighed.tolist() == pytest.approx((weights * (1 - medians)).tolist(), abs=0.1)
    assert len(results.save_maps(tmp_path / "maps")) == 240
