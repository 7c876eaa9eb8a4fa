"""The user's own data is a CSV whose paths are folders of frames, single images or videos."""

import os
from pathlib import Path

from faithfulness_tests.data.folders import located
from faithfulness_tests.data.tables import not_used, read_table
from faithfulness_tests.problems import BadInput, listing
from tcc_models.data import images, video
from tcc_models.data.encoding import Encoding
from tcc_models.data.labels import read_labels
from tcc_models.data.sequences import Catalogue, Clip, Frames

COLUMNS = ("path", "r", "g", "b")


def read_listed(table: Path, encoding: Encoding) -> Catalogue:
    labels = read_labels(table, COLUMNS[0], COLUMNS[1:])
    paths = [located(table.parent, label.key) for label in labels]
    lost = [f"{label.key} ({label.origin})" for label, path in zip(labels, paths, strict=True) if not path.exists()]
    if lost:
        raise BadInput(f"Labels without frames: {listing(lost)}. Paths are relative to the CSV's folder.")
    # Names must not carry the author's folders into the report.
    root = os.path.commonpath([path.parent for path in paths]) if paths else ""
    clips = []
    files = [table]
    for label, path in zip(labels, paths, strict=True):
        sources = images.frames_in(path) if path.is_dir() else [path]
        frames, photo = _frames(path, sources, f"{path} ({label.origin})", encoding)
        name = path.relative_to(root).as_posix()
        group = f"group {label.group}" if label.group else name
        clips.append(Clip(name, label.illuminant, group, label.origin, *frames, photo, label.stated_groups))
        files += sources
    unused = not_used(read_table(table, COLUMNS).unused(*COLUMNS))
    notes = [encoding.describe(), *(f"{heading}: {text}" for heading, text in unused.items())]
    return Catalogue(table.name, clips, notes, files, encoding=encoding)


def _frames(path: Path, files: list[Path], origin: str, encoding: Encoding) -> tuple[Frames, bool]:
    """Return the frames at a path, and whether they are one photo."""
    if path.is_dir():
        return images.of_files(files, origin, encoding), False
    if path.suffix.lower() not in images.SUFFIXES:
        return video.of_video(path, encoding)
    pages = images.pictures_in(path)
    return images.of_pages(pages, origin, encoding), len(pages) == 1
