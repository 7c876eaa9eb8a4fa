"""Images in files: a table of `path` and `label`, or a folder per class."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from faithfulness_tests.data.folders import child, entries, located
from faithfulness_tests.data.labelled import Labelled, Labeller, groups_of
from faithfulness_tests.data.tables import read_table
from faithfulness_tests.problems import BadInput, listing

SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".avif", ".heic"}
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF")
CREDIT_COLUMNS = ("credit", "author", "source", "licence", "license")


def read_images(path: Path, labeller: Labeller) -> Labelled:
    return _from_folders(path, labeller) if path.is_dir() else _from_table(path, labeller)


def open_image(file: str) -> Image.Image:
    """Upright 8-bit RGB, as a viewer shows it on a white page."""
    try:
        with Image.open(file, formats=FORMATS) as stored:
            image = ImageOps.exif_transpose(stored)
    except Exception as error:  # each codec has errors of its own
        raise BadInput(f"the image {file} is corrupt, or not a JPEG, PNG or WebP ({error})") from error
    if image.mode.startswith("I"):  # converting 16-bit grey would clip it to white
        image = Image.fromarray(np.rint(np.asarray(image) / 257).clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _from_table(path: Path, labeller: Labeller) -> Labelled:
    table = read_table(path, ["path"], ["label"])
    labels, classes = labeller.of_table(path, table)
    files = [str(located(path.parent, row["path"])) for row in table.rows]
    rows = zip(table.rows, table.origins, files, strict=True)
    if lost := [f"{row['path']} ({origin})" for row, origin, file in rows if not os.path.isfile(file)]:
        raise BadInput(f"No such images: {listing(lost, 3)}. Paths are relative to the table's folder.")
    credits = _credits(path.parent, files) | {k: text for k, row in enumerate(table.rows) if (text := _credit(row))}
    return Labelled(
        path.name, files, open_image, labels, classes, table.origins, groups_of(table), _names(files), credits
    )


def _from_folders(root: Path, labeller: Labeller) -> Labelled:
    paths = list(_images_under(root))
    folders = [path.relative_to(root).parts[0] if path.parent != root else "" for path in paths]
    if not paths:
        raise BadInput(f"{root} holds no images. Give a folder per class, or a CSV of `path` and `label`.")
    if not any(folders) and (tables := [entry for entry in entries(root) if entry.stem.lower() == "labels"]):
        raise BadInput(f"{root} has no folder per class. If its labels are in {tables[0].name}, name that file.")
    if set(map(str.lower, folders)) <= {"train", "val", "valid", "validation", "test", "images"}:
        raise BadInput(f"{root} holds {listing(sorted(set(folders)))}, not classes. Name one of those, or a CSV.")
    files = list(map(str, paths))
    labels, classes = labeller(folders, files)
    title = f"{root.resolve().name} (a folder per class)" if any(folders) else root.resolve().name
    return Labelled(title, files, open_image, labels, classes, files, None, _names(files), _credits(root, files))


def _images_under(folder: Path) -> Iterator[Path]:
    for entry in entries(folder):
        if entry.is_dir():
            yield from _images_under(entry)
        elif entry.suffix.lower() in SUFFIXES:
            yield entry


def _names(files: list[str]) -> list[str]:
    """They must not carry the author's folders into the report."""
    root = os.path.commonpath([os.path.dirname(file) for file in files])
    return [os.path.relpath(file, root).replace(os.sep, "/") for file in files]


def _credits(folder: Path, files: list[str]) -> dict[int, str]:
    if not (path := child(folder, "credits.csv")):
        return {}
    by_file = {str(located(folder, row["path"])): _credit(row) for row in read_table(path, ["path"]).rows}
    return {index: text for index, file in enumerate(files) if (text := by_file.get(os.path.abspath(file)))}


def _credit(row: dict[str, str]) -> str:
    return ", ".join(row[column] for column in CREDIT_COLUMNS if row.get(column))
