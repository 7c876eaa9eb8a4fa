"""Images in files: a table of their paths and labels, or a folder per class."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from faithfulness_tests.data.folders import child, entries, located
from faithfulness_tests.data.labelled import Labelled, Labeller, groups_of
from faithfulness_tests.data.tables import Table, not_used, read_table
from faithfulness_tests.problems import BadInput, NotATable, listing

SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".avif", ".heic"}
SUFFIXES |= {".ppm", ".pgm", ".pbm", ".pnm"}
CREDITS, CREDIT_COLUMNS = "credits.csv", ("credit", "author", "source", "licence", "license")
METADATA, FILE_NAME = ("metadata.csv", "metadata.jsonl", "metadata.parquet"), "file_name"  # as Hugging Face has them
SPLIT = re.compile(r"(?<![a-z])(train(ing)?|test(ing)?|val(id(ation)?)?|dev|eval(uation)?|holdout)(set)?(?![a-z])")
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF", "PPM")
BITS_PER_SAMPLE = 258  # a TIFF's tag
NO_SCALE = "so the suite can't tell which is white. Save it with 8 bits, or give a Dataset that reads it"


def read_images(path: Path, labeller: Labeller) -> Labelled:
    if not path.is_dir():
        return _from_table(path, *_table_of_files(path), labeller)
    for metadata in filter(None, (child(path, name) for name in METADATA)):
        with suppress(NotATable):
            table, column = _table_of_files(metadata)
            if labeller.column_of(table) in table.header:
                return _from_table(metadata, table, column, labeller, whole=path)
    return _from_folders(path, labeller)


def _from_table(path: Path, table: Table, column: str, labeller: Labeller, whole: Path | None = None) -> Labelled:
    """If the user named the `whole` folder, they may expect all of its files to be used."""
    labels, classes = labeller.of_table(path, table)
    files = [str(located(path.parent, row[column])) for row in table.rows]
    rows = zip(table.rows, table.origins, files, strict=True)
    if lost := [f"{row[column]} ({origin})" for row, origin, file in rows if not os.path.isfile(file)]:
        raise BadInput(f"No such images: {listing(lost, 3)}. Paths are relative to the table's folder.")
    credits = _credits(path.parent, files) | {k: text for k, row in enumerate(table.rows) if (text := _credit(row))}
    columns = table.unused(column, labeller.column_of(table), *CREDIT_COLUMNS)
    caveats = not_used(columns, _others(whole, _files_under(whole), [*files, str(path)]) if whole else [])
    groups = groups_of(table)
    return Labelled(
        path.name, files, open_image, labels, classes, table.origins, groups, _names(files), credits, caveats
    )


def _table_of_files(path: Path) -> tuple[Table, str]:
    try:
        return read_table(path, ["path"], ["label"]), "path"
    except NotATable as problem:
        try:
            return read_table(path, [FILE_NAME], ["label"]), FILE_NAME
        except NotATable:
            raise problem from None


def _from_folders(root: Path, labeller: Labeller) -> Labelled:
    present = list(_files_under(root))
    paths = [path for path in present if path.suffix.lower() in SUFFIXES]
    folders = [path.relative_to(root).parts[0] if path.parent != root else "" for path in paths]
    if not paths:
        raise BadInput(f"{root} holds no images. Give a folder per class, or a CSV of `path` and `label`.")
    if not any(folders) and (tables := [entry for entry in entries(root) if entry.stem.lower() == "labels"]):
        raise BadInput(f"{root} has no folder per class. If its labels are in {tables[0].name}, name that file.")
    _require_classes(root, set(folders))
    files = list(map(str, paths))
    labels, classes = labeller(folders, files)
    title = f"{root.resolve().name} (a folder per class)" if any(folders) else root.resolve().name
    found = Labelled(title, files, open_image, labels, classes, files, None, _names(files), _credits(root, files))
    return replace(
        found, caveats=not_used(files=_others(root, present, files)) | _order(dict(zip(folders, labels, strict=False)))
    )


def _require_classes(root: Path, folders: set[str]) -> None:
    """One class may be called "train". Several such names are the parts of a split, if they hold folders."""
    splits = {name for name in folders if SPLIT.search(name.lower()) or name.lower() == "images"}
    nested = [name for name in splits if any(entry.is_dir() for entry in entries(root / name))]
    if splits == folders or len(nested) > 1:
        raise BadInput(
            f"{root} holds {listing(sorted(splits))}, which look like the parts of a split, not classes. Name one of "
            "those, or a CSV."
        )


def _order(labels: dict[str, object]) -> dict[str, str]:
    """Where torchvision's ImageFolder, which sorts as text, would number the folders otherwise."""
    as_text = {name: index for index, name in enumerate(sorted(labels))}
    differing = [name for name, label in labels.items() if name.isdecimal() and label == int(name) != as_text[name]]
    if not differing or len(set(map(len, labels))) == 1:
        return {}
    name = differing[-1]
    ours = f"A folder's number is its class, so {name} is class {int(name)}."
    return {"Class order": f"{ours} torchvision's ImageFolder sorts them as text, and makes it class {as_text[name]}."}


