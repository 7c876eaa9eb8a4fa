"""These readers take the TCC benchmark and SimpleCube++ in their own layouts."""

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
    folders = {}
    for split in splits:
        for entry in entries(split):
            if entry.is_dir():
                folders[entry.relative_to(root).as_posix()] = entry
    labels = {}
    frame_files = {}
    for name, folder in folders.items():
        if label := _label(folder):
            labels[name] = label
        if numbered := _numbered_frames(folder):
            frame_files[name] = numbered
    require_matched(root, labels, frame_files)
    empty = [name for name in folders if name not in labels and Path(name).name.isdecimal()]
    if empty:
        raise BadInput(f"{folders[empty[0]]} has neither numbered frames nor a groundtruth.txt. Fill or remove it.")
    clips = []
    for name, label in labels.items():
        frames = images.of_files(frame_files[name], str(folders[name]), encoding)
        clips.append(Clip(name, read_ground_truth(label), name, str(label), *frames))
    files = list(labels.values())
    for numbered in frame_files.values():
        files += numbered
    title = f"{root.resolve().name} (TCC layout)"
    return Catalogue(title, clips, [encoding.describe(), POOLED], files, encoding=encoding)


def read_simple_cube(root: Path, splits: list[Path], encoding: Encoding) -> Catalogue:
    if encoding.black_level is None:
        encoding = replace(encoding, black_level=CUBE_BLACK_LEVEL)
    clips = []
    files: list[Path] = []
    for split in splits:
        table = child(split, "gt.csv")
        folder = child(split, "PNG")
        labels = read_labels(table, "image", ("mean_r", "mean_g", "mean_b")) if table else []
        photos = {file.stem: file for file in files_in(folder, {".png"})} if folder else {}
        names = [label.key[:-4] if label.key.lower().endswith(".png") else label.key for label in labels]
        require_matched(split, names, photos)
        for name, label in zip(names, labels, strict=True):
            frames = images.of_files([photos[name]], name, encoding)
            group = label.group or name
            clips.append(Clip(name, label.illuminant, group, label.origin, *frames, True, label.stated_groups))
        files += photos.values()
        if table:
            files.append(table)
    notes = [encoding.describe(), POOLED, "SimpleCube++ is by Ershov et al., under CC BY 4.0."]
    return Catalogue(f"{root.resolve().name} (SimpleCube++ layout)", clips, notes, files, encoding=encoding)


def _label(folder: Path) -> Path | None:
    return child(folder, "groundtruth.txt")


def _numbered_frames(folder: Path) -> list[Path]:
    return [file for file in images.frames_in(folder) if file.stem.isdecimal()]
