"""Images in files: a table of their paths and labels, or a folder per class."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from faithfulness_tests.data.folders import child, entries, files_under, located
from faithfulness_tests.data.labelled import Labelled, Labeller, groups_of
from faithfulness_tests.data.marked_columns import OF_IMAGES, marked_columns
from faithfulness_tests.data.tables import Table, not_used, read_table
from faithfulness_tests.problems import BadInput, NotATable, listing

SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".avif", ".heic"}
SUFFIXES |= {".ppm", ".pgm", ".pbm", ".pnm"}
CREDITS = "credits.csv"
CREDIT_COLUMNS = ("credit", "author", "source", "licence", "license")
METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")  # as Hugging Face names them
FILE_NAME = "file_name"  # their column of paths
SPLIT = re.compile(r"(?<![a-z])(train(ing)?|test(ing)?|val(id(ation)?)?|dev|eval(uation)?|holdout)(set)?(?![a-z])")
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF", "PPM")
BITS_PER_SAMPLE = 258  # a TIFF's tag
NO_SCALE = "so the suite can't tell which is white. Save it with 8 bits, or give a Dataset that reads it"


def read_images(path: Path, labeller: Labeller) -> Labelled:
    if not path.is_dir():
        table, column = _table_of_files(path)
        return _from_table(path, table, column, labeller)
    for name in METADATA:
        metadata = child(path, name)
        if metadata is None:
            continue
        with suppress(NotATable):
            table, column = _table_of_files(metadata)
            if labeller.column_of(table) in table.header:
                return _from_table(metadata, table, column, labeller, whole=path)
    return _from_folders(path, labeller)


def _from_table(path: Path, table: Table, column: str, labeller: Labeller, whole: Path | None = None) -> Labelled:
    """If the user named the `whole` folder, they may expect all of its files to be used."""
    labels, classes = labeller.of_table(path, table)
    files = [str(located(path.parent, row[column])) for row in table.rows]
    lost = []
    for row, origin, file in zip(table.rows, table.origins, files, strict=True):
        if not os.path.isfile(file):
            lost.append(f"{row[column]} ({origin})")
    if lost:
        raise BadInput(f"No such images: {listing(lost, 3)}. Paths are relative to the table's folder.")
    credits = _credits(path.parent, files)
    for index, row in enumerate(table.rows):
        if credit := _credit(row):
            credits[index] = credit
    unused_columns = table.unused(column, labeller.column_of(table), *CREDIT_COLUMNS, *OF_IMAGES)
    masks = [str(located(path.parent, row["mask"])) for row in table.rows if row.get("mask")] if whole else []
    unused_files = _others(whole, files_under(whole), [*files, *masks, str(path)]) if whole else []
    return Labelled(
        title=path.name,
        sources=files,
        read=open_image,
        labels=labels,
        classes=classes,
        origins=table.origins,
        groups=groups_of(table),
        names=_names(files),
        credits=credits,
        caveats=not_used(unused_columns, unused_files),
        marked_columns=marked_columns(path, table, OF_IMAGES),
    )


def _table_of_files(path: Path) -> tuple[Table, str]:
    """Returns the table, and the name of its column of paths."""
    try:
        return read_table(path, ["path"], ["label", *OF_IMAGES]), "path"
    except NotATable as problem:
        try:
            return read_table(path, [FILE_NAME], ["label", *OF_IMAGES]), FILE_NAME
        except NotATable:
            raise problem from None


def _from_folders(root: Path, labeller: Labeller) -> Labelled:
    present = list(files_under(root))
    paths = [path for path in present if path.suffix.lower() in SUFFIXES]
    folders = [path.relative_to(root).parts[0] if path.parent != root else "" for path in paths]
    if not paths:
        raise BadInput(f"{root} holds no images. Give a folder per class, or a CSV of `path` and `label`.")
    if not any(folders):
        tables = [entry for entry in entries(root) if entry.stem.lower() == "labels"]
        if tables:
            raise BadInput(f"{root} has no folder per class. If its labels are in {tables[0].name}, name that file.")
    _require_classes(root, set(folders))
    files = list(map(str, paths))
    labels, classes = labeller(folders, files)
    title = f"{root.resolve().name} (a folder per class)" if any(folders) else root.resolve().name
    label_of_folder = dict(zip(folders, labels, strict=False))
    return Labelled(
        title=title,
        sources=files,
        read=open_image,
        labels=labels,
        classes=classes,
        origins=files,
        names=_names(files),
        credits=_credits(root, files),
        caveats=not_used(files=_others(root, present, files)) | _order(label_of_folder),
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
    """Gives a caveat if torchvision's ImageFolder, which sorts as text, would number the folders otherwise."""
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


def _names(files: list[str]) -> list[str]:
    """The names are relative, since they must not carry the author's folders into the report."""
    root = os.path.commonpath([os.path.dirname(file) for file in files])
    return [os.path.relpath(file, root).replace(os.sep, "/") for file in files]


def _credits(folder: Path, files: list[str]) -> dict[int, str]:
    """Returns the credits that the folder's table of them gives, by the index of each file."""
    path = child(folder, CREDITS)
    if not path:
        return {}
    rows = read_table(path, ["path"]).rows
    by_file = {str(located(folder, row["path"])): _credit(row) for row in rows}
    credits = {}
    for index, file in enumerate(files):
        if credit := by_file.get(os.path.abspath(file)):
            credits[index] = credit
    return credits


def _credit(row: dict[str, str]) -> str:
    return ", ".join(row[column] for column in CREDIT_COLUMNS if row.get(column))


def open_image(file: str) -> Image.Image:
    """Reads an image as upright 8-bit RGB. What is transparent in it becomes white."""
    try:
        with Image.open(file, formats=FORMATS) as stored:
            is_deep = ";16" in str([tile[3] for tile in stored.tile])
            tiff_tags = getattr(stored, "tag_v2", {})
            bits_of_channels = tiff_tags.get(BITS_PER_SAMPLE, 16 if is_deep else 8)
            bits = int(np.max(bits_of_channels))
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
    white = _white(values, bits)
    if not (white and values.min() >= 0 and values.max() <= white):
        raise BadInput(f"the image {file} holds {values.dtype} from {values.min():g} to {values.max():g}, {NO_SCALE}")
    return Image.fromarray(np.rint(values * (255 / white)).astype(np.uint8))


def _white(values: np.ndarray, bits: int) -> int:
    """Returns the value that stands for white, or 0 if nothing tells.

    Floats lie in [0, 1], or are whole numbers up to 255. Integers of up to 16 bits fill those.
    """
    if values.dtype.kind != "f":
        return 2**bits - 1 if bits <= 16 else 0
    if values.max() <= 1:
        return 1
    return 255 if (values % 1 == 0).all() else 0