def _others(root: Path, present: Iterable[Path], used: list[str]) -> list[str]:
    known = set(map(os.path.abspath, used))
    others = [path for path in present if os.path.abspath(path) not in known and path.name != CREDITS]
    return [path.relative_to(root).as_posix() for path in others]


def _files_under(folder: Path) -> Iterator[Path]:
    for entry in entries(folder):
        yield from _files_under(entry) if entry.is_dir() else [entry]


def _names(files: list[str]) -> list[str]:
    """They must not carry the author's folders into the report."""
    root = os.path.commonpath([os.path.dirname(file) for file in files])
    return [os.path.relpath(file, root).replace(os.sep, "/") for file in files]


def _credits(folder: Path, files: list[str]) -> dict[int, str]:
    if not (path := child(folder, CREDITS)):
        return {}
    by_file = {str(located(folder, row["path"])): _credit(row) for row in read_table(path, ["path"]).rows}
    return {index: text for index, file in enumerate(files) if (text := by_file.get(os.path.abspath(file)))}


def _credit(row: dict[str, str]) -> str:
    return ", ".join(row[column] for column in CREDIT_COLUMNS if row.get(column))


def open_image(file: str) -> Image.Image:
    """Upright 8-bit RGB, on a white page."""
    try:
        with Image.open(file, formats=FORMATS) as stored:
            is_deep = ";16" in str([tile[3] for tile in stored.tile])
            bits = int(np.max(getattr(stored, "tag_v2", {}).get(BITS_PER_SAMPLE, 16 if is_deep else 8)))
            image = ImageOps.exif_transpose(stored)
    except Exception as error:  # each codec has errors of its own
        raise BadInput(f"the image {file} is corrupt, or in a form that Pillow can't read ({error})") from error
    may_be_shallow = bits == 16 and np.asarray(image).any()
    if image.mode[0] in "IF":  # converting such a grey would clip it
        image = _in_eight_bits(file, np.asarray(image), 16 if bits == 8 else bits)
    if may_be_shallow and np.asarray(image.convert("RGB")).max() <= 16:
        raise BadInput(f"the image {file} has 16 bits, and its values fill at most 12, {NO_SCALE}")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _in_eight_bits(file: str, values: np.ndarray, bits: int) -> Image.Image:
    """Floats lie in [0, 1], or are whole numbers up to 255. Integers of up to 16 bits fill those."""
    if values.dtype.kind == "f":
        white = 1 if values.max() <= 1 else 255 if (values % 1 == 0).all() else 0
    else:
        white = 2**bits - 1 if bits <= 16 else 0
    if not (white and values.min() >= 0 and values.max() <= white):
        raise BadInput(f"the image {file} holds {values.dtype} from {values.min():g} to {values.max():g}, {NO_SCALE}")
    return Image.fromarray(np.rint(values * (255 / white)).astype(np.uint8))
