"""Each recipe of the manual runs as it is written, as far as its report."""

import re
from functools import partial

import captum.attr
import pytest
import torch
import transformers
from PIL import Image
from skimage import data as pictures
from torch import nn

import faithfulness_tests
from unit_tests.hub import require_on_the_hub
from unit_tests.project import ROOT
from unit_tests.tasks.aimed import Both, UNet, convolutional, favouring

pytestmark = pytest.mark.slow

PAGES = "".join((ROOT / f"docs/{name}.md").read_text("utf-8") for name in ("recipes", "questions"))
RECIPES = dict(re.findall(r'```python title="recipe: (.+?)"\n(.*?)```', PAGES, re.S))
END = RECIPES.pop("the end")
NAMES = ["age", "dose <b>", "weight", "height", "pulse"]
PEOPLE = ["Ada Lovelace", "Alan Turing", "Marie Curie", "Charles Darwin", "Emmy Noether", "Isaac Newton"]
DISHES = ["soup", "bread", "pasta", "curry", "salad", "fish"]


def drawn(*shape):
    return lambda: list(torch.randn(8, *shape))


def photos():
    found = [Image.fromarray(picture) for picture in (pictures.astronaut(), pictures.chelsea())]
    return [*found, Image.new("RGB", (99, 99), "grey")]


# The model, the inputs, and what the report then shows.
GIVEN = {
    "signal": (partial(convolutional, 1, 1), drawn(2, 500), ["50 stretches", 'class="signal"', "<polyline"]),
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
    names |= {"torch": torch, "transformers": transformers, "captum": captum, "names": NAMES}
    names |= {"model": build and build(), "data": [(each, None) for each in inputs()], "findings": ["mass", "nodule"]}
    names["data"] = inputs() if recipe == "answers" else names["data"]
    criteria = {"criterion": "deletion"} if recipe in ("box", "answers") else {}  # these are slow
    names["run"] = partial(faithfulness_tests.run, store=tmp_path / "store", report=tmp_path / "report", **criteria)
    exec(RECIPES[recipe].replace(": 320", ": 192") + END, names)  # a detector is slow on large pictures
    results = names["results"]
    assert results.findings["complete"], results
    assert set(results.verdicts.query("criterion == 'deletion'").verdict) & {"skipped", "error"} == set(), results
    page = results.report.read_text("utf-8")
    assert [text for text in ["What is explained: ", *shown] if text not in page] == []
    assert "A picture is missing" not in page
    assert "What is explained: " in repr(results)
