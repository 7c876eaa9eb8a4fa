"""Annotations as people have them, and those that must stop the run."""

import csv
import json

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms

from faithfulness_tests import Columns, ImageClassification, QuestionAnswering, Score, Study, Task, TextClassification
from faithfulness_tests.annotations.splicing import spliced
from faithfulness_tests.problems import BadInput
from faithfulness_tests.store.fingerprint import Fingerprinter
from tcc_models.data.scenes import card_in, render_scenes
from unit_tests.reasons.planted import bars, marks
from unit_tests.tasks.shortcuts import tokenizer

CROPPING = transforms.Compose([transforms.Resize(32), transforms.CenterCrop(28), transforms.ToTensor()])
BOXES = [[40, 8, 72, 32], [24, 32, 56, 56]]


def table(path, rows):
    with open(path, "w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file).writerows(rows)
    return path


@pytest.fixture
def photos(tmp_path):
    """Two files of 96×64, each white in its box, and a third with nothing."""
    (tmp_path / "masks").mkdir()
    for number, box in enumerate([*BOXES, None]):
        pixels = np.zeros((64, 96), np.uint8)
        if box:
            pixels[box[1] : box[3], box[0] : box[2]] = 255
        Image.fromarray(pixels).save(tmp_path / f"{number}.png")
        Image.fromarray(pixels).save(tmp_path / f"masks/{number}.png")
    return tmp_path


def listed(photos, column=None, cells=()):
    rows = [["path", column or "note"], *zip(["0.png", "1.png", "2.png"], cells or [""] * 3, strict=True)]
    return table(photos / "data.csv", rows)


def require_on_the_white(marked):
    for sample in marked:
        [places] = sample.places
        assert places[sample.cut.values > 0.5].all() and not places[sample.cut.values == 0].any()
    assert [sample.is_empty for sample in marked] == [False, False, True]


def _clear_ground(image):
    black = Image.new("RGBA", image.size, "black")
    black.putalpha(image)
    return black


@pytest.mark.parametrize(
    ("suffix", "convert"),
    [
        (".png", lambda image: image),
        (".PNG", lambda image: image.point(lambda value: value // 255)),
        (".png", lambda image: Image.merge("RGB", [image, *[image.point(lambda _: 0)] * 2]).convert("P")),
        (".png", _clear_ground),
        (".tif", lambda image: image.convert("I")),
        (".gif", lambda image: image.convert("1")),
        (".jpg", lambda image: image),
        (".npy", None),
    ],
)
def test_a_folders_masks_go_through_the_resize_and_crop(photos, suffix, convert):
    for file in list((photos / "masks").iterdir()):
        image = Image.open(file).copy()
        file.unlink()
        convert(image).save(file.with_suffix(suffix)) if convert else np.save(file.with_suffix(""), np.array(image) > 0)
    require_on_the_white(marks(photos, listed(photos), ImageClassification(CROPPING), should_use=str(photos / "masks")))


def test_a_mask_lies_over_the_file_even_if_the_input_has_that_size(photos):
    zoom = transforms.Compose([transforms.Resize((80, 120)), transforms.CenterCrop((64, 96)), transforms.ToTensor()])
    require_on_the_white(marks(photos, listed(photos), ImageClassification(zoom), should_use=photos / "masks"))


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("mask", ["masks/0.png", "masks\\1.png", ""]),
        ("box", ["[40, 8, 72, 32]", "24 32 56 56", "[]"]),
        ("Box", ["(40.0, 8.0, 72.0, 32.0)", "[[24, 32, 40, 56], [40, 32, 56, 56]]", "NaN"]),
        ("box", [json.dumps({"y0": 8, "x0": 40, "y1": 32, "x1": 72, "label": "k9"}), "24;32;56;56", ""]),
    ],
)
def test_the_datas_own_columns_mark_the_evidence(photos, column, cells):
    require_on_the_white(marks(photos, listed(photos, column, cells), ImageClassification(CROPPING)))


def test_a_column_that_is_forbidden_is_no_evidence(photos):
    data = listed(photos, "box", [*map(str, BOXES), ""])
    assert Study(task=ImageClassification(), data=data, variants=[], must_not_use="box").annotated == ["must_not_use"]
    require_on_the_white(marks(photos, data, ImageClassification(CROPPING), "must_not_use", must_not_use=["box"]))


def test_boxes_may_be_a_list(photos):
    require_on_the_white(marks(photos, listed(photos), ImageClassification(CROPPING), should_use=[*BOXES, None]))


@pytest.mark.parametrize(
    ("column", "cells", "message"),
    [
        ("mask", ["masks/0.png", "masks/lost.png", ""], "lost.png can't be read"),
        ("mask", ["", "", ""], "from the data's `mask`, marks nothing in any of the 3 samples"),
        ("box", ["40, 8, 32, 24", "", ""], r"of 0.png is \[40, 8, 32, 24\], in a sample of 96×64"),
        ("box", ["", "0.1 0.2 0.5 0.9", ""], "of 1.png .* in the file's pixels"),
        ("box", ["0 0 200 40", "", ""], "in a sample of 96×64"),
        ("box", ["1, 2, 3", "", ""], "row 2 has the box '1, 2, 3'"),
        ("box", ["0 0 96 64", "", ""], "leaves nothing unmarked"),
    ],
)
def test_a_bad_cell_is_named(photos, column, cells, message):
    with pytest.raises(BadInput, match=message):
        marks(photos, listed(photos, column, cells), ImageClassification(CROPPING))


def test_a_bad_folder_is_named(photos):
    def check(folder):
        marks(photos, listed(photos), ImageClassification(CROPPING), should_use=str(photos / folder))

    with pytest.raises(BadInput, match="maks, which doesn't exist"):
        check("maks")
    Image.new("L", (48, 32)).save(photos / "masks/1.png")
    with pytest.raises(BadInput, match=r"of 1.png has shape \[32, 48\]. It must have the image's size, \[64, 96\]"):
        check("masks")
    (photos / "masks/1.png").unlink()
    with pytest.raises(BadInput, match="has no mask for 1"):
        check("masks")
    with pytest.raises(BadInput, match="among the data's own images"):
        (photos / "data.csv").unlink()
        (photos / "cats").mkdir()
        for number in range(3):
            (photos / f"{number}.png").rename(photos / f"cats/{number}.png")
        marks(photos.parent, photos, ImageClassification(CROPPING), should_use=photos / "masks")


@pytest.mark.parametrize(
    "form",
    [
        lambda masks: masks,
        lambda masks: masks.numpy().astype(np.uint8) * 255,
        lambda masks: list(masks[:, None]),
        lambda masks: masks[:, None].expand(-1, 3, -1, -1).float(),
    ],
)
def test_an_array_may_have_the_channels_or_not(tmp_path, form):
    data, masks = bars(28)  # as many as a mask has rows
    marked = marks(tmp_path, data, should_use=form(masks))
    assert torch.stack([sample.places[0][1] for sample in marked]).equal(masks)


@pytest.mark.parametrize("mask", [np.kron(np.eye(7), np.ones((4, 4))), np.eye(7), np.eye(7).ravel().tolist()])
def test_one_mask_serves_all_by_pixel_or_by_feature(tmp_path, mask):
    for sample in marks(tmp_path, bars(28)[0], should_use=mask):
        assert sample.covered().tolist() == np.eye(7).ravel().tolist()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (np.ones((5, 28, 28)), "has 5 entries, for 6 samples"),
        (np.ones((6, 14, 14)), r"of image 0 has shape \[14, 14\]"),
        (np.full((6, 28, 28), 0.5), "other values than whole numbers"),
        (np.zeros((6, 28, 28)), "marks nothing in any of the 6 samples"),
        (True, "is a bool"),
    ],
)
def test_a_bad_array_is_named(tmp_path, given, message):
    with pytest.raises(BadInput, match=message):
        marks(tmp_path, bars(6)[0], should_use=given)


