"""The TCC benchmark and SimpleCube++, in their own layouts."""

from dataclasses import replace
from pathlib import Path

from faithfulness_tests.data.folders import child, entries, files_in, require_matched
from faithfulness_tests.problems import BadInput
from tcc_models.data import images
from tcc_models.data.encoding import Encoding
from tcc_models.data.labels import read_ground_truth, read_labels
from tcc_models.data.sequences import Catalogue, Clip

CUBE_BLACK_LEVEL = 2048
POOLED = "The data set's train and test parts are pooled, and split again into folds."


def is_tcc_split(split: Path) -> bool:
    return any(_label(folder) or _numbered_frames(folder) for folder in entries(split) if folder.is_dir())


def read_tcc(root: Path, splits: list[Path], encoding: Encoding) -> Catalogue:
    folders = {f.relative_to(root).as_posix(): f for split in splits for f in entries(split) if f.is_dir()}
    labels = {name: label for name, folder in folders.items() if (label := _label(folder))}
    frames = {name: files for name, folder in folders.items() if (files := _numbered_frames(folder))}
    require_matched(root, labels, frames)
    if empty := [name for name in folders if name not in labels and Path(name).name.isdecimal()]:
        raise BadInput(f"{folders[empty[0]]} has neither numbered frames nor a groundtruth.txt. Fill or remove it.")
    clips = []
    for name, label in labels.items():
        found = images.of_files(frames[name], str(folders[name]), encoding)
        clips.append(Clip(name, read_ground_truth(label), name, str(label), *found))
    files = [*labels.values(), *(file for files in frames.values() for file in files)]
    return Catalogue(
        f"{root.resolve().name} (TCC layout)", clips, [encoding.describe(), POOLED], files, encoding=encoding
    )


def read_simple_cube(root: Path, splits: list[Path], encoding: Encoding) -> Catalogue:
    if encoding.black_level is None:
        encoding = replace(encoding, black_level=CUBE_BLACK_LEVEL)
    clips, files = [], []
    for split in splits:
        table, folder = child(split, "gt.csv"), child(split, "PNG")
        labels = read_labels(table, "image", ("mean_r", "mean_g", "mean_b")) if table else []
        photos = {file.stem: file for file in files_in(folder, {".png"})} if folder else {}
        names = [label.key[:-4] if label.key.lower().endswith(".png") else label.key for label in labels]
        require_matched(split, names, photos)
        for name, label in zip(names, labels, strict=True):
            frames, group = images.of_files([photos[name]], name, encoding), label.group or name
            clips.append(Clip(name, label.illuminant, group, label.origin, *frames, True, label.stated_groups))
        files += [*photos.values(), *([table] if table else [])]
    notes = [encoding.describe(), POOLED, "SimpleCube++ is by Ershov et al., under CC BY 4.0."]
    return Catalogue(f"{root.resolve().name} (SimpleCube++ layout)", clips, notes, files, encoding=encoding)


def _label(folder: Path) -> Path | None:
    return child(folder, "groundtruth.txt")


def _numbered_frames(folder: Path) -> list[Path]:
    return [file for file in images.frames_in(folder) if file.stem.isdecimal()]
