"""Data in the forms that people have is read whole, or what is left aside is named."""

import json

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image

from faithfulness_tests import Label, Score, Study, TextClassification, Variant, run
from faithfulness_tests.data.image_files import open_image, read_images
from faithfulness_tests.data.labelled import Labeller
from faithfulness_tests.data.texts import read_texts
from faithfulness_tests.problems import BadInput
from faithfulness_tests.targets.unlearned import near_chance
from tcc_models.data.listed import read_listed
from tcc_models.data.sequences import Encoding
from unit_tests.tasks import shortcuts

ROWS = [{"text": "so good", "label": 1}, {"text": "007", "label": 0}, {"text": "很好", "label": 1}]
GREYS = np.array([[0, 51], [204, 255]])


def with_images(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (4, 4)).save(folder / name)
    return folder


def judge(folder, table):
    (folder / "texts.csv").write_text(table)
    variant = Variant("m", shortcuts.small_bert(), explainers=["occlusion"], pretrained=True)
    study = Study(task=TextClassification(shortcuts.tokenizer()), data=folder / "texts.csv", variants=[variant])
    return run(study, criterion="deletion", store=folder / "store", report=folder / "report")


def test_the_run_names_the_columns_that_it_did_not_use(tmp_path):
    results = judge(tmp_path, "text,class_id,label_id,empty,group\nso good,1,1,,a\nso poor,0,0,,b")
    assert "Not used: The column(s) 'class_id', 'label_id'." in repr(results).splitlines()
    assert "label_id" in results.report.read_text("utf-8")


def test_unused_columns_of_images_and_of_sequences(tmp_path):
    (with_images(tmp_path, "a.png") / "t.csv").write_text("path,r,g,b,camera,author\na.png,1,1,1,x,y")
    assert read_images(tmp_path / "t.csv", Labeller()).caveats == {"Not used": "The column(s) 'r', 'g', 'b', 'camera'."}
    assert "Not used: The column(s) 'camera', 'author'." in read_listed(tmp_path / "t.csv", Encoding()).notes


def test_files_that_are_no_images_are_named(tmp_path):
    with_images(tmp_path, "cat/a.png", "cat/b.ppm", "dog/c.pgm", "dog/d.tga")
    (tmp_path / "dog/.DS_Store").touch()
    data = read_images(tmp_path, Labeller())
    assert (data.labels, data.caveats) == ([0, 0, 1], {"Not used": "1 file(s): dog/d.tga."})
    assert [data[index][0].size for index in range(3)] == [(4, 4)] * 3


@pytest.mark.parametrize("name", ["metadata.csv", "metadata.jsonl", "metadata.parquet"])
def test_a_folder_as_hugging_face_lays_it_out(tmp_path, name):
    frame = pd.DataFrame({"file_name": ["b.png", "a.png"], "label": ["dog", "cat"]})
    path = with_images(tmp_path, "a.png", "b.png", "c.png") / name
    writers = {".csv": frame.to_csv, ".parquet": frame.to_parquet}
    writers.get(path.suffix, lambda path, index: frame.to_json(path, orient="records", lines=True))(path, index=False)
    data = read_images(tmp_path, Labeller())
    assert (data.names, data.labels, data.caveats) == (["b.png", "a.png"], [1, 0], {"Not used": "1 file(s): c.png."})


def test_metadata_without_labels_leaves_them_to_the_folders(tmp_path):
    (with_images(tmp_path, "cat/a.png", "dog/b.png") / "metadata.csv").write_text("file_name,caption\ncat/a.png,x")
    data = read_images(tmp_path, Labeller())
    assert (data.labels, data.caveats) == ([0, 1], {"Not used": "1 file(s): metadata.csv."})


@pytest.mark.parametrize("parts", [("training", "testing"), ("train", "dev"), ("seg_train", "seg_test", "seg_pred")])
def test_the_parts_of_a_split_are_no_classes(tmp_path, parts):
    with_images(tmp_path, *(f"{part}/{name}/a.png" for part in parts for name in ("cat", "dog")))
    with pytest.raises(BadInput, match="the parts of a split"):
        read_images(tmp_path, Labeller())


