"""A study's data is decoded once into the store, and mapped from there."""

import hashlib
import json
import os
from collections.abc import Callable
from dataclasses import fields, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from faithfulness_tests.papers.colour_constancy.capacity import require_room
from faithfulness_tests.papers.colour_constancy.settings import ColourStudy
from faithfulness_tests.problems import BadInput
from faithfulness_tests.store.store import Store, file_digest
from tcc_models import data as readers
from tcc_models.data.encoding import Encoding
from tcc_models.data.sequences import Catalogue, Sequences

Progress = Callable[[int, int], None]
# Decoding again is cheap beside training, which is keyed by the decoded frames. So any change here redoes it.
CODECS = ("av", "imagecodecs", "pillow", "tifffile", "torch")


def prepare(study: ColourStudy, store: Store, progress: Progress) -> str:
    """Make sure that the store holds the study's frames, intact, and return their key."""
    from tcc_models.data import decoding, layouts, scenes  # the report opens data without torch

    encoding = Encoding(study.black_level, study.white_level, study.transfer, study.frame_step)
    path = None if study.data is None else Path(study.data)
    if path is None and study.scale == "paper":
        raise BadInput(f"The paper scale needs real data: name it with --faithfulness-data=PATH. {layouts.LAYOUTS}")

    def read_catalogue() -> Catalogue:
        catalogue = scenes.render_scenes(study.seed) if path is None else layouts.read(path, encoding)
        if study.pan_photos:
            return catalogue
        return replace(catalogue, clips=[replace(clip, photo=False) for clip in catalogue.clips])

    if path is None:
        files = []
    elif layouts.is_archive(path):
        files = [path]  # an archive is its own only file, and listing its clips would load it
    else:
        files = read_catalogue().files
    sources = [file.read_text("utf-8") for file in sorted(Path(readers.__file__).parent.glob("*.py"))]
    sources += [version(name) for name in CODECS]
    settings = (study.frame_size, study.pan_photos, study.seed if path is None else encoding)
    recipe = (sources, settings, [_stamp(file) for file in files])
    key = hashlib.sha256(repr(recipe).encode()).hexdigest()
    store.locks.keep([key])
    if _intact(store, key):
        return key
    with store.locks.holding(key, f"decoding {path.name if path else 'the rendered scenes'}"):
        if not _intact(store, key):  # another process may have decoded it meanwhile
            catalogue = read_catalogue()
            threads = os.cpu_count() or 1
            require_room([decoding.length_of(clip) for clip in catalogue.clips], study, store.root, threads)
            with store.replacing(store.path("frames", key)) as file:
                index = decoding.decode(catalogue, study.frame_size, file, threads, progress)
            content = json.dumps(index | {"frame_size": int(study.frame_size)}).encode()
            store.write("index", key, content, {"variant": catalogue.title, "what": f"frames of {study.frame_size} px"})
    return key


def open_sequences(store: Store, key: str) -> Sequences:
    index = _index(store, key)
    if index is None:
        raise FileNotFoundError(f"The store lost its data {key} during the run.")
    size = index["frame_size"]
    index |= {name: np.array(index[name]) for name in ("illuminants", "lengths", "grey_world", "groups")}
    pixels = np.memmap(store.path("frames", key), np.uint16, "r")
    index["pixels"] = np.asarray(pixels).reshape(-1, 3, size, size)
    return Sequences(**{field.name: index[field.name] for field in fields(Sequences)})


def _index(store: Store, key: str) -> dict[str, Any] | None:
    content = store.read("index", key)
    return None if content is None else json.loads(content)


def _intact(store: Store, key: str) -> bool:
    index = _index(store, key)
    frames = store.path("frames", key)
    return index is not None and frames.exists() and file_digest(frames) == index["pixels_sha256"]


def _stamp(file: Path) -> tuple[str, int, int, int]:
    """Reading a large data set on every run would cost minutes. No edit leaves the change time as it was.

    Models are keyed by the decoded content, so a file that was only touched is decoded again but retrains nothing.
    """
    status = file.stat()
    return str(file.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns
