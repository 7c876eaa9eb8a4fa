"""Images and texts in files, as people have them."""

import csv
import io
import json
import unicodedata

import numpy as np
import pytest
from PIL import Image

from faithfulness_tests import ImageClassification, Variant
from faithfulness_tests.data.image_files import open_image, read_images
from faithfulness_tests.data.labelled import Labeller, class_indices
from faithfulness_tests.data.texts import read_texts
from faithfulness_tests.problems import BadInput
from unit_tests.experiments import make_experiment
from unit_tests.tasks.planted import Gated

PIXELS = np.zeros((8, 16, 3), np.uint8)
PIXELS[:, :8], PIXELS[:, 8:] = (255, 0, 0), (0, 255, 255)
TEXTS = ['He said "no", twice', "NA", "007", "two\nlines; one\tcell", "很好，谢谢", '"Quoted" first']
LABELS = ["bad", "good", "good", "bad", "good", "bad"]


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    return Image.fromarray(PIXELS).rotate(90, expand=True), {"exif": exif}


@pytest.mark.parametrize(
    ("name", "image", "options"),
    [
        ("a.png", Image.fromarray(PIXELS).convert("P"), {}),
        ("a.png", Image.fromarray(PIXELS).convert("RGBA"), {}),
        ("a.jpg", Image.fromarray(PIXELS).convert("CMYK"), {"quality": 100}),
        ("a.webp", Image.fromarray(PIXELS), {"lossless": True}),
        ("a.png", *turned()),
        ("named wrongly.jpg", Image.fromarray(PIXELS), {"format": "png"}),
    ],
)
def test_any_image_gives_the_same_pixels(tmp_path, name, image, options):
    image.save(tmp_path / name, **options)
    assert np.abs(np.asarray(open_image(str(tmp_path / name)), int) - PIXELS).max() <= 2


@pytest.mark.parametrize(
    ("image", "colour"),
    [
        (Image.new("L", (2, 2), 100), (100,) * 3),
        (Image.fromarray(np.full((2, 2), 100 * 257, np.uint16)), (100,) * 3),
        (Image.new("RGBA", (2, 2), (9, 9, 9, 0)), (255,) * 3),
    ],
)
def test_grey_and_transparent_images(tmp_path, image, colour):
    image.save(tmp_path / "a.png")
    assert open_image(str(tmp_path / "a.png")).getpixel((0, 0)) == colour


@pytest.fixture
def photos(tmp_path):
    for number, name in enumerate(["cat/b.png", "Café/a.PNG", "cat/deep/c.png", "cat/.hidden.png"]):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (16, 16), (number, 0, 0)).save(tmp_path / name, "png")
    (tmp_path / "cat" / "Thumbs.db").touch()
    return tmp_path


def test_a_folder_per_class_and_a_table_agree(photos):
    decomposed = unicodedata.normalize("NFD", "café")
    (photos / "t.csv").write_text(
        f"\ufeffLabel;Path\r\ncafé;{decomposed}\\a.png\r\nCAT;cat/b.png\r\ncat;./cat/deep/c.png\r\n"
    )
    (photos / "credits.csv").write_text("path,author,licence\ncat/b.png,Someone,CC0\n")
    for path in (photos, photos / "t.csv"):
        data = read_images(path, Labeller(["dog", "cat", "Café"]))
        assert (data.labels, data.names) == ([2, 1, 1], ["Café/a.PNG", "cat/b.png", "cat/deep/c.png"])
        assert data.credits == {1: "Someone, CC0"}