def test_a_class_may_be_called_train(tmp_path):
    with_images(tmp_path, "bus/a.png", "test tube/a.png", "train/day/a.png")
    assert read_images(tmp_path, Labeller()).classes == ["bus", "test tube", "train"]


@pytest.mark.parametrize(("form", "count", "is_stated"), [("{}", 12, True), ("{}", 10, False), ("{:02}", 12, False)])
def test_the_order_of_numbered_folders_is_stated_where_torchvision_has_another(tmp_path, form, count, is_stated):
    data = read_images(with_images(tmp_path, *(f"{form.format(k)}/a.png" for k in range(count))), Labeller())
    assert data.labels == list(range(count))
    assert ("11 is class 11. torchvision's ImageFolder" in str(data.caveats), bool(data.caveats)) == (is_stated,) * 2


def test_a_model_that_numbers_its_classes_as_text_is_told_so():
    targets = np.arange(240) % 12
    as_text = np.array([sorted(map(str, range(12))).index(str(label)) for label in targets])
    assert "16.7% accurate, but 100.0% if its classes are sorted as text" in str(near_chance(as_text, targets, "It"))
    assert near_chance(targets, targets, "It") is None


@pytest.mark.parametrize(
    ("values", "options"),
    [
        ((GREYS / 255).astype("float32"), {}),
        (GREYS.astype("float32"), {}),
        ((GREYS * 257).astype("uint16"), {}),
        (np.rint(GREYS / 255 * 4095).astype("uint16"), {"bitspersample": 12}),
    ],
)
def test_deep_tiffs_keep_their_values(tmp_path, values, options):
    tifffile.imwrite(tmp_path / "a.tif", values, **options)
    assert np.asarray(open_image(str(tmp_path / "a.tif")))[..., 0].tolist() == GREYS.tolist()


@pytest.mark.parametrize(
    "values",
    [
        GREYS.astype("int32"),
        (GREYS * 16).astype("uint16"),
        np.stack([GREYS * 16] * 3, 2).astype("uint16"),
        (GREYS * 7.3).astype("float32"),
        (GREYS / 255 - 0.5).astype("float32"),
    ],
)
def test_a_tiff_whose_white_is_unknown_is_refused(tmp_path, values):
    tifffile.imwrite(tmp_path / "a.tif", values, photometric="rgb" if values.ndim == 3 else None)
    with pytest.raises(BadInput, match="can't tell which is white"):
        open_image(str(tmp_path / "a.tif"))


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("t.json", lambda path: path.write_text(json.dumps(ROWS, indent=2))),
        ("t.parquet", lambda path: pd.DataFrame(ROWS).to_parquet(path)),
    ],
)
def test_a_json_array_and_parquet(tmp_path, name, write):
    write(tmp_path / name)
    data = read_texts(tmp_path / name, Labeller())
    assert (data.sources, data.labels, data.names[1]) == (["so good", "007", "很好"], [1, 0, 1], "row 2")


@pytest.mark.parametrize(("name", "content"), [("t.parquet", "text\nso"), ("t.json", '[{"text": "so"},')])
def test_a_broken_json_array_or_parquet_file(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    with pytest.raises(BadInput, match="can't be read as"):
        read_texts(tmp_path / name, Labeller())


@pytest.mark.parametrize("last", ["Total", "Altogether"])
def test_a_last_row_of_sums_is_named(tmp_path, last):
    with pytest.raises(BadInput, match="row 4"):
        judge(tmp_path, f"text,label\nso good,1\nso poor,0\n{last},25")


def test_a_pair_and_the_labels_of_other_targets(tmp_path):
    (tmp_path / "t.csv").write_text("text;text_pair;label;spam\na;b;4,5;yes\nc;d;-1;0")
    scores = read_texts(tmp_path / "t.csv", Labeller((), Score().parsed))
    assert (scores.sources, scores.labels) == ([("a", "b"), ("c", "d")], [4.5, -1])
    target = Label("spam").among(["rude", "spam"])
    labels = read_texts(tmp_path / "t.csv", Labeller(["rude", "spam"], target.parsed, target.column))
    assert (labels.labels, labels.caveats) == ([True, False], {"Not used": "The column(s) 'label'."})