def test_columns_go_by_name_and_a_category_goes_whole(tmp_path):
    data = [(torch.tensor([float(n), n % 2, 1 - n % 2]), None) for n in range(20)]
    task = Task(target=Score(), features=Columns(["age", "male", "female"]))
    assert marks(tmp_path, data, task, should_use="male")[0].places[0].tolist() == [False, True, True]
    with pytest.raises(BadInput, match=r"Unknown column in `should_use`, 'mail'. Nearest: male"):
        marks(tmp_path, data, task, should_use=["age", "mail"])
    with pytest.raises(BadInput, match="these have no names"):
        marks(tmp_path, data, Task(target=Score(), features=Columns()), should_use="age")


def texts(tmp_path, *rows):
    data = table(tmp_path / "texts.csv", [["text", "spans"], *rows])
    return marks(tmp_path, data, TextClassification(tokenizer()))


@pytest.mark.parametrize(
    ("text", "spans"),
    [
        ("the film was very good, so", "[[13, 22]]"),
        ("the film was very good, so", "13-17; 18-22"),
        ("the film was very good, so", '[{"start": 13, "end": 22, "label": "x1"}]'),
        ("  the film was very good, so", "[[15, 24]]"),
    ],
)
def test_spans_mark_whole_words(tmp_path, text, spans):
    marked, plain, other = texts(tmp_path, [text, spans], ["it was a plot", ""], ["poor film", "0, 4"])
    assert spliced(marked, None) == ["the film was, so"]
    assert spliced(marked, other) == ["the film was poor, so"]
    assert spliced(other, marked) == ["very good film"]
    assert spliced(plain, marked) == ["it was very good a plot"]
    assert spliced(other, plain) == ["film"]


@pytest.mark.parametrize("spans", ["[[3, 5]]", "[[13, 21]]", "[[13, 99]]"])
def test_spans_in_other_units_are_refused(tmp_path, spans):
    with pytest.raises(BadInput, match=r"of row 2 has the spans .* Each must hold whole words"):
        texts(tmp_path, ["unbelievably very good plot", spans])


def test_a_word_that_no_text_has_is_refused(tmp_path):
    with pytest.raises(BadInput, match="'masks/', which is no folder, and no column or word"):
        marks(tmp_path, [("a good film", 0)], TextClassification(tokenizer()), should_use="masks/")


def test_a_questions_sources_are_refused():
    with pytest.raises(BadInput, match="don't apply to a question's sources"):
        Study(task=QuestionAnswering(tokenizer()), variants=[], should_use=["x"])


def test_the_scenes_card_is_where_a_frame_has_the_lights_own_colour():
    for index, clip in enumerate(render_scenes(3, count=5).clips):
        cards = card_in(3, index)
        assert set(cards.sum((1, 2))) <= {0, 4} and cards.any()
        if cards[-1].any():
            colour = list(clip.frames())[-1][np.kron(cards[-1], np.ones((4, 4), bool))].mean(0)
            assert colour / np.linalg.norm(colour) == pytest.approx(clip.illuminant, abs=0.02)


def test_the_new_settings_change_no_released_key_of_code_that_reads_a_study():
    """The digest is the one that e75c17b gives."""
    assert Fingerprinter()(Study(epochs=3)).values[:16] == "3f17d973f0699734"
    assert Fingerprinter()(Study(epochs=3, allowed_share=0.3)).values[:16] != "3f17d973f0699734"
