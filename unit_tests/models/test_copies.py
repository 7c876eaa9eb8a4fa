"""Copies and stated groups share a fold, and nothing else is linked."""

import io

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from tcc_models.data import layouts
from tcc_models.data.copies import Thumbnail, find_originals
from tcc_models.data.decoding import decode
from tcc_models.data.encoding import Encoding
from tcc_models.data.scenes import render_scenes


def decoded(path, size=32):
    return decode(layouts.read(path, Encoding()), size, io.BytesIO(), 1, lambda done, total: None)


def originals(sequences):
    return find_originals([Thumbnail.of((frames.transpose(0, 3, 1, 2) * 65535).astype("u2")) for frames in sequences])


@pytest.fixture(scope="module")
def scenes():
    return np.array([list(clip.frames()) for clip in render_scenes(0, 40).clips])


@pytest.mark.parametrize(
    "copy", [np.copy, np.float16, lambda x: (x * 255).round() / 255, lambda x: (x * 255).astype(int) / 255]
)
@pytest.mark.parametrize("noise", [False, True])
def test_rounded_copies_are_found_and_nothing_else(scenes, copy, noise):
    data = np.random.default_rng(0).random((40, 2, 8, 8, 3)) if noise else scenes
    assert originals([*data, *np.float64(copy(data[:10]))]).tolist() == [*range(40), *range(10)]


def test_a_crowd_of_copies_does_not_hide_another(scenes):
    jitter = np.random.default_rng(0).uniform(0, 1e-4, (30, *scenes.shape[1:]))
    crowd = [*(scenes[0] + jitter[:15]), *((scenes[0] * 255).round() / 255 + jitter[15:])]
    assert originals([*scenes, *crowd]).tolist() == [*range(40), *[0] * 30]


@pytest.mark.parametrize("curved", [True, False], ids=["the same light", "the same bytes"])
def test_a_picture_saved_as_png_and_as_jpeg_is_one_whatever_its_labels(tmp_path, scenes, curved):
    rows = ["path,r,g,b"]
    for number, picture in enumerate(scenes[:20, 0].repeat(2, 1).repeat(2, 2)):
        srgb = 1.055 * picture.clip(0.004) ** (1 / 2.4) - 0.055
        for suffix, pixels in (("png", picture if curved else srgb), ("jpg", srgb)):
            Image.fromarray((pixels * 255).round().astype("u1")).save(tmp_path / f"{number}.{suffix}", quality=85)
            rows.append(f"{number}.{suffix},{len(rows)},20,10")
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    found = decoded(tmp_path / "labels.csv")
    assert (found["copies"], found["groups"]) == (20, np.arange(20).repeat(2).tolist())


def test_the_real_photos_hold_no_copies(shared):
    assert decoded(shared / "cube_photos" / "cube_photos_64.npz")["copies"] == 0


@pytest.mark.parametrize("column", ["group", "groups"])
@pytest.mark.parametrize("layout", ["npz", "csv", "cube"])
def test_groups_under_either_name_in_any_case_and_spacing(tmp_path, column, layout):
    names = ["Room 1", "room  1", "ROOM1", "room\u00a02", "Room 2 ", "hall"]
    pictures = np.random.default_rng(0).integers(3000, 60000, (6, 8, 8, 3), "u2")
    lights = np.arange(1, 19).reshape(6, 3)
    path = tmp_path / {"npz": "data.npz", "csv": "gt.csv", "cube": ""}[layout]
    if layout == "npz":
        np.savez(path, images=pictures, illuminants=lights, **{column: names})
    else:
        (tmp_path / "PNG").mkdir()
        rows = [("path,r,g,b," if layout == "csv" else "image,mean_r,mean_g,mean_b,") + column.title()]
        for number, picture in enumerate(pictures):
            (tmp_path / "PNG" / f"{number}.png").write_bytes(imagecodecs.png_encode(picture))
            key = f"PNG/{number}.png" if layout == "csv" else number
            rows.append(",".join(map(str, [key, *lights[number], names[number]])))
        (tmp_path / "gt.csv").write_text("\n".join(rows), "utf-8")
    assert decoded(path, 4)["groups"] == [0, 0, 0, 1, 1, 2]
