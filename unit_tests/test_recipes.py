"""Each recipe of the manual runs as it is written, as far as its report."""

import re
from functools import partial

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import skl2onnx
import torch
import torchvision
import transformers
import xgboost
from PIL import Image
from skimage import data as pictures
from sklearn.linear_model import LogisticRegression
from torch import nn

import faithfulness_tests
from unit_tests.hub import require_on_the_hub
from unit_tests.project import ROOT
from unit_tests.tasks.aimed import Both, UNet, convolutional, favouring

pytestmark = pytest.mark.slow

PAGES = "".join((ROOT / f"docs/{name}.md").read_text("utf-8") for name in ("recipes", "questions"))
RECIPES = dict(re.findall(r'```python title="recipe: (.+?)"\n(.*?)```', PAGES, re.S))
END = RECIPES.pop("the end")
READING = RECIPES.pop("reading a clip")
NAMES = ["age", "dose <b>", "weight", "height", "pulse"]
PEOPLE = ["Ada Lovelace", "Alan Turing", "Marie Curie", "Charles Darwin", "Emmy Noether", "Isaac Newton"]
DISHES = ["soup", "bread", "pasta", "curry", "salad", "fish"]


def drawn(*shape):
    return lambda: list(torch.randn(8, *shape))


def photos():
    found = [Image.fromarray(picture) for picture in (pictures.astronaut(), pictures.chelsea())]
    return [*found, Image.new("RGB", (99, 99), "grey")]


def table():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 5)), columns=["a", "b", "c", "d", "e"])
    return rows.assign(label=(rows.a > 0).astype(int))


def fitted(model):
    return model.fit(table().drop(columns="label"), table().label)


def exported():
    rows = table().drop(columns="label").to_numpy("float32")
    graph = skl2onnx.to_onnx(LogisticRegression().fit(rows, table().label), rows, options={"zipmap": False})
    return onnxruntime.InferenceSession(graph.SerializeToString())


def spoken():
    folder = ROOT.parent / "shared/data/spoken_digits/clips"
    if not folder.is_dir():
        pytest.skip("the reference data in ../shared/data is absent")
    names = {}
    exec(READING, names)
    return list(map(names["clip"], sorted(folder.glob("*.wav"))[100::100]))


def small_clip():
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2, "num_hidden_layers": 2}
    vision = sizes | {"image_size": 32, "patch_size": 4}
    return transformers.CLIPModel(transformers.CLIPConfig(text_config=sizes, vision_config=vision))


def clip_processor():
    letters = [letter + end for letter in "abcdefghijklmnopqrstuvwxyz" for end in ("", "</w>")]
    vocabulary = {token: number for number, token in enumerate([*letters, "<|startoftext|>", "<|endoftext|>"])}
    images = transformers.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=32)
    return transformers.CLIPProcessor(images, transformers.CLIPTokenizer(vocab=vocabulary, merges=[]))


def small_video_network():
    video = torchvision.models.video.resnet
    return video.VideoResNet(video.BasicBlock, [video.Conv3DSimple] * 4, [1] * 4, video.BasicStem, num_classes=3)


# The model, the inputs, and what the report then shows.
GIVEN = {
    "signal": (
        partial(convolutional, 1, 1),
        drawn(2, 500),
        ["50 stretches", ">400</span>", 'class="signal"', "<polyline"],
    ),
    "labels": (lambda: favouring(convolutional(2, 2), 1), drawn(2, 14, 14), ["probability of “nodule”", "0 of 8"]),
    "segmentation": (lambda: favouring(UNet(), 1), drawn(2, 14, 14), ["The line marks the region", "after middle"]),
    "volume": (partial(convolutional, 3, 1), drawn(2, 8, 8, 8), ["4 × 4 × 4 blocks", "Slices ", " of 8</p>"]),
    "table": (partial(nn.Linear, 5, 1), drawn(5), ["5 columns", "<span>dose &lt;b&gt;</span>"]),
    "items": (lambda: nn.Sequential(nn.Flatten(), nn.Linear(18, 1)), drawn(6, 3), ["6 items", 'class="bars"']),
    "several inputs": (
        Both,
        lambda: [{"image": torch.rand(2, 14, 14), "row": torch.randn(5), "site": torch.rand(1)} for _ in range(8)],
        ['class="columns"', 'class="map'],
    ),
    "pair": (
        None,
        lambda: [(f"Who makes the {dish}?", f"It rains. The cook makes the {dish}.") for dish in DISHES],
        ["second text, while its first text stays", "words that both texts share", '?</p>\n<p class="text"'],
    ),
    "entity": (
        None,
        lambda: ["It rains today.", *(f"In London, {name} wrote." for name in PEOPLE[:3])],
        ["1 of 4"],
    ),
    "cosine": (None, lambda: [f"We parked outside, and the {dish} was tasty." for dish in DISHES], ["function"]),
    "answers": (
        None,
        lambda: [{"context": f"It rains. {name} made the soup.", "question": "Who cooked?"} for name in PEOPLE[:3]],
        ["Question: <b>Who cooked?", "without the top sentence", "words shared with the answer"],
    ),
    "scikit-learn": (lambda: fitted(LogisticRegression()), table, ["A black box has no weights", "<span>e</span>"]),
    "xgboost": (lambda: fitted(xgboost.XGBClassifier(n_estimators=5)), table, ["trees/tree"]),
    "onnx": (exported, drawn(5), ["5 columns"]),
    "spectrogram": (partial(convolutional, 2, 3), drawn(2, 16, 40), ["4 × 8 patches"]),
    "whisper": (None, spoken, ["time, in steps", "3 stretches"]),
    "wav2vec": (None, spoken, ["time, in steps", "`first_word`"]),
    "video": (small_video_network, drawn(3, 4, 16, 16), ["4 items along its axis 1", "Frames 1, 2, 3, 4 of 4"]),
    "clip": (small_clip, photos, ["a photo of a", "clip/gradient-rollout"]),
    "box": (None, photos, ["`surest_box`", "1 of 3"]),
    "captum": (lambda: favouring(UNet(), 1), drawn(2, 14, 14), ["unet/saliency"]),
}


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_recipe(tmp_path, monkeypatch, recipe):
    build, inputs, shown = GIVEN[recipe]
    for name in re.findall(r'name = "(.+)"', RECIPES[recipe]):
        require_on_the_hub(name)
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    names = {name: getattr(faithfulness_tests, name) for name in faithfulness_tests.__all__}
    names |= {"names": NAMES, "processor": clip_processor() if recipe == "clip" else None}
    names |= {"model": build and build(), "data": [(each, None) for each in inputs()], "findings": ["mass", "nodule"]}
    names["data"] = inputs() if recipe in ("answers", "scikit-learn", "xgboost") else names["data"]
    criteria = {"criterion": "deletion"} if recipe in ("box", "answers", "whisper", "wav2vec") else {}  # these are slow
    names["run"] = partial(faithfulness_tests.run, store=tmp_path / "store", report=tmp_path / "report", **criteria)
    smaller = RECIPES[recipe].replace(": 320", ": 192").replace("Patches(10)", "Patches(3)")  # or they take minutes
    exec(smaller + END, names)
    results = names["results"]
    assert results.findings["complete"], results
    assert set(results.verdicts.query("criterion == 'deletion'").verdict) & {"skipped", "error"} == set(), results
    page = results.report.read_text("utf-8")
    assert [text for text in ["What is explained: ", *shown] if text not in page] == []
    assert "A picture is missing" not in page
    assert "What is explained: " in repr(results)