def test_pretrained_models_alone_read_only_the_images_that_they_are_measured_on(photos, monkeypatch):
    (photos / "t.csv").write_text("path,label\n" + "cat/b.png,0\nCafé/a.PNG,1\n" * 500)
    opened, plain = [], Image.open
    monkeypatch.setattr(Image, "open", lambda *args, **options: opened.append(1) or plain(*args, **options))
    variant = Variant("mine", Gated(), {"spatial": "gate"}, pretrained=True)
    experiment = make_experiment(photos, task=ImageClassification(), data=photos / "t.csv", variants=[variant])
    assert (len(experiment.whole.test), len(opened)) == (200, 200)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("path,label\ncat/x.png,0", r"No such images: cat/x.png \(.*row 2"),
        ("path,label\ncat/b.png,0\ncat/deep/c.png,", "row 3 has no label"),
        ("path,label\ncat/b.png,3", "label 3, but the model's classes are 0 to 2"),
        ("path,label\ncat/b.png,cta", "row 2: Unknown label 'cta'. Nearest: cat"),
        ("path,label\ncat/b.png,-1", "Unknown label '-1'"),
        ("path,class\ncat/b.png,0", "none named 'label'"),
        ("path,label\n", "no rows"),
    ],
)
def test_a_bad_table_of_images(photos, rows, message):
    (photos / "t.csv").write_text(rows)
    with pytest.raises(BadInput, match=message):
        read_images(photos / "t.csv", Labeller(["dog", "cat", "bird"]))


def test_labels_by_index_or_by_any_of_a_classs_names():
    def indices(labels, classes=()):
        return class_indices(labels, labels, classes)[0]

    classes = ["tabby, tabby cat, n021", "crane", "crane", "tiger cat, tabby"]
    assert indices(["Tabby_Cat", "n021", "tabby", "tiger cat"], classes) == [0, 0, 0, 3]
    assert indices(["10", "2.0", "1,0"]) == [10, 2, 1]
    assert indices(["1", "3"], ["1", "2", "3"]) == [0, 2]
    assert indices(["pos", "Neg", "POS", "neg"]) == [1, 0, 1, 0]
    assert indices(["POS", "pos", "pos", "neg", "pos."]) == [1, 1, 1, 0, 1]
    assert (indices(["3.05E+02", "7"]), indices(["+1", "-1"])) == ([305, 7], [1, 0])
    for stray, message in (
        ("#DIV/0!", "has no label"),
        ("NaN", "has no label"),
        ("about 3", "most rows have a number"),
    ):
        with pytest.raises(BadInput, match=message):
            indices(["3", stray, "4"])
    with pytest.raises(BadInput, match="names the classes 1, 2"):
        indices(["crane"], classes)


def as_table(delimiter, **options):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, **options).writerows([("Text", "label"), *zip(TEXTS, LABELS, strict=True)])
    return text.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        *(as_table(delimiter) for delimiter in ",;\t"),
        "\ufeffReviews, 2026\n\n" + as_table(",", quoting=csv.QUOTE_ALL).replace('","', '" , "') + ",\n",
        "\n".join(json.dumps({"label": label, "text": text}) for text, label in zip(TEXTS, LABELS, strict=True)),
    ],
)
def test_texts_as_people_save_them(tmp_path, content):
    (tmp_path / "t").write_bytes(content.encode())
    data = read_texts(tmp_path / "t", Labeller())
    assert (data.sources, data.labels, data.classes) == (TEXTS, [0, 1, 1, 0, 1, 0], ["bad", "good"])


@pytest.mark.parametrize(
    "content", ['text\tlabel\n"Half, a quote\t0\nand; its end" here\t1\n', 'text\n"Half, a quote\nand; its end" here']
)
def test_a_file_that_quotes_nothing(tmp_path, content):
    (tmp_path / "t").write_text(content)
    assert read_texts(tmp_path / "t", Labeller()).sources == ['"Half, a quote', 'and; its end" here']


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'text,label\n"Half a quote,0\nand its "end,1\n', "row 3, can't be read as CSV"),
        (b"text,label\ngood, very,1\n", "row 2 has more cells"),
        (b"text,label\n,1\n", "row 2 has no text"),
        (b'{"text": "a"}\n[1]', "line 2 is not a JSON object"),
        ("text,label\ncafé,1".encode("cp1252"), "not UTF-8"),
    ],
)
def test_a_bad_table_of_texts(tmp_path, content, message):
    (tmp_path / "t").write_bytes(content)
    with pytest.raises(BadInput, match=message):
        read_texts(tmp_path / "t", Labeller())
