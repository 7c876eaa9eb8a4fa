"""A map that was made elsewhere comes to lie where its pixels do in the model's input."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from torch import nn
from torchvision import transforms as T

from faithfulness_tests import GivenMaps, ImageClassification, Patches, Score, Task
from faithfulness_tests.problems import BadInput
from unit_tests.tasks.maps import by_feature, deletion, opened, unlabelled

NORMALISED = [T.ToTensor(), T.Normalize([0.5, 0.4, 0.3], [0.2, 0.3, 0.1])]
TRANSFORMS = {
    "resize and crop": [T.Resize(32, T.InterpolationMode.BICUBIC), T.CenterCrop(28)],
    "squeeze": [T.Resize((28, 28))],
    "pad": [lambda image: ImageOps.pad(image, (28, 28))],
    "flip": [T.RandomHorizontalFlip(1), T.Resize((28, 28))],
    "turn": [lambda image: image.rotate(90, expand=True), T.Resize((28, 28))],
    "random crop": [T.RandomResizedCrop(28, (0.5, 0.8))],
    "enlarge": [T.CenterCrop(20), T.Resize(28)],
}


def photo(height=60, width=90):
    """Smooth and without symmetry, so that a map which lies wrongly shows."""
    coarse = np.random.default_rng(0).integers(0, 255, (5, 7), np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.BICUBIC).convert("RGB")


def pooling():
    return nn.Sequential(nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(12, 2))


def laid(folder, image, transform, given):
    """The input's first channel, and the map as it lies over that."""
    explainer = ("theirs", GivenMaps([given]))
    [batch] = opened(folder, ImageClassification(transform), [(image, None)], pooling(), explainer).batches()
    return batch.inputs[0, 0], batch.masks["attribution"].values.view(batch.inputs.shape[2:])


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_map_of_the_file_goes_where_the_files_pixels_go(tmp_path, name):
    image = photo()
    red, mapped = laid(tmp_path, image, T.Compose([*TRANSFORMS[name], *NORMALISED]), np.array(image)[..., 0] / 255)
    assert (red * 0.2 + 0.5 - mapped).abs().mean() < 0.015


@pytest.mark.parametrize("kind", ["a smaller map", "a tensor", "an array"])
def test_it_needs_only_the_files_proportions_and_the_image_need_not_be_pils(tmp_path, kind):
    image = photo()
    given = np.array(image.resize((45, 30)) if kind == "a smaller map" else image)[..., 0] / 255
    as_given = {"a tensor": T.ToTensor()(image), "an array": np.array(image)}.get(kind, image)
    steps = [T.Resize(32), T.CenterCrop(28)]
    red, mapped = laid(tmp_path, as_given, T.Compose(steps if kind == "a tensor" else [T.ToTensor(), *steps]), given)
    assert (red - mapped).abs().mean() < 0.015


def around_the_brightest(image):
    row, column = np.unravel_index(np.array(image)[14:-14, 14:-14, 0].argmax(), (32, 62))
    return image.crop((column, row, column + 28, row + 28))


@pytest.mark.parametrize(
    "transform",
    [around_the_brightest, T.Compose([T.Resize((16, 16)), T.Pad(6, padding_mode="reflect")])],
    ids=["a crop by what it shows", "a mirrored border"],
)
def test_a_geometry_that_cannot_be_followed_is_asked_about(tmp_path, transform):
    with pytest.raises(BadInput, match="can't follow how the transform moves"):
        laid(tmp_path, photo(), transform, np.array(photo())[..., 0])


def test_a_map_of_the_inputs_size_stays_as_it_is(tmp_path):
    given = np.random.default_rng(0).random((28, 28))
    assert laid(tmp_path, photo(), around_the_brightest, given)[1].numpy() == pytest.approx(given)


def test_exact_maps_of_uncropped_images_pass_and_the_run_says_that_it_cropped_them(tmp_path):
    rng = np.random.default_rng(0)
    model = nn.Sequential(nn.Conv2d(3, 2, 4, 4, bias=False), nn.AdaptiveMaxPool2d(1), nn.Flatten())
    model[0].weight.data = torch.eye(2, 3)[..., None, None].repeat(1, 1, 4, 4) * 6 / 16
    pixels = rng.integers(0, 20, (30, 56, 56, 3), np.uint8)
    for image, (top, left) in zip(pixels, 14 + 4 * rng.integers(0, 7, (30, 2)), strict=True):
        image[top : top + 4, left : left + 4, 0] = 255
    data = unlabelled(map(Image.fromarray, pixels))
    judgement = deletion(tmp_path, ImageClassification(T.CenterCrop(28)), data, model, ("e", GivenMaps(pixels[..., 0])))
    assert judgement.comparisons[0].verdict == "pass"
    assert "own resize and crop" in judgement.details["remark"]


@pytest.mark.parametrize(
    ("shape", "counts", "given", "axes"),
    [
        ((3, 16, 16), (4, 4), (3, 32, 32), (1, 2)),
        ((3, 16, 16), (4, 4), (3, 8, 8), (1, 2)),
        ((3, 16, 16), (4, 4), (16, 16, 3), (0, 1)),
        ((3, 16, 16), (4, 4), (1, 3, 16, 16), (2, 3)),
        ((1, 8, 12, 16), (2, 2, 2), (16, 24, 32), (0, 1, 2)),
        ((2, 100), (10,), (500,), (0,)),
    ],
)
def test_a_map_that_fits_in_only_one_way_is_taken(tmp_path, shape, counts, given, axes):
    """It marks the second part along its last axis of space, and the first along the others."""
    values = np.zeros(given)
    where = [slice(None)] * len(given)
    for axis, count in zip(axes, counts, strict=True):
        side = given[axis] // count
        where[axis] = slice(side, 2 * side) if axis == axes[-1] else slice(side)
    values[tuple(where)] = 1
    model = nn.Sequential(nn.Flatten(), nn.Linear(int(np.prod(shape)), 1))
    task = Task(target=Score(), features=Patches(*counts))
    mapped = by_feature(opened(tmp_path, task, unlabelled([torch.randn(shape)]), model, ("e", GivenMaps([values]))))
    assert np.flatnonzero(mapped).tolist() == [1]


def test_a_picture_of_a_heat_map_is_refused_as_an_array_too(tmp_path):
    heat = np.random.default_rng(0).integers(0, 255, (28, 28, 3), np.uint8)
    with pytest.raises(BadInput, match="it is in colour"):
        laid(tmp_path, photo(28, 28), None, heat)
