"""The user's own data: a CSV whose paths are folders of frames, single images or videos."""

import os
from functools import partial
from pathlib import Path

from faithfulness_tests.problems import BadInput, listing
from faithfulness_tests.tasks.folders import located
from tcc_models.data import images, video
from tcc_models.data.encoding import Encoding
from tcc_models.data.labels import read_labels
from tcc_models.data.sequences import Catalogue, Clip


def read_listed(table: Path, encoding: Encoding) -> Catalogue:
    labels = read_labels(table, "path", ("r", "g", "b"))
    paths = [located(table.parent, label.key) for label in labels]
    if lost := [
        f"{label.key} ({label.origin})" for label, path in zip(labels, paths, strict=True) if not path.exists()
    ]:
        raise BadInput(f"Labels without frames: {listing(lost)}. Paths are relative to the CSV's folder.")
    # Names must not carry the author's folders into the report.
    root = os.path.commonpath([path.parent for path in paths]) if paths else ""
    clips, files = [], [table]
    for label, path in zip(labels, paths, strict=True):
        photo = path.is_file() and path.suffix.lower() in images.SUFFIXES
        if path.is_dir() or photo:
            sources = [path] if photo else images.frames_in(path)
            kept = images.checked(sources, f"{path} ({label.origin})", encoding)
            frames, length = partial(images.read_images, kept, encoding), len(kept)
        else:
            sources, count = [path], video.count_frames(path, encoding)
            frames, length = partial(video.read_video, path, count, encoding), len(encoding.sample(count, str(path)))
        name = path.relative_to(root).as_posix()
        group = f"group {label.group}" if label.group else name
        clips.append(Clip(name, label.illuminant, group, label.origin, frames, length, photo, label.stated_groups))
        files += sources
    return Catalogue(table.name, clips, [encoding.describe()], files)
